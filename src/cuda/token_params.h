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
    besra_token_tensor queries, keys, values, mask, out;
    besra_divisor query_tiles, heads;
    int32_t query_count, key_count, depth, value_depth;
    float scale; /* For powers of 2. */
} besra_attention_params;

/* X(bands of 16 queries, spans of 32 channels, warps that share the keys) */
#define BESRA_ATTENTION_TILES(X) X(1, 1, 8) X(2, 1, 4) X(1, 2, 8) X(2, 2, 4)
enum { BESRA_PLAIN_ATTENTION_WARPS = 4 };

/* X(bands of 16 queries in a warp, depth of the keys, depth of the values, most warps, blocks that
 * fit an SM's registers) */
// clang-format off
#define BESRA_TILED_ATTENTIONS(X) \
    X(2, 16, 16, 8, 2) X(1, 16, 16, 8, 4) X(2, 32, 32, 8, 2) X(1, 32, 32, 8, 3) \
    X(2, 32, 64, 6, 2) X(1, 32, 64, 8, 2) X(2, 64, 64, 6, 2) X(1, 64, 64, 8, 2) X(1, 128, 128, 4, 2)
#define BESRA_MASKED_ATTENTIONS(X) X(1, 32, 32, 8, 2) X(1, 64, 64, 8, 2) X(1, 128, 128, 4, 2)
// clang-format on
#define BESRA_ATTENTION_ROW_BYTES(depth) ((depth)*2 + 16)
enum { BESRA_ATTENTION_STAGE_KEYS = 64 };

/* X(pieces of a row that a thread of a layer norm holds) */
#define BESRA_NORM_PIECES(X) X(1) X(2) X(3) X(4)
enum { BESRA_NORM_BLOCK = 128 };

/* The most that top_k_select keeps, and how many more it may compare. */
enum { BESRA_MOST_SELECTED = 2048, BESRA_SPARE_CANDIDATES = 48 };

typedef struct {
    besra_token_tensor map, places; /* The map's axes are images, rows, columns and heads. */
    int32_t height, width, first_point;
} besra_sampled_level;

typedef struct {
    besra_token_tensor weights, out;
    besra_sampled_level levels[4];
    besra_divisor heads, queries;
    int32_t row_count, point_count, level_count, depth;
    int32_t channel_threads, point_threads; /* For one row. Powers of 2, within a warp. */
} besra_deformable_params;

#endif
