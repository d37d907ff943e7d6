/* Results as JSON: Besra's own lines, COCO's results, and Darknet's. */
#include <stdlib.h>

#include "formats/json_writer.h"
#include "formats/printers/printers.h"
#include "media/results/maps.h"

enum { TIME_PLACES = 6, RECEIVED_PLACES = 3, COCO_PLACES = 3, DARKNET_PLACES = 6 };

/* ---- A detection ----------------------------------------------------------------------------- */

static void add_class(kit_json *json, const besra_record *record, int32_t class_id) {
    media_label_buffer buffer;
    kit_json_integer(json, "class_id", class_id);
    kit_json_name(json, "label", media_record_label(record, class_id, &buffer));
}

static void add_best_classes(kit_json *json, const besra_record *record) {
    if (!record->class_scores) return;
    int32_t ids[MEDIA_BEST_CLASSES];
    size_t count = besra_record_best_classes(record, ids, MEDIA_BEST_CLASSES);
    kit_json_open_array(json, "classes");
    for (size_t i = 0; i < count; i++) {
        kit_json_open_object(json, NULL);
        add_class(json, record, ids[i]);
        kit_json_float(json, "score", record->class_scores[ids[i]]);
        kit_json_close_object(json);
    }
    kit_json_close_array(json);
}

static void add_mask(kit_json *json, const char *key, const besra_record *record, size_t index) {
    besra_mask mask;
    if (besra_record_mask(record, index, &mask))
        kit_json_mask(json, key, &mask, record->width, record->height);
}

static void add_rows(kit_json *json, const char *key, const float *values, size_t rows,
                     size_t columns) {
    kit_json_open_array(json, key);
    for (size_t i = 0; i < rows; i++) kit_json_floats(json, NULL, values + i * columns, columns);
    kit_json_close_array(json);
}

static void add_box_3d(kit_json *json, const besra_record *record, size_t index) {
    const float *box = record->boxes_3d + index * MEDIA_BOX_3D_VALUES;
    kit_json_open_object(json, "box_3d");
    kit_json_floats(json, "size", box, 3);
    kit_json_floats(json, "position", box + 3, 3);
    kit_json_float(json, "yaw", box[6]);
    if (record->corners_3d)
        add_rows(json, "corners", record->corners_3d + index * MEDIA_CORNER_3D_VALUES,
                 MEDIA_CORNER_3D_VALUES / 2, 2);
    kit_json_close_object(json);
}

static void add_track_id(kit_json *json, const besra_record *record, size_t index) {
    int64_t track_id = media_record_track_id(record, index);
    if (track_id) kit_json_integer(json, "track_id", track_id);
}

static void add_fields(kit_json *json, const besra_record *record, size_t index) {
    size_t count;
    const float *keypoints = media_record_keypoints(record, index, &count);
    if (keypoints) add_rows(json, "keypoints", keypoints, count, MEDIA_KEYPOINT_VALUES);
    add_mask(json, "mask", record, index);
    if (record->oriented_boxes)
        kit_json_floats(json, "obb", record->oriented_boxes + index * MEDIA_ORIENTED_VALUES,
                        MEDIA_ORIENTED_VALUES);
    if (record->boxes_3d) add_box_3d(json, record, index);
    add_track_id(json, record, index);
}

/* The caller closes it. */
static void open_detection(kit_json *json, const besra_record *record, size_t index) {
    const besra_detection *d = &record->detections[index];
    kit_json_open_object(json, NULL);
    add_class(json, record, d->class_id);
    kit_json_float(json, "score", d->score);
    kit_json_floats(json, "box", (float[]){d->x1, d->y1, d->x2, d->y2}, 4);
    if (!record->width) kit_json_integer(json, "index", d->index);
    add_fields(json, record, index);
}

static void add_second(kit_json *json, const besra_record *record, size_t index) {
    if (!record->second) return;
    const besra_record *second = &record->second[index];
    add_best_classes(json, second);
    if (!second->count) return;
    kit_json_open_array(json, "detections");
    for (size_t i = 0; i < second->count; i++) {
        open_detection(json, second, i);
        kit_json_close_object(json);
    }
    kit_json_close_array(json);
}

/* ---- A frame --------------------------------------------------------------------------------- */

