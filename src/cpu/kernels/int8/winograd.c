/* A 3x3 INT8 convolution with a quarter of the multiplies, on operands of 16 bits. A task packs a
 * band of rows, and transforms a run of its tiles at a time. Each panel of filters then makes 36
 * small matrix products with that run. */
#include "cpu/kernels/int8/winograd.h"

#include <stdlib.h>

#include "cpu/kernels/int8/band.h"
#include "cpu/kernels/int8/split.h"
#include "cpu/kernels/tile.h"

enum {
    TAPS = 9,
    VECTORS = 2,
    PANEL_FILTERS = VECTORS * LANES,
    ROWS = 6,        /* Tiles whose sums stay in registers. */
    MOST_TILES = 36, /* Of a run. More spare fetching the weights, and crowd the cache. */
    PAIR = 2,        /* Channels in a lane. */
    CHANNELS = PAIR * LANES,
    MULTIPLIES = 2 * CHANNELS, /* In a cycle. */
    RUN_TILES = MOST_BLOCK_PIXELS / TILE_SIDE,
    CACHED_WEIGHTS = 256 * 1024
};
/* For a tile and a vector. */
#define INPUT_CYCLES 180.0
#define OUTPUT_CYCLES 160.0

typedef struct {
    int8_conv conv;
    band_layout layout;
    const int16_t *weights; /* [panel][point][pair of channels][filter][2] */
    int64_t depth, across;
    int64_t tile_stride, point_stride;                /* Of the transformed inputs, in vectors. */
    work_split split;                                 /* Its rows are rows of tiles. */
    size_t levels_offset, inputs_offset, sums_offset; /* In the scratch memory, after the band. */
} winograd_state;

static bool is_plain_axis(const besra_window_axis *axis) {
    return axis->size == 3 && axis->stride == 1 && axis->dilation == 1;
}

static bool winograd_supports(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    if (!besra_is_int8_conv(node) || conv.groups > 1 || !is_plain_axis(&conv.window.y) ||
        !is_plain_axis(&conv.window.x))
        return false;
    const int8_t *weights = (const int8_t *)conv.weights;
    const int32_t depth = conv.in.c * TAPS;
    for (int f = 0; depth * INT8_MAX >= LARGEST_FILTER && f < conv.out.c; f++, weights += depth) {
        int32_t total = 0;
        for (int32_t i = 0; i < depth; i++) total += abs(weights[i]);
        if (total >= LARGEST_FILTER) return false;
    }
    return true;
}

static double tile_cycles(int64_t channels, int64_t filters, int64_t tiles) {
    double weights =
        (double)(POINTS * besra_round_up(channels, PAIR) * besra_round_up(filters, LANES));
    double each = weights / MULTIPLIES + INPUT_CYCLES * (double)besra_ceil_div(channels, CHANNELS) +
                  OUTPUT_CYCLES * (double)besra_ceil_div(filters, LANES);
    double fetches =
        weights * sizeof(int16_t) > CACHED_WEIGHTS ? (double)besra_ceil_div(tiles, MOST_TILES) : 1;
    return each * (double)besra_round_up(tiles, 2) +
           fetches * weights * sizeof(int16_t) / FETCHED_BYTES;
}

static double winograd_cost(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    int64_t tiles = besra_ceil_div(conv.out.h, TILE_SIDE) * besra_ceil_div(conv.out.w, TILE_SIDE);
    return conv.out.n * tile_cycles(conv.in.c, conv.out.c, tiles);
}

static double task_cycles(const void *state, int64_t rows, int64_t panels) {
    const winograd_state *s = state;
    return tile_cycles(s->depth, panels * PANEL_FILTERS, rows * s->across);
}

static int64_t panel_vectors(const winograd_state *s, int64_t panel) {
    return s->conv.shape.out.c - panel * PANEL_FILTERS > LANES ? VECTORS : 1;
}

