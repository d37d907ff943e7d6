/* The table's entries for the convolution that runs anything, on any GPU. */
#include "cuda/ops/ops.h"
#include "cuda/simt_tiles.h"

enum { PIECE = 4, MAX_SPLIT_K = 16, LEAST_SPLIT_SLICES = 2, MOST_SPLIT_BLOCKS_PER_SM = 4 };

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
    besra_conv_work work = besra_cuda_conv_work(step, &launch.params.conv, launch.grid_x);
    work.blocks_per_sm = step->kernel->tile.blocks;
    work.starts_late = step->device->architecture < 90; /* Whether or not it runs serially. */
    return work;
}

static double simt_cost(const besra_cuda_step *step) {
    besra_conv_work work = simt_work(step);
    return besra_simt_time(&work);
}

static bool split_is_useful(const besra_cuda_step *step) {
    if (step->split_k == 1) return true;
    besra_cuda_launch launch;
    simt_emit(step, &(besra_cuda_workspace){0}, &launch);
    const besra_conv_params *p = &launch.params.conv;
    return p->slices_per_split >= LEAST_SPLIT_SLICES &&
           p->slices_per_split * (step->split_k - 1) < p->slices &&
           launch.grid_x * (step->split_k - 1) <=
               (int64_t)MOST_SPLIT_BLOCKS_PER_SM * step->device->processors;
}

/* Whether each group of each of the input's pixels starts on a piece. */
static bool has_pieces(const besra_cuda_step *step) {
    const besra_value *input = step->node->inputs[BESRA_CONV_INPUT];
    besra_conv_shape conv = besra_conv_shape_of(step->node, NULL);
    return input->arena_offset % (PIECE * besra_type_size(input->type)) == 0 &&
           conv.in.pitch % PIECE == 0 && (conv.groups == 1 || conv.group_channels % PIECE == 0);
}

static bool takes_pieces(const besra_cuda_step *step) {
    return has_pieces(step) && split_is_useful(step);
}

static bool takes_the_rest(const besra_cuda_step *step) {
    return !has_pieces(step) && split_is_useful(step);
}

static bool takes_halves(const besra_cuda_step *step) {
    return step->node->inputs[BESRA_CONV_INPUT]->type == BESRA_F16 && split_is_useful(step);
}

static bool takes_words(const besra_cuda_step *step) {
    return besra_cuda_conv_is_aligned(step) && split_is_useful(step);
}

#define FOR_f32 .type = BESRA_F32, .supports = takes_pieces
#define FOR_f16 .type = BESRA_F16, .supports = takes_pieces
#define FOR_any_f32 .type = BESRA_F32, .supports = takes_the_rest
#define FOR_any_f16 .type = BESRA_F16, .supports = takes_the_rest
#define FOR_f16_to_int8 .type = BESRA_I8, .supports = takes_halves
#define FOR_int8 .type = BESRA_ANY_TYPE, .supports = takes_words, .word_channels = 4

#define ENTRY(maps, of_pixels, of_filters, warps_k, of_blocks)                                     \
    {.name = "simt_" #maps "_" #of_pixels "x" #of_filters,                                         \
     .module = BESRA_MODULE_conv_simt,                                                             \
     .family = BESRA_FAMILY_SIMT,                                                                  \
     .op = &besra_op_conv,                                                                         \
     FOR_##maps,                                                                                   \
     .tile = {.pixels = (of_pixels),                                                               \
              .filters = (of_filters),                                                             \
              .threads = BESRA_SIMT_BLOCK,                                                         \
              .blocks = (of_blocks)},                                                              \
     .max_split_k = MAX_SPLIT_K,                                                                   \
     .cost = simt_cost,                                                                            \
     .work = simt_work,                                                                            \
     .layout = simt_layout,                                                                        \
     .emit = simt_emit},
const besra_cuda_kernel besra_cuda_simt_kernels[] = {BESRA_SIMT_TILES(ENTRY){0}};
