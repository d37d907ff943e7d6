/* Any convolution as a matrix product. Inputs are read in place, through a table of pointers to
 * each tap's pixel. */
#include "cpu/kernels/panels.h"

enum {
    INPUT_BLOCK_FLOATS = 40 * 1024,
    LEAST_TASK_MULTIPLIES = 1 << 18,
    LEAST_TASK_TILES = 6,
    STRIP_PIXELS = 480,
    LARGE_WINDOW_TAPS = 64,
    WEIGHTS_PER_INPUT = 8 /* Past this ratio, threads share out filters in place of pixels. */
};
#define POINTER_CYCLES 4.0 /* To fill one entry of the table. */

typedef struct {
    besra_conv_shape conv;
    conv_panels panels;
    const float *zeros;
    int64_t tile_rows, tiles;
    /* Tasks are numbered by [filter share][pixel block][panel block]. */
    int64_t filter_shares, pixel_blocks, panel_blocks;
} gemm_state;

static double gemm_cost(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return panel_cycles(&conv, conv.taps) + POINTER_CYCLES * conv.pixels * conv.taps;
}

/* Threads take a part of the pixels each, which they then find in their own cache. Where the
 * weights are much the larger, they take a part of the filters. A task's inputs stay in the
 * second-level cache while the panels pass over them. */
static void divide_work(besra_cpu_layer *layer, gemm_state *s) {
    const besra_conv_shape *conv = &s->conv;
    int64_t threads = besra_threads_count(layer->program->threads);
    int64_t weights = s->panels.group_size * conv->groups;
    int64_t inputs = (int64_t)conv->in.n * conv->in.h * conv->in.w * conv->in.c;
    s->tile_rows =
        TILE_ROWS(s->panels.count_in_group > 1 ? s->panels.vectors : s->panels.last_vectors);
    s->tiles = besra_ceil_div(conv->pixels, s->tile_rows);
    int64_t bands = threads; /* Of pixels. */
    while (bands % 2 == 0 && 2 * threads / bands <= s->panels.count) {
        bool weights_dominate = weights * bands > WEIGHTS_PER_INPUT * inputs * (threads / bands);
        bool has_few_tiles = s->tiles < 2 * bands;
        if (!weights_dominate && !has_few_tiles) break;
        bands /= 2;
    }
    int64_t tasks =
        besra_cpu_task_count(layer, s->tiles * s->tile_rows * weights, LEAST_TASK_MULTIPLIES);
    s->filter_shares = tasks > 1 ? threads / bands : 1;

    int64_t read_floats = BESRA_MIN(inputs / conv->pixels + 1, s->panels.length * conv->groups);
    int64_t cached = INPUT_BLOCK_FLOATS / (s->tile_rows * (read_floats + 2 * (int64_t)conv->taps));
    int64_t least = conv->taps > LARGE_WINDOW_TAPS ? 1 : LEAST_TASK_TILES;
    /* Small weights stay cached, so they cost nothing to go through again. */
    int64_t blocks = besra_ceil_div(
        s->tiles, BESRA_MAX(cached, weights > INPUT_BLOCK_FLOATS ? 4 * least : least));
    if (weights <= INPUT_BLOCK_FLOATS)
        blocks = BESRA_MAX(blocks, BESRA_MIN(tasks / s->filter_shares, s->tiles / least));
    s->pixel_blocks = BESRA_MIN(tasks > 1 ? besra_round_up(blocks, bands) : blocks, s->tiles);
    s->panel_blocks =
        BESRA_MAX(BESRA_MIN(tasks / s->pixel_blocks, s->panels.count / 2) / s->filter_shares, 1);
    layer->task_count = s->filter_shares * s->pixel_blocks * s->panel_blocks;
    int64_t most_pixels = besra_ceil_div(s->tiles, s->pixel_blocks) * s->tile_rows;
    layer->scratch_size = (size_t)((most_pixels + MOST_ROWS) * conv->taps) * sizeof(float *);
}

static besra_status gemm_prepare(besra_cpu_layer *layer, besra_error *error) {
    gemm_state *state = BESRA_NEW(&layer->program->region, gemm_state, 1);
    if (!state) return BESRA_OUT_OF_MEMORY(error);
    state->conv = besra_conv_shape_of(layer->node, layer->program->arena);
    state->zeros = BESRA_NEW(&layer->program->region, float, (size_t)state->conv.in.c);
    if (!state->zeros) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(pack_panels(layer, &state->conv, &state->panels, error));
    layer->state = state;
    layer->strip_scratch_size =
        (size_t)(STRIP_PIXELS + MOST_ROWS) * (size_t)state->conv.taps * sizeof(float *);
    divide_work(layer, state);
    return BESRA_OK;
}

static void point_at_pixels(const gemm_state *state, const pixel_block *block,
                            const float **table) {
    const besra_map *in = &state->conv.in;
    const float *pixel = (const float *)in->data + (int64_t)block->first_pixel * in->pitch;
    for (int64_t i = 0, pitch = in->pitch; i < block->pixel_count; i++)
        table[i] = pixel + i * pitch;
}

