#include "backend/results.h"

#include <stdlib.h>

enum { LEAST_CAPACITY = 512 };

void besra_results_clear(besra_results *results) {
    results->frame_count = results->detection_count = 0;
    results->keypoint_count = 0;
    results->milliseconds = 0;
}

void besra_results_swap(besra_results *a, besra_results *b) {
    besra_results spare = *a;
    *a = *b;
    *b = spare;
}

void besra_results_release(besra_results *results) {
    free(results->frames);
    free(results->detections);
    free(results->keypoints);
    *results = (besra_results){0};
}

/* The array with room for `needed` items, or NULL with the old one intact. */
static void *grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (items && needed <= *capacity) return items;
    size_t larger = BESRA_MAX(2 * needed, LEAST_CAPACITY);
    void *moved = realloc(items, larger * item_size);
    if (moved) *capacity = larger;
    return moved;
}

besra_status besra_results_add_frame(besra_results *results, besra_nms_tally tally,
                                     besra_detection **room, size_t *count, besra_error *error) {
    *count = tally.not_finite ? 0 : (size_t)tally.kept_count;
    void *frames = grow(results->frames, &results->frame_capacity, results->frame_count + 1,
                        sizeof *results->frames);
    if (!frames) return BESRA_OUT_OF_MEMORY(error);
    results->frames = frames;
    void *detections = grow(results->detections, &results->detection_capacity,
                            results->detection_count + *count, sizeof *results->detections);
    if (!detections) return BESRA_OUT_OF_MEMORY(error);
    results->detections = detections;
    void *keypoints = grow(results->keypoints, &results->keypoint_capacity,
                           (results->detection_count + *count) * (size_t)results->keypoint_count,
                           3 * sizeof(float));
    if (!keypoints) return BESRA_OUT_OF_MEMORY(error);
    results->keypoints = keypoints;

    results->frames[results->frame_count++] = (besra_frame_result){
        results->detection_count, *count, tally.truncated && *count, tally.not_finite != 0};
    *room = results->detections + results->detection_count;
    results->detection_count += *count;
    return BESRA_OK;
}
