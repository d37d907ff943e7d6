/* 3x3 convolution by Winograd's F(4x4, 3x3), as in Lavin and Gray, "Fast Algorithms for
 * Convolutional Neural Networks" (2015). The multiplies are, for a 4x4 tile of outputs and a pair
 * of channels, 36 at stride 1 and 81 at stride 2, instead of 144. A task transforms a block of
 * tiles, multiplies at each point, and transforms back, all within its own scratch memory. It
 * transforms the weights too, a chunk of channels at a time: stored, they would take four times as
 * long to read. */
#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/tile.h"
#include "cpu/kernels/winograd.h"

enum {
    VECTORS = 2,
    WIDTH = VECTORS * LANES,
    ROWS = TILE_ROWS(VECTORS),
    CHUNK = 64,
    BLOCK_FLOATS = 64 * 1024,
    LEAST_BLOCK_TILES = 54,
    MOST_BLOCK_TILES = 96,
    TAPS = 9
};

/* Estimated cycles for one vector, on a core with two FMA units. */
#define FMA_CYCLES 0.57
#define NARROW_FMA_CYCLES 0.9 /* In a panel of one vector, which is bound by its loads. */
enum {
    INPUT_TRANSFORM_CYCLES = 5,  /* At each point. */
    OUTPUT_TRANSFORM_CYCLES = 4, /* Likewise. */
    POINT_CYCLES = 12,           /* For the addresses and loops of each, whatever the channels. */
    WEIGHT_TRANSFORM_CYCLES = 70 /* For all points. */
};

typedef struct {
    besra_conv_shape conv;
    const float *panels; /* [panel][channel][vector][tap][lane] */
    const float *bias;
    int tile_columns, tile_rows, tile_count, panel_count;
    int64_t tile_blocks, panel_blocks;
    /* In floats. The inputs are [chunk][point][tile][chunk_size], the weights
     * [point][channel][WIDTH], and the products [point][tile][WIDTH]. */
    int64_t chunk_size, input_stride, weight_stride, product_stride;
    int64_t weights_start, products_start;
} winograd_state;

static bool is_3x3(const besra_node *node, int stride) {
    const besra_conv_attrs *conv = node->attrs;
    const besra_window_axis *y = &conv->window.y, *x = &conv->window.x;
    return conv->groups == 1 && y->size == 3 && x->size == 3 && y->stride == stride &&
           x->stride == stride && y->dilation == 1 && x->dilation == 1;
}

static int count_tiles(const besra_map *out) {
    return out->n * (int)(besra_ceil_div(out->h, TILE_SIDE) * besra_ceil_div(out->w, TILE_SIDE));
}

static double winograd_cost(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    double side = point_count(conv.window.x.stride);
    double tiles = BESRA_MAX(count_tiles(&conv.out), ROWS - 1);
    double inputs = (double)besra_ceil_div(conv.in.c, LANES);
    double outputs = (double)besra_ceil_div(conv.out.c, LANES);
    double fma_cycles = outputs == 1 ? NARROW_FMA_CYCLES : FMA_CYCLES;
    double point_cycles = (fma_cycles * conv.in.c + OUTPUT_TRANSFORM_CYCLES) * outputs +
                          INPUT_TRANSFORM_CYCLES * inputs + POINT_CYCLES;
    double blocks = ceil(tiles / LEAST_BLOCK_TILES);
    double weight_cycles = WEIGHT_TRANSFORM_CYCLES * blocks * conv.in.c * outputs;
    return tiles * side * side * point_cycles + weight_cycles;
}

static void divide_work(besra_cpu_layer *layer, winograd_state *s) {
    int64_t threads = besra_threads_count(layer->program->threads), channels = s->conv.in.c;
    int64_t side = point_count(s->conv.window.x.stride), points = side * side;
    int64_t cached = BESRA_MIN(BLOCK_FLOATS / (points * channels), MOST_BLOCK_TILES);
    s->tile_blocks = besra_ceil_div(s->tile_count, BESRA_MAX(cached, LEAST_BLOCK_TILES));
    /* Threads that share tiles each transform them, and those that share filters, the weights. */
    int64_t bands = threads;
    while (bands % 2 == 0 && 2 * threads / bands <= s->panel_count && s->tile_blocks < bands) {
        int64_t added_cycles = s->tile_count * points * INPUT_TRANSFORM_CYCLES * (threads / bands);
        int64_t saved_cycles = WEIGHT_TRANSFORM_CYCLES * (bands / 2) * (int64_t)s->conv.out.c;
        if (added_cycles >= saved_cycles) break;
        bands /= 2;
    }
    s->tile_blocks =
        BESRA_MIN(besra_round_up(s->tile_blocks, bands), besra_ceil_div(s->tile_count, ROWS - 1));
    s->panel_blocks = threads > 1 && s->tile_blocks < 4 * threads ? s->panel_count : 1;
    layer->task_count = s->tile_blocks * s->panel_blocks;

    /* The extra line keeps the points out of the same cache sets. */
    int64_t tiles = besra_ceil_div(s->tile_count, s->tile_blocks) + ROWS;
    s->chunk_size = BESRA_MIN(besra_round_up(channels, LANES), CHUNK);
    s->input_stride = besra_round_up(tiles * s->chunk_size, 2 * (int64_t)LINE_FLOATS) + LINE_FLOATS;
    s->weight_stride = s->chunk_size * WIDTH + LINE_FLOATS;
    s->product_stride = besra_round_up(tiles * WIDTH, 2 * (int64_t)LINE_FLOATS) + LINE_FLOATS;
    s->weights_start = besra_ceil_div(channels, CHUNK) * points * s->input_stride;
    s->products_start = s->weights_start + s->weight_stride * WEIGHT_POINTS * WEIGHT_POINTS;
    layer->scratch_size = (size_t)(s->products_start + points * s->product_stride) * sizeof(float);
}

