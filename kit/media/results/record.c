#include "media/results/record.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/portable.h"
#include "base/sized.h"
#include "media/picture.h"

static besra_field_view view_of(const besra_results *results, size_t frame, besra_field field) {
    besra_field_view view;
    besra_results_field(results, frame, field, &view, sizeof view);
    return view;
}

static const void *take_map(besra_record *record, besra_field_view view) {
    if (!view.data) return NULL;
    record->map_x = (uint32_t)view.to_source[2];
    record->map_y = (uint32_t)view.to_source[5];
    record->map_height = (uint32_t)view.dims[0];
    record->map_width = (uint32_t)view.dims[1];
    return view.data;
}

void besra_record_from_results(const besra_model *model, const besra_results *results, size_t frame,
                               besra_record *record, size_t size) {
    besra_field_view keypoints = view_of(results, frame, BESRA_FIELD_KEYPOINTS);
    besra_field_view bits = view_of(results, frame, BESRA_FIELD_MASK_BITS);
    besra_field_view scores = view_of(results, frame, BESRA_FIELD_CLASS_SCORES);
    besra_record whole = {
        .model = model,
        .truncated = besra_results_truncated(results, frame) != 0,
        .keypoints = keypoints.data,
        .keypoint_count = (size_t)keypoints.dims[1],
        .oriented_boxes = view_of(results, frame, BESRA_FIELD_ORIENTED_BOXES).data,
        .boxes_3d = view_of(results, frame, BESRA_FIELD_BOXES_3D).data,
        .corners_3d = view_of(results, frame, BESRA_FIELD_CORNERS_3D).data,
        .track_ids = view_of(results, frame, BESRA_FIELD_TRACK_IDS).data,
        .mask_windows = view_of(results, frame, BESRA_FIELD_MASK_WINDOWS).data,
        .mask_bits = bits.data,
        .mask_bytes = bits.size,
        .class_scores = scores.data,
        .class_score_count = (size_t)scores.dims[0],
    };
    whole.detections = besra_results_detections(results, frame, &whole.count);
    whole.class_map = take_map(&whole, view_of(results, frame, BESRA_FIELD_CLASS_MAP));
    whole.depth = take_map(&whole, view_of(results, frame, BESRA_FIELD_DEPTH));
    whole.alpha = take_map(&whole, view_of(results, frame, BESRA_FIELD_ALPHA));
    besra_sized_init(record, size, &whole, sizeof whole);
}

/* Zeroed if it cannot be read. */
static besra_record whole_of(const besra_record *given) {
    besra_record record = {0};
    besra_sized_read(&record, sizeof record, given, "record", NULL);
    return record;
}

besra_status besra_record_add_second(besra_record *record, const besra_results *results,
                                     size_t frame, besra_error *error) {
    const besra_model *model = besra_results_second_model(results);
    if (!model) return BESRA_OK;
    BESRA_REQUIRE(error, record && record->struct_size == sizeof *record,
                  "%s: expected a record whose struct_size is %zu", __func__, sizeof *record);
    besra_record *second = calloc(record->count + 1, sizeof *second);
    if (!second) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < record->count; i++) {
        size_t second_frame;
        const besra_results *found = besra_results_second(results, frame, i, &second_frame);
        if (found)
            besra_record_from_results(model, found, second_frame, &second[i], sizeof *second);
        second[i].struct_size = sizeof *second;
        second[i].width = record->width;
        second[i].height = record->height;
    }
    record->second = second;
    return BESRA_OK;
}

void besra_record_free_second(besra_record *record) {
    if (!record) return;
    free((void *)record->second);
    record->second = NULL;
}

void besra_record_set_tracker(besra_record *record, const besra_tracker *tracker) {
    besra_record whole = whole_of(record);
    besra_tracker_info info;
    besra_tracker_get_info(tracker, &info, sizeof info);
    whole.tracks = info.tracks;
    whole.track_count = info.track_count;
    whole.tentative = info.tentative;
    whole.tentative_count = info.tentative_count;
    whole.events = info.events;
    whole.event_count = info.event_count;
    whole.counts = info.counts;
    whole.count_count = info.count_count;
    whole.places = info.places;
    whole.place_count = info.place_count;
    whole.anchor = info.anchor;
    besra_sized_write(record, whole.struct_size, &whole, sizeof whole);
}

