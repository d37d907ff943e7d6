/* Depthwise INT8 convolution, with channels across the lanes.
 *
 * A dot product sums the bytes of a lane, so each input row first becomes a line of *words*: for
 * each column and channel, the DOT_DEPTH levels up to that column. With four, a row of a 3x3
 * window is then one instruction. A few channels are taken at a time, so that the lines of one
 * window stay in the first-level cache. */
#include "cpu/kernels/int8/epilogue.h"
#include "cpu/kernels/rows.h"

enum {
    VECTORS = 2,
    CHANNELS = VECTORS * LANES,
    INPUT_BITS = 8 * sizeof(dot_input),
    BAND_ROWS = 16 /* Their input and output stay cached while the channels take turns. */
};

typedef struct {
    int8_conv conv;
    const ivec *weights; /* [block of channels][row of the window][word][vector] */
    int32_t word_taps, row_words;
    bool is_3x3;
    int8_t padding[CHANNELS + LANES]; /* A pixel of it, and what a load may read past that. */
    /* A line has `columns` words, and lies at its row's number modulo `line_count`. */
    int64_t columns, line_count;
    int64_t blocks, band_count; /* Tasks are numbered by [band][block share]. */
    int64_t block_shares;
} depthwise_state;

static bool depthwise_supports(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return besra_is_int8_conv(node) && conv.groups > 1 && besra_conv_is_depthwise(&conv);
}

static besra_status pack_weights(besra_cpu_layer *layer, depthwise_state *s, besra_error *error) {
    const besra_conv_shape *conv = &s->conv.shape;
    int64_t words = (int64_t)conv->window.y.size * s->row_words;
    bool has_packed;
    dot_weight *weights =
        (dot_weight *)besra_cpu_weights(layer, s->blocks * words * CHANNELS, &has_packed);
    if (!weights) return BESRA_OUT_OF_MEMORY(error);
    for (int64_t c = 0; !has_packed && c < conv->out.c; c++) {
        for (int64_t tap = 0; tap < conv->taps; tap++) {
            int64_t x = tap % conv->window.x.size;
            int64_t word = tap / conv->window.x.size * s->row_words + x / s->word_taps;
            int64_t lane = (c / CHANNELS * words + word) * CHANNELS + c % CHANNELS;
            weights[lane * DOT_DEPTH + x % s->word_taps] =
                (dot_weight)int8_weights(&s->conv)[c * conv->taps + tap];
        }
    }
    s->weights = (const ivec *)weights;
    return BESRA_OK;
}

/* A band's first rows are packed again by its neighbour, so short maps are shared by channels. */
static void divide_work(besra_cpu_layer *layer, depthwise_state *s) {
    const besra_conv_shape *conv = &s->conv.shape;
    int64_t threads = besra_threads_count(layer->program->threads);
    int64_t rows = (int64_t)conv->out.n * conv->out.h;
    int64_t line_blocks =
        BESRA_MAX(LINE_BYTES / CHANNELS, 1); /* Threads never share a cache line. */
    s->block_shares = 1;
    while (rows * s->block_shares < threads * s->line_count &&
           threads % (2 * s->block_shares) == 0 &&
           s->blocks % (2 * s->block_shares * line_blocks) == 0)
        s->block_shares *= 2;
    s->band_count = BESRA_MIN(threads / s->block_shares, rows);
    layer->task_count = s->band_count * s->block_shares;
}

static besra_status depthwise_prepare(besra_cpu_layer *layer, besra_error *error) {
    depthwise_state *s = BESRA_NEW(&layer->program->region, depthwise_state, 1);
    if (!s) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(int8_conv_init(&s->conv, layer, INPUT_OFFSET, error));
    const besra_conv_shape *conv = &s->conv.shape;
    const besra_window *window = &conv->window;
    s->word_taps = window->x.dilation == 1 ? DOT_DEPTH : 1;
    s->row_words = (int32_t)besra_ceil_div(window->x.size, s->word_taps);
    s->columns = (besra_round_up(conv->out.w, GROUP) - 1) * window->x.stride +
                 (int64_t)(s->row_words - 1) * s->word_taps * window->x.dilation + DOT_DEPTH;
    s->line_count = (int64_t)(window->y.size - 1) * window->y.dilation + 1;
    s->is_3x3 =
        s->line_count == 3 && window->y.size == 3 && window->x.size == 3 && window->x.dilation == 1;
    memset(s->padding, s->conv.input.zero_point, sizeof s->padding);
    s->blocks = besra_ceil_div(conv->out.c, CHANNELS);
    layer->state = s;
    layer->scratch_size = (size_t)(s->line_count * s->columns * VECTORS) * sizeof(ivec) +
                          (size_t)(conv->in.w + 2) * CHANNELS;
    divide_work(layer, s);
    return pack_weights(layer, s, error);
}

