/* The table's entries for attention. A kernel's variant is its lanes. */
#include "cuda/ops/ops.h"

enum { IMAGE, TOKEN, HEAD, DEPTH };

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

/* Here the tile's pixels are a warp's queries, and its filters the most channels of the values. */
static void tiles_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       besra_cuda_launch *launch) {
    const int64_t *dims = step->node->output->shape.dims;
    besra_cuda_tile tile = step->kernel->tile;
    int64_t all_warps = besra_ceil_div(dims[TOKEN], tile.pixels);
    int64_t tiles = besra_ceil_div(all_warps, tile.threads / 32);
    int warps = (int)besra_ceil_div(all_warps, tiles);
    int key_bytes = BESRA_ATTENTION_ROW_BYTES(tile.depth);
    int value_bytes = BESRA_ATTENTION_ROW_BYTES(tile.filters);
    attention_emit(step, workspace, launch);
    launch->params.attention.query_tiles = besra_divisor_of(tiles);
    launch->grid_x = tiles * dims[HEAD] * dims[IMAGE];
    launch->threads = 32 * warps;
    launch->shared_bytes = 2 * BESRA_ATTENTION_STAGE_KEYS * (key_bytes + value_bytes) +
                           warps * tile.pixels * value_bytes;
}

static bool fits_tiles(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    tiles_emit(step, &(besra_cuda_workspace){0}, &launch);
    const besra_attention_params *p = &launch.params.attention;
    return p->depth <= step->kernel->tile.depth && p->value_depth <= step->kernel->tile.filters &&
           besra_cuda_rows_have_runs(step) &&
           launch.shared_bytes <= step->device->block_shared_bytes;
}

/* They look for the largest score before they scale it. */
static bool tiles_supports(const besra_cuda_step *step) {
    return !is_masked(step) && *(const float *)step->node->attrs > 0 && fits_tiles(step);
}

static bool masked_supports(const besra_cuda_step *step) {
    return is_masked(step) && fits_tiles(step);
}

/* With few queries, the kernels whose warps share the keys end sooner. They go 64 deep. */
static bool tiles_suits(const besra_cuda_step *step) {
    enum { WARPS_PER_SM = 8 };
    besra_cuda_launch launch;
    tiles_emit(step, &(besra_cuda_workspace){0}, &launch);
    const besra_attention_params *p = &launch.params.attention;
    return launch.grid_x * launch.threads / 32 >=
               (int64_t)WARPS_PER_SM * step->device->processors ||
           BESRA_MAX(p->depth, p->value_depth) > 64;
}

#define TILED(of_name, test, of_suits, bands, key_depth, value_depth, warps)                       \
    {.name = (of_name),                                                                            \
     .module = BESRA_MODULE_attention_tiles,                                                       \
     .family = BESRA_FAMILY_MMA,                                                                   \
     .op = &besra_op_attention,                                                                    \
     .type = BESRA_F16,                                                                            \
     .variant = 8,                                                                                 \
     .tile = {.pixels = 16 * (bands),                                                              \
              .filters = (value_depth),                                                            \
              .threads = 32 * (warps),                                                             \
              .depth = (key_depth)},                                                               \
     .supports = (test),                                                                           \
     .suits = (of_suits),                                                                          \
     .emit = tiles_emit},
#define TILES(bands, depth, value_depth, warps, blocks)                                            \
    TILED("attention_tiles_" #bands "x" #depth "x" #value_depth, tiles_supports, tiles_suits,      \
          bands, depth, value_depth, warps)                                                        \
    TILED("attention_tiles_" #bands "x" #depth "x" #value_depth "/4", tiles_supports, tiles_suits, \
          bands, depth, value_depth, 4)
#define MASKED(bands, depth, value_depth, warps, blocks)                                           \
    TILED("attention_masked_" #bands "x" #depth "x" #value_depth, masked_supports, NULL, bands,    \
          depth, value_depth, warps)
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
    BESRA_TILED_ATTENTIONS(TILES)
    BESRA_MASKED_ATTENTIONS(MASKED)
    BESRA_ATTENTION_TILES(ON_TENSOR_CORES)
    PLAINLY("attention_f16", BESRA_F16)
    PLAINLY("attention_f32", BESRA_F32)
    {0},
};
// clang-format on
