/* Depthwise convolution, with channels across the lanes. */
#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/rows.h"

/* Neighbours that are computed together, and so load each input once. */
enum { RUN = 7, WIDEST = 7 };

typedef struct depthwise_state depthwise_state;
typedef void row_function(const depthwise_state *state, int64_t row);

struct depthwise_state {
    besra_conv_shape conv;
    const float *weights; /* [vector of channels][1 + taps]: the bias, then each tap. */
    int vectors;
    row_function *compute_row;
};

static bool depthwise_supports(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return besra_conv_is_depthwise(&conv);
}

/* A row of RUN windows, whose first column is `left`. A `size` of 0 stands for any window. */
VEC_INLINE void add_window_row(int size, int stride, bool is_inside, const besra_conv_shape *conv,
                               const element *line, int64_t left, const float *weights, vec *sums) {
    const int64_t pitch = conv->in.pitch;
    const uint64_t width = (uint64_t)conv->in.w;
    const int columns = size ? (RUN - 1) * stride + size : 0;
    vec taps[WIDEST];
    UNROLLED for (int64_t kx = 0; kx < size; kx++) taps[kx] = vec_load(weights + kx * LANES);
    /* One pointer that moves, since there are too few registers for each column's offset. */
    uintptr_t column = (uintptr_t)line + (uintptr_t)(left * pitch) * sizeof(element);
    UNROLLED for (int i = 0; i < columns; i++, column += (uintptr_t)pitch * sizeof(element)) {
        __asm__("" : "+r"(column));
        if (!is_inside && (uint64_t)(left + i) >= width) continue;
        vec input = map_load((const element *)column); // NOLINT(performance-no-int-to-ptr)
        VEC_KEEP(input);
        UNROLLED for (int kx = 0; kx < size; kx++) {
            int pixel = (i - kx) / stride;
            if (i >= kx && (i - kx) % stride == 0 && pixel < RUN)
                sums[pixel] = vec_fma(input, taps[kx], sums[pixel]);
        }
    }
    for (int64_t kx = 0; !size && kx < conv->window.x.size; kx++) {
        UNROLLED for (int64_t pixel = 0; pixel < RUN; pixel++) {
            int64_t x = left + pixel * conv->window.x.stride + kx * conv->window.x.dilation;
            if ((uint64_t)x < width)
                sums[pixel] = vec_fma(map_load(line + x * pitch), vec_load(weights + kx * LANES),
                                      sums[pixel]);
        }
    }
}

VEC_INLINE void compute_run(int size, int stride, bool is_inside, const depthwise_state *state,
                            const element *top, tap_range down, int64_t left, output_block block) {
    const besra_conv_shape *conv = &state->conv;
    const int64_t row_stride = (int64_t)conv->window.y.dilation * conv->in.w * conv->in.pitch;
    const int64_t row_weights = (int64_t)(size ? size : conv->window.x.size) * LANES;
    const float *weights = state->weights;
    for (int64_t v = 0; v < state->vectors; v++, weights += (int64_t)(1 + conv->taps) * LANES) {
        vec sums[RUN];
        UNROLLED for (int i = 0; i < RUN; i++) sums[i] = vec_load(weights);
        for (int64_t ky = down.first; ky < down.end; ky++)
            add_window_row(size, stride, is_inside, conv,
                           top + (ky - down.first) * row_stride + v * LANES, left,
                           weights + LANES + ky * row_weights, sums);
        block.channel = (int32_t)v * LANES;
        block.channel_count = BESRA_MIN(LANES, conv->out.c - block.channel);
        finish_tile(conv, sums, RUN, 1, block);
    }
}

VEC_INLINE void compute_row(int size, int stride, const depthwise_state *state, int64_t row) {
    const besra_map *in = &state->conv.in, *out = &state->conv.out;
    const besra_window *window = &state->conv.window;
    tap_range down = taps_inside(&window->y, row % out->h, in->h);
    const element *top = in->data;
    if (down.first < down.end) top += (row / out->h * in->h + down.position) * in->w * in->pitch;
    for (int x = 0; x < out->w; x += RUN) {
        int64_t left = besra_window_position(&window->x, x, 0);
        output_block block = {.pixel = (int32_t)(row * out->w + x),
                              .pixel_count = BESRA_MIN(RUN, out->w - x)};
        if (size && left >= 0 && block.pixel_count == RUN &&
            left + (int64_t)(RUN - 1) * stride + size <= in->w)
            compute_run(size, stride, true, state, top, down, left, block);
        else
            compute_run(size, stride, false, state, top, down, left, block);
    }
}

#define ROW_FUNCTION(size, stride)                                                                 \
    static void row_##size##_##stride(const depthwise_state *state, int64_t row) {                 \
        compute_row(size, stride, state, row);                                                     \
    }
ROW_FUNCTION(3, 1)
ROW_FUNCTION(3, 2)
ROW_FUNCTION(5, 1)
ROW_FUNCTION(5, 2)
ROW_FUNCTION(7, 1)
ROW_FUNCTION(0, 1)

static row_function *choose_row_function(const besra_window_axis *across) {
    if (across->dilation > 1) return row_0_1;
    if (across->size == 3 && across->stride <= 2) return across->stride == 1 ? row_3_1 : row_3_2;
    if (across->size == 5 && across->stride <= 2) return across->stride == 1 ? row_5_1 : row_5_2;
    return across->size == 7 && across->stride == 1 ? row_7_1 : row_0_1;
}

static besra_status depthwise_prepare(besra_cpu_layer *layer, besra_error *error) {
    besra_conv_shape conv = besra_conv_shape_of(layer->node, layer->program->arena);
    int64_t vectors = besra_ceil_div(conv.out.c, LANES), each = (int64_t)(1 + conv.taps) * LANES;
    depthwise_state *state = BESRA_NEW(&layer->program->region, depthwise_state, 1);
    bool has_packed;
    float *weights = besra_cpu_weights(layer, vectors * each, &has_packed);
    if (!state || !weights) return BESRA_OUT_OF_MEMORY(error);
    for (int c = 0; !has_packed && c < conv.out.c; c++) {
        float *lane = weights + c / LANES * each + c % LANES;
        lane[0] = conv.bias ? conv.bias[c] : 0;
        for (int64_t tap = 0; tap < conv.taps; tap++)
            lane[(1 + tap) * LANES] = besra_conv_weight(&conv, c, 0, tap);
    }
    *state = (depthwise_state){.conv = conv,
                               .weights = weights,
                               .vectors = (int)vectors,
                               .compute_row = choose_row_function(&conv.window.x)};
    layer->state = state;
    divide_rows(layer, conv.window.y.size);
    return BESRA_OK;
}

static void depthwise_strip(const besra_cpu_layer *layer, besra_cpu_strip strip) {
    depthwise_state state = *(const depthwise_state *)layer->state;
    state.conv.in = strip.in;
    state.conv.out = strip.out;
    for (int64_t row = strip.first; row < strip.end; row++) state.compute_row(&state, row);
}

const besra_cpu_kernel ISA_SYMBOL(depthwise) = {.name = "depthwise",
                                                .op = &besra_op_conv,
                                                .type = ELEMENT_TYPE,
                                                .supports = depthwise_supports,
                                                .cost = NULL,
                                                .prepare = depthwise_prepare,
                                                .task = strip_task,
                                                .strip = depthwise_strip};
