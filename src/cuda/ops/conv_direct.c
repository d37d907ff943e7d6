/* The table's entries for convolutions too thin for a GEMM: the first layer, and depthwise. */
#include "cuda/ops/ops.h"
#include "passes/passes.h"

enum { STEM_SLICE = 16 };

static bool stem_supports(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return conv.groups == 1 && conv.in.pitch == BESRA_IMAGE_PITCH &&
           node->inputs[0]->arena_offset % 8 == 0 &&
           besra_cuda_is_aligned_map(node->output, BESRA_F16) &&
           besra_cuda_is_aligned_map(node->inputs[BESRA_CONV_RESIDUAL], BESRA_F16);
}

static besra_weight_layout stem_layout(const besra_cuda_step *step) {
    besra_weight_layout layout = besra_cuda_tiled_layout(step, 1, BESRA_IMAGE_PITCH, STEM_SLICE);
    layout.is_half = layout.interleaved = true;
    return layout;
}

static void stem_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                      besra_cuda_launch *launch) {
    besra_cuda_emit_conv(step, workspace, BESRA_IMAGE_PITCH, STEM_SLICE, launch);
}

/* The variant is the side of the window that the kernel is fixed to, or 0. */
static bool depthwise_supports(const besra_cuda_step *step) {
    besra_conv_shape conv = besra_conv_shape_of(step->node, NULL);
    int side = step->kernel->variant;
    return besra_conv_is_depthwise(&conv) && besra_cuda_conv_is_aligned(step) &&
           (!side || (conv.window.y.size == side && conv.window.x.size == side));
}

static besra_weight_layout depthwise_layout(const besra_cuda_step *step) {
    besra_conv_shape conv = besra_conv_shape_of(step->node, NULL);
    return (besra_weight_layout){
        .groups = 1,
        .filters = (int32_t)besra_round_up(conv.out.c, step->kernel->tile.filters),
        .depth = conv.taps,
        .tap_length = 1,
        .slice = 1,
        .is_half = step->kernel->type == BESRA_F16,
        .is_depthwise = true};
}

/* Its tile is one thread's. */
static void depthwise_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                           besra_cuda_launch *launch) {
    besra_cuda_emit_conv(step, workspace, 1, 1, launch);
    besra_cuda_cover(launch, launch->grid_x);
}

#define DEPTHWISE(name, of_type, lanes, side)                                                      \
    {                                                                                              \
        "depthwise_" #name, BESRA_MODULE_conv_depthwise, BESRA_FAMILY_SIMT, &besra_op_conv,        \
            of_type, side, .tile = {1, lanes}, .supports = depthwise_supports,                     \
                           .layout = depthwise_layout, .emit = depthwise_emit                      \
    }

const besra_cuda_kernel besra_cuda_direct_kernels[] = {
    {"stem", BESRA_MODULE_conv_stem, BESRA_FAMILY_MMA75, &besra_op_conv, BESRA_F16,
     .tile = {BESRA_STEM_PIXELS, BESRA_STEM_FILTERS, BESRA_STEM_PIXELS}, .supports = stem_supports,
     .layout = stem_layout, .emit = stem_emit},
    DEPTHWISE(f16_3x3, BESRA_F16, 8, 3),
    DEPTHWISE(f16_5x5, BESRA_F16, 8, 5),
    DEPTHWISE(f16, BESRA_F16, 8, 0),
    DEPTHWISE(f32_3x3, BESRA_F32, 4, 3),
    DEPTHWISE(f32, BESRA_F32, 4, 0),
    {0},
};
