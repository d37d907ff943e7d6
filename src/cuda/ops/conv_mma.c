/* The table's entries for convolution on mma.sync tensor cores. A kernel's variant is how many
 * warps share a slice of K, plus LINES if it loads pixels for a line of the window. */
#include "cuda/ops/ops.h"

enum { PIECE = 8, MAX_SPLIT_K = 16, LINES = 16, ROW_BYTES = BESRA_MMA_SLICE * 2 };

static bool has_lines(const besra_cuda_step *step) { return step->kernel->variant >= LINES; }
static int warps_along_k(const besra_cuda_step *step) { return step->kernel->variant % LINES; }

/* A stored group must start on a piece, and should fill a span of 32 filters. */
static int stored_groups(const besra_conv_shape *conv) {
    for (int merged = 1; merged < conv->groups; merged++)
        if (conv->groups % merged == 0 && merged * conv->group_channels % PIECE == 0 &&
            merged * conv->group_filters % PIECE == 0 && merged * conv->group_filters >= 32)
            return conv->groups / merged;
    return 1;
}

static besra_weight_layout mma_layout(const besra_cuda_step *step) {
    besra_conv_shape conv = besra_conv_shape_of(step->node, NULL);
    besra_weight_layout layout = besra_cuda_tiled_layout(
        step, stored_groups(&conv), has_lines(step) ? BESRA_MMA_SLICE : PIECE, BESRA_MMA_SLICE);
    layout.taps_together = has_lines(step) ? BESRA_LINE_TAPS : 0;
    layout.type = BESRA_F16;
    layout.interleaved = layout.swizzled = true;
    return layout;
}

/* A short sum needs only some of the stages, which lets more blocks share an SM. */
static void mma_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                     besra_cuda_launch *launch) {
    besra_cuda_tile tile = step->kernel->tile;
    besra_cuda_emit_conv(step, workspace, PIECE, BESRA_MMA_SLICE, launch);
    int32_t *slices = &launch->params.conv.slices_per_split;
    if (has_lines(step)) {
        *slices = (int32_t)besra_round_up(*slices, BESRA_LINE_TAPS);
        int pixel_rows = BESRA_LINE_BUFFERS(tile.stages) * (tile.pixels + BESRA_LINE_TAPS - 1) + 1;
        launch->shared_bytes = (tile.stages * tile.filters + pixel_rows) * ROW_BYTES;
    } else {
        launch->shared_bytes =
            BESRA_MIN(tile.stages, *slices) * (tile.pixels + tile.filters) * ROW_BYTES;
    }
    int exchanged = (warps_along_k(step) - 1) * tile.pixels * tile.filters * (int)sizeof(float);
    launch->shared_bytes = BESRA_MAX(launch->shared_bytes, exchanged);
}

static bool suits_lines(const besra_conv_shape *conv, int word_channels) {
    const besra_window *window = &conv->window;
    return conv->groups == 1 && conv->in.c % (PIECE * BESRA_MAX(word_channels, 1)) == 0 &&
           window->x.size == BESRA_LINE_TAPS && window->x.dilation == 1 && window->x.stride == 1 &&
           window->y.stride == 1 && conv->in.h == conv->out.h && conv->in.w == conv->out.w;
}

static bool mma_supports(const besra_cuda_step *step) {
    besra_conv_shape conv = besra_conv_shape_of(step->node, NULL);
    int merged = conv.groups / stored_groups(&conv);
    if (!besra_cuda_conv_is_aligned(step) || merged > 32 ||
        (has_lines(step) && !suits_lines(&conv, step->kernel->word_channels)) ||
        conv.window.y.size > BESRA_MMA_MAX_WINDOW || conv.window.x.size > BESRA_MMA_MAX_WINDOW)
        return false;
    besra_cuda_launch launch;
    mma_emit(step, &(besra_cuda_workspace){0}, &launch);
    const besra_conv_params *p = &launch.params.conv;
    bool split_is_useful =
        p->slices_per_split * (step->split_k - 1) < p->slices &&
        launch.grid_x * (step->split_k - 1) <= 4 * (int64_t)step->device->processors;
    return split_is_useful && launch.shared_bytes <= step->device->block_shared_bytes;
}

static besra_conv_work mma_work(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    mma_emit(step, &(besra_cuda_workspace){0}, &launch);
    besra_conv_work work = besra_cuda_conv_work(step, &launch.params.conv, launch.grid_x);
    int blocks_that_fit = step->device->processor_shared_bytes /
                          (launch.shared_bytes + BESRA_CUDA_RESERVED_SHARED_BYTES);
    work.blocks_per_sm = BESRA_MAX(BESRA_MIN(step->kernel->tile.blocks, blocks_that_fit), 1);
    work.line_taps = has_lines(step) ? BESRA_LINE_TAPS : 1;
    work.warps_split_k = warps_along_k(step) > 1;
    return work;
}

static double mma_cost(const besra_cuda_step *step) {
    besra_conv_work work = mma_work(step);
    return besra_mma_time(&work);
}

#define ENTRY(prefix, module, of_family, words, lines, pixels, filters, down, across, deep,        \
              stages, blocks)                                                                      \
    {#prefix "_" #pixels "x" #filters "_" #deep,                                                   \
     module,                                                                                       \
     of_family,                                                                                    \
     &besra_op_conv,                                                                               \
     (words) ? BESRA_ANY_TYPE : BESRA_F16,                                                         \
     (lines) + (deep),                                                                             \
     .tile = {pixels, filters, (down) * (across) * (deep)*32, stages, blocks},                     \
     .word_channels = (words),                                                                     \
     .max_split_k = MAX_SPLIT_K,                                                                   \
     .supports = mma_supports,                                                                     \
     .cost = mma_cost,                                                                             \
     .work = mma_work,                                                                             \
     .layout = mma_layout,                                                                         \
     .emit = mma_emit},
#define MMA(...) ENTRY(mma, BESRA_MODULE_conv_mma, BESRA_FAMILY_MMA, 0, 0, __VA_ARGS__)
#define MMA_LINES(...)                                                                             \
    ENTRY(mma_lines, BESRA_MODULE_conv_mma, BESRA_FAMILY_MMA, 0, LINES, __VA_ARGS__)
#define MMA_INT8(...)                                                                              \
    ENTRY(mma_int8, BESRA_MODULE_conv_mma_int8, BESRA_FAMILY_MMA, 2, 0, __VA_ARGS__)
#define MMA_INT8_LINES(...)                                                                        \
    ENTRY(mma_int8_lines, BESRA_MODULE_conv_mma_int8, BESRA_FAMILY_MMA, 2, LINES, __VA_ARGS__)
#define MMA75(...) ENTRY(mma75, BESRA_MODULE_conv_mma75, BESRA_FAMILY_MMA75, 0, 0, __VA_ARGS__)
#define MMA75_INT8(...)                                                                            \
    ENTRY(mma75_int8, BESRA_MODULE_conv_mma75, BESRA_FAMILY_MMA75, 2, 0, __VA_ARGS__)

// clang-format off
const besra_cuda_kernel besra_cuda_mma_kernels[] = {
    BESRA_MMA_TILES(MMA) BESRA_MMA_LINE_TILES(MMA_LINES)
    BESRA_MMA_INT8_TILES(MMA_INT8) BESRA_MMA_INT8_LINE_TILES(MMA_INT8_LINES)
    BESRA_MMA75_TILES(MMA75) BESRA_MMA75_INT8_TILES(MMA75_INT8) {0}};
// clang-format on
