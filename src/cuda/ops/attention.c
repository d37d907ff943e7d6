/* The table's entries for attention. A kernel's variant is its lanes. */
#include "cuda/ops/ops.h"
#include "cuda/tensor_map.h"

enum { IMAGE, TOKEN, HEAD, DEPTH };
enum { CHUNK_KEYS = 32 }; /* That a warp takes at once. */

static bool is_masked(const besra_cuda_step *step) {
    return step->node->inputs[BESRA_ATTENTION_MASK] != NULL;
}

/* The tile's pixels are a block's queries, and its filters the most channels. */
static void attention_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                           besra_cuda_launch *launch) {
    const int64_t *dims = step->node->output->shape.dims;
    const int64_t *key_dims = step->node->inputs[1]->shape.dims;
    int64_t tiles = besra_ceil_div(dims[TOKEN], step->kernel->tile.pixels);
    launch->params.attention = (besra_attention_params){
        .queries = besra_cuda_tokens(besra_cuda_input(step, workspace, 0)),
        .keys = besra_cuda_tokens(besra_cuda_input(step, workspace, 1)),
        .values = besra_cuda_tokens(besra_cuda_input(step, workspace, 2)),
        .mask = besra_cuda_tokens(besra_cuda_input(step, workspace, BESRA_ATTENTION_MASK)),
        .out = besra_cuda_tokens(besra_value_view(step->node->output, workspace->arena)),
        .query_tiles = besra_divisor_of(tiles),
        .heads = besra_divisor_of(dims[HEAD]),
        .query_count = (int32_t)dims[TOKEN],
        .key_count = (int32_t)key_dims[TOKEN],
        .depth = (int32_t)key_dims[DEPTH],
        .value_depth = (int32_t)dims[DEPTH],
        .scale = *(const float *)step->node->attrs * (float)M_LOG2E,
    };
    launch->grid_x = tiles * dims[HEAD] * dims[IMAGE];
    launch->threads = step->kernel->tile.threads;
}

static bool attention_supports(const besra_cuda_step *step) {
    int64_t deepest =
        BESRA_MAX(step->node->inputs[0]->shape.dims[DEPTH], step->node->output->shape.dims[DEPTH]);
    bool takes_mask = step->kernel->family == BESRA_FAMILY_SIMT;
    return (takes_mask || !is_masked(step)) && deepest <= step->kernel->tile.filters &&
           besra_cuda_rows_have_runs(step);
}

/* It only ranks them: taller tiles read the keys less often, if there are enough to fill the GPU.
 */
static double attention_cost(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    besra_cuda_tile tile = step->kernel->tile;
    attention_emit(step, &(besra_cuda_workspace){0}, &launch);
    bool tall_tiles_fill_gpu = tile.pixels > 16 && launch.grid_x >= step->device->processors;
    double tie_break = tall_tiles_fill_gpu ? -1 : tile.pixels / 32.0;
    return tile.filters + tie_break;
}

/* From here on, the tile's pixels are the queries of a warp or a warpgroup, its filters the most
 * channels of the values, and its threads the most of a block. */
static int64_t head_count(const besra_cuda_step *step) {
    return step->node->output->shape.dims[IMAGE] * step->node->output->shape.dims[HEAD];
}

static int64_t tiles_per_head(const besra_cuda_step *step) {
    return besra_ceil_div(step->node->output->shape.dims[TOKEN], step->kernel->tile.pixels);
}

static double tiles_per_sm(const besra_cuda_step *step) {
    return (double)(head_count(step) * tiles_per_head(step)) / step->device->processors;
}

/* Shares a head's tiles evenly among blocks of at most so many. Returns how many a block has. */
static int emit_blocks(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       int64_t most_tiles, besra_cuda_launch *launch) {
    int64_t blocks = besra_ceil_div(tiles_per_head(step), most_tiles);
    attention_emit(step, workspace, launch);
    launch->params.attention.query_tiles = besra_divisor_of(blocks);
    launch->grid_x = blocks * head_count(step);
    return (int)besra_ceil_div(tiles_per_head(step), blocks);
}

