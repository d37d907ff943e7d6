/* The table's entries for small layers. A kernel's variant is the slices of K that a warp takes. */
#include "cuda/direct_tiles.h"
#include "cuda/ops/ops.h"

enum { PIECE = 8, MOST_WARPS_PER_SM = 6 };

static besra_weight_layout small_layout(const besra_cuda_step *step) {
    besra_weight_layout layout = besra_cuda_tiled_layout(step, 1, PIECE, BESRA_SMALL_SLICE);
    layout.type = BESRA_F16;
    layout.interleaved = true;
    return layout;
}

static int64_t warps_of(const besra_cuda_step *step) {
    return besra_ceil_div(small_layout(step).depth / BESRA_SMALL_SLICE, step->kernel->variant);
}

static void small_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       besra_cuda_launch *launch) {
    besra_cuda_tile tile = step->kernel->tile;
    int warps = (int)warps_of(step);
    besra_cuda_emit_conv(step, workspace, PIECE, BESRA_SMALL_SLICE, launch);
    launch->threads = 32 * warps;
    launch->shared_bytes = (warps - 1) * tile.pixels * tile.filters * (int)sizeof(float);
}

static bool small_supports(const besra_cuda_step *step) {
    return ((const besra_conv_attrs *)step->node->attrs)->groups == 1 &&
           besra_cuda_conv_is_aligned(step) && 32 * warps_of(step) <= step->kernel->tile.threads;
}

/* Every block loads its own weights and pixels, so this is for layers whose blocks all start at
 * once. */
static bool small_suits(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    small_emit(step, &(besra_cuda_workspace){0}, &launch);
    return launch.grid_x * warps_of(step) <= (int64_t)MOST_WARPS_PER_SM * step->device->processors;
}

#define ENTRY(bands, slices, warps)                                                                \
    {.name = "small_" #bands "x" #slices,                                                          \
     .module = BESRA_MODULE_conv_small,                                                            \
     .family = BESRA_FAMILY_MMA75,                                                                 \
     .op = &besra_op_conv,                                                                         \
     .type = BESRA_F16,                                                                            \
     .variant = (slices),                                                                          \
     .tile = {.pixels = 16 * (bands), .filters = BESRA_SMALL_FILTERS, .threads = 32 * (warps)},    \
     .supports = small_supports,                                                                   \
     .suits = small_suits,                                                                         \
     .layout = small_layout,                                                                       \
     .emit = small_emit},
const besra_cuda_kernel besra_cuda_small_kernels[] = {BESRA_SMALL_TILES(ENTRY){0}};