static void add_class_areas(kit_json *json, const besra_record *record) {
    media_class_area areas[MEDIA_MAP_CLASSES];
    size_t count = media_class_areas(record, areas);
    kit_json_open_array(json, "areas");
    for (size_t i = 0; i < count; i++) {
        kit_json_open_object(json, NULL);
        add_class(json, record, areas[i].class_id);
        kit_json_integer(json, "pixels", (int64_t)areas[i].pixels);
        kit_json_close_object(json);
    }
    kit_json_close_array(json);
}

static void add_map(kit_json *json, const besra_record *record) {
    if (record->class_map) add_class_areas(json, record);
    if (record->alpha) kit_json_float(json, "foreground", media_foreground_share(record));
    if (record->depth) {
        media_depth_range range = media_depth_range_of(record);
        kit_json_open_object(json, "depth");
        kit_json_float(json, "min", range.min);
        kit_json_float(json, "max", range.max);
        kit_json_float(json, "mean", range.mean);
        kit_json_close_object(json);
    }
    if (record->map_path) kit_json_name(json, "map", record->map_path);
}

static void add_events(kit_json *json, const besra_record *record) {
    if (!record->event_count) return;
    kit_json_open_array(json, "events");
    for (size_t i = 0; i < record->event_count; i++) {
        const besra_event *event = &record->events[i];
        kit_json_open_object(json, NULL);
        kit_json_name(json, "event", besra_event_name(event->kind));
        kit_json_name(json, "place", record->places[event->place].name);
        kit_json_integer(json, "track_id", event->track_id);
        add_class(json, record, event->class_id);
        kit_json_fixed(json, "time", event->time, TIME_PLACES);
        if (event->kind == BESRA_EVENT_EXIT)
            kit_json_fixed(json, "dwell", event->dwell, TIME_PLACES);
        kit_json_close_object(json);
    }
    kit_json_close_array(json);
}

static void add_occupancy(kit_json *json, const besra_record *record) {
    bool is_open = false;
    for (size_t place = 0; place < record->place_count; place++) {
        if (!media_is_zone(&record->places[place])) continue;
        if (!is_open) kit_json_open_object(json, "occupancy");
        is_open = true;
        besra_count total = media_record_total(record, place);
        kit_json_integer(json, record->places[place].name, (int64_t)(total.in - total.out));
    }
    if (is_open) kit_json_close_object(json);
}

static void add_counts(kit_json *json, const besra_record *record) {
    kit_json_open_array(json, "counts");
    for (size_t i = 0; i < record->count_count; i++) {
        const besra_count *count = &record->counts[i];
        kit_json_open_object(json, NULL);
        kit_json_name(json, "place", record->places[count->place].name);
        add_class(json, record, (int32_t)count->class_id);
        kit_json_integer(json, "in", (int64_t)count->in);
        kit_json_integer(json, "out", (int64_t)count->out);
        if (media_is_zone(&record->places[count->place])) {
            kit_json_fixed(json, "dwell", count->dwell, TIME_PLACES);
            kit_json_fixed(json, "longest_dwell", count->longest_dwell, TIME_PLACES);
        }
        kit_json_close_object(json);
    }
    kit_json_close_array(json);
}

static void add_origin(kit_json *json, const besra_record *record) {
    kit_json_integer(json, "frame", (int64_t)record->frame);
    if (record->is_video) kit_json_fixed(json, "time", record->time, TIME_PLACES);
    if (record->is_live) {
        kit_json_fixed(json, "received", record->received, RECEIVED_PLACES);
        kit_json_integer(json, "dropped", (int64_t)record->dropped);
    }
    if (record->width) {
        kit_json_integer(json, "width", record->width);
        kit_json_integer(json, "height", record->height);
    }
    kit_json_literal(json, "truncated", record->truncated ? "true" : "false");
}

bool kit_print_jsonl(kit_formatter *formatter, const besra_record *record, FILE *out) {
    (void)formatter;
    if (record->is_end && !record->place_count) return true;
    kit_json json = kit_json_begin(out);
    kit_json_name(&json, "source", record->source);
    if (!record->is_end) add_origin(&json, record);
    kit_json_open_array(&json, "detections");
    for (size_t i = 0; i < record->count; i++) {
        open_detection(&json, record, i);
        add_second(&json, record, i);
        kit_json_close_object(&json);
    }
    kit_json_close_array(&json);
    add_best_classes(&json, record);
    add_map(&json, record);
    add_events(&json, record);
    if (record->is_end)
        add_counts(&json, record);
    else
        add_occupancy(&json, record);
    return kit_json_end(&json) && fputc('\n', out) != EOF;
}