/* Each split takes so many chunks of each stage. */
static void size_block(besra_cuda_tile tile, int splits, int chunks, besra_cuda_launch *launch) {
    besra_attention_params *p = &launch->params.attention;
    int queries = (int)p->query_warps.value * tile.pixels;
    int all_keys = (int)besra_round_up(p->key_count, CHUNK_KEYS);
    p->key_splits = splits;
    p->stage_keys = BESRA_MIN(splits * chunks * CHUNK_KEYS, all_keys);
    int stage_rows = (p->stage_keys < all_keys ? 2 : 1) * p->stage_keys;
    int operand_bytes = (queries + stage_rows) * BESRA_ATTENTION_ROW_BYTES(tile.depth) +
                        stage_rows * BESRA_ATTENTION_ROW_BYTES(tile.filters);
    int partial_floats =
        splits > 1 ? splits * queries * BESRA_ATTENTION_PARTIAL_FLOATS(tile.filters) : 0;
    launch->shared_bytes = BESRA_MAX(operand_bytes, partial_floats * (int)sizeof(float));
    launch->threads = 32 * (int)p->query_warps.value * splits;
}

/* Two blocks fit an SM, so that one's start overlaps the other's main loop. */
static void tiles_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       besra_cuda_launch *launch) {
    enum { MOST_WARPS = 8, STAGE_CHUNKS = 2 };
    besra_cuda_tile tile = step->kernel->tile;
    int warps = emit_blocks(step, workspace,
                            BESRA_MIN(tile.threads / 32 * tile.blocks / 2, MOST_WARPS), launch);
    launch->params.attention.query_warps = besra_divisor_of(warps);
    size_block(tile, 1, STAGE_CHUNKS, launch);
}

/* For few queries: one block for each SM, in which as few warps as get through the keys in the
 * fewest rounds split them. If all the keys fit, they are one stage. */
static void split_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       besra_cuda_launch *launch) {
    besra_cuda_tile tile = step->kernel->tile;
    int most_warps = tile.threads / 32;
    int64_t blocks = BESRA_MAX(step->device->processors / head_count(step), 1);
    int64_t tiles = BESRA_MIN(besra_ceil_div(tiles_per_head(step), blocks), most_warps);
    int warps = emit_blocks(step, workspace, tiles, launch);
    launch->params.attention.query_warps = besra_divisor_of(warps);
    int64_t chunks = besra_ceil_div(launch->params.attention.key_count, CHUNK_KEYS);
    int64_t rounds =
        besra_ceil_div(chunks, BESRA_MIN(most_warps / warps, BESRA_ATTENTION_MOST_SPLITS));
    int splits = (int)besra_ceil_div(chunks, rounds);
    int limit = step->device->block_shared_bytes;
    size_block(tile, splits, (int)BESRA_MIN(rounds, limit / (splits * CHUNK_KEYS)), launch);
    for (; splits > 0 && launch->shared_bytes > limit; splits--)
        size_block(tile, splits, 1, launch);
}

static bool fits_tiles(const besra_cuda_step *step) {
    return step->node->inputs[0]->shape.dims[DEPTH] <= step->kernel->tile.depth &&
           step->node->output->shape.dims[DEPTH] <= step->kernel->tile.filters &&
           besra_cuda_rows_have_runs(step);
}

static bool fits_block(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    step->kernel->emit(step, &(besra_cuda_workspace){0}, &launch);
    return fits_tiles(step) && launch.shared_bytes <= step->device->block_shared_bytes;
}

/* Kernels without a mask look for the largest score before they scale it. */
static bool is_plain(const besra_cuda_step *step) {
    return !is_masked(step) && *(const float *)step->node->attrs > 0;
}

static bool tiles_supports(const besra_cuda_step *step) {
    return is_plain(step) && fits_block(step);
}

static bool masked_supports(const besra_cuda_step *step) {
    return is_masked(step) && fits_block(step);
}

/* Two bands for each warp pay once one would need a second wave. Shallow heads have a kernel of
 * their own. */
static bool tall_tiles_suits(const besra_cuda_step *step) {
    enum { LEAST_WARPS_PER_SM = 12, SHALLOW = 16 };
    return tiles_per_sm(step) >= LEAST_WARPS_PER_SM &&
           step->node->output->shape.dims[DEPTH] > SHALLOW;
}

static bool tiles_suits(const besra_cuda_step *step) {
    enum { LEAST_WARPS_PER_SM = 8 };
    return tiles_per_sm(step) >= LEAST_WARPS_PER_SM;
}

