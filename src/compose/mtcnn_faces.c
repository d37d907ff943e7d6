#include "compose/mtcnn_faces.h"

#include <stdlib.h>

#include "post/host.h"

enum { LEAST_CAPACITY = 256, WORKSPACE_ALIGNMENT = 256 };

besra_status besra_faces_add(besra_faces *faces, const besra_face *face, besra_error *error) {
    if (faces->count == faces->capacity) {
        size_t capacity = BESRA_MAX(2 * faces->capacity, LEAST_CAPACITY);
        besra_face *larger = realloc(faces->at, capacity * sizeof *larger);
        if (!larger) return BESRA_OUT_OF_MEMORY(error);
        faces->at = larger;
        faces->capacity = capacity;
    }
    faces->at[faces->count++] = *face;
    return BESRA_OK;
}

void besra_faces_release(besra_faces *faces) { free(faces->at); }

/* Keeps some of the faces in place, and sets *count to their number. */
static besra_status suppress(besra_region *scratch, besra_face *faces, size_t *count, float iou,
                             besra_error *error) {
    size_t given_count = *count;
    besra_nms_options options;
    BESRA_TRY(besra_nms_preset_options(BESRA_NMS_DEFAULT, &options, error));
    options.batch = options.class_count = 1;
    options.box_count = (uint32_t)given_count;
    options.score_threshold = -INFINITY;
    options.iou_threshold = iou;
    options.sides = BESRA_SIDES_PLUS_ONE;
    options.max_detections = 0;
    size_t workspace_size;
    BESRA_TRY(besra_nms_measure(&options, &workspace_size, NULL, error));
    void *workspace =
        besra_region_alloc(scratch, workspace_size / WORKSPACE_ALIGNMENT + 1, WORKSPACE_ALIGNMENT);
    besra_face *given = BESRA_NEW(scratch, besra_face, given_count);
    besra_box *boxes = BESRA_NEW(scratch, besra_box, given_count);
    float *scores = BESRA_NEW(scratch, float, given_count);
    int32_t *kept = BESRA_NEW(scratch, int32_t, given_count);
    if (!workspace || !given || !boxes || !scores || !kept) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < given_count; i++) {
        given[i] = faces[i];
        boxes[i] = faces[i].box;
        scores[i] = faces[i].score;
    }
    int32_t kept_count;
    besra_nms_arrays arrays = {.struct_size = sizeof arrays,
                               .boxes = {boxes, given_count * sizeof *boxes},
                               .scores = {scores, given_count * sizeof *scores},
                               .counts = {&kept_count, sizeof kept_count},
                               .kept_indices = {kept, given_count * sizeof *kept},
                               .workspace = {workspace, workspace_size}};
    BESRA_TRY(besra_host_nms(&options, &arrays, error));
    for (int32_t i = 0; i < kept_count; i++) faces[i] = given[kept[i]];
    *count = (size_t)kept_count;
    return BESRA_OK;
}

besra_status besra_faces_suppress(besra_faces *faces, size_t first, float iou, besra_error *error) {
    size_t count = faces->count - first;
    if (count == 0) return BESRA_OK;
    besra_region scratch = {0};
    besra_status status = suppress(&scratch, faces->at + first, &count, iou, error);
    besra_region_free(&scratch);
    faces->count = first + count;
    return status;
}

static int by_falling_score(const void *left, const void *right) {
    const besra_face *a = left;
    const besra_face *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->index - b->index;
}

static float area_of(besra_box box) {
    return fmaxf(box.x2 - box.x1 + 1, 0) * fmaxf(box.y2 - box.y1 + 1, 0);
}

/* It compares all pairs, which costs far less than O-Net has for each face. */
void besra_faces_suppress_inner(besra_faces *faces, float threshold) {
    if (faces->count) qsort(faces->at, faces->count, sizeof *faces->at, by_falling_score);
    size_t kept_count = 0;
    for (size_t i = 0; i < faces->count; i++) {
        besra_box box = faces->at[i].box;
        bool is_kept = true;
        for (size_t k = 0; k < kept_count && is_kept; k++) {
            besra_box better = faces->at[k].box;
            float smaller = fminf(area_of(box), area_of(better));
            is_kept = area_of(besra_box_common(box, better)) <= threshold * smaller;
        }
        if (is_kept) faces->at[kept_count++] = faces->at[i];
    }
    faces->count = kept_count;
}

void besra_faces_clip(besra_faces *faces, besra_box bounds) {
    for (size_t i = 0; i < faces->count; i++) {
        besra_box *box = &faces->at[i].box;
        *box = besra_box_of(besra_clamp(truncf(box->x1), bounds.x1, bounds.x2),
                            besra_clamp(truncf(box->y1), bounds.y1, bounds.y2),
                            besra_clamp(truncf(box->x2), bounds.x1, bounds.x2),
                            besra_clamp(truncf(box->y2), bounds.y1, bounds.y2));
    }
}
