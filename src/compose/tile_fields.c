#include "compose/tile_fields.h"

#include "post/gather.h"
#include "post/mask.h"

static const void *field_of(const besra_results *views, const besra_sighting *part,
                            besra_field field) {
    const char *rows = besra_results_rows(views, (size_t)part->view, field);
    return rows + (size_t)part->row * views->columns[field].row.size;
}

/* ---- Masks: the union of the parts' */

static besra_mask_window window_around(const besra_results *views, const besra_sighting *parts) {
    int64_t left = INT64_MAX, top = INT64_MAX, right = 0, bottom = 0;
    for (const besra_sighting *part = parts; part; part = part->next_part) {
        const besra_mask_window *own = field_of(views, part, BESRA_FIELD_MASK_WINDOWS);
        left = BESRA_MIN(left, own->x);
        top = BESRA_MIN(top, own->y);
        right = BESRA_MAX(right, own->x + own->width);
        bottom = BESRA_MAX(bottom, own->y + own->height);
    }
    return (besra_mask_window){.x = left, .y = top, .width = right - left, .height = bottom - top};
}

static void add_mask(const besra_results *views, const besra_sighting *part,
                     besra_mask_window window, char *array) {
    const besra_mask_window *own = field_of(views, part, BESRA_FIELD_MASK_WINDOWS);
    const char *bits = (const char *)besra_results_array(views, (size_t)part->view) + own->offset;
    const uint32_t *from = (const uint32_t *)bits;
    int64_t word_count = besra_mask_stride(own->width) / (int64_t)sizeof *from;
    int64_t left = own->x - window.x;
    for (int64_t row = own->y - window.y; row < own->y + own->height - window.y; row++) {
        uint32_t *to = (uint32_t *)(array + window.offset + row * besra_mask_stride(window.width)) +
                       left / BESRA_MASK_WORD_BITS;
        for (int64_t i = 0; i < word_count; i++) {
            uint64_t shifted = (uint64_t)*from++ << left % BESRA_MASK_WORD_BITS;
            uint32_t carried = (uint32_t)(shifted >> BESRA_MASK_WORD_BITS);
            to[i] |= (uint32_t)shifted;
            if (carried) to[i + 1] |= carried; /* Otherwise that word may not exist. */
        }
    }
}

static besra_frame_array measure_masks(const besra_results *views,
                                       const besra_merged_object *objects, size_t count) {
    besra_frame_array array = views->frames[0].array;
    if (!array.rank) return array;
    array.dims[0] = 0;
    for (size_t i = 0; i < count; i++)
        array.dims[0] += besra_mask_size(window_around(views, objects[i].parts));
    array.size = (size_t)array.dims[0];
    return array;
}

static void merge_masks(const besra_results *views, const besra_merged_object *objects,
                        besra_results *results, size_t frame) {
    besra_mask_window *windows = besra_results_rows(results, frame, BESRA_FIELD_MASK_WINDOWS);
    char *array = besra_results_array(results, frame);
    memset(array, 0, results->frames[frame].array.size);
    int64_t offset = 0;
    for (size_t i = 0; i < results->frames[frame].row_count; i++) {
        windows[i] = window_around(views, objects[i].parts);
        windows[i].offset = offset;
        offset += besra_mask_size(windows[i]);
        for (const besra_sighting *part = objects[i].parts; part; part = part->next_part)
            add_mask(views, part, windows[i], array);
    }
}

/* ---- Keypoints: each from the part that is surest of it, or else has it furthest inside its view
 */

static float depth_inside(besra_box view, const float *point) {
    return fminf(fminf(point[0] - view.x1, view.x2 - point[0]),
                 fminf(point[1] - view.y1, view.y2 - point[1]));
}

static void merge_keypoints(const besra_results *views, const besra_tile_grid *grid,
                            const besra_sighting *parts, float *keypoints) {
    int64_t count = views->columns[BESRA_FIELD_KEYPOINTS].row.dims[0];
    for (int64_t at = 0; at < count * BESRA_KEYPOINT_VALUES; at += BESRA_KEYPOINT_VALUES) {
        float *best = keypoints + at;
        float best_depth = 0;
        for (const besra_sighting *part = parts; part; part = part->next_part) {
            const float *point = (const float *)field_of(views, part, BESRA_FIELD_KEYPOINTS) + at;
            float depth = depth_inside(besra_tile_view(grid, part->view), point);
            bool is_better = point[2] > best[2] || (point[2] == best[2] && depth > best_depth);
            if (part != parts && !is_better) continue;
            memcpy(best, point, BESRA_KEYPOINT_VALUES * sizeof *point);
            best_depth = depth;
        }
    }
}