static const char *name_of(const besra_record *record, int32_t class_id) {
    if (record->class_names)
        return (size_t)class_id < record->class_count ? record->class_names[class_id] : NULL;
    return record->model ? besra_model_class_name(record->model, class_id) : NULL;
}

const char *besra_record_class_name(const besra_record *record, int32_t class_id) {
    besra_record whole = whole_of(record);
    return name_of(&whole, class_id);
}

const char *media_record_label(const besra_record *record, int32_t class_id,
                               media_label_buffer *buffer) {
    const char *name = name_of(record, class_id);
    if (name) return name;
    snprintf(buffer->text, sizeof buffer->text, "class %d", class_id);
    return buffer->text;
}

size_t besra_record_best_classes(const besra_record *record, int32_t *class_ids, size_t most) {
    besra_record whole = whole_of(record);
    const float *scores = whole.class_scores;
    size_t count = 0;
    for (size_t id = 0; scores && class_ids && id < whole.class_score_count; id++) {
        size_t place = count;
        while (place > 0 && scores[class_ids[place - 1]] < scores[id]) place--;
        if (place == most) continue;
        if (count < most) count++;
        memmove(class_ids + place + 1, class_ids + place, (count - 1 - place) * sizeof *class_ids);
        class_ids[place] = (int32_t)id;
    }
    return count;
}

/* A window as BESRA_FIELD_MASK_WINDOWS has it. */
enum { WINDOW_X, WINDOW_Y, WINDOW_WIDTH, WINDOW_HEIGHT, WINDOW_OFFSET };

int besra_record_mask(const besra_record *record, size_t detection, besra_mask *mask) {
    besra_record whole = whole_of(record);
    if (!mask) return 0;
    *mask = (besra_mask){0};
    if (!whole.mask_windows || detection >= whole.count) return 0;
    const int64_t *window = whole.mask_windows + detection * MEDIA_WINDOW_VALUES;
    if (!window[WINDOW_WIDTH] || !window[WINDOW_HEIGHT]) return 1;
    *mask = (besra_mask){.bits = whole.mask_bits + window[WINDOW_OFFSET],
                         .stride = media_mask_stride((uint32_t)window[WINDOW_WIDTH]),
                         .x = (uint32_t)window[WINDOW_X],
                         .y = (uint32_t)window[WINDOW_Y],
                         .width = (uint32_t)window[WINDOW_WIDTH],
                         .height = (uint32_t)window[WINDOW_HEIGHT]};
    return 1;
}

const float *media_record_keypoints(const besra_record *record, size_t detection, size_t *count) {
    if (!record->keypoints && record->second) {
        record = &record->second[detection];
        detection = 0;
    }
    if (!record->keypoints || detection >= record->count) return NULL;
    *count = record->keypoint_count;
    return record->keypoints + detection * record->keypoint_count * MEDIA_KEYPOINT_VALUES;
}

besra_task media_record_task(const besra_record *record) {
    if (record->class_scores) return BESRA_TASK_CLASSIFY;
    if (record->class_map) return BESRA_TASK_SEMANTIC;
    if (record->depth) return BESRA_TASK_DEPTH;
    if (record->alpha) return BESRA_TASK_MATTE;
    if (record->mask_windows) return BESRA_TASK_SEGMENT;
    if (record->oriented_boxes) return BESRA_TASK_OBB;
    if (record->boxes_3d) return BESRA_TASK_BOX_3D;
    return record->keypoints ? BESRA_TASK_POSE : BESRA_TASK_DETECT;
}

besra_count media_record_total(const besra_record *record, size_t place) {
    besra_count total = {.place = place};
    for (size_t i = 0; i < record->count_count; i++) {
        if (record->counts[i].place != place) continue;
        total.in += record->counts[i].in;
        total.out += record->counts[i].out;
    }
    return total;
}

void media_oriented_corners(const float *oriented_box, media_point corners[4]) {
    static const float signs[4][2] = {{1, 1}, {1, -1}, {-1, -1}, {-1, 1}};
    float cosine = cosf(oriented_box[4]);
    float sine = sinf(oriented_box[4]);
    for (int i = 0; i < 4; i++) {
        float along = signs[i][0] * oriented_box[2] / 2;
        float across = signs[i][1] * oriented_box[3] / 2;
        corners[i].x = oriented_box[0] + along * cosine - across * sine;
        corners[i].y = oriented_box[1] + along * sine + across * cosine;
    }
}

