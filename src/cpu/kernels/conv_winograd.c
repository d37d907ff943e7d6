/* 3x3 convolution at stride 1 by Winograd's F(4,3): a 4x4 tile of outputs takes 36 multiplies for
 * each pair of channels instead of 144. A task transforms a block of tiles, multiplies at each of
 * the 36 points, and transforms back, all within its own scratch memory. */
#include "cpu/kernels/vector.h"

enum { POINTS = 36, WIDTH = 2 * LANES, BLOCK_FLOATS = 160 * 1024, MOST_BLOCK_ROWS = 8 };

typedef struct {
    besra_conv_shape conv;
    const float *panels; /* [panel][point][channel][WIDTH] */
    const float *bias;
    int tile_columns, tile_rows, tile_count;
    int tiles_per_task, tile_blocks, panel_count, panels_per_task;
    int depth;            /* The input channels, rounded up to whole vectors. */
    int64_t point_stride; /* In the transformed inputs. */
} winograd_state;

static bool winograd_supports(const besra_node *node) {
    const besra_conv_attrs *conv = node->attrs;
    const besra_window_axis *y = &conv->window.y, *x = &conv->window.x;
    return conv->groups == 1 && y->size == 3 && x->size == 3 && y->stride == 1 && x->stride == 1 &&
           y->dilation == 1 && x->dilation == 1;
}

static int count_tiles(const besra_map *out) {
    return out->n * (int)(besra_ceil_div(out->h, 4) * besra_ceil_div(out->w, 4));
}

static double winograd_cost(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    double tiles = (double)besra_round_up(count_tiles(&conv.out), WIDE_ROWS);
    double inputs = (double)besra_ceil_div(conv.in.c, LANES);
    double outputs = 2.0 * (double)besra_ceil_div(conv.out.c, WIDTH);
    /* The weights grow fourfold. The last term charges for reading them. */
    return tiles * (POINTS * 0.55 * conv.in.c * outputs + 250 * inputs + 200 * outputs) +
           POINTS * 1.5 * conv.in.c * conv.out.c;
}

VEC_INLINE void transform_weights(const vec *g, int64_t stride, vec *u, int64_t out_stride) {
    vec first = g[0], middle = g[stride], last = g[2 * stride];
    vec ends = (first + last) * (-1.0f / 6), weighted = first * (1.0f / 24) + last * (1.0f / 6);
    u[0] = first * 0.25f;
    u[out_stride] = ends - middle * (1.0f / 6);
    u[2 * out_stride] = ends + middle * (1.0f / 6);
    u[3 * out_stride] = weighted + middle * (1.0f / 12);
    u[4 * out_stride] = weighted - middle * (1.0f / 12);
    u[5 * out_stride] = last;
}

VEC_INLINE void transform_inputs(const vec *d, int64_t stride, vec *v, int64_t out_stride) {
    vec d0 = d[0], d1 = d[stride], d2 = d[2 * stride], d3 = d[3 * stride], d4 = d[4 * stride];
    vec even = vec_fma(d2, vec_all(-4), d4), odd = vec_fma(d1, vec_all(-4), d3);
    vec near_even = d4 - d2, near_odd = d3 - d1;
    v[5 * out_stride] = vec_fma(near_odd, vec_all(-4), d[5 * stride] - d3);
    v[0] = vec_fma(d0 - d2, vec_all(4), near_even);
    v[out_stride] = even + odd;
    v[2 * out_stride] = even - odd;
    v[3 * out_stride] = vec_fma(near_odd, vec_all(2), near_even);
    v[4 * out_stride] = vec_fma(near_odd, vec_all(-2), near_even);
}

VEC_INLINE void transform_outputs(const vec *m, int64_t stride, vec *y, int64_t out_stride) {
    vec sum = m[stride] + m[2 * stride], difference = m[stride] - m[2 * stride];
    vec far_sum = m[3 * stride] + m[4 * stride], far_difference = m[3 * stride] - m[4 * stride];
    y[0] = m[0] + sum + far_sum;
    y[out_stride] = vec_fma(far_difference, vec_all(2), difference);
    y[2 * out_stride] = vec_fma(far_sum, vec_all(4), sum);
    y[3 * out_stride] = vec_fma(far_difference, vec_all(8), difference) + m[5 * stride];
}

