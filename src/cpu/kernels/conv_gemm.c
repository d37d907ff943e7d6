/* Any convolution as a matrix product. Inputs are read in place, through a table of pointers to
 * each tap's pixel. A panel holds the bias and the weights of a few filters, in reading order. */
#include "cpu/kernels/vector.h"

enum { MAX_TILE = 16, INPUT_BLOCK_FLOATS = 24 * 1024, LEAST_TASK_MULTIPLIES = 1 << 17 };

typedef struct {
    besra_conv_shape conv;
    const float *panels, *zeros;
    int64_t panel_size;
    int group_panels, panel_count, panels_per_task;
    int pixels_per_task, pixel_blocks;
    bool is_pointwise;
} gemm_state;

static double cost_for_tile(const besra_node *node, int rows, int vectors) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    double tiles = (double)besra_ceil_div(conv.pixels, rows) * conv.groups *
                   (double)besra_ceil_div(conv.group_filters, (int64_t)vectors * LANES);
    /* Two multiplies or two loads a cycle, whichever there are more of. */
    double step = BESRA_MAX(rows * vectors, rows + vectors) * 0.5;
    return tiles * (conv.taps * (conv.group_channels * step + rows) + 3.0 * rows * vectors);
}

static void pack_panel(const besra_conv_shape *conv, int first_filter, int filters, int width,
                       float *panel) {
    for (int f = 0; f < filters && conv->bias; f++) panel[f] = conv->bias[first_filter + f];
    for (int64_t c = 0; c < conv->group_channels; c++) {
        for (int64_t tap = 0; tap < conv->taps; tap++) {
            float *row = panel + (1 + tap * conv->group_channels + c) * width;
            for (int f = 0; f < filters; f++)
                row[f] = besra_conv_weight(conv, first_filter + f, c, tap);
        }
    }
}

/* A task's inputs stay in the second-level cache while the panels pass over them. */
static void divide_work(besra_cpu_step *step, gemm_state *state, int rows, int width) {
    const besra_conv_shape *conv = &state->conv;
    int64_t tiles = besra_ceil_div(conv->pixels, rows);
    int64_t tile_multiplies = state->panel_size * rows * state->panel_count;
    int64_t cached = INPUT_BLOCK_FLOATS / ((int64_t)rows * (conv->in.c + conv->taps * 2 + width));
    int64_t share =
        besra_cpu_share(step, tiles, BESRA_MAX(LEAST_TASK_MULTIPLIES / tile_multiplies, 8));
    int64_t blocks =
        besra_ceil_div(tiles, BESRA_MIN(share, BESRA_MAX(cached, conv->taps > 64 ? 1 : 8)));
    state->pixels_per_task = (int)besra_ceil_div(tiles, blocks) * rows;
    state->pixel_blocks = (int)besra_ceil_div(conv->pixels, state->pixels_per_task);
    int64_t least_panels = LEAST_TASK_MULTIPLIES / (state->panel_size * state->pixels_per_task);
    int64_t panels =
        besra_cpu_share(step, (int64_t)state->panel_count * state->pixel_blocks, least_panels);
    int64_t panel_blocks = besra_ceil_div(state->panel_count, panels);
    state->panels_per_task = (int)besra_ceil_div(state->panel_count, panel_blocks);
    step->task_count =
        state->pixel_blocks * besra_ceil_div(state->panel_count, state->panels_per_task);
    step->scratch_size = (size_t)state->pixels_per_task * (size_t)conv->taps * sizeof(float *);
}

static besra_status prepare_for_tile(besra_cpu_step *step, int rows, int width,
                                     besra_error *error) {
    gemm_state *state = BESRA_NEW(&step->program->region, gemm_state, 1);
    if (!state) return BESRA_OUT_OF_MEMORY(error);
    const besra_conv_shape *conv = &state->conv;
    state->conv = besra_conv_shape_of(step->node, step->program->arena);
    state->is_pointwise = besra_conv_is_pointwise(conv);
    state->panel_size = (1 + (int64_t)conv->taps * conv->group_channels) * width;
    state->group_panels = (int)besra_ceil_div(conv->group_filters, width);
    state->panel_count = state->group_panels * conv->groups;
    float *panels = besra_cpu_weights(step, state->panel_count * state->panel_size);
    state->zeros = BESRA_NEW(&step->program->region, float, (size_t)conv->in.c);
    if (!panels || !state->zeros) return BESRA_OUT_OF_MEMORY(error);
    for (int p = 0; p < state->panel_count; p++) {
        int in_group = p % state->group_panels * width;
        pack_panel(conv, p / state->group_panels * conv->group_filters + in_group,
                   BESRA_MIN(width, conv->group_filters - in_group), width,
                   panels + p * state->panel_size);
    }
    state->panels = panels;
    step->state = state;
    divide_work(step, state, rows, width);
    return BESRA_OK;
}

