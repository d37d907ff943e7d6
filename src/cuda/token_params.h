/* The one argument of each kernel for a transformer's ops. */
#ifndef BESRA_CUDA_TOKEN_PARAMS_H
#define BESRA_CUDA_TOKEN_PARAMS_H

#include "cuda/params.h"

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
    /* For the tiled kernels, whose block has query_warps times key_splits warps. */
    besra_divisor query_warps;
    int32_t key_splits, stage_keys;
} besra_attention_params;

typedef struct {
    besra_tensor_map queries, keys, values;
    besra_attention_params attention;
    int32_t block_tiles; /* Of queries. */
    int32_t stage_bits;  /* Shared memory holds up to 2 to this power of the stages. */
} besra_wgmma_attention_params;

/* X(bands of 16 queries, spans of 32 channels, warps that share the keys) */
#define BESRA_ATTENTION_TILES(X) X(1, 1, 8) X(2, 1, 4) X(1, 2, 8) X(2, 2, 4)
enum { BESRA_PLAIN_ATTENTION_WARPS = 4 };

/* X(bands of 16 queries in a warp, depth of the keys, depth of the values, most warps, blocks that
 * fit an SM's registers) */
// clang-format off
#define BESRA_TALL_ATTENTIONS(X) X(2, 32, 32, 8, 2)
#define BESRA_TILED_ATTENTIONS(X) \
    X(1, 16, 16, 16, 2) X(1, 32, 32, 16, 1) X(1, 32, 64, 16, 1) X(1, 64, 64, 16, 1) X(1, 128, 128, 8, 1)
#define BESRA_MASKED_ATTENTIONS(X) X(1, 32, 32, 16, 1) X(1, 64, 64, 16, 1) X(1, 128, 128, 8, 1)
// clang-format on
#define BESRA_ATTENTION_ROW_BYTES(depth) ((depth)*2 + 16)
#define BESRA_ATTENTION_PARTIAL_FLOATS(depth) ((depth) + 8)
enum { BESRA_ATTENTION_MOST_SPLITS = 8 };

/* X(depth of the keys, depth of the values) */
#define BESRA_WGMMA_ATTENTIONS(X) X(32, 32) X(32, 64) X(64, 64)
enum {
    BESRA_WGMMA_QUERIES = 64,             /* Of a warpgroup. */
    BESRA_WGMMA_ATTENTION_WARPGROUPS = 4, /* That fit an SM's registers. */
    BESRA_WGMMA_STAGE_KEYS = 80,
    BESRA_WGMMA_RING_BITS = 2,
    BESRA_WGMMA_SPLIT_BITS = 3,
    BESRA_WGMMA_BARRIER_BYTES = 1024 /* They come first, and a swizzled tile is aligned to this. */
};

/* X(pieces of a row that a thread of a layer norm holds) */
#define BESRA_NORM_PIECES(X) X(2) X(3) X(4)
/* Threads in a block of the kernels that hold rows, and the elements of a short row in a thread. */
enum { BESRA_ROW_BLOCK = 128, BESRA_HELD_ELEMENTS = 8, BESRA_SHORT_ROW = 32 * BESRA_HELD_ELEMENTS };

/* The most that top_k_select keeps, and how many more it may compare. */
enum { BESRA_MOST_SELECTED = 2048, BESRA_SPARE_CANDIDATES = 48 };

typedef struct {
    besra_token_tensor map, places; /* The map's axes are images, rows, columns and heads. */
    int32_t height, width, first_point;
} besra_sampled_level;

enum { BESRA_DEFORMABLE_LEVELS = 4 };

typedef struct {
    besra_token_tensor weights, out;
    besra_sampled_level levels[BESRA_DEFORMABLE_LEVELS];
    /* As in besra_deformable_attrs. Without a formula, they leave the places as they are. */
    besra_token_tensor factors[2], term;
    float gain, term_gain, shift;
    int32_t takes_logits;
    besra_divisor heads, queries;
    int32_t row_count, point_count, level_count, depth;
    int32_t channel_threads, point_threads; /* For one row. Powers of 2, within a warp. */
} besra_deformable_params;

#endif