static void pack_filters(const besra_conv_shape *conv, int first_filter, float *panel) {
    for (int64_t c = 0; c < conv->in.c; c++) {
        vec taps[9] = {0}, columns[18], points[POINTS];
        for (int lane = 0; lane < BESRA_MIN(LANES, conv->out.c - first_filter); lane++)
            for (int tap = 0; tap < 9; tap++)
                taps[tap][lane] = besra_conv_weight(conv, first_filter + lane, c, tap);
        for (int x = 0; x < 3; x++) transform_weights(taps + x, 3, columns + x, 3);
        for (int64_t y = 0; y < 6; y++) transform_weights(columns + 3 * y, 1, points + 6 * y, 1);
        for (int64_t point = 0; point < POINTS; point++)
            vec_store(panel + (point * conv->in.c + c) * WIDTH, points[point]);
    }
}

static void divide_work(besra_cpu_step *step, winograd_state *state) {
    int threads = besra_threads_count(step->program->threads);
    int64_t groups = besra_ceil_div(state->tile_count, WIDE_ROWS);
    int64_t cached = BLOCK_FLOATS / ((int64_t)POINTS * WIDE_ROWS * state->depth);
    int64_t blocks = besra_ceil_div(groups, BESRA_MIN(BESRA_MAX(cached, 5), MOST_BLOCK_ROWS));
    if (blocks >= threads) blocks = besra_round_up(blocks, threads);
    state->tiles_per_task = (int)besra_ceil_div(groups, blocks) * WIDE_ROWS;
    state->tile_blocks = (int)besra_ceil_div(state->tile_count, state->tiles_per_task);
    /* Tasks that share tiles each transform them, so filters are split only to occupy threads. */
    state->panels_per_task =
        (int)besra_ceil_div(state->panel_count, besra_ceil_div(threads, state->tile_blocks));
    step->task_count =
        state->tile_blocks * besra_ceil_div(state->panel_count, state->panels_per_task);
    /* The extra line keeps the 36 points out of the same cache sets. */
    state->point_stride = (int64_t)state->tiles_per_task * state->depth + 16;
    step->scratch_size =
        (size_t)(POINTS * (state->point_stride + (int64_t)state->tiles_per_task * WIDTH)) *
        sizeof(float);
}

static besra_status winograd_prepare(besra_cpu_step *step, besra_error *error) {
    winograd_state *state = BESRA_NEW(&step->program->region, winograd_state, 1);
    if (!state) return BESRA_OUT_OF_MEMORY(error);
    const besra_conv_shape *conv = &state->conv;
    state->conv = besra_conv_shape_of(step->node, step->program->arena);
    state->tile_columns = (int)besra_ceil_div(conv->out.w, 4);
    state->tile_rows = (int)besra_ceil_div(conv->out.h, 4);
    state->tile_count = count_tiles(&conv->out);
    state->panel_count = (int)besra_ceil_div(conv->out.c, WIDTH);
    state->depth = (int)besra_round_up(conv->in.c, LANES);
    int64_t panel_size = (int64_t)POINTS * conv->in.c * WIDTH;
    float *panels = besra_cpu_weights(step, state->panel_count * panel_size);
    float *bias = besra_cpu_weights(step, (int64_t)state->panel_count * WIDTH);
    if (!panels || !bias) return BESRA_OUT_OF_MEMORY(error);
    if (conv->bias) memcpy(bias, conv->bias, (size_t)conv->out.c * sizeof(float));
    for (int filter = 0; filter < conv->out.c; filter += LANES)
        pack_filters(conv, filter, panels + filter / WIDTH * panel_size + filter % WIDTH);
    state->panels = panels;
    state->bias = bias;
    step->state = state;
    divide_work(step, state);
    return BESRA_OK;
}

typedef struct {
    int image, y, x; /* Of the tile's first output. */
} tile_place;

static tile_place place_of(const winograd_state *state, int tile) {
    int row = tile / state->tile_columns;
    return (tile_place){row / state->tile_rows, row % state->tile_rows * 4,
                        tile % state->tile_columns * 4};
}