static void pack_filter(const winograd_state *s, int64_t filter, int16_t *weights) {
    const int64_t channels = s->conv.shape.in.c;
    const int64_t panel = filter / PANEL_FILTERS;
    const int64_t filters = panel_vectors(s, panel) * LANES;
    const int8_t *given = int8_weights(&s->conv) + filter * channels * TAPS;
    weights += panel * PANEL_FILTERS * POINTS * s->depth + filter % PANEL_FILTERS * PAIR;
    for (int64_t c = 0; c < channels; c++) {
        int32_t points[POINTS];
        for (int tap = 0; tap < TAPS; tap++)
            points[tap / 3 * PATCH_SIDE + tap % 3] = (int32_t)*given++;
        for (int x = 0; x < 3; x++) transform_weights(points + x, PATCH_SIDE, points + x);
        for (int32_t *row = points; row < points + POINTS; row += PATCH_SIDE)
            transform_weights(row, 1, row);
        int16_t *to = weights + c / PAIR * PAIR * filters + c % PAIR;
        for (int64_t i = 0; i < POINTS; i++) to[i * s->depth * filters] = (int16_t)points[i];
    }
}

/* Returns its size. The last tiles' patches pass the end of the band's last line. */
static size_t lay_out_scratch(winograd_state *s) {
    const band_layout *layout = &s->layout;
    int64_t band = layout->plane_lines * band_line_length(layout) +
                   PATCH_SIDE * layout->pixel_stride + (int64_t)sizeof(vec);
    s->levels_offset = (size_t)besra_round_up(band * (int64_t)sizeof(dot_input), sizeof(vec));
    s->inputs_offset = s->levels_offset + band_level_bytes(layout, &s->conv);
    s->sums_offset = s->inputs_offset + (size_t)(POINTS * s->point_stride) * sizeof(short_vec);
    return s->sums_offset + (size_t)MOST_TILES * POINTS * VECTORS * sizeof(uvec);
}

static besra_status winograd_prepare(besra_cpu_layer *layer, besra_error *error) {
    winograd_state *s = BESRA_NEW(&layer->program->region, winograd_state, 1);
    if (!s) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(int8_conv_init(&s->conv, layer, 0, error));
    const besra_conv_shape *conv = &s->conv.shape;
    s->layout = band_layout_of(conv, besra_round_up(conv->in.c, BESRA_IMAGE_PITCH), 0);
    s->depth = besra_round_up(conv->in.c, PAIR);
    s->across = besra_ceil_div(conv->out.w, TILE_SIDE);
    s->tile_stride = besra_ceil_div(conv->in.c, CHANNELS);
    s->point_stride =
        MOST_TILES * s->tile_stride + 2; /* Which spreads them over the cache's sets. */
    s->split = (work_split){.images = conv->out.n,
                            .rows = besra_ceil_div(conv->out.h, TILE_SIDE),
                            .panels = besra_ceil_div(conv->out.c, PANEL_FILTERS)};
    s->split.band_rows = BESRA_MIN(besra_ceil_div(MOST_TILES * 3 / 2, s->across), s->split.rows);
    layer->state = s;
    layer->task_count = choose_split(&s->split, layer, task_cycles);
    BESRA_TRY(band_set_rows(&s->layout, layer, s->split.band_rows * TILE_SIDE, error));
    layer->scratch_size = lay_out_scratch(s);

    bool has_packed;
    int64_t count = besra_round_up(conv->out.c, LANES) * POINTS * s->depth;
    int16_t *weights = (int16_t *)besra_cpu_weights(layer, count / PAIR, &has_packed);
    if (!weights) return BESRA_OUT_OF_MEMORY(error);
    for (int64_t f = 0; !has_packed && f < conv->out.c; f++) pack_filter(s, f, weights);
    s->weights = weights;
    return BESRA_OK;
}

