/* Besra's jsonl. Each line is changed in place, so that masks and whatever else it holds stay with
 * their boxes. Each video has its tracker, and all pictures together are one video. */
#include <ctype.h>
#include <jansson.h>
#include <math.h>

#include "base/array.h"
#include "formats/stored/readers.h"

enum {
    MOST_CLASSES = 1 << 20,
    DIGITS = 15 /* A number with no more than these is written as it was read. */
};

typedef struct {
    json_t *source; /* A string. */
    besra_tracker *tracker;
    size_t frame_count;
    double latest_time, shortest_interval;
} video;

typedef struct {
    kit_stored_job *job;
    video *videos;
    size_t video_count;
    json_t *video_numbers; /* By source. */
    char **labels;         /* By class id; NULL where none was seen. */
    size_t label_count;
    besra_detection *detections;
    json_t *class_ids; /* By label, for detections that have none of their own. */
    bool has_class_ids;
    video sparse; /* The first whose frames are too far apart for any track. */
    json_int_t unnumbered_count;
    /* Of the latest line without a time. */
    json_t *untimed_source;
    json_int_t untimed_frame;
} reader;

static besra_record record_of(const reader *r, const video *v) {
    return (besra_record){.struct_size = sizeof(besra_record),
                          .source = json_string_value(v->source),
                          .class_names = (const char *const *)r->labels,
                          .class_count = r->label_count,
                          .is_video = true};
}

static besra_status end_video(reader *r, video *v, besra_error *error) {
    if (v->frame_count > 1 && v->shortest_interval > r->job->lost_seconds && !r->sparse.source)
        r->sparse = *v;
    besra_status status = kit_stored_end_video(r->job, v->tracker, record_of(r, v), error);
    besra_tracker_destroy(v->tracker);
    *v = (video){.source = v->source};
    return status;
}