/* Fills table[tile][tap][row]. Rows past the last pixel read zeros, as the padding does. */
VEC_INLINE void point_at_inputs(const gemm_state *state, int rows, int first, int count,
                                const float **table) {
    const besra_map in = state->conv.in, out = state->conv.out;
    const besra_window window = state->conv.window;
    const float *data = in.data;
    int x = first % out.w, y = first / out.w % out.h, image = first / out.w / out.h;
    for (int i = 0; i < besra_round_up(count, rows); i++) {
        const float **entry = table + (int64_t)(i / rows) * state->conv.taps * rows + i % rows;
        if (state->is_pointwise) {
            *entry = i < count ? data + (int64_t)(first + i) * in.pitch : state->zeros;
            continue;
        }
        for (int ky = 0; ky < window.y.size; ky++) {
            int64_t in_y = besra_window_position(&window.y, y, ky);
            uint64_t columns = i < count && (uint64_t)in_y < (uint64_t)in.h ? (uint64_t)in.w : 0;
            int64_t row_start = ((int64_t)image * in.h + in_y) * in.w;
            for (int kx = 0; kx < window.x.size; kx++, entry += rows) {
                int64_t in_x = besra_window_position(&window.x, x, kx);
                *entry =
                    (uint64_t)in_x < columns ? data + (row_start + in_x) * in.pitch : state->zeros;
            }
        }
        if (++x < out.w) continue;
        x = 0;
        if (++y == out.h) y = 0, image++;
    }
}

VEC_INLINE void compute_tile(const gemm_state *state, int rows, int vectors, const float **table,
                             const float *panel, int first_input, int pixel, int channel,
                             int room) {
    const besra_conv_shape *conv = &state->conv;
    vec sums[MAX_TILE];
    UNROLLED for (int i = 0; i < rows * vectors; i++) sums[i] =
        vec_load(panel + (int64_t)(i % vectors) * LANES);
    panel += (int64_t)vectors * LANES;
    for (int tap = 0; tap < conv->taps; tap++, table += rows)
        panel = multiply_tile(sums, rows, vectors, table, first_input, panel, conv->group_channels);
    vec_activate(conv->activation, sums, rows * vectors);

    int rows_left = conv->pixels - pixel;
    if (rows_left >= rows && room >= vectors * LANES && !conv->residual.data) {
        int64_t pitch = conv->out.pitch;
        float *out = (float *)conv->out.data + pixel * pitch + channel;
        UNROLLED for (int i = 0; i < rows * vectors; i++)
            vec_store(out + i / vectors * pitch + (int64_t)(i % vectors) * LANES, sums[i]);
        return;
    }
    UNROLLED for (int i = 0; i < rows * vectors; i++) {
        int lane = i % vectors * LANES;
        if (i / vectors < rows_left)
            conv_store(conv, pixel + i / vectors, channel + lane, room - lane, sums[i]);
    }
}

VEC_INLINE void run_for_tile(const besra_cpu_step *step, int64_t task, int worker, int rows,
                             int vectors) {
    const gemm_state *state = step->state;
    const besra_conv_shape *conv = &state->conv;
    int first = (int)(task % state->pixel_blocks) * state->pixels_per_task;
    int count = BESRA_MIN(state->pixels_per_task, conv->pixels - first);
    int first_panel = (int)(task / state->pixel_blocks) * state->panels_per_task;
    int end_panel = BESRA_MIN(first_panel + state->panels_per_task, state->panel_count);
    const float **table = besra_cpu_scratch(step, worker);
    point_at_inputs(state, rows, first, count, table);
    for (int p = first_panel; p < end_panel; p++) {
        int group = p / state->group_panels, in_group = p % state->group_panels * vectors * LANES;
        for (int i = 0; i < count; i += rows)
            compute_tile(state, rows, vectors, table + (int64_t)i * conv->taps,
                         state->panels + p * state->panel_size, group * conv->group_channels,
                         first + i, group * conv->group_filters + in_group,
                         conv->group_filters - in_group);
    }
}

#define GEMM_KERNEL(symbol, label, rows, vectors)                                                  \
    static double symbol##_cost(const besra_node *node) {                                          \
        return cost_for_tile(node, rows, vectors);                                                 \
    }                                                                                              \
    static besra_status symbol##_prepare(besra_cpu_step *step, besra_error *error) {               \
        return prepare_for_tile(step, rows, (vectors)*LANES, error);                               \
    }                                                                                              \
    static void symbol##_task(const void *step, int64_t task, int worker) {                        \
        run_for_tile(step, task, worker, rows, vectors);                                           \
    }                                                                                              \
    const besra_cpu_kernel ISA_SYMBOL(symbol) = {label,         &besra_op_conv,   any_node,        \
                                                 symbol##_cost, symbol##_prepare, symbol##_task}

GEMM_KERNEL(conv_wide, "gemm_wide", WIDE_ROWS, 2);
GEMM_KERNEL(conv_narrow, "gemm_narrow", NARROW_ROWS, 1);
