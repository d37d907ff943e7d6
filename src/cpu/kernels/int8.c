/* The INT8 ops, with the GPU's exact sums. They are here to calibrate and to check, and are only as
 * fast as plain loops that the compiler can vectorise. */
#include "cpu/kernels/activate.h"
#include "cpu/kernels/rows.h"
#include "graph/quantise.h"

enum { PIXELS = 2, FILTERS = 4, DEPTH_UNIT = 16, BLOCK_PIXELS = 16 };

typedef struct {
    besra_conv_shape conv;
    const int16_t *weights; /* [filter][tap][channel], with zeros up to a multiple of DEPTH_UNIT. */
    int64_t depth, filters;
} int8_state;

static besra_status conv_prepare(besra_cpu_layer *layer, besra_error *error) {
    besra_conv_shape conv = besra_conv_shape_of(layer->node, layer->program->arena);
    int64_t depth = besra_round_up((int64_t)conv.taps * conv.in.c, DEPTH_UNIT);
    int64_t filters = besra_round_up(conv.out.c, LANES);
    int8_state *state = BESRA_NEW(&layer->program->region, int8_state, 1);
    bool has_packed;
    int16_t *weights = (int16_t *)besra_cpu_weights(layer, filters * depth / 2, &has_packed);
    if (!state || !weights) return BESRA_OUT_OF_MEMORY(error);
    const int8_t *given = (const int8_t *)conv.weights;
    for (int64_t f = 0; !has_packed && f < conv.out.c; f++)
        for (int64_t c = 0; c < conv.in.c; c++)
            for (int64_t tap = 0; tap < conv.taps; tap++)
                weights[f * depth + tap * conv.in.c + c] = (int16_t)*given++;
    *state = (int8_state){.conv = conv, .weights = weights, .depth = depth, .filters = filters};
    layer->state = state;
    layer->task_count = besra_ceil_div(conv.pixels, BLOCK_PIXELS);
    layer->scratch_size =
        BLOCK_PIXELS * ((size_t)filters * sizeof(int32_t) + (size_t)depth * sizeof(int16_t));
    return BESRA_OK;
}

static void gather_window(const besra_conv_shape *conv, int64_t pixel, int16_t *restrict to) {
    const besra_map in = conv->in;
    int64_t row = pixel / conv->out.w;
    for (int tap = 0; tap < conv->taps; tap++, to += in.c) {
        int64_t y =
            besra_window_position(&conv->window.y, row % conv->out.h, tap / conv->window.x.size);
        int64_t x =
            besra_window_position(&conv->window.x, pixel % conv->out.w, tap % conv->window.x.size);
        if (y < 0 || y >= in.h || x < 0 || x >= in.w) continue;
        const int8_t *from =
            (const int8_t *)in.data + ((row / conv->out.h * in.h + y) * in.w + x) * in.pitch;
        for (int c = 0; c < in.c; c++) to[c] = (int16_t)from[c];
    }
}

static void multiply_windows(const int8_state *s, const int16_t *windows, const int16_t *weights,
                             int32_t *out) {
    int32_t sums[PIXELS * FILTERS] = {0};
    const int64_t depth =
        s->depth / DEPTH_UNIT * DEPTH_UNIT; /* Which spares the loop a remainder. */
    for (int64_t k = 0; k < depth; k++) {
        UNROLLED for (int i = 0; i < PIXELS * FILTERS; i++) sums[i] +=
            windows[i / FILTERS * depth + k] * weights[i % FILTERS * depth + k];
    }
    for (int i = 0; i < PIXELS * FILTERS; i++)
        out[i / FILTERS * s->filters + i % FILTERS] = sums[i];
}

static void store_quantised(const besra_cpu_layer *layer, const float *restrict values,
                            const besra_map *out, int64_t pixel) {
    const float inverse_scale = 1 / layer->node->output->scale;
    const int count = out->c;
    int8_t *restrict to = (int8_t *)out->data + pixel * out->pitch;
    int not_finite = 0;
    for (int c = 0; c < count; c++) {
        to[c] = besra_quantise(values[c], inverse_scale, 0);
        not_finite |= !besra_is_finite(values[c]);
    }
    const besra_flags *flags = &layer->program->not_finite;
    if (!not_finite || !flags->count) return;
    int64_t image = pixel / besra_flags_pixels(flags, (int64_t)out->n * out->h * out->w);
    __atomic_store_n(&flags->of_image[image], 1, __ATOMIC_RELAXED);
}