static void transform_tile(const winograd_state *s, const dot_input *patch, short_vec *to) {
    const int64_t line = band_line_length(&s->layout);
    const int64_t pixel = s->layout.pixel_stride;
    const int64_t point_stride = s->point_stride;
    for (int64_t v = 0; v < s->tile_stride; v++, patch += CHANNELS) {
        short_vec columns[POINTS];
        for (int64_t x = 0; x < PATCH_SIDE; x++) {
            short_vec d[PATCH_SIDE];
            UNROLLED for (int64_t y = 0; y < PATCH_SIDE; y++) d[y] =
                short_levels_load(patch + y * line + x * pixel);
            transform_inputs(d, columns + x, PATCH_SIDE);
        }
        for (int64_t y = 0; y < PATCH_SIDE; y++)
            transform_inputs(columns + y * PATCH_SIDE, to + y * PATCH_SIDE * point_stride + v,
                             point_stride);
    }
}

/* One point of some tiles. Sums are [tile][point][vector]. */
VEC_INLINE void multiply_tiles(int row_count, int vectors, const winograd_state *s,
                               const short_vec *inputs, const ivec *weights, uvec *out) {
    const int32_t *rows[ROWS];
    ivec sums[ROWS][VECTORS] = {0};
    UNROLLED for (int row = 0; row < row_count; row++) rows[row] =
        (const int32_t *)(inputs + row * s->tile_stride);
    const int64_t pairs = s->depth / PAIR;
    int64_t k = 0;
    do {
        ivec filters[VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) filters[v] = ivec_load(weights++);
        UNROLLED for (int row = 0; row < row_count; row++) {
            ivec pair = dot_broadcast(rows[row] + k);
            UNROLLED for (int v = 0; v < vectors; v++) sums[row][v] =
                short_dot_add(sums[row][v], pair, filters[v]);
        }
    } while (++k < pairs);
    UNROLLED for (int i = 0; i < row_count * vectors; i++)
        out[i / vectors * POINTS * VECTORS + i % vectors] = (uvec)sums[i / vectors][i % vectors];
}

VEC_INLINE void multiply_points(int vectors, const winograd_state *s, const short_vec *inputs,
                                const int16_t *panel, int64_t tiles, uvec *sums) {
    const int64_t length = s->depth / PAIR * vectors;
    const ivec *weights = (const ivec *)panel;
    for (int64_t point = 0; point < POINTS; point++, weights += length) {
        prefetcher ahead = plan_prefetch((const float *)(weights + length), length * LANES,
                                         besra_ceil_div(tiles, ROWS));
        for (int64_t tile = 0; tile < tiles; tile += ROWS) {
            const short_vec *from = inputs + point * s->point_stride + tile * s->tile_stride;
            uvec *to = sums + (tile * POINTS + point) * VECTORS;
            prefetch_some(&ahead);
            if (tiles - tile > 4)
                multiply_tiles(ROWS, vectors, s, from, weights, to);
            else if (tiles - tile > 2)
                multiply_tiles(4, vectors, s, from, weights, to);
            else
                multiply_tiles(2, vectors, s, from, weights, to);
        }
    }
}

/* Into [row][MOST_BLOCK_PIXELS][vector]. */
static void gather_tile(const uvec *sums, ivec bias, ivec *to) {
    uvec columns[PATCH_SIDE][TILE_SIDE];
    for (int64_t x = 0; x < PATCH_SIDE; x++)
        transform_sums(sums + x * VECTORS, (int64_t)PATCH_SIDE * VECTORS, columns[x]);
    for (int64_t y = 0; y < TILE_SIDE; y++) {
        uvec row[TILE_SIDE];
        transform_sums(&columns[0][y], TILE_SIDE, row);
        UNROLLED for (int64_t x = 0; x < TILE_SIDE; x++)
            to[(y * MOST_BLOCK_PIXELS + x) * BLOCK_VECTORS] = divide_by_576(row[x]) + bias;
    }
}

