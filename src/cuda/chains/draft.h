/* A chain's layers and maps, and how far each map reaches past a tile. None of it depends on the
 * tile's size. kernels/chain.cuh says how a chain runs. */
#ifndef BESRA_CUDA_CHAINS_DRAFT_H
#define BESRA_CUDA_CHAINS_DRAFT_H

#include "cuda/chain_params.h"
#include "graph/ops.h"
#include "plan/steps.h"

enum {
    BESRA_CHAIN_MAPS = BESRA_CHAIN_LOADS + BESRA_CHAIN_LAYERS,
    BESRA_OPERAND_PARTS = 8,
    BESRA_NO_LAYER = -1
};

/* Of pieces, each of 8 channels. */
typedef struct {
    int first, count;
} besra_piece_range;

/* Along one axis. With tiles of T cells, tile t needs the map's cells from t * T * scale - before,
 * to before (t + 1) * T * scale + after. */
typedef struct {
    int scale, before, after;
} besra_chain_reach;

/* A layer's output, or what comes from global memory. */
typedef struct {
    const besra_value *value;
    const besra_value *source; /* For a load: the value, or what is upsampled to give it. */
    int upsample_shift;
    int image_stride; /* As besra_chain_load has it. */
    besra_piece_range pieces, kept, stored;
    int writer, last_reader; /* Layers. */
    int reader_count;
    besra_chain_reach y, x;
    int line_group; /* Maps that are parts of one operand have lines of one length. */
    bool has_odd_columns_apart;
} besra_chain_map;

/* The maps that hold a value's pieces, in their order. */
typedef struct {
    struct {
        int map;
        besra_piece_range pieces;
    } parts[BESRA_OPERAND_PARTS];
    int part_count;
} besra_chain_operand;

typedef enum { BESRA_CHAIN_DENSE, BESRA_CHAIN_DEPTHWISE, BESRA_CHAIN_MAX_POOL } besra_chain_kind;

typedef struct {
    const besra_node *node;
    int position; /* Among the chain's nodes. */
    besra_chain_kind kind;
    besra_window window; /* Over cells, which are pairs of pixels in an image. */
    besra_chain_operand input, residual;
    int output;
    int pairs; /* Of pieces, in one sum. */
} besra_draft_layer;

typedef struct {
    besra_draft_layer layers[BESRA_CHAIN_LAYERS];
    besra_chain_map maps[BESRA_CHAIN_MAPS];
    int node_count, layer_count, map_count, load_count;
    uint32_t upsamples; /* The bits of those nodes, as in a step's results. */
    int64_t least_weight_bytes;
} besra_chain_draft;

/* A draft starts zeroed. False if it cannot take this node, and then it is of no more use. */
bool besra_chain_draft_add(besra_chain_draft *draft, const besra_node *node);
/* With the outputs to store, as a step has them. False if these nodes cannot be a chain. The draft
 * can still grow, and be finished again. */
bool besra_chain_draft_finish(besra_chain_draft *draft, uint32_t results);

#endif
