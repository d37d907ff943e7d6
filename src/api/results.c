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