static bool lies_within(int64_t start, int64_t length, int64_t limit) {
    return start >= 0 && length >= 0 && start <= limit && length <= limit - start;
}

static bool is_window_valid(const besra_record *record, const int64_t *window) {
    if (!lies_within(window[WINDOW_X], window[WINDOW_WIDTH], record->width) ||
        !lies_within(window[WINDOW_Y], window[WINDOW_HEIGHT], record->height))
        return false;
    int64_t size =
        (int64_t)media_mask_stride((uint32_t)window[WINDOW_WIDTH]) * window[WINDOW_HEIGHT];
    return !size || (record->mask_bits &&
                     lies_within(window[WINDOW_OFFSET], size, (int64_t)record->mask_bytes));
}

static besra_status check(const besra_record *record, besra_error *error) {
    BESRA_REQUIRE(error, record->detections || !record->count, "record.detections is NULL");
    BESRA_REQUIRE(error, record->class_names || !record->class_count, "record.class_names is NULL");
    for (size_t i = 0; record->mask_windows && i < record->count; i++)
        BESRA_REQUIRE(error,
                      is_window_valid(record, record->mask_windows + i * MEDIA_WINDOW_VALUES),
                      "record: mask %zu lies outside the picture of %ux%u, or outside mask_bits", i,
                      record->width, record->height);
    BESRA_REQUIRE(error,
                  lies_within(record->map_x, record->map_width, record->width) &&
                      lies_within(record->map_y, record->map_height, record->height),
                  "record: the map lies outside the picture of %ux%u", record->width,
                  record->height);
    return BESRA_OK;
}

static besra_status check_tracking(const besra_record *record, besra_error *error) {
    BESRA_REQUIRE(
        error,
        (record->tracks || !record->track_count) &&
            (record->tentative || !record->tentative_count) &&
            (record->events || !record->event_count) && (record->counts || !record->count_count) &&
            (record->places || !record->place_count),
        "record: tracks, tentative, events, counts or places is NULL, but its count is not 0");
    for (size_t i = 0; i < record->place_count; i++) {
        const besra_place *place = &record->places[i];
        BESRA_REQUIRE(error,
                      place->name && place->points && place->point_count >= 2 &&
                          place->point_count <= BESRA_TRACK_MAX_POINTS,
                      "record.places[%zu]: expected a name and 2 to %d points", i,
                      BESRA_TRACK_MAX_POINTS);
    }
    for (size_t i = 0; i < record->event_count; i++)
        BESRA_REQUIRE(error,
                      record->events[i].place < record->place_count &&
                          besra_event_name(record->events[i].kind),
                      "record.events[%zu]: its place or its kind does not exist", i);
    for (size_t i = 0; i < record->count_count; i++)
        BESRA_REQUIRE(error, record->counts[i].place < record->place_count,
                      "record.counts[%zu]: its place does not exist", i);
    return BESRA_OK;
}

besra_status media_record_read(const besra_record *given, besra_record *record,
                               besra_error *error) {
    *record = (besra_record){0};
    BESRA_TRY(besra_sized_read(record, sizeof *record, given, "record", error));
    record->struct_size = sizeof *record;
    for (size_t i = 0; record->second && i < record->count; i++) {
        const besra_record *second = &record->second[i];
        BESRA_REQUIRE(error,
                      second->struct_size == sizeof *second && !second->second &&
                          second->width == record->width && second->height == record->height,
                      "record.second[%zu]: expected a struct_size of %zu, the record's own width "
                      "and height, and no second of its own",
                      i, sizeof *second);
        BESRA_TRY(check(second, error));
    }
    BESRA_TRY(check_tracking(record, error));
    return check(record, error);
}

besra_status media_record_read_for(const besra_picture *picture, const besra_record *given,
                                   besra_record *record, besra_error *error) {
    BESRA_TRY(media_picture_require(picture, error));
    BESRA_TRY(media_record_read(given, record, error));
    bool has_size = record->width || record->height;
    BESRA_REQUIRE(
        error, !has_size || (record->width == picture->width && record->height == picture->height),
        "the record is of a picture of %ux%u, but this one is %ux%u", record->width, record->height,
        picture->width, picture->height);
    return BESRA_OK;
}