/* Drops each lane's first input, and appends this level. */
VEC_INLINE uvec roll(uvec word, ivec level) {
    const uint32_t offset = (uint32_t)INPUT_OFFSET << (32 - INPUT_BITS);
    return (word >> INPUT_BITS | (uvec)level << (32 - INPUT_BITS)) ^ offset;
}

/* Appends `count` pixels, each of which ends a word. A pitch of 0 repeats one. */
VEC_INLINE ivec *append_pixels(int vectors, uvec *words, level_run from, int64_t count, ivec *to) {
    _Pragma("GCC unroll 2") for (int64_t x = 0; x < count; x++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            words[v] = roll(words[v], levels_load(from.data + v * LANES));
            to[v] = (ivec)words[v];
        }
        from.data += from.pitch;
        to += VECTORS;
    }
    return to;
}

/* `y` may lie in the padding. */
VEC_INLINE void pack_line(int vectors, const depthwise_state *s, int64_t image, int64_t y,
                          map_part block, ivec *line, int8_t *scratch) {
    const besra_map *in = &s->conv.shape.in;
    const level_run padding = {.data = s->padding};
    const int64_t pad_before = s->conv.shape.window.x.pad_before;
    const int64_t before = BESRA_MIN(BESRA_MAX(pad_before, 0), s->columns);
    const int64_t first = BESRA_MAX(-pad_before, 0);
    const int64_t width = y >= 0 && y < in->h ? BESRA_MAX(in->w - first, 0) : 0;
    block.pixel = (image * in->h + y) * in->w + first;
    block.pixel_count = BESRA_MIN(width, s->columns - before);
    level_run row = block.pixel_count ? input_levels(&s->conv, block, scratch, CHANNELS) : padding;
    uvec words[VECTORS] = {0};
    line = append_pixels(vectors, words, padding, before, line);
    line = append_pixels(vectors, words, row, block.pixel_count, line);
    append_pixels(vectors, words, padding, s->columns - before - block.pixel_count, line);
}

/* The commonest window, whose weights stay in registers. */
static void sum_3x3_windows(const depthwise_state *s, const ivec *lines, int64_t top, int64_t x,
                            map_part part, ivec *out) {
    enum { SIZE = 3, WORDS = (SIZE + DOT_DEPTH - 1) / DOT_DEPTH };
    const int64_t stride = (int64_t)s->conv.shape.window.x.stride * VECTORS;
    const ivec *rows[SIZE];
    UNROLLED for (int64_t y = 0; y < SIZE; y++) rows[y] =
        lines + (top + y) % SIZE * s->columns * VECTORS + x * stride;
    for (int64_t v = 0; v * LANES < part.channel_count; v++) {
        const ivec bias = ivec_load(s->conv.biases + part.channel + v * LANES);
        ivec weights[SIZE * WORDS];
        UNROLLED for (int64_t i = 0; i < (int64_t)SIZE * WORDS; i++) weights[i] =
            s->weights[(int64_t)part.channel / LANES * SIZE * WORDS + i * VECTORS + v];
        _Pragma("GCC unroll 2") for (int64_t pixel = 0, at = v; pixel < part.pixel_count;
                                     pixel++, at += stride) {
            ivec sum = bias;
            UNROLLED for (int64_t i = 0; i < (int64_t)SIZE * WORDS; i++) sum =
                dot_add(sum, rows[i / WORDS][at + i % WORDS * DOT_DEPTH * VECTORS], weights[i]);
            out[pixel * BLOCK_VECTORS + v] = sum;
        }
    }
}

