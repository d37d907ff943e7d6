/* The one argument of each kernel before and after the network, shared by host and device code. */
#ifndef BESRA_CUDA_POST_PARAMS_H
#define BESRA_CUDA_POST_PARAMS_H

#include "backend/frame.h"
#include "cuda/params.h"
#include "post/level.h"
#include "post/nms_arrays.h"

enum {
    BESRA_PREPROCESS_LINES = 2,
    BESRA_NMS_BLOCK = 1024,
    BESRA_SELECT_PER_BLOCK = 16 * BESRA_CUDA_BLOCK, /* Scores. */
    BESRA_COMPACT_BLOCK = 256                       /* Rows. */
};

typedef struct {
    const besra_frame_job *frames;
    besra_nms_tally *tallies; /* Cleared here, for the kernels after the network. */
    besra_normaliser normaliser;
    besra_map input;
    besra_divisor width;
    int32_t is_half;
} besra_preprocess_params;

typedef struct {
    besra_nms_job job;
    const besra_frame_job *frames;
    const besra_level *levels;
    besra_picker picker;
    int32_t cell_count; /* Of all levels. */
} besra_gather_params;

typedef struct {
    besra_nms_job job;
    const besra_frame_job *frames;
    besra_nms_tally *tallies;    /* In host memory. */
    besra_detection *detections; /* [batch, max_kept] */
} besra_detect_params;

typedef struct {
    besra_nms_job job;
    besra_nms_source source;
    besra_nms_sink sink;
    int32_t batch;
} besra_nms_params;

#endif
