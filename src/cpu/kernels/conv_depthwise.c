/* Depthwise convolution, with channels across the lanes. */
#include "cpu/kernels/rows.h"

enum { MOST_VECTORS = 6, RUN = 4 };

typedef struct {
    besra_conv_shape conv;
    const float *weights; /* [1 + taps][depth]: the bias, then each tap. */
    int64_t depth;
} depthwise_state;

static bool depthwise_supports(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return besra_conv_is_depthwise(&conv);
}

static besra_status depthwise_prepare(besra_cpu_step *step, besra_error *error) {
    besra_conv_shape conv = besra_conv_shape_of(step->node, step->program->arena);
    int64_t depth = besra_round_up(conv.out.c, LANES);
    depthwise_state *state = BESRA_NEW(&step->program->region, depthwise_state, 1);
    float *weights = besra_cpu_weights(step, (1 + conv.taps) * depth);
    if (!state || !weights) return BESRA_OUT_OF_MEMORY(error);
    for (int c = 0; c < conv.out.c; c++) {
        weights[c] = conv.bias ? conv.bias[c] : 0;
        for (int tap = 0; tap < conv.taps; tap++)
            weights[(1 + tap) * depth + c] = besra_conv_weight(&conv, c, 0, tap);
    }
    *state = (depthwise_state){conv, weights, depth};
    step->state = state;
    divide_rows(step, conv.window.y.size);
    return BESRA_OK;
}

/* `pixels` neighbours with the same taps, by `vectors` vectors of channels. */
VEC_INLINE void compute_block(const depthwise_state *state, int pixels, int vectors,
                              const float *corner, tap_range down, tap_range across, int64_t pixel,
                              int channel) {
    const besra_conv_shape *conv = &state->conv;
    const besra_window *window = &conv->window;
    int64_t pitch = conv->in.pitch, pixel_step = window->x.stride * pitch;
    int64_t tap_step = window->x.dilation * pitch,
            row_step = window->y.dilation * pitch * conv->in.w;
    vec sums[2 * RUN];
    UNROLLED for (int i = 0; i < pixels * vectors; i++) sums[i] =
        vec_load(state->weights + channel + (int64_t)(i % vectors) * LANES);
    for (int64_t ky = down.first; ky < down.end; ky++) {
        const float *in = corner + (ky - down.first) * row_step + channel;
        const float *weights =
            state->weights + (1 + ky * window->x.size + across.first) * state->depth + channel;
        for (int kx = across.first; kx < across.end;
             kx++, in += tap_step, weights += state->depth) {
            UNROLLED for (int i = 0; i < pixels * vectors; i++) {
                int64_t lane = (int64_t)(i % vectors) * LANES;
                sums[i] = vec_fma(vec_load(in + i / vectors * pixel_step + lane),
                                  vec_load(weights + lane), sums[i]);
            }
        }
    }
    vec_activate(conv->activation, sums, pixels * vectors);
    UNROLLED for (int i = 0; i < pixels * vectors; i++) {
        int c = channel + i % vectors * LANES;
        conv_store(conv, pixel + i / vectors, c, conv->out.c - c, sums[i]);
    }
}

VEC_INLINE void compute_pixels(const depthwise_state *state, int pixels, int vectors,
                               const float *corner, tap_range down, tap_range across,
                               int64_t pixel) {
    int channel = 0;
    for (; channel + vectors * LANES <= state->depth; channel += vectors * LANES)
        compute_block(state, pixels, vectors, corner, down, across, pixel, channel);
    for (; channel < state->depth; channel += LANES)
        compute_block(state, pixels, 1, corner, down, across, pixel, channel);
}

static void depthwise_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_step *step = context;
    const depthwise_state state = *(const depthwise_state *)step->state;
    const besra_map *in = &state.conv.in, *out = &state.conv.out;
    const besra_window *window = &state.conv.window;
    row_range rows = rows_of(step, out, task);
    for (int64_t row = rows.first; row < rows.end; row++) {
        tap_range down = taps_inside(&window->y, row % out->h, in->h);
        int64_t row_start = (row / out->h * in->h + down.position) * in->w;
        for (int x = 0; x < out->w;) {
            tap_range across = taps_inside(&window->x, x, in->w);
            const float *corner =
                (const float *)in->data + (row_start + across.position) * in->pitch;
            if (across.first == 0 && x + RUN <= out->w &&
                besra_window_position(&window->x, x + RUN - 1, window->x.size - 1) < in->w) {
                compute_pixels(&state, RUN, 2, corner, down, across, row * out->w + x);
                x += RUN;
            } else {
                compute_pixels(&state, 1, MOST_VECTORS, corner, down, across, row * out->w + x);
                x++;
            }
        }
    }
}

const besra_cpu_kernel ISA_SYMBOL(depthwise) = {"depthwise", &besra_op_conv,    depthwise_supports,
                                                NULL,        depthwise_prepare, depthwise_task};
