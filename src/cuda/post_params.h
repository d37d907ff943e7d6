/* The one argument of each kernel before and after the network, shared by host and device code. */
#ifndef BESRA_CUDA_POST_PARAMS_H
#define BESRA_CUDA_POST_PARAMS_H

#include "cuda/params.h"
#include "post/gather.h"
#include "post/mask.h"
#include "post/nms_arrays.h"

enum {
    BESRA_PREPROCESS_LINES = 2,
    BESRA_NMS_BLOCK = 1024,
    BESRA_DECODE_BLOCKS_PER_SM = 4,
    BESRA_MAP_BLOCKS_PER_SM = 3,
    BESRA_SELECT_PER_BLOCK = 16 * BESRA_CUDA_BLOCK, /* Scores. */
    BESRA_COMPACT_BLOCK = 256                       /* Rows. */
};

typedef struct {
    besra_resize_job job;
    besra_map input;
    besra_divisor width;
    besra_type type;
} besra_preprocess_params;

typedef struct {
    besra_nms_job job;
    besra_nms_source source;
    besra_nms_sink sink;
    int32_t batch;
} besra_nms_params;

typedef struct {
    besra_nms_job job;
    const besra_frame_job *frames; /* For their thresholds, or NULL if the job has its own. */
} besra_oriented_params;

#endif
