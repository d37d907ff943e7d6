/* The table's entries for convolutions too thin for a GEMM: the first layer, and depthwise. */
#include "cuda/direct_tiles.h"
#include "cuda/ops/ops.h"

enum { STEM_SLICE = 16, STEM_SHARED_BYTES = 1 << 10 /* For each filter of the tile. */ };

static besra_weight_layout stem_layout(const besra_cuda_step *step) {
    besra_weight_layout layout = besra_cuda_tiled_layout(step, 1, BESRA_IMAGE_PITCH, STEM_SLICE);
    layout.type = BESRA_F16;
    layout.interleaved = true;
    return layout;
}

static int64_t box_side(const besra_window_axis *axis, int outputs) {
    return (int64_t)(outputs - 1) * axis->stride + (int64_t)(axis->size - 1) * axis->dilation + 1;
}

static int64_t stem_shared_bytes(const besra_cuda_step *step, int patch_height) {
    const besra_window *window = &((const besra_conv_attrs *)step->node->attrs)->window;
    int64_t taps = besra_round_up((int64_t)window->y.size * window->x.size, 4);
    return box_side(&window->y, patch_height) * box_side(&window->x, BESRA_STEM_WIDTH) * 8 +
           taps * (4 + step->kernel->tile.filters * 8);
}

static bool stem_supports(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return conv.groups == 1 && besra_round_up(conv.out.c, 32) % step->kernel->tile.filters == 0 &&
           conv.in.pitch == BESRA_IMAGE_PITCH && node->inputs[0]->arena_offset % 8 == 0 &&
           besra_cuda_is_aligned_map(node->output, step->kernel->type) &&
           besra_cuda_is_aligned_map(node->inputs[BESRA_CONV_RESIDUAL], BESRA_F16) &&
           stem_shared_bytes(step, BESRA_STEM_LINES) <=
               step->device->block_shared_bytes - BESRA_CUDA_RESERVED_SHARED_BYTES;
}

/* Patches are as tall as they can be while there are still enough to fill the GPU. */
static void stem_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                      besra_cuda_launch *launch) {
    besra_cuda_emit_conv(step, workspace, BESRA_IMAGE_PITCH, STEM_SLICE, launch);
    besra_stem_params *p = &launch->params.stem;
    const besra_conv_params *conv = &p->conv;
    int64_t across = besra_ceil_div(conv->out.w, BESRA_STEM_WIDTH);
    int64_t columns = across * conv->out.n * conv->filter_tiles.value;
    p->patch_height = BESRA_STEM_LINES;
    for (int height = 2 * BESRA_STEM_LINES; height <= 8 * BESRA_STEM_LINES;
         height += BESRA_STEM_LINES) {
        int64_t blocks = columns * besra_ceil_div(conv->out.h, height);
        int64_t capacity = step->kernel->tile.blocks * (int64_t)step->device->processors;
        bool makes_one_wave =
            blocks <= capacity &&
            columns * besra_ceil_div(conv->out.h, height - BESRA_STEM_LINES) > capacity;
        if (stem_shared_bytes(step, height) <=
                (int64_t)STEM_SHARED_BYTES * step->kernel->tile.filters &&
            (makes_one_wave || blocks >= 6 * capacity))
            p->patch_height = height;
    }
    /* As few patches, but of equal height. */
    int64_t down = besra_ceil_div(conv->out.h, p->patch_height);
    p->patch_height = (int32_t)besra_round_up(besra_ceil_div(conv->out.h, down), BESRA_STEM_LINES);
    p->patches_across = besra_divisor_of(across);
    p->patches_down = besra_divisor_of(down);
    p->box_width = besra_divisor_of(box_side(&conv->window.x, BESRA_STEM_WIDTH));
    p->box_pixels = (int32_t)(box_side(&conv->window.y, p->patch_height) * p->box_width.value);
    launch->grid_x = columns * p->patches_down.value;
    launch->shared_bytes = (int)stem_shared_bytes(step, p->patch_height);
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
        .type = step->kernel->type,
        .is_depthwise = true};
}

/* Its tile is one thread's. */
static void depthwise_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                           besra_cuda_launch *launch) {
    besra_cuda_emit_conv(step, workspace, 1, 1, launch);
    besra_cuda_cover(launch, launch->grid_x);
}

typedef struct {
    int side, stride, lanes, width, height, least_threads;
} strip;

#define STRIP_NAME(way, side, stride, lanes, width, height)                                        \
    strips_##side##s##stride##_##lanes##x##width##x##height##_##way
#define STRIP_NUMBER(way, side, stride, lanes, width, height, ...)                                 \
    STRIP_NAME(way, side, stride, lanes, width, height),