static besra_status winograd_prepare(besra_cpu_layer *layer, besra_error *error) {
    winograd_state *state = BESRA_NEW(&layer->program->region, winograd_state, 1);
    if (!state) return BESRA_OUT_OF_MEMORY(error);
    const besra_conv_shape *conv = &state->conv;
    state->conv = besra_conv_shape_of(layer->node, layer->program->arena);
    state->tile_columns = (int)besra_ceil_div(conv->out.w, TILE_SIDE);
    state->tile_rows = (int)besra_ceil_div(conv->out.h, TILE_SIDE);
    state->tile_count = count_tiles(&conv->out);
    state->panel_count = (int)besra_ceil_div(conv->out.c, WIDTH);
    int64_t channels = conv->in.c, filters = (int64_t)state->panel_count * WIDTH;
    bool has_packed;
    float *panels = besra_cpu_weights(layer, filters * channels * 9 + filters, &has_packed);
    if (!panels) return BESRA_OUT_OF_MEMORY(error);
    float *bias = panels + filters * channels * 9;
    if (!has_packed && conv->bias) memcpy(bias, conv->bias, (size_t)conv->out.c * sizeof(float));
    float factor = weight_factor(conv->window.x.stride);
    for (int64_t first = 0; !has_packed && first < conv->out.c; first += LANES) {
        for (int64_t c = 0; c < channels; c++) {
            float *taps = panels + ((first / WIDTH * channels + c) * WIDTH + first % WIDTH) * TAPS;
            for (int64_t lane = 0; lane < BESRA_MIN(LANES, conv->out.c - first); lane++)
                for (int64_t tap = 0; tap < TAPS; tap++)
                    taps[tap * LANES + lane] =
                        besra_conv_weight(conv, first + lane, c, tap) * factor;
        }
    }
    state->panels = panels;
    state->bias = bias;
    layer->state = state;
    divide_work(layer, state);
    return BESRA_OK;
}

typedef struct {
    int image, y, x; /* Of the tile's first output. */
} tile_place;

static tile_place place_of(const winograd_state *state, int tile) {
    int row = tile / state->tile_columns;
    return (tile_place){.image = row / state->tile_rows,
                        .y = row % state->tile_rows * TILE_SIDE,
                        .x = tile % state->tile_columns * TILE_SIDE};
}

VEC_INLINE void transform_tile(int stride, const winograd_state *state, int tile, float *out) {
    const int side = point_count(stride);
    const besra_map in = state->conv.in;
    const int64_t point_stride = state->input_stride, row_stride = (int64_t)in.w * in.pitch;
    tile_place place = place_of(state, tile);
    int64_t top = besra_window_position(&state->conv.window.y, place.y, 0);
    int64_t left = besra_window_position(&state->conv.window.x, place.x, 0);
    bool has_all_rows = top >= 0 && top + side <= in.h;
    for (int y = 0; y < side && has_all_rows && is_uncached(&in); y++)
        prefetch_pixels(&in,
                        ((int64_t)place.image * in.h + top + y) * in.w + BESRA_MAX(left + side, 0),
                        (int64_t)TILE_SIDE * stride, 0, in.c);
    for (int64_t c = 0; c < in.c; c += LANES) {
        vec columns[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], points[MOST_POINTS];
        for (int x = 0; x < side; x++) {
            const float *data = in.data;
            int64_t at =
                ((int64_t)place.image * in.h + top) * row_stride + (left + x) * in.pitch + c;
            uint64_t height = (uint64_t)(left + x) < (uint64_t)in.w ? (uint64_t)in.h : 0;
            if (has_all_rows && height) {
                UNROLLED for (int y = 0; y < side; y++) line[y] =
                    vec_load(data + at + y * row_stride);
            } else {
                UNROLLED for (int y = 0; y < side; y++) line[y] =
                    (uint64_t)(top + y) < height ? vec_load(data + (at + y * row_stride))
                                                 : vec_all(0);
            }
            transform_inputs(stride, line, points);
            UNROLLED for (int y = 0; y < side; y++) columns[y][x] = points[y];
        }
        float *to = out + c / CHUNK * side * side * point_stride + c % CHUNK;
        for (int y = 0; y < side; y++) {
            transform_inputs(stride, columns[y], points);
            UNROLLED for (int x = 0; x < side; x++, to += point_stride) vec_store(to, points[x]);
        }
    }
}