static void transform_tile(const winograd_state *state, int tile, float *out) {
    const besra_map *in = &state->conv.in;
    tile_place place = place_of(state, tile);
    const float *pixels[POINTS];
    for (int i = 0; i < POINTS; i++) {
        int64_t y = place.y - state->conv.window.y.pad_before + i / 6;
        int64_t x = place.x - state->conv.window.x.pad_before + i % 6;
        bool inside = y >= 0 && y < in->h && x >= 0 && x < in->w;
        pixels[i] = inside ? (const float *)in->data +
                                 (((int64_t)place.image * in->h + y) * in->w + x) * in->pitch
                           : NULL;
    }
    for (int c = 0; c < in->c; c += LANES) {
        vec columns[POINTS], line[6];
        for (int x = 0; x < 6; x++) {
            UNROLLED for (int y = 0; y < 6; y++) line[y] =
                pixels[6 * y + x] ? vec_load(pixels[6 * y + x] + c) : vec_all(0);
            transform_inputs(line, 1, columns + x, 6);
        }
        for (int64_t y = 0; y < 6; y++) {
            transform_inputs(columns + 6 * y, 1, line, 1);
            UNROLLED for (int x = 0; x < 6; x++)
                vec_store(out + (6 * y + x) * state->point_stride + c, line[x]);
        }
    }
}

/* Gives products[tile][point][2]. Rows past the last tile repeat it. */
static void multiply_points(const winograd_state *state, const float *inputs, int tiles,
                            const float *panel, vec *products) {
    int64_t channels = state->conv.in.c, groups = besra_ceil_div(tiles, WIDE_ROWS);
    int64_t lines_ahead = besra_ceil_div(channels * WIDTH, groups * 16);
    for (int64_t point = 0; point < POINTS; point++, panel += channels * WIDTH) {
        const float *ahead = panel + channels * WIDTH;
        for (int64_t first = 0; first < tiles; first += WIDE_ROWS) {
            const float *rows[WIDE_ROWS];
            vec sums[2 * WIDE_ROWS] = {0};
            UNROLLED for (int row = 0; row < WIDE_ROWS; row++) rows[row] =
                inputs + point * state->point_stride +
                BESRA_MIN(first + row, tiles - 1) * state->depth;
            /* The weights come from main memory, so fetch the next point's meanwhile. */
            for (int64_t line = 0; line < lines_ahead; line++, ahead += 16)
                __builtin_prefetch(ahead, 0, 2);
            multiply_tile(sums, WIDE_ROWS, 2, rows, 0, panel, channels);
            UNROLLED for (int i = 0; i < 2 * WIDE_ROWS; i++)
                products[((first + i / 2) * POINTS + point) * 2 + i % 2] = sums[i];
        }
    }
}

static void finish_tile(const winograd_state *state, int tile, const vec *products, int channel) {
    const besra_conv_shape *conv = &state->conv;
    tile_place place = place_of(state, tile);
    vec columns[24], bias = vec_load(state->bias + channel);
    for (int64_t x = 0; x < 6; x++) transform_outputs(products + 2 * x, 12, columns + x, 6);
    for (int64_t y = 0; y < BESRA_MIN(4, conv->out.h - place.y); y++) {
        vec line[4];
        transform_outputs(columns + 6 * y, 1, line, 1);
        UNROLLED for (int x = 0; x < 4; x++) line[x] += bias;
        vec_activate(conv->activation, line, 4);
        int64_t pixel = ((int64_t)place.image * conv->out.h + place.y + y) * conv->out.w + place.x;
        UNROLLED for (int x = 0; x < 4; x++) {
            if (place.x + x < conv->out.w)
                conv_store(conv, pixel + x, channel, conv->out.c - channel, line[x]);
        }
    }
}

static void winograd_task(const void *context, int64_t task, int worker) {
    const besra_cpu_step *step = context;
    const winograd_state *state = step->state;
    int first = (int)(task % state->tile_blocks) * state->tiles_per_task;
    int tiles = BESRA_MIN(state->tiles_per_task, state->tile_count - first);
    int first_panel = (int)(task / state->tile_blocks) * state->panels_per_task;
    float *inputs = besra_cpu_scratch(step, worker);
    vec *products = (vec *)(inputs + POINTS * state->point_stride);
    for (int i = 0; i < tiles; i++)
        transform_tile(state, first + i, inputs + (int64_t)i * state->depth);
    for (int p = first_panel;
         p < BESRA_MIN(first_panel + state->panels_per_task, state->panel_count); p++) {
        multiply_points(state, inputs, tiles,
                        state->panels + (int64_t)p * POINTS * state->conv.in.c * WIDTH, products);
        for (int i = 0; i < tiles; i++)
            for (int half = 0; half < 2; half++)
                finish_tile(state, first + i, products + (int64_t)i * 2 * POINTS + half,
                            p * WIDTH + half * LANES);
    }
}

const besra_cpu_kernel ISA_SYMBOL(winograd) = {
    "winograd_f4",    &besra_op_conv, winograd_supports, winograd_cost,
    winograd_prepare, winograd_task,  .weight_growth = 3};
