/* The one argument of each kernel for a transformer's ops. */
#ifndef BESRA_CUDA_TOKEN_PARAMS_H
#define BESRA_CUDA_TOKEN_PARAMS_H

#include "graph/walk.h"

/* A tensor whose first axes are images, tokens and heads. */
typedef struct {
    void *data;
    besra_type type;
    int32_t strides[5];
} besra_token_tensor;

typedef struct {
    besra_token_tensor queries, keys, values, out;
    besra_divisor query_tiles, heads;
    int32_t query_count, key_count, depth, value_depth;
    float scale; /* For powers of 2. */
} besra_attention_params;

/* X(bands of 16 queries, spans of 32 channels, warps that share the keys) */
#define BESRA_ATTENTION_TILES(X) X(1, 1, 8) X(2, 1, 4) X(1, 2, 8) X(2, 2, 4)
enum { BESRA_PLAIN_ATTENTION_WARPS = 4 };

typedef struct {
    besra_token_tensor map, places; /* The map's axes are images, rows, columns and heads. */
    int32_t height, width, first_point;
} besra_sampled_level;

typedef struct {
    besra_token_tensor weights, out;
    besra_sampled_level levels[4];
    besra_divisor heads, queries;
    int32_t row_count, point_count, level_count, depth;
} besra_deformable_params;

#endif
