#include "formats/datasets/contents.h"

#include <stdlib.h>

#include "base/portable.h"
#include "formats/labels/dataset.h"
#include "media/results/maps.h"

static bool visit_detection(kit_dataset_contents *c, size_t index, kit_region_visitor *visit,
                            void *context) {
    const besra_record *record = c->record;
    kit_region region = {.index = index, .box = record->detections[index]};
    region.label = c->labels[region.box.class_id];
    if (record->keypoints)
        region.keypoints =
            record->keypoints + index * record->keypoint_count * MEDIA_KEYPOINT_VALUES;
    media_point corners[4];
    if (record->oriented_boxes) {
        region.oriented = record->oriented_boxes + index * MEDIA_ORIENTED_VALUES;
        media_oriented_corners(region.oriented, corners);
        region.outline = (media_polygon){.points = corners, .count = BESRA_COUNT(corners)};
    }
    if (!besra_record_mask(record, index, &region.mask)) return visit(c, &region, context);
    if (media_mask_polygon(&region.mask, &region.outline, NULL) != BESRA_OK) return false;
    bool is_done = !region.outline.count || visit(c, &region, context);
    free(region.outline.points);
    return is_done;
}

/* The smallest window of the map that holds a class which is in it. */
static kit_rectangle find_class(const besra_record *record, int32_t class_id) {
    uint32_t left = record->map_width, right = 0, top = record->map_height, bottom = 0;
    for (uint32_t y = 0; y < record->map_height; y++) {
        const uint8_t *row = record->class_map + (size_t)y * record->map_width;
        const uint8_t *first = memchr(row, class_id, record->map_width);
        if (!first) continue;
        const uint8_t *last = memrchr(row, class_id, record->map_width);
        left = BESRA_MIN(left, (uint32_t)(first - row));
        right = BESRA_MAX(right, (uint32_t)(last - row) + 1);
        top = BESRA_MIN(top, y);
        bottom = y + 1;
    }
    return (kit_rectangle){.x = left, .y = top, .width = right - left, .height = bottom - top};
}

static bool visit_class(kit_dataset_contents *c, size_t index, int32_t class_id,
                        kit_region_visitor *visit, void *context) {
    const besra_record *record = c->record;
    kit_rectangle window = find_class(record, class_id);
    size_t stride = media_mask_stride(window.width);
    if (!window.height || !stride) return true;
    uint8_t *bits = calloc(window.height, stride);
    if (!bits) return false;
    for (size_t y = 0; y < window.height; y++) {
        const uint8_t *row = record->class_map + (window.y + y) * record->map_width + window.x;
        for (size_t x = 0; x < window.width; x++)
            if (row[x] == class_id) bits[y * stride + x / 8] |= (uint8_t)(1 << x % 8);
    }
    besra_mask mask = {.bits = bits,
                       .stride = stride,
                       .x = record->map_x + window.x,
                       .y = record->map_y + window.y,
                       .width = window.width,
                       .height = window.height};
    kit_region region = {.index = index,
                         .box = {.x1 = (float)mask.x,
                                 .y1 = (float)mask.y,
                                 .x2 = (float)(mask.x + mask.width),
                                 .y2 = (float)(mask.y + mask.height),
                                 .score = 1,
                                 .class_id = class_id},
                         .label = c->labels[class_id],
                         .mask = mask};
    bool is_done = visit(c, &region, context);
    free(bits);
    return is_done;
}

bool kit_visit_regions(kit_dataset_contents *c, kit_region_visitor *visit, void *context) {
    for (size_t i = 0; i < c->record->count; i++)
        if (!visit_detection(c, i, visit, context)) return false;
    media_class_area areas[MEDIA_MAP_CLASSES];
    size_t count = c->record->class_map ? media_class_areas(c->record, areas) : 0;
    for (size_t i = 0; i < count; i++)
        if (!visit_class(c, i, areas[i].class_id, visit, context)) return false;
    return true;
}

uint64_t kit_next_row_run(const besra_mask *mask, kit_rectangle within, uint64_t *place,
                          bool *is_set) {
    uint64_t start = *place;
    int64_t left = (int64_t)within.x - mask->x, top = (int64_t)within.y - mask->y;
    int64_t x = (int64_t)(start % within.width), y = (int64_t)(start / within.width);
    *is_set = media_mask_has(mask, left + x, top + y);
    for (; y < within.height; y++, x = 0)
        for (; x < within.width; x++, ++*place)
            if (media_mask_has(mask, left + x, top + y) != *is_set) return *place - start;
    return *place - start;
}

double kit_degrees_of(double radians) {
    double turns = radians / (2 * M_PI);
    return 360 * (turns - floor(turns));
}

const char *kit_keypoint_name(const kit_dataset_contents *c, size_t index,
                              media_label_buffer *buffer) {
    static const char *const coco[KIT_COCO_KEYPOINTS] = {
        "nose",           "left_eye",   "right_eye",   "left_ear",   "right_ear",   "left_shoulder",
        "right_shoulder", "left_elbow", "right_elbow", "left_wrist", "right_wrist", "left_hip",
        "right_hip",      "left_knee",  "right_knee",  "left_ankle", "right_ankle"};
    if (c->keypoint_count == KIT_COCO_KEYPOINTS) return coco[index];
    snprintf(buffer->text, sizeof buffer->text, "point_%u", (unsigned)index + 1);
    return buffer->text;
}

int32_t kit_best_class(const besra_record *record) {
    int32_t class_id = 0;
    besra_record_best_classes(record, &class_id, 1);
    return class_id;
}

size_t kit_first_namesake(const kit_dataset_contents *c, size_t class_id) {
    size_t first = 0;
    while (strcmp(c->labels[first], c->labels[class_id]) != 0) first++;
    return first;
}

bool kit_copy_list(FILE *list, FILE *out) {
    char block[BUFSIZ];
    if (fseek(list, 0, SEEK_SET) != 0) return false;
    while (!feof(list) && !ferror(list)) fwrite(block, 1, fread(block, 1, sizeof block, list), out);
    return !ferror(list) && fseek(list, 0, SEEK_END) == 0;
}

bool kit_print_class_map(const besra_record *record, FILE *out) {
    void *data;
    size_t size;
    if (besra_record_encode_map(record, &data, &size, NULL) != BESRA_OK) return false;
    fwrite(data, 1, size, out);
    free(data);
    return true;
}

bool kit_print_own_class_map(kit_dataset_contents *c, FILE *out) {
    return kit_print_class_map(c->record, out);
}