/* Tiles are counted over one image. */
static void finish_tiles(const winograd_state *s, const uvec *sums, int64_t image, int64_t first,
                         int64_t end, int64_t panel) {
    const besra_map *out = &s->conv.shape.out;
    ivec rows[TILE_SIDE][MOST_BLOCK_PIXELS * BLOCK_VECTORS];
    sum_block block = {.rows = rows_in_order};
    block.part.channel = (int32_t)(panel * PANEL_FILTERS);
    block.part.channel_count = BESRA_MIN(PANEL_FILTERS, out->c - block.part.channel);
    for (int64_t count; first < end; first += count) {
        int64_t top = first / s->across * TILE_SIDE;
        int64_t left = first % s->across * TILE_SIDE;
        count = BESRA_MIN(BESRA_MIN(end - first, s->across - first % s->across), RUN_TILES);
        for (int64_t i = 0; i < count; i++, sums += (int64_t)POINTS * VECTORS)
            for (int64_t v = 0; v * LANES < block.part.channel_count; v++)
                gather_tile(sums + v, ivec_load(s->conv.biases + block.part.channel + v * LANES),
                            rows[0] + i * TILE_SIDE * BLOCK_VECTORS + v);
        block.part.pixel_count = BESRA_MIN(count * TILE_SIDE, out->w - left);
        for (int64_t y = 0; y < BESRA_MIN(TILE_SIDE, out->h - top); y++) {
            block.sums = rows[y];
            block.part.pixel = (image * out->h + top + y) * out->w + left;
            s->conv.finish(&s->conv, &block);
        }
    }
}

/* A patch's every number reaches all its points, so none may be large enough to overflow. */
static void pack_band(const winograd_state *s, task_work work, char *scratch) {
    const besra_map *out = &s->conv.shape.out;
    int64_t top = work.first_row * TILE_SIDE;
    int64_t rows = BESRA_MIN(work.end_row * TILE_SIDE, out->h) - top;
    int64_t line = band_line_length(&s->layout) * (int64_t)sizeof(dot_input);
    int64_t packed = (rows + s->layout.halo_lines) * line;
    int64_t unpacked = (TILE_SIDE - 1 - (rows - 1) % TILE_SIDE) * line +
                       PATCH_SIDE * s->layout.pixel_stride * (int64_t)sizeof(dot_input);
    memset(scratch + packed, 0, (size_t)unpacked);
    band_pack(&s->layout, &s->conv, (work.image * out->h + top) * out->w, rows * out->w,
              (dot_input *)scratch, (int8_t *)scratch + s->levels_offset);
}

static void winograd_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    const winograd_state *s = layer->state;
    const task_work work = work_of(&s->split, task);
    char *scratch = besra_cpu_scratch(layer, worker);
    short_vec *inputs = (short_vec *)(scratch + s->inputs_offset);
    uvec *sums = (uvec *)(scratch + s->sums_offset);
    pack_band(s, work, scratch);
    int64_t end = work.end_row * s->across;
    for (int64_t first = work.first_row * s->across, count; first < end; first += count) {
        count = besra_ceil_div(end - first, besra_ceil_div(end - first, MOST_TILES));
        count = BESRA_MIN(besra_round_up(count, ROWS), end - first);
        for (int64_t i = 0; i < count; i++) {
            int64_t position =
                ((first + i) / s->across - work.first_row) * s->layout.line_positions +
                (first + i) % s->across;
            transform_tile(s, (dot_input *)scratch + position * TILE_SIDE * s->layout.pixel_stride,
                           inputs + i * s->tile_stride);
        }
        for (int64_t panel = work.first_panel; panel < work.end_panel; panel++) {
            const int16_t *weights = s->weights + panel * PANEL_FILTERS * POINTS * s->depth;
            if (panel_vectors(s, panel) == VECTORS)
                multiply_points(VECTORS, s, inputs, weights, count, sums);
            else
                multiply_points(1, s, inputs, weights, count, sums);
            finish_tiles(s, sums, work.image, first, first + count, panel);
        }
    }
}

const besra_cpu_kernel ISA_SYMBOL(int8_winograd) = {.name = "int8_winograd",
                                                    .op = &besra_op_conv,
                                                    .supports = winograd_supports,
                                                    .cost = winograd_cost,
                                                    .prepare = winograd_prepare,
                                                    .task = winograd_task,
                                                    .takes_int8 = true};
