#include "backend/results.h"

#include <stdlib.h>

#include "base/sized.h"

besra_status besra_results_create(besra_results **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = calloc(1, sizeof **out);
    return *out ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

void besra_results_destroy(besra_results *results) {
    if (!results) return;
    besra_results_release(results);
    free(results);
}

size_t besra_results_frame_count(const besra_results *results) {
    return results ? results->frame_count : 0;
}

const besra_detection *besra_results_detections(const besra_results *results, size_t frame,
                                                size_t *count) {
    bool exists = frame < besra_results_frame_count(results);
    if (count) *count = exists ? results->frames[frame].count : 0;
    return exists ? results->detections + results->frames[frame].first : NULL;
}

int besra_results_truncated(const besra_results *results, size_t frame) {
    return frame < besra_results_frame_count(results) && results->frames[frame].truncated;
}

besra_status besra_results_status(const besra_results *results, size_t frame) {
    if (frame >= besra_results_frame_count(results)) return BESRA_ERR_ARGUMENT;
    return results->frames[frame].not_finite ? BESRA_ERR_NUMERIC : BESRA_OK;
}

double besra_results_milliseconds(const besra_results *results) {
    return results ? results->milliseconds : 0;
}

besra_status besra_results_copy_frame(const besra_results *from, size_t frame, besra_results *to,
                                      besra_error *error) {
    BESRA_REQUIRE_POINTER(error, to);
    BESRA_REQUIRE(error, from != to, "from and to are the same results; expected two");
    BESRA_REQUIRE(error, frame < besra_results_frame_count(from),
                  "frame is %zu; expected less than the %zu frames of the results", frame,
                  besra_results_frame_count(from));
    const besra_frame_result *given = &from->frames[frame];
    besra_nms_tally tally = {.kept_count = (int32_t)given->count,
                             .truncated = given->truncated,
                             .not_finite = given->not_finite};
    besra_results_clear(to);
    to->keypoint_count = from->keypoint_count;
    to->milliseconds = from->milliseconds;
    besra_detection *detections;
    size_t count;
    BESRA_TRY(besra_results_add_frame(to, tally, &detections, &count, error));
    memcpy(detections, from->detections + given->first, count * sizeof *detections);
    size_t row = 3 * (size_t)from->keypoint_count;
    memcpy(to->keypoints, from->keypoints + given->first * row, count * row * sizeof(float));
    return BESRA_OK;
}

int besra_results_field(const besra_results *results, size_t frame, besra_field field,
                        besra_field_view *view, size_t size) {
    besra_field_view found = {0};
    bool exists = frame < besra_results_frame_count(results) && field == BESRA_FIELD_KEYPOINTS &&
                  results->keypoint_count;
    if (exists) {
        const besra_frame_result *given = &results->frames[frame];
        size_t row = 3 * (size_t)results->keypoint_count;
        found = (besra_field_view){.data = results->keypoints + given->first * row,
                                   .size = given->count * row * sizeof(float),
                                   .type = BESRA_F32,
                                   .per_detection = 1,
                                   .rank = 3,
                                   .dims = {(int64_t)given->count, results->keypoint_count, 3},
                                   .to_source = {1, 0, 0, 0, 1, 0}};
    }
    besra_sized_write(view, size, &found, sizeof found);
    return exists;
}