/* The results take the place of the sums. */
static void epilogue(const besra_cpu_layer *layer, int64_t pixel, void *sums) {
    const besra_conv_shape *conv = &((const int8_state *)layer->state)->conv;
    const int count = conv->out.c;
    float *values = sums;
    for (int c = 0; c < count; c++) {
        int32_t sum;
        memcpy(&sum, values + c, sizeof sum);
        values[c] = (float)(sum + ((const int32_t *)conv->bias)[c]) * conv->scale[c];
    }
    for (int c = 0; c < count; c += LANES) vec_activate(conv->activation, (vec *)(values + c), 1);
    int64_t at = pixel * conv->residual.pitch;
    for (int c = 0; conv->residual.data && c < count; c++)
        values[c] += conv->residual_scale ? (float)((const int8_t *)conv->residual.data)[at + c] *
                                                conv->residual_scale
                                          : ((const float *)conv->residual.data)[at + c];
    for (int c = 0; c < count; c += LANES)
        vec_activate_piecewise(conv->after_residual, (vec *)(values + c), 1);
    if (conv->out_scale)
        store_quantised(layer, values, &conv->out, pixel);
    else
        memcpy((float *)conv->out.data + pixel * conv->out.pitch, values,
               (size_t)count * sizeof(float));
}

static void conv_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    const int8_state *s = layer->state;
    int64_t first = task * BLOCK_PIXELS, count = BESRA_MIN(BLOCK_PIXELS, s->conv.pixels - first);
    int32_t *sums = besra_cpu_scratch(layer, worker);
    int16_t *windows = (int16_t *)(sums + BLOCK_PIXELS * s->filters);
    memset(windows, 0, BLOCK_PIXELS * (size_t)s->depth * sizeof *windows);
    for (int64_t i = 0; i < count; i++) gather_window(&s->conv, first + i, windows + i * s->depth);
    for (int64_t f = 0; f < s->filters; f += FILTERS)
        for (int64_t i = 0; i < count; i += PIXELS)
            multiply_windows(s, windows + i * s->depth, s->weights + f * s->depth,
                             sums + i * s->filters + f);
    for (int64_t i = 0; i < count; i++) epilogue(layer, first + i, sums + i * s->filters);
}

const besra_cpu_kernel ISA_SYMBOL(int8_conv) = {.name = "int8_conv",
                                                .op = &besra_op_conv,
                                                .supports = besra_is_int8_conv,
                                                .cost = NULL,
                                                .prepare = conv_prepare,
                                                .task = conv_task,
                                                .takes_int8 = true};

static void quantise_strip(const besra_cpu_layer *layer, besra_cpu_strip strip) {
    const besra_map in = strip.in, out = strip.out;
    for (int64_t pixel = strip.first * out.w; pixel < strip.end * out.w; pixel++)
        store_quantised(layer, (const float *)in.data + pixel * in.pitch, &out, pixel);
}

const besra_cpu_kernel ISA_SYMBOL(quantise) = {.name = "quantise",
                                               .op = &besra_op_quantise,
                                               .supports = any_node,
                                               .cost = NULL,
                                               .prepare = prepare_rows,
                                               .task = strip_task,
                                               .strip = quantise_strip,
                                               .takes_int8 = true};

static void keep_larger(int8_t *restrict most, const int8_t *restrict cell, int count) {
    for (int c = 0; c < count; c++) most[c] = (int8_t)BESRA_MAX(most[c], cell[c]);
}

static void pool_strip(const besra_cpu_layer *layer, besra_cpu_strip strip) {
    const besra_window *window = &((const besra_pool_attrs *)layer->node->attrs)->window;
    const besra_map in = strip.in, out = strip.out;
    for (int64_t pixel = strip.first * out.w; pixel < strip.end * out.w; pixel++) {
        int64_t row = pixel / out.w;
        tap_range down = taps_inside(&window->y, row % out.h, in.h);
        tap_range across = taps_inside(&window->x, pixel % out.w, in.w);
        const int8_t *corner =
            (const int8_t *)in.data +
            ((row / out.h * in.h + down.position) * in.w + across.position) * in.pitch;
        int8_t *most = memcpy((int8_t *)out.data + pixel * out.pitch, corner, (size_t)out.c);
        for (int64_t y = 0; y < down.end - down.first; y++)
            for (int64_t x = 0; x < across.end - across.first; x++)
                keep_larger(most, corner + (y * in.w + x) * in.pitch, out.c);
    }
}

const besra_cpu_kernel ISA_SYMBOL(int8_pool) = {.name = "int8_pool",
                                                .op = &besra_op_pool,
                                                .supports = any_node,
                                                .cost = NULL,
                                                .prepare = prepare_rows,
                                                .task = strip_task,
                                                .strip = pool_strip,
                                                .takes_int8 = true};