/* GROUP pixels from `x` on. `top` is the line of the window's first row. */
VEC_INLINE void sum_windows(int vectors, const depthwise_state *s, const ivec *lines, int64_t top,
                            int64_t x, int32_t channel, ivec *out) {
    const besra_window *window = &s->conv.shape.window;
    const int64_t pixel_stride = (int64_t)window->x.stride * VECTORS;
    const int64_t word_stride = (int64_t)s->word_taps * window->x.dilation * VECTORS;
    const ivec *weights = s->weights + (int64_t)channel / LANES * window->y.size * s->row_words;
    ivec sums[GROUP][VECTORS];
    UNROLLED for (int i = 0; i < GROUP * vectors; i++) sums[i / vectors][i % vectors] =
        ivec_load(s->conv.biases + channel + (int64_t)(i % vectors) * LANES);
    for (int64_t ky = 0, line = top; ky < window->y.size; ky++) {
        const ivec *words = lines + line * s->columns * VECTORS + x * pixel_stride;
        int word = 0;
        do {
            UNROLLED for (int i = 0; i < GROUP * vectors; i++) {
                int pixel = i / vectors, v = i % vectors;
                sums[pixel][v] =
                    dot_add(sums[pixel][v], words[pixel * pixel_stride + v], weights[v]);
            }
            words += word_stride;
            weights += VECTORS;
        } while (++word < s->row_words);
        line += window->y.dilation;
        if (line >= s->line_count) line -= s->line_count;
    }
    UNROLLED for (int i = 0; i < GROUP * vectors; i++)
        out[i / vectors * BLOCK_VECTORS + i % vectors] = sums[i / vectors][i % vectors];
}

/* Some rows of one image. */
VEC_INLINE void convolve_block(int vectors, const depthwise_state *s, row_range rows,
                               map_part block, ivec *lines) {
    const besra_map *out = &s->conv.shape.out;
    const besra_window_axis *down = &s->conv.shape.window.y;
    const int64_t image = rows.first / out->h;
    const int64_t start = besra_window_position(down, rows.first % out->h, 0);
    const ivec *words =
        lines + (int64_t)(DOT_DEPTH - 1) * VECTORS; /* The first that is complete. */
    int8_t *levels = (int8_t *)(lines + s->line_count * s->columns * VECTORS);
    ivec sums[MOST_BLOCK_PIXELS * BLOCK_VECTORS];
    sum_block done = {.sums = sums, .rows = rows_in_order, .part = block};
    for (int64_t row = rows.first, top = 0, packed = 0; row < rows.end;
         row++, top += down->stride) {
        for (packed = BESRA_MAX(packed, top); packed < top + s->line_count; packed++)
            pack_line(vectors, s, image, start + packed, block,
                      lines + packed % s->line_count * s->columns * VECTORS, levels);
        int64_t top_line = top % s->line_count;
        for (int64_t x = 0; x < out->w; x += MOST_BLOCK_PIXELS) {
            done.part.pixel = row * out->w + x;
            done.part.pixel_count = BESRA_MIN(MOST_BLOCK_PIXELS, out->w - x);
            if (s->is_3x3)
                sum_3x3_windows(s, words, top_line, x, done.part, sums);
            else
                for (int64_t i = 0; i < done.part.pixel_count; i += GROUP)
                    sum_windows(vectors, s, words, top_line, x + i, block.channel,
                                sums + i * BLOCK_VECTORS);
            s->conv.finish(&s->conv, &done);
        }
    }
}

static void convolve(const depthwise_state *s, row_range rows, int64_t first_block,
                     int64_t end_block, ivec *lines) {
    const besra_map *out = &s->conv.shape.out;
    for (row_range band = {.end = rows.first}; band.end < rows.end;) {
        band.first = band.end;
        int64_t left = BESRA_MIN(rows.end - band.first, out->h - band.first % out->h);
        band.end += besra_ceil_div(left, BESRA_MAX(left / BAND_ROWS, 1));
        for (int64_t index = first_block; index < end_block; index++) {
            map_part block = {.channel = (int32_t)(index * CHANNELS)};
            block.channel_count = BESRA_MIN(CHANNELS, out->c - block.channel);
            if (block.channel_count > LANES)
                convolve_block(VECTORS, s, band, block, lines);
            else
                convolve_block(1, s, band, block, lines);
        }
    }
}

static void depthwise_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    const depthwise_state *s = layer->state;
    int64_t rows = (int64_t)s->conv.shape.out.n * s->conv.shape.out.h;
    int64_t band = task / s->block_shares;
    int64_t share = task % s->block_shares;
    row_range own = {.first = rows * band / s->band_count,
                     .end = rows * (band + 1) / s->band_count};
    convolve(s, own, s->blocks * share / s->block_shares, s->blocks * (share + 1) / s->block_shares,
             besra_cpu_scratch(layer, worker));
}

const besra_cpu_kernel ISA_SYMBOL(int8_depthwise) = {.name = "int8_depthwise",
                                                     .op = &besra_op_conv,
                                                     .supports = depthwise_supports,
                                                     .prepare = depthwise_prepare,
                                                     .task = depthwise_task,
                                                     .takes_int8 = true};