/* For `count` pixels of one output row, from x on. */
static void point_at_windows(const gemm_state *state, int64_t row, int x, int count,
                             const float **table, int64_t table_stride) {
    const besra_map in = state->conv.in;
    const besra_window window = state->conv.window;
    const float *data = in.data, *zeros = state->zeros;
    for (int ky = 0; ky < window.y.size; ky++) {
        int64_t in_y = besra_window_position(&window.y, row % state->conv.out.h, ky);
        uint64_t columns = (uint64_t)in_y < (uint64_t)in.h ? (uint64_t)in.w : 0;
        int64_t row_start = (row / state->conv.out.h * in.h + in_y) * in.w;
        for (int kx = 0; kx < window.x.size; kx++, table += table_stride) {
            int64_t in_x = besra_window_position(&window.x, x, kx);
            for (int i = 0; i < count; i++, in_x += window.x.stride)
                table[i] = (uint64_t)in_x < columns ? data + (row_start + in_x) * in.pitch : zeros;
        }
    }
}

static void fill_table(const gemm_state *state, const pixel_block *block, const float **table) {
    int width = state->conv.out.w;
    if (besra_conv_is_pointwise(&state->conv))
        point_at_pixels(state, block, table);
    else
        for (int done = 0, count; done < block->pixel_count; done += count) {
            int pixel = block->first_pixel + done;
            count = BESRA_MIN(width - pixel % width, block->pixel_count - done);
            point_at_windows(state, pixel / width, pixel % width, count, table + done,
                             block->table_stride);
        }
    for (int tap = 0; tap < block->taps; tap++)
        for (int i = 0; i < MOST_ROWS; i++)
            table[tap * block->table_stride + block->pixel_count + i] = state->zeros;
}

static void gemm_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    const gemm_state *s = layer->state;
    int64_t pixel_part = task / s->panel_blocks % s->pixel_blocks;
    int64_t panel_part =
        task / s->panel_blocks / s->pixel_blocks * s->panel_blocks + task % s->panel_blocks;
    int64_t panel_parts = s->filter_shares * s->panel_blocks;
    int64_t first = s->tiles * pixel_part / s->pixel_blocks * s->tile_rows;
    int64_t end = s->tiles * (pixel_part + 1) / s->pixel_blocks * s->tile_rows;
    int32_t count = (int32_t)(BESRA_MIN(end, s->conv.pixels) - first);
    const float **table = besra_cpu_scratch(layer, worker);
    pixel_block block = {.pixels = table,
                         .table_stride = count + MOST_ROWS,
                         .tap_stride = 0,
                         .taps = s->conv.taps,
                         .depth = s->conv.group_channels,
                         .first_pixel = (int32_t)first,
                         .pixel_count = count,
                         .prefetches_inputs =
                             besra_conv_is_pointwise(&s->conv) && is_uncached(&s->conv.in),
                         .prefetches_outputs = is_uncached(&s->conv.out)};
    if (!besra_cpu_scratch_holds(layer, worker, pixel_part)) fill_table(s, &block, table);
    multiply_panels(&s->conv, &s->panels, &block, (int)(s->panels.count * panel_part / panel_parts),
                    (int)(s->panels.count * (panel_part + 1) / panel_parts));
}

static void gemm_strip(const besra_cpu_layer *layer, besra_cpu_strip strip) {
    gemm_state s = *(const gemm_state *)layer->state;
    /* A chain's own buffers are in the cache. */
    bool reads_far = strip.in.data == s.conv.in.data && is_uncached(&strip.in);
    bool writes_far = strip.out.data == s.conv.out.data && is_uncached(&strip.out);
    s.conv.in = strip.in;
    s.conv.out = strip.out;
    for (int64_t first = strip.first * strip.out.w, end = strip.end * strip.out.w; first < end;
         first += STRIP_PIXELS) {
        int32_t count = (int32_t)BESRA_MIN(end - first, STRIP_PIXELS);
        pixel_block block = {.pixels = strip.scratch,
                             .table_stride = count + MOST_ROWS,
                             .tap_stride = 0,
                             .taps = s.conv.taps,
                             .depth = s.conv.group_channels,
                             .first_pixel = (int32_t)first,
                             .pixel_count = count,
                             .prefetches_inputs = reads_far && besra_conv_is_pointwise(&s.conv),
                             .prefetches_outputs = writes_far};
        fill_table(&s, &block, strip.scratch);
        multiply_panels(&s.conv, &s.panels, &block, 0, s.panels.count);
    }
}

const besra_cpu_kernel ISA_SYMBOL(gemm) = {.name = "gemm",
                                           .op = &besra_op_conv,
                                           .supports = any_node,
                                           .cost = gemm_cost,
                                           .prepare = gemm_prepare,
                                           .task = gemm_task,
                                           .strip = gemm_strip};