VEC_INLINE void transform_chunk(int stride, const float *taps, int64_t channels, int vectors,
                                float *out, int64_t point_stride) {
    const int64_t taps_stride = (int64_t)TAPS * WIDTH / vectors;
    for (int64_t i = 0; i < channels * vectors; i++, taps += taps_stride, out += LANES) {
        vec columns[3][WEIGHT_POINTS], points[WEIGHT_POINTS];
        UNROLLED for (int64_t x = 0; x < 3; x++)
            transform_weights(stride, vec_load(taps + x * LANES), vec_load(taps + (3 + x) * LANES),
                              vec_load(taps + (6 + x) * LANES), columns[x]);
        float *to = out;
        UNROLLED for (int y = 0; y < WEIGHT_POINTS; y++) {
            transform_weights(stride, columns[0][y], columns[1][y], columns[2][y], points);
            UNROLLED for (int x = 0; x < WEIGHT_POINTS; x++, to += point_stride)
                vec_store(to, points[x]);
        }
    }
}

/* One point of one chunk, for all the tiles of a block. */
typedef struct {
    int64_t channels, chunk_size;
    int groups, full_groups; /* Of ROWS tiles; the others have one fewer. */
    int vectors;             /* VECTORS; or 1, in a last panel that needs no more. */
    bool is_first;
    prefetcher ahead;
} chunk_job;

VEC_INLINE void multiply_group(int rows, int vectors, const chunk_job *job, const float *inputs,
                               const float *weights, vec *products) {
    const float *tiles[ROWS];
    vec sums[ROWS * VECTORS];
    UNROLLED for (int row = 0; row < rows; row++) tiles[row] = inputs + row * job->chunk_size;
    if (job->is_first) {
        UNROLLED for (int i = 0; i < rows * vectors; i++) sums[i] = vec_all(0);
    } else {
        UNROLLED for (int i = 0; i < rows * vectors; i++) sums[i] = products[i * VECTORS / vectors];
    }
    if (vectors == 1)
        multiply_narrow_tile(sums, rows, tiles, 0, weights, job->channels);
    else
        multiply_tile(sums, rows, vectors, tiles, 0, weights, job->channels);
    UNROLLED for (int i = 0; i < rows * vectors; i++) products[i * VECTORS / vectors] = sums[i];
}

static __attribute__((noinline)) void multiply_point(chunk_job *job, const float *inputs,
                                                     const float *weights, vec *products) {
    for (int group = 0; group < job->groups; group++) {
        int64_t rows = group < job->full_groups ? ROWS : ROWS - 1;
        prefetch_some(&job->ahead);
        if (job->vectors == 1 && rows == ROWS)
            multiply_group(ROWS, 1, job, inputs, weights, products);
        else if (job->vectors == 1)
            multiply_group(ROWS - 1, 1, job, inputs, weights, products);
        else if (rows == ROWS)
            multiply_group(ROWS, VECTORS, job, inputs, weights, products);
        else
            multiply_group(ROWS - 1, VECTORS, job, inputs, weights, products);
        inputs += rows * job->chunk_size;
        products += rows * VECTORS;
    }
}

static int vectors_of(const winograd_state *s, int panel) {
    return s->conv.out.c - panel * WIDTH > LANES ? VECTORS : 1;
}