static besra_status add_video(reader *r, const char *source, besra_error *error) {
    json_t *number = json_integer((json_int_t)r->video_count);
    if (json_object_set_new_nocheck(r->video_numbers, source, number) != 0)
        return BESRA_OUT_OF_MEMORY(error);
    video added = {0};
    BESRA_TRY(KIT_APPEND(r->videos, r->video_count, added, error));
    video *v = &r->videos[r->video_count - 1];
    v->source = json_string_nocheck(source);
    return v->source ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

/* A video whose frames begin again was given twice. */
static besra_status find_video(reader *r, const char *source, bool is_first, video **found,
                               besra_error *error) {
    if (!json_object_get(r->video_numbers, source)) BESRA_TRY(add_video(r, source, error));
    video *v = *found = &r->videos[json_integer_value(json_object_get(r->video_numbers, source))];
    bool is_again = v->tracker && is_first;
    BESRA_REQUIRE(error,
                  r->job->options.format != BESRA_FORMAT_MOT || (r->video_count == 1 && !is_again),
                  "begins a second video, but mot has no column for the source; track each by "
                  "itself, or write jsonl");
    if (is_again) BESRA_TRY(end_video(r, v, error));
    return v->tracker ? BESRA_OK
                      : besra_tracker_create(r->job->options.tracker, &v->tracker, error);
}

static besra_status keep_label(reader *r, int32_t class_id, const char *label, besra_error *error) {
    for (char *none = NULL; r->label_count <= (size_t)class_id;)
        BESRA_TRY(KIT_APPEND(r->labels, r->label_count, none, error));
    if (!r->labels[class_id]) r->labels[class_id] = strdup(label);
    return r->labels[class_id] ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

/* Labels without ids are numbered as they turn up. */
static besra_status number_class(reader *r, json_t *detection, besra_error *error) {
    const char *label = json_string_value(json_object_get(detection, "label"));
    bool has_id = json_object_get(detection, "class_id") != NULL;
    r->has_class_ids |= has_id;
    BESRA_REQUIRE(error, has_id ? !json_object_size(r->class_ids) : !label || !r->has_class_ids,
                  "some detections have a class_id, and some only a label; expected all alike");
    if (!label || has_id) return BESRA_OK;
    if (!json_object_get(r->class_ids, label))
        json_object_set_new(r->class_ids, label, json_integer((json_int_t)r->label_count));
    int code = json_object_set(detection, "class_id", json_object_get(r->class_ids, label));
    return code == 0 ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status read_detections(reader *r, json_t *list, besra_error *error) {
    besra_detection *detections =
        reallocarray(r->detections, json_array_size(list) + 1, sizeof *detections);
    if (!detections) return BESRA_OUT_OF_MEMORY(error);
    r->detections = detections;
    for (size_t i = 0; i < json_array_size(list); i++) {
        BESRA_TRY(number_class(r, json_array_get(list, i), error));
        double x1, y1, x2, y2, score;
        json_int_t class_id = 0;
        const char *label = NULL;
        json_error_t fault;
        int code = json_unpack_ex(json_array_get(list, i), &fault, 0, "{s:[FFFF!], s:F, s?I, s?s}",
                                  "box", &x1, &y1, &x2, &y2, "score", &score, "class_id", &class_id,
                                  "label", &label);
        BESRA_REQUIRE(error, code == 0,
                      "detection %zu: %s; expected a box of four numbers, and a score", i,
                      fault.text);
        BESRA_REQUIRE(error, class_id >= 0 && class_id < MOST_CLASSES,
                      "detection %zu has the class_id %lld; expected 0 to %d", i, class_id,
                      MOST_CLASSES - 1);
        detections[i] = (besra_detection){.x1 = (float)x1,
                                          .y1 = (float)y1,
                                          .x2 = (float)x2,
                                          .y2 = (float)y2,
                                          .score = (float)score,
                                          .class_id = (int32_t)class_id};
        if (label) BESRA_TRY(keep_label(r, (int32_t)class_id, label, error));
    }
    return BESRA_OK;
}

/* A NULL value removes the key. */
static bool set_key(json_t *object, const char *key, json_t *value) {
    if (value) return json_object_set_new(object, key, value) == 0;
    json_object_del(object, key);
    return true;
}

static bool change_detection(json_t *detection, const besra_record *record, size_t i) {
    int64_t id = record->track_ids[i];
    int32_t class_id = record->detections[i].class_id;
    if (!set_key(detection, "track_id", id ? json_integer(id) : NULL)) return false;
    if (class_id == json_integer_value(json_object_get(detection, "class_id"))) return true;
    return set_key(detection, "class_id", json_integer(class_id)) &&
           set_key(detection, "label", json_string(besra_record_class_name(record, class_id)));
}

/* The record's own line has them as they must be written. */
static besra_status change_events(json_t *line, besra_record record, besra_error *error) {
    char *text = NULL;
    record.count = 0;
    if (record.place_count)
        BESRA_TRY(besra_record_format(&record, BESRA_FORMAT_JSONL, &text, error));
    json_t *written = text ? json_loads(text, 0, NULL) : NULL;
    bool is_changed =
        (written || !text) &&
        set_key(line, "events", json_incref(json_object_get(written, "events"))) &&
        set_key(line, "occupancy", json_incref(json_object_get(written, "occupancy")));
    json_decref(written);
    free(text);
    return is_changed ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status write_line(const kit_stored_job *job, const json_t *line, besra_error *error) {
    char *text = json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(DIGITS));
    char *whole = NULL;
    bool is_made = text && asprintf(&whole, "%s\n", text) >= 0;
    free(text);
    if (!is_made) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = job->options.write(job->options.context, whole, error);
    free(whole);
    return status;
}

/* As 10.jpg lies before 2.jpg in a listing. The digits of a decimal fraction are in order so. */
static bool is_listed_early(const char *first, const char *second) {
    size_t at = 0;
    while (first[at] && first[at] == second[at]) at++;
    while (at && isdigit((unsigned char)first[at - 1])) at--;
    bool is_fraction = at > 1 && first[at - 1] == '.' && isdigit((unsigned char)first[at - 2]);
    return !is_fraction && strcmp(first, second) < 0 && strverscmp(first, second) > 0;
}

/* Lines without times are one video, whatever their sources. `frame` is 0 if it is not given. */
static besra_status check_order(reader *r, json_t *source, json_int_t frame, besra_error *error) {
    const char *before = json_string_value(r->untimed_source);
    const char *name = json_string_value(source);
    if (before && name) {
        BESRA_REQUIRE(error, frame == 0 || frame > r->untimed_frame || strcmp(before, name) == 0,
                      "%s has a frame that %s had too, and lines without times are one video; "
                      "give each line its time, or track each source by itself",
                      name, before);
        BESRA_REQUIRE(error, frame > 0 || !is_listed_early(before, name),
                      "%s comes after %s, as in a folder's listing; put the lines in the order of "
                      "the frames, such as with sort -V",
                      name, before);
    }
    json_decref(r->untimed_source);
    r->untimed_source = json_incref(source);
    r->untimed_frame = frame;
    return BESRA_OK;
}

static void note_time(video *v, double time) {
    v->shortest_interval =
        v->frame_count++ ? fmin(v->shortest_interval, time - v->latest_time) : INFINITY;
    v->latest_time = time;
}

static besra_status track_frame(reader *r, json_t *line, besra_record *record, besra_error *error) {
    json_t *list = json_object_get(line, "detections"), *time = json_object_get(line, "time");
    const char *source = json_string_value(json_object_get(line, "source"));
    json_int_t frame = 0;
    int width = 0, height = 0;
    BESRA_REQUIRE(error, json_is_array(list),
                  "has no list of detections; expected a line of Besra's jsonl");
    BESRA_REQUIRE(error,
                  json_unpack(line, "{s?I, s?i, s?i}", "frame", &frame, "width", &width, "height",
                              &height) == 0 &&
                      frame >= 0 && width >= 0 && height >= 0,
                  "expected whole numbers from 0 up for frame, width and height");
    BESRA_REQUIRE(error, !time || json_is_number(time), "the time is no number; expected seconds");
    BESRA_REQUIRE(error, time || r->job->options.frame_rate > 0, "has no time; give `frame_rate`");
    if (!time) BESRA_TRY(check_order(r, json_object_get(line, "source"), frame, error));
    /* A picture's frame is 0. */
    bool is_numbered = time ? json_object_get(line, "frame") != NULL : frame > 0;
    if (!is_numbered) frame = r->unnumbered_count++;
    bool is_first = is_numbered && frame == 0;
    if (!time || !source) source = r->job->path;
    video *v;
    BESRA_TRY(find_video(r, source, is_first, &v, error));
    BESRA_TRY(read_detections(r, list, error));
    *record = record_of(r, v);
    record->count = json_array_size(list);
    record->frame = (uint64_t)frame;
    record->time = time ? json_number_value(time) : (double)frame / r->job->options.frame_rate;
    note_time(v, record->time);
    record->width = (uint32_t)width;
    record->height = (uint32_t)height;
    return kit_stored_track(r->job, v->tracker, record, r->detections, error);
}

static besra_status take_line(reader *r, json_t *line, besra_error *error) {
    const kit_stored_job *job = r->job;
    bool is_jsonl = job->options.format == BESRA_FORMAT_JSONL;
    if (json_object_get(line, "counts")) return BESRA_OK; /* An earlier tracker's totals. */
    if (json_object_get(line, "error")) return is_jsonl ? write_line(job, line, error) : BESRA_OK;
    besra_record record = {0};
    BESRA_TRY(kit_stored_locate(job, track_frame(r, line, &record, error), error));
    if (!is_jsonl) return kit_stored_write(job, &record, error);
    for (size_t i = 0; i < record.count; i++)
        if (!change_detection(json_array_get(json_object_get(line, "detections"), i), &record, i))
            return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(change_events(line, record, error));
    return write_line(job, line, error);
}

static besra_status read_lines(reader *r, besra_error *error) {
    kit_stored_job *job = r->job;
    while (job->line) {
        json_error_t fault;
        json_t *line = json_loads(job->line, 0, &fault);
        if (!line)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s:%zu: %s; expected one JSON object on each line", job->path,
                              job->line_number, fault.text);
        besra_status status = take_line(r, line, error);
        json_decref(line);
        BESRA_TRY(status);
        BESRA_TRY(kit_stored_next_line(job, error));
    }
    for (size_t i = 0; i < r->video_count; i++) BESRA_TRY(end_video(r, &r->videos[i], error));
    BESRA_REQUIRE(error, !r->sparse.source,
                  "the frames of %s are at least %g s apart, so no track lasted from one to the "
                  "next; give a `lost_seconds` of more than that",
                  json_string_value(r->sparse.source), r->sparse.shortest_interval);
    return BESRA_OK;
}

besra_status kit_track_jsonl(kit_stored_job *job, besra_error *error) {
    reader r = {.job = job, .video_numbers = json_object(), .class_ids = json_object()};
    besra_status status =
        r.video_numbers && r.class_ids ? read_lines(&r, error) : BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < r.video_count; i++) {
        json_decref(r.videos[i].source);
        besra_tracker_destroy(r.videos[i].tracker);
    }
    for (size_t i = 0; i < r.label_count; i++) free(r.labels[i]);
    json_decref(r.video_numbers);
    json_decref(r.class_ids);
    json_decref(r.untimed_source);
    free(r.videos);
    free(r.labels);
    free(r.detections);
    return status;
}