/* ---- Oriented boxes: the one around the parts, at the angle of the largest */

static besra_oriented_box merge_oriented(const besra_results *views, const besra_sighting *parts) {
    const besra_oriented_box *largest = field_of(views, parts, BESRA_FIELD_ORIENTED_BOXES);
    if (!parts->next_part) return *largest;
    for (const besra_sighting *part = parts; part; part = part->next_part) {
        const besra_oriented_box *box = field_of(views, part, BESRA_FIELD_ORIENTED_BOXES);
        if (box->width * box->height > largest->width * largest->height) largest = box;
    }
    besra_direction along = besra_direction_of(largest->angle);
    besra_box around = besra_box_from_centre(0, 0, largest->width, largest->height);
    for (const besra_sighting *part = parts; part; part = part->next_part) {
        besra_oriented_box box =
            *(const besra_oriented_box *)field_of(views, part, BESRA_FIELD_ORIENTED_BOXES);
        float dx = box.x - largest->x, dy = box.y - largest->y;
        box.x = dx * along.cos + dy * along.sin;
        box.y = dy * along.cos - dx * along.sin;
        box.angle -= largest->angle;
        around = besra_box_around(around, besra_enclosing_box(box));
    }
    besra_oriented_box merged = besra_box_turned(around, largest->angle);
    float x = merged.x, y = merged.y;
    merged.x = largest->x + x * along.cos - y * along.sin;
    merged.y = largest->y + x * along.sin + y * along.cos;
    return merged;
}

static void fill_row(const besra_results *views, const besra_tile_grid *grid,
                     const besra_merged_object *object, besra_results *results, size_t row) {
    const besra_result_column *keypoints = &results->columns[BESRA_FIELD_KEYPOINTS];
    const besra_result_column *oriented = &results->columns[BESRA_FIELD_ORIENTED_BOXES];
    besra_detection *detection =
        (besra_detection *)results->columns[BESRA_COLUMN_DETECTIONS].data + row;
    *detection = object->detection;
    if (keypoints->row.size)
        merge_keypoints(views, grid, object->parts,
                        (float *)(keypoints->data + row * keypoints->row.size));
    if (!oriented->row.size) return;
    besra_oriented_box box = merge_oriented(views, object->parts);
    ((besra_oriented_box *)oriented->data)[row] = box;
    besra_box whole = besra_tile_view(grid, (int32_t)besra_tile_count(grid));
    besra_detection_set_box(detection, besra_box_common(besra_enclosing_box(box), whole));
}

static besra_status add_frame(besra_region *region, const besra_results *views,
                              const besra_tile_rules *rules, besra_results *results,
                              besra_error *error) {
    besra_frame_result frame = {0};
    for (size_t view = 0; view < views->frame_count; view++) {
        frame.truncated |= views->frames[view].truncated;
        frame.not_finite |= views->frames[view].not_finite;
    }
    for (int i = 0; i < BESRA_COLUMN_COUNT; i++) results->columns[i].row = views->columns[i].row;
    if (frame.not_finite) return besra_results_add_frame(results, frame, error);

    besra_merged_object *objects;
    BESRA_TRY(besra_merge_views(region, views, rules, &objects, &frame.row_count, error));
    if (rules->max_detections && frame.row_count > rules->max_detections) {
        frame.row_count = rules->max_detections;
        frame.truncated = true;
    }
    frame.array = measure_masks(views, objects, frame.row_count);
    size_t first_row = results->row_count;
    BESRA_TRY(besra_results_add_frame(results, frame, error));
    for (size_t i = 0; i < frame.row_count; i++)
        fill_row(views, &rules->grid, &objects[i], results, first_row + i);
    if (frame.array.rank) merge_masks(views, objects, results, results->frame_count - 1);
    return BESRA_OK;
}

besra_status besra_add_merged_frame(const besra_results *views, const besra_tile_rules *rules,
                                    besra_results *results, besra_error *error) {
    besra_region region = {0};
    besra_status status = add_frame(&region, views, rules, results, error);
    besra_region_free(&region);
    return status;
}