VEC_INLINE void multiply_panel(int stride, const winograd_state *s, int panel, int tiles,
                               float *scratch) {
    const int side = point_count(stride);
    const int64_t channels = s->conv.in.c, per_channel = (int64_t)TAPS * WIDTH;
    const float *taps = s->panels + panel * channels * per_channel, *inputs = scratch;
    const float *end = s->panels + s->panel_count * channels * per_channel;
    float *weights = scratch + s->weights_start;
    chunk_job job = {.chunk_size = s->chunk_size,
                     .groups = (int)besra_ceil_div(tiles, ROWS),
                     .vectors = vectors_of(s, panel)};
    job.full_groups = tiles - job.groups * (ROWS - 1);
    for (int64_t c = 0; c < channels; c += CHUNK) {
        job.channels = BESRA_MIN(CHUNK, channels - c);
        job.is_first = c == 0;
        transform_chunk(stride, taps, job.channels, job.vectors, weights, s->weight_stride);
        taps += job.channels * per_channel;
        job.ahead = plan_prefetch(taps, BESRA_MIN(s->chunk_size * per_channel, end - taps),
                                  (int64_t)job.groups * side * side);
        float *products = scratch + s->products_start;
        for (int y = 0; y < side; y++)
            for (int x = 0; x < side; x++, inputs += s->input_stride, products += s->product_stride)
                multiply_point(&job, inputs,
                               weights + (weight_of_point(y) * WEIGHT_POINTS + weight_of_point(x)) *
                                             s->weight_stride,
                               (vec *)products);
    }
}

VEC_INLINE void tile_epilogue(int stride, int vectors, const winograd_state *state, int tile,
                              const float *products, int channel) {
    const int side = point_count(stride);
    const besra_conv_shape *conv = &state->conv;
    const int64_t point_stride = state->product_stride;
    tile_place place = place_of(state, tile);
    int height = BESRA_MIN(TILE_SIDE, conv->out.h - place.y), width = conv->out.w;
    output_block block = {.pixel = (place.image * conv->out.h + place.y) * width + place.x,
                          .pixel_count = BESRA_MIN(TILE_SIDE, width - place.x),
                          .channel = channel,
                          .channel_count = BESRA_MIN(WIDTH, conv->out.c - channel)};
    for (int y = 0; y < height && is_uncached(&conv->out); y++)
        prefetch_outputs(conv, block.pixel + y * width + TILE_SIDE, TILE_SIDE, channel, WIDTH);
    vec rows[VECTORS][MOST_POINTS][TILE_SIDE], points[MOST_POINTS];
    for (int64_t v = 0; v < vectors; v++) {
        const float *from = products + v * LANES;
        for (int x = 0; x < side; x++, from += point_stride) {
            UNROLLED for (int64_t y = 0; y < side; y++) points[y] =
                vec_load(from + y * side * point_stride);
            transform_outputs(stride, points, rows[v][x]);
        }
    }
    for (int y = 0; y < height; y++, block.pixel += width) {
        vec sums[TILE_SIDE * VECTORS], line[TILE_SIDE];
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            UNROLLED for (int x = 0; x < side; x++) points[x] = rows[v][x][y];
            transform_outputs(stride, points, line);
            vec bias = vec_load(state->bias + channel + v * LANES);
            UNROLLED for (int64_t x = 0; x < TILE_SIDE; x++) sums[x * vectors + v] = line[x] + bias;
        }
        finish_tile(conv, sums, TILE_SIDE, vectors, block);
    }
}

VEC_INLINE void run_task(int stride, const besra_cpu_layer *layer, int64_t task, int worker) {
    const winograd_state *s = layer->state;
    int64_t block = task / s->panel_blocks, part = task % s->panel_blocks;
    int first = (int)(s->tile_count * block / s->tile_blocks);
    int tiles = (int)(s->tile_count * (block + 1) / s->tile_blocks) - first;
    float *scratch = besra_cpu_scratch(layer, worker);
    if (!besra_cpu_scratch_holds(layer, worker, block))
        for (int i = 0; i < tiles; i++)
            transform_tile(stride, s, first + i, scratch + i * s->chunk_size);
    for (int panel = (int)(s->panel_count * part / s->panel_blocks);
         panel < s->panel_count * (part + 1) / s->panel_blocks; panel++) {
        multiply_panel(stride, s, panel, tiles, scratch);
        const float *products = scratch + s->products_start;
        for (int i = 0; i < tiles; i++, products += WIDTH) {
            if (vectors_of(s, panel) == 1)
                tile_epilogue(stride, 1, s, first + i, products, panel * WIDTH);
            else
                tile_epilogue(stride, VECTORS, s, first + i, products, panel * WIDTH);
        }
    }
}

#define WINOGRAD_KERNEL(symbol, stride)                                                            \
    static bool symbol##_supports(const besra_node *node) { return is_3x3(node, stride); }         \
    static void symbol##_task(const void *layer, int64_t task, int worker) {                       \
        run_task(stride, layer, task, worker);                                                     \
    }                                                                                              \
    const besra_cpu_kernel ISA_SYMBOL(symbol) = {                                                  \
        .name = #symbol,                                                                           \
        .op = &besra_op_conv,                                                                      \
        .supports = symbol##_supports,                                                             \
        .cost = winograd_cost,                                                                     \
        .prepare = winograd_prepare,                                                               \
        .task = symbol##_task,                                                                     \
    }

WINOGRAD_KERNEL(winograd, 1);
WINOGRAD_KERNEL(winograd_strided, 2);
