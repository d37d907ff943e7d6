/* Quantising, and the ops that only pick or move levels. */
#include "cpu/kernels/int8/quantise.h"
#include "cpu/kernels/rows.h"

enum { PIECE = BESRA_VIEW_ALIGNMENT, LONG_PIECE = 64 };

static void quantise_strip(const besra_cpu_layer *layer, besra_cpu_strip strip) {
    map_part part = {.pixel = strip.first * strip.out.w,
                     .pixel_count = (strip.end - strip.first) * strip.out.w,
                     .channel_count = strip.out.c};
    level_buffer to = {.data = (int8_t *)strip.out.data + part.pixel * strip.out.pitch,
                       .pitch = strip.out.pitch,
                       .quantisation = besra_quantisation_of(layer->node->output)};
    quantise_part(&layer->program->not_finite, &strip.in, part, &to);
}

const besra_cpu_kernel ISA_SYMBOL(quantise) = {.name = "quantise",
                                               .op = &besra_op_quantise,
                                               .supports = any_node,
                                               .prepare = prepare_rows,
                                               .task = strip_task,
                                               .strip = quantise_strip,
                                               .takes_int8 = true};

/* A piece of the channels of a window, of which `count` are stored. */
VEC_INLINE void pool_piece(int piece, const besra_map *in, const int8_t *corner, int height,
                           int width, int8_t *to, int count) {
    int8_t most[LONG_PIECE];
    memcpy(most, corner, (size_t)piece);
    for (int64_t y = 0; y < height; y++) {
        const int8_t *cell = corner + y * in->w * in->pitch;
        for (int x = 0; x < width; x++, cell += in->pitch)
            _Pragma("GCC unroll 1") for (int c = 0; c < piece; c++) most[c] =
                (int8_t)BESRA_MAX(most[c], cell[c]);
    }
    memcpy(to, most, (size_t)count);
}

static void pool_strip(const besra_cpu_layer *layer, besra_cpu_strip strip) {
    const besra_window window = ((const besra_pool_attrs *)layer->node->attrs)->window;
    const besra_map in = strip.in, out = strip.out;
    for (int64_t row = strip.first; row < strip.end; row++) {
        tap_range down = taps_inside(&window.y, row % out.h, in.h);
        int64_t top = (row / out.h * in.h + down.position) * in.w;
        int height = down.end - down.first;
        for (int x = 0; x < out.w; x++) {
            tap_range across = taps_inside(&window.x, x, in.w);
            const int8_t *corner = (const int8_t *)in.data + (top + across.position) * in.pitch;
            int8_t *to = (int8_t *)out.data + (row * out.w + x) * out.pitch;
            int width = across.end - across.first;
            int c = 0;
            for (; c + (int)sizeof(vec) <= out.c; c += sizeof(vec))
                pool_piece(sizeof(vec), &in, corner + c, height, width, to + c, sizeof(vec));
            for (; c < out.c; c += PIECE)
                pool_piece(PIECE, &in, corner + c, height, width, to + c,
                           BESRA_MIN(out.c - c, PIECE));
        }
    }
}

static besra_status pool_prepare(besra_cpu_layer *layer, besra_error *error) {
    (void)error;
    divide_rows(layer, ((const besra_pool_attrs *)layer->node->attrs)->window.y.size);
    return BESRA_OK;
}

const besra_cpu_kernel ISA_SYMBOL(int8_pool) = {.name = "int8_pool",
                                                .op = &besra_op_pool,
                                                .supports = any_node,
                                                .prepare = pool_prepare,
                                                .task = strip_task,
                                                .strip = pool_strip,
                                                .takes_int8 = true};

static void copy_pixel(const int8_t *from, int8_t *to, int channels) {
    int c = 0;
    for (; c + (int)sizeof(vec) <= channels; c += sizeof(vec))
        memcpy(to + c, from + c, sizeof(vec));
    for (; c + PIECE <= channels; c += PIECE) memcpy(to + c, from + c, PIECE);
    if (c < channels) memcpy(to + c, from + c, (size_t)(channels - c));
}

/* A copy is an upsample by 1. */
static void repeat_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_layer *layer = context;
    const besra_map in = besra_value_map(layer->node->inputs[0], layer->program->arena);
    const besra_map out = besra_value_map(layer->node->output, layer->program->arena);
    const int repeats = out.w / in.w;
    row_range rows = rows_of(layer, &out, task);
    int8_t *to = (int8_t *)out.data + rows.first * out.w * out.pitch;
    for (int64_t row = rows.first; row < rows.end; row++) {
        const int8_t *from = (const int8_t *)in.data + row / (out.h / in.h) * in.w * in.pitch;
        for (int x = 0; x < in.w; x++, from += in.pitch)
            for (int i = 0; i < repeats; i++, to += out.pitch) copy_pixel(from, to, out.c);
    }
}

const besra_cpu_kernel ISA_SYMBOL(int8_upsample) = {.name = "int8_upsample",
                                                    .op = &besra_op_upsample,
                                                    .supports = any_node,
                                                    .prepare = prepare_rows,
                                                    .task = repeat_task,
                                                    .takes_int8 = true};

static bool copies_map(const besra_node *node) {
    return besra_value_is_map(node->inputs[0]) && besra_value_is_map(node->output);
}

const besra_cpu_kernel ISA_SYMBOL(int8_copy) = {.name = "int8_copy",
                                                .op = &besra_op_copy,
                                                .supports = copies_map,
                                                .prepare = prepare_rows,
                                                .task = repeat_task,
                                                .takes_int8 = true};
