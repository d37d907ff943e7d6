/* The table's entries for convolution on mma.sync tensor cores. A kernel's variant is how many
 * warps share a slice of the sum, plus LINES if it fetches pixels for a line of the window. */
#include "cuda/ops/ops.h"

enum { PIECE = 8, MAX_SPLITS = 16, LINES = 16, ROW_BYTES = BESRA_MMA_SLICE * 2 };

static bool has_lines(const besra_cuda_step *step) { return step->kernel->variant >= LINES; }
static int depth_of(const besra_cuda_step *step) { return step->kernel->variant % LINES; }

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

/* A short sum needs only part of the ring, which leaves room for more blocks. */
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
    int exchanged = (depth_of(step) - 1) * tile.pixels * tile.filters * (int)sizeof(float);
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
    bool splits_are_useful =
        p->slices_per_split * (step->splits - 1) < p->slices &&
        launch.grid_x * (step->splits - 1) <= 4 * (int64_t)step->device->processors;
    return splits_are_useful && launch.shared_bytes <= step->device->block_shared_bytes;
}

/* The slowest of an SM's throughput, a block's own pace and the memory, softly. The constants are
 * fitted to times on an H100, of each layer between its neighbours. */
static double mma_cost(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    mma_emit(step, &(besra_cuda_workspace){0}, &launch);
    besra_cuda_tile tile = step->kernel->tile;
    double splits = step->splits, slices = launch.params.conv.slices_per_split;
    double area = tile.pixels * tile.filters, sums = area / tile.threads;
    double waves = ceil((double)launch.grid_x * splits / step->device->processors);
    int sharers =
        BESRA_MIN(tile.blocks, step->device->processor_shared_bytes / (launch.shared_bytes + 1024));
    double curved = besra_cuda_has_exponential(&launch.params.conv);
    double rows = tile.pixels / (has_lines(step) ? (double)BESRA_LINE_TAPS : 1) + tile.filters;
    double busy = waves * (slices * (0.00106 * rows + 6.29e-6 * area) +
                           area * ((136e-6 + 16.2e-6 * curved) / splits + 138e-6 * (splits > 1)));
    double turn = 1.29 + 0.209 * has_lines(step) + slices * (0.264 + 0.0014 * sums) +
                  0.015 * sums * (1 + curved) / splits;
    double paced = ceil(waves / BESRA_MAX(sharers, 1)) * turn;
    double memory = besra_cuda_map_bytes(&launch.params.conv) / 5.76e6;
    return 0.00255 * tile.threads - 0.941 * (depth_of(step) > 1) +
           (splits > 1) * (2.88 + 0.00897 * splits * sums) +
           cbrt(pow(busy, 3) + pow(paced, 3) + pow(memory, 3));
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
     .max_splits = MAX_SPLITS,                                                                     \
     .supports = mma_supports,                                                                     \
     .cost = mma_cost,                                                                             \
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