#define STRIP_SHAPE(way, side, stride, lanes, width, height, blocks, least_threads)                \
    {side, stride, lanes, width, height, least_threads},
/* A kernel's variant is its number. */
enum { BESRA_STRIPS(STRIP_NUMBER) };
static const strip strips[] = {BESRA_STRIPS(STRIP_SHAPE)};

static bool fits_strip(const besra_window_axis *axis, const strip *shape) {
    return axis->size == shape->side && axis->stride == shape->stride && axis->dilation == 1;
}

static bool strips_supports(const besra_cuda_step *step) {
    besra_conv_shape conv = besra_conv_shape_of(step->node, NULL);
    const strip *shape = &strips[step->kernel->variant];
    return besra_conv_is_depthwise(&conv) && besra_cuda_conv_is_aligned(step) &&
           fits_strip(&conv.window.y, shape) && fits_strip(&conv.window.x, shape);
}

/* A group of channels takes at most a warp, so that a block has several rows of a strip. */
static void strips_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                        besra_cuda_launch *launch) {
    enum { MOST_PIECES = 32 };
    const strip *shape = &strips[step->kernel->variant];
    besra_cuda_emit_conv(step, workspace, 1, 1, launch);
    besra_strip_params *p = &launch->params.strip;
    besra_map out = p->conv.out;
    int64_t pieces = besra_ceil_div(out.c, shape->lanes);
    p->groups = besra_divisor_of(besra_ceil_div(pieces, MOST_PIECES));
    p->group_pieces = besra_divisor_of(besra_ceil_div(pieces, p->groups.value));
    p->strips_down = besra_divisor_of(besra_ceil_div(out.h, shape->height));
    p->strips_across = besra_divisor_of(besra_ceil_div(out.w, shape->width));
    int64_t threads = (int64_t)out.n * p->groups.value * p->strips_across.value *
                      p->strips_down.value * p->group_pieces.value;
    launch->threads = BESRA_STRIP_BLOCK;
    launch->grid_x = besra_ceil_div(threads, BESRA_STRIP_BLOCK);
}

static bool strips_suits(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    strips_emit(step, &(besra_cuda_workspace){0}, &launch);
    return launch.grid_x * launch.threads >=
           (int64_t)strips[step->kernel->variant].least_threads * step->device->processors;
}

#define STRIPS(way, side, stride, lanes, width, height, ...)                                       \
    {.name = "strips_" #side "s" #stride "_" #lanes "x" #width "x" #height "_" #way,               \
     .module = BESRA_MODULE_conv_strips,                                                           \
     .family = BESRA_FAMILY_SIMT,                                                                  \
     .op = &besra_op_conv,                                                                         \
     .type = BESRA_F16,                                                                            \
     .variant = STRIP_NAME(way, side, stride, lanes, width, height),                               \
     .tile = {.pixels = 1, .filters = 8},                                                          \
     .supports = strips_supports,                                                                  \
     .suits = strips_suits,                                                                        \
     .layout = depthwise_layout,                                                                   \
     .emit = strips_emit},

#define DEPTHWISE(name, of_type, lanes, side)                                                      \
    {                                                                                              \
        "depthwise_" #name, BESRA_MODULE_conv_depthwise, BESRA_FAMILY_SIMT, &besra_op_conv,        \
            of_type, side, .tile = {1, lanes}, .supports = depthwise_supports,                     \
                           .layout = depthwise_layout, .emit = depthwise_emit                      \
    }

#define STEM(name, of_type, filters, of_blocks)                                                    \
    {#name,                                                                                        \
     BESRA_MODULE_conv_stem,                                                                       \
     BESRA_FAMILY_MMA75,                                                                           \
     &besra_op_conv,                                                                               \
     of_type,                                                                                      \
     .tile = {BESRA_STEM_WIDTH, filters, BESRA_CUDA_BLOCK, .blocks = (of_blocks)},                 \
     .supports = stem_supports,                                                                    \
     .layout = stem_layout,                                                                        \
     .emit = stem_emit},

const besra_cuda_kernel besra_cuda_direct_kernels[] = {
    BESRA_STEMS(STEM) BESRA_STRIPS(STRIPS) DEPTHWISE(f16_3x3, BESRA_F16, 8, 3),
    DEPTHWISE(f16_5x5, BESRA_F16, 8, 5),
    DEPTHWISE(f16, BESRA_F16, 8, 0),
    DEPTHWISE(f32_3x3, BESRA_F32, 4, 3),
    DEPTHWISE(f32, BESRA_F32, 4, 0),
    {0},
};