#if CUDA_VERSION >= 12030
enum { WARPGROUP = 128 };

/* TMA has no strides below zero, and does not broadcast. */
static bool wgmma_supports(const besra_cuda_step *step) {
    bool supports = is_plain(step) && fits_tiles(step);
    for (int i = 0; i < BESRA_ATTENTION_MASK; i++) {
        const besra_value *input = step->node->inputs[i];
        for (int axis = IMAGE; axis < DEPTH; axis++)
            supports &= input->shape.dims[axis] == 1 || input->strides[axis] > 0;
    }
    return supports;
}

static int key_stages(const besra_cuda_step *step) {
    return (int)besra_ceil_div(step->node->inputs[1]->shape.dims[TOKEN], BESRA_WGMMA_STAGE_KEYS);
}

/* A block has so many tiles of queries, and a warpgroup for each split of each. */
static void emit_warpgroups(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                            int most_tiles, int splits, besra_cuda_launch *launch) {
    besra_cuda_tile tile = step->kernel->tile;
    int tiles = emit_blocks(step, workspace, most_tiles, launch);
    besra_attention_params attention = launch->params.attention;
    attention.key_splits = splits;
    besra_wgmma_attention_params *p = &launch->params.wgmma_attention;
    *p = (besra_wgmma_attention_params){.attention = attention,
                                        .block_tiles = tiles,
                                        .stage_bits = splits > 1 ? BESRA_WGMMA_SPLIT_BITS
                                                                 : BESRA_WGMMA_RING_BITS};
    int keys = BESRA_MIN(key_stages(step), 1 << p->stage_bits) * BESRA_WGMMA_STAGE_KEYS;
    int halves = tiles * tile.pixels * tile.depth + keys * (tile.depth + tile.filters);
    int partial_floats =
        splits > 1 ? splits * tile.pixels * BESRA_ATTENTION_PARTIAL_FLOATS(tile.filters) : 0;
    launch->threads = WARPGROUP * tiles * splits;
    launch->shared_bytes = BESRA_WGMMA_BARRIER_BYTES + BESRA_MAX(2 * halves, 4 * partial_floats);
    besra_tensor_map *maps[] = {&p->queries, &p->keys, &p->values};
    const besra_token_tensor *tensors[] = {&attention.queries, &attention.keys, &attention.values};
    const int channels[] = {tile.depth, tile.depth, tile.filters};
    for (size_t i = 0; i < BESRA_COUNT(maps) && workspace->arena && !launch->refusal; i++)
        launch->refusal =
            besra_tensor_map_of_tokens(maps[i], tensors[i], step->node->inputs[i]->shape.dims,
                                       channels[i], i ? BESRA_WGMMA_STAGE_KEYS : tile.pixels);
}

static void wgmma_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       besra_cuda_launch *launch) {
    emit_warpgroups(step, workspace, 1, 1, launch);
}

static void wgmma_pairs_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                             besra_cuda_launch *launch) {
    emit_warpgroups(step, workspace, 2, 1, launch);
}

/* Warpgroups share a block only where the keys and values would otherwise take all that the L2
 * cache can deliver. Apart, one's start overlaps the others' main loops. */
static bool wgmma_pairs_suits(const besra_cuda_step *step) {
    return step->node->inputs[0]->shape.dims[DEPTH] > 32 && key_stages(step) > 2 &&
           tiles_per_sm(step) >= BESRA_WGMMA_ATTENTION_WARPGROUPS;
}

/* As few splits as get through the stages in the fewest rounds. */
static void wgmma_split_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                             besra_cuda_launch *launch) {
    int64_t rounds = besra_ceil_div(key_stages(step), BESRA_WGMMA_ATTENTION_WARPGROUPS);
    emit_warpgroups(step, workspace, 1, (int)besra_ceil_div(key_stages(step), rounds), launch);
}

static bool wgmma_split_supports(const besra_cuda_step *step) {
    return wgmma_supports(step) && key_stages(step) > 1 &&
           key_stages(step) <= 1 << BESRA_WGMMA_SPLIT_BITS;
}

static bool wgmma_split_suits(const besra_cuda_step *step) { return tiles_per_sm(step) <= 1; }

