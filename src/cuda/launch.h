/* Kernel launches as records, which can be queued one by one or made into a graph. */
#ifndef BESRA_CUDA_LAUNCH_H
#define BESRA_CUDA_LAUNCH_H

#include "cuda/chain_params.h"
#include "cuda/device.h"
#include "cuda/expression_params.h"
#include "cuda/pool_cascade_params.h"
#include "cuda/post_params.h"
#include "cuda/token_params.h"
#include "post/cascade.h"
#include "post/compact.h"
#include "post/decode.h"

typedef struct {
    CUfunction function;
    int64_t grid_x; /* No kernel runs if it is 0. */
    int grid_y, threads, shared_bytes;
    bool is_cluster;  /* The blocks along y are one. */
    CUresult refusal; /* Of the driver, to describe a tensor of this launch. */
    union {
        besra_pack_params pack;
        besra_conv_params conv;
        besra_stem_params stem;
        besra_strip_params strip;

        besra_wgmma_params wgmma;
        char padded[(sizeof(besra_wgmma_params) + 63) / 64 * 64]; /* As the device has it. */
        besra_chain_params chain;
        besra_pool_cascade_params pool_cascade;
        besra_map_params map;
        besra_walk_params walk;
        besra_expression_params expression;
        besra_attention_params attention;
        besra_wgmma_attention_params wgmma_attention;
        besra_deformable_params deformable;
        besra_preprocess_params preprocess;
        besra_select_job select;
        besra_gather_job gather;
        besra_mask_job masks;
        besra_map_job dense_map;
        besra_nms_params nms;
        besra_oriented_params oriented;
        besra_decode_job decode;
        besra_compact_job compact;
        besra_cascade_job cascade;
    } params;
} besra_cuda_launch;

/* Sets a grid with a thread for each item. */
void besra_cuda_cover(besra_cuda_launch *launch, int64_t items);

/* The first waits for everything before it on the stream; the others may start early. */
besra_status besra_cuda_enqueue(const besra_cuda_device *device, const besra_cuda_launch *launches,
                                int count, CUstream stream, besra_error *error);

/* A stream, and the events that time what runs on it. */
typedef struct {
    CUstream stream;
    CUevent start, end;
} besra_cuda_queue;

/* Release it whether this fails or not. */
besra_status besra_cuda_queue_create(besra_cuda_queue *queue, besra_error *error);
void besra_cuda_queue_release(besra_cuda_queue *queue); /* Waits for its work. */
/* What is queued from now on runs after the work that `other` holds now. */
besra_status besra_cuda_queue_follow(const besra_cuda_queue *queue, CUstream other,
                                     besra_error *error);
/* Launches a graph between the events. */
besra_status besra_cuda_queue_replay(const besra_cuda_queue *queue, CUgraphExec graph,
                                     besra_error *error);
/* Waits for the last replay, and gives its time. */
besra_status besra_cuda_queue_finish(const besra_cuda_queue *queue, double *milliseconds,
                                     besra_error *error);

#endif
