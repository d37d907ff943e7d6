/* The detections of one batch. */
#ifndef BESRA_BACKEND_RESULTS_H
#define BESRA_BACKEND_RESULTS_H

#include "base/error.h"
#include "post/nms.h"

typedef struct {
    size_t first, count;
    bool truncated, not_finite;
} besra_frame_result;

struct besra_results {
    besra_frame_result *frames;
    size_t frame_count, frame_capacity;
    besra_detection *detections;
    size_t detection_count, detection_capacity;
    int keypoint_count; /* Of each detection. */
    float *keypoints;
    size_t keypoint_capacity;
    double milliseconds;
};

void besra_results_clear(besra_results *results);
void besra_results_swap(besra_results *a, besra_results *b);
void besra_results_release(besra_results *results);
/* Adds a frame, and gives the room for its detections; a frame that is not finite has none. */
besra_status besra_results_add_frame(besra_results *results, besra_nms_tally tally,
                                     besra_detection **room, size_t *count, besra_error *error);

#endif