#define WGMMA_WAY(way, suffix, test, of_suits, key_depth, value_depth)                             \
    {.name = "attention_wgmma_" #key_depth "x" #value_depth suffix,                                \
     .module = BESRA_MODULE_attention_wgmma,                                                       \
     .family = BESRA_FAMILY_WGMMA,                                                                 \
     .op = &besra_op_attention,                                                                    \
     .type = BESRA_F16,                                                                            \
     .variant = 8,                                                                                 \
     .tile = {.pixels = BESRA_WGMMA_QUERIES, .filters = (value_depth), .depth = (key_depth)},      \
     .supports = (test),                                                                           \
     .suits = (of_suits),                                                                          \
     .emit = way##_emit},
#define ON_WGMMA(...)                                                                              \
    WGMMA_WAY(wgmma_split, "/split", wgmma_split_supports, wgmma_split_suits, __VA_ARGS__)         \
    WGMMA_WAY(wgmma_pairs, "/pairs", wgmma_supports, wgmma_pairs_suits, __VA_ARGS__)               \
    WGMMA_WAY(wgmma, "", wgmma_supports, NULL, __VA_ARGS__)
#else
#define ON_WGMMA(key_depth, value_depth)
#endif

#define TILED(kind, suffix, of_suits, of_emit, bands, key_depth, value_depth, warps, of_blocks)    \
    {.name = "attention_" #kind "_" #bands "x" #key_depth "x" #value_depth suffix,                 \
     .module = BESRA_MODULE_attention_tiles,                                                       \
     .family = BESRA_FAMILY_MMA,                                                                   \
     .op = &besra_op_attention,                                                                    \
     .type = BESRA_F16,                                                                            \
     .variant = 8,                                                                                 \
     .tile = {.pixels = 16 * (bands),                                                              \
              .filters = (value_depth),                                                            \
              .threads = 32 * (warps),                                                             \
              .blocks = (of_blocks),                                                               \
              .depth = (key_depth)},                                                               \
     .supports = kind##_supports,                                                                  \
     .suits = (of_suits),                                                                          \
     .emit = (of_emit)},
#define TALL(...) TILED(tiles, "", tall_tiles_suits, tiles_emit, __VA_ARGS__)
#define BOTH_WAYS(kind, ...)                                                                       \
    TILED(kind, "", tiles_suits, tiles_emit, __VA_ARGS__)                                          \
    TILED(kind, "/split", NULL, split_emit, __VA_ARGS__)
#define TILES(...) BOTH_WAYS(tiles, __VA_ARGS__)
#define MASKED(...) BOTH_WAYS(masked, __VA_ARGS__)
#define ATTENTION(name, of_family, of_type, lanes, ...)                                            \
    {name,                                                                                         \
     BESRA_MODULE_attention,                                                                       \
     of_family,                                                                                    \
     &besra_op_attention,                                                                          \
     of_type,                                                                                      \
     lanes,                                                                                        \
     {__VA_ARGS__},                                                                                \
     .supports = attention_supports,                                                               \
     .cost = attention_cost,                                                                       \
     .emit = attention_emit},
#define ON_TENSOR_CORES(bands, spans, warps)                                                       \
    ATTENTION("attention_mma_" #bands "x" #spans, BESRA_FAMILY_MMA75, BESRA_F16, 8, 16 * (bands),  \
              32 * (spans), 32 * (warps))
#define PLAINLY(name, of_type)                                                                     \
    ATTENTION(name, BESRA_FAMILY_SIMT, of_type, 1, BESRA_PLAIN_ATTENTION_WARPS,                    \
              BESRA_ATTENTION_DEEPEST, 32 * BESRA_PLAIN_ATTENTION_WARPS)

// clang-format off
const besra_cuda_kernel besra_cuda_attention_kernels[] = {
    BESRA_WGMMA_ATTENTIONS(ON_WGMMA)
    BESRA_TALL_ATTENTIONS(TALL)
    BESRA_TILED_ATTENTIONS(TILES)
    BESRA_MASKED_ATTENTIONS(MASKED)
    BESRA_ATTENTION_TILES(ON_TENSOR_CORES)
    PLAINLY("attention_f16", BESRA_F16)
    PLAINLY("attention_f32", BESRA_F32)
    {0},
};
// clang-format on
