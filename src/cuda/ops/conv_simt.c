/* The table's entries for the convolution that runs anything, on any GPU. */
#include "cuda/ops/ops.h"

enum { PIECE = 4 };

static besra_weight_layout simt_layout(const besra_cuda_step *step) {
    int groups = ((const besra_conv_attrs *)step->node->attrs)->groups;
    besra_weight_layout layout = besra_cuda_tiled_layout(step, groups, PIECE, BESRA_SIMT_SLICE);
    layout.slice = 1;
    return layout;
}

static void simt_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                      besra_cuda_launch *launch) {
    besra_cuda_emit_conv(step, workspace, PIECE, BESRA_SIMT_SLICE, launch);
}

static besra_conv_work simt_work(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    simt_emit(step, &(besra_cuda_workspace){0}, &launch);
    return besra_cuda_conv_work(step, &launch.params.conv, launch.grid_x);
}

static double simt_cost(const besra_cuda_step *step) {
    besra_conv_work work = simt_work(step);
    return besra_simt_time(&work);
}

static bool reads_halves(const besra_cuda_step *step) {
    return step->node->inputs[BESRA_CONV_INPUT]->type == BESRA_F16;
}

#define ENTRY(name, of_type, words, test, pixels, filters)                                         \
    {name "_" #pixels "x" #filters,                                                                \
     BESRA_MODULE_conv_simt,                                                                       \
     BESRA_FAMILY_SIMT,                                                                            \
     &besra_op_conv,                                                                               \
     of_type,                                                                                      \
     .tile = {pixels, filters, BESRA_CUDA_BLOCK},                                                  \
     .word_channels = (words),                                                                     \
     .supports = (test),                                                                           \
     .cost = simt_cost,                                                                            \
     .work = simt_work,                                                                            \
     .layout = simt_layout,                                                                        \
     .emit = simt_emit},
#define ENTRIES(...)                                                                               \
    ENTRY("simt_f32", BESRA_F32, 0, NULL, __VA_ARGS__)                                             \
    ENTRY("simt_f16", BESRA_F16, 0, NULL, __VA_ARGS__)

// clang-format off
const besra_cuda_kernel besra_cuda_simt_kernels[] = {
    BESRA_SIMT_TILES(ENTRIES)
    ENTRY("simt_f16_to_int8", BESRA_I8, 0, reads_halves, 64, 32)
    ENTRY("simt_int8", BESRA_ANY_TYPE, 4, besra_cuda_conv_is_aligned, 128, 64)
    ENTRY("simt_int8", BESRA_ANY_TYPE, 4, besra_cuda_conv_is_aligned, 64, 32) {0}};
// clang-format on