bool kit_print_failure(besra_format format, const besra_item *item, FILE *out) {
    if (format != BESRA_FORMAT_JSONL) return true;
    kit_json json = kit_json_begin(out);
    kit_json_name(&json, "source", item->source);
    kit_json_name(&json, "error", item->failure);
    return kit_json_end(&json) && fputc('\n', out) != EOF && !ferror(out);
}

/* ---- The formats that are one array, with an entry on each line ------------------------------ */

static kit_json begin_entry(kit_formatter *formatter, FILE *out) {
    fputs(formatter->entries++ ? ",\n" : "\n", out);
    return kit_json_begin(out);
}

/* The results format of cocodataset.org. */
/* COCO's readers expect them in every result, even where a second model found none. */
static void add_coco_keypoints(kit_json *json, const besra_record *record, size_t index,
                               size_t second_count) {
    size_t count;
    const float *points = media_record_keypoints(record, index, &count);
    if (points) {
        kit_json_floats(json, "keypoints", points, count * MEDIA_KEYPOINT_VALUES);
    } else if (second_count) {
        kit_json_open_array(json, "keypoints");
        for (size_t i = 0; i < second_count * MEDIA_KEYPOINT_VALUES; i++)
            kit_json_integer(json, NULL, 0);
        kit_json_close_array(json);
    }
}

bool kit_print_coco(kit_formatter *formatter, const besra_record *record, FILE *out) {
    for (size_t i = 0; i < record->count; i++) {
        const besra_detection *d = &record->detections[i];
        int64_t category;
        if (!kit_coco_ids_category(formatter->coco, d->class_id, &category)) continue;
        double box[4];
        kit_coco_box(d, box);
        kit_json json = begin_entry(formatter, out);
        kit_json_literal(&json, "image_id", formatter->coco->image_id);
        kit_json_integer(&json, "category_id", category);
        kit_json_open_array(&json, "bbox");
        for (int side = 0; side < 4; side++) kit_json_fixed(&json, NULL, box[side], COCO_PLACES);
        kit_json_close_array(&json);
        kit_json_float(&json, "score", d->score);
        add_mask(&json, "segmentation", record, i);
        add_coco_keypoints(&json, record, i, formatter->contents.second_keypoint_count);
        add_track_id(&json, record, i);
        if (!kit_json_end(&json)) return false;
    }
    return true;
}

static void add_darknet_object(kit_json *json, const besra_record *record, size_t index) {
    const besra_detection *d = &record->detections[index];
    kit_relative_box box = kit_relative(record, d);
    media_label_buffer buffer;
    kit_json_open_object(json, NULL);
    kit_json_integer(json, "class_id", d->class_id);
    kit_json_name(json, "name", media_record_label(record, d->class_id, &buffer));
    kit_json_open_object(json, "relative_coordinates");
    kit_json_fixed(json, "center_x", box.x, DARKNET_PLACES);
    kit_json_fixed(json, "center_y", box.y, DARKNET_PLACES);
    kit_json_fixed(json, "width", box.width, DARKNET_PLACES);
    kit_json_fixed(json, "height", box.height, DARKNET_PLACES);
    kit_json_close_object(json);
    kit_json_fixed(json, "confidence", d->score, DARKNET_PLACES);
    add_fields(json, record, index);
    add_second(json, record, index);
    kit_json_close_object(json);
}

/* What `darknet detector test -out` writes, with jsonl's keys for what Darknet does not have. */
bool kit_print_darknet(kit_formatter *formatter, const besra_record *record, FILE *out) {
    if (record->is_end) return true;
    kit_json json = begin_entry(formatter, out);
    kit_json_integer(&json, "frame_id", (int64_t)formatter->entries);
    kit_json_name(&json, "filename", record->source);
    if (record->is_video) {
        kit_json_integer(&json, "frame", (int64_t)record->frame);
        kit_json_fixed(&json, "time", record->time, TIME_PLACES);
    }
    kit_json_open_array(&json, "objects");
    for (size_t i = 0; i < record->count; i++) add_darknet_object(&json, record, i);
    kit_json_close_array(&json);
    return kit_json_end(&json);
}
