/* A convolution of few channels, as a first layer is. The input rows are copied, padded and without
 * gaps, so that each row of a window is one run of floats. */
#include "cpu/kernels/panels.h"
#include "cpu/kernels/rows.h"

enum { MOST_CHANNELS = 16, MOST_SIZE = 16, PIECE = 4 };
#define CYCLES_PER_TAP 0.25 /* An estimate, beside one cycle for each piece that is copied. */

typedef struct {
    besra_conv_shape conv;
    conv_panels panels;
    int64_t columns;     /* Of a padded row. */
    int64_t line_floats; /* With capacity for a last full piece. */
} stem_state;

static bool stem_supports(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    const besra_window *window = &conv.window;
    return conv.groups == 1 && conv.in.c <= MOST_CHANNELS && window->x.size > 1 &&
           window->x.dilation == 1 && window->y.dilation == 1 && window->y.size <= MOST_SIZE &&
           window->x.stride <= window->x.size && window->x.pad_before >= 0;
}

static double stem_cost(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    double strides = (double)conv.window.x.stride * conv.window.y.stride;
    double piece_cycles = strides + CYCLES_PER_TAP * conv.taps;
    double copy_cycles = conv.pixels * piece_cycles * (double)besra_ceil_div(conv.in.c, PIECE);
    return panel_cycles(&conv, conv.window.y.size) + copy_cycles;
}

/* Rows that the next output row needs again move to the front only when the lines run out. */
static int line_count(const besra_window_axis *down) {
    return 2 * down->size + 2 * BESRA_MIN(down->stride, down->size);
}

static besra_status stem_prepare(besra_cpu_layer *layer, besra_error *error) {
    stem_state *s = BESRA_NEW(&layer->program->region, stem_state, 1);
    if (!s) return BESRA_OUT_OF_MEMORY(error);
    s->conv = besra_conv_shape_of(layer->node, layer->program->arena);
    const besra_window *window = &s->conv.window;
    s->columns = (int64_t)(s->conv.out.w - 1) * window->x.stride + window->x.size;
    s->line_floats = besra_round_up(s->columns * s->conv.in.c + PIECE, PIECE);
    layer->state = s;
    layer->scratch_size = layer->strip_scratch_size =
        (size_t)(s->line_floats * line_count(&window->y)) * sizeof(float) +
        (size_t)(s->conv.out.w + MOST_ROWS) * sizeof(float *);
    divide_rows(layer, 1);
    return pack_panels(layer, &s->conv, &s->panels, error);
}

/* Pixels are copied in pieces of fixed size. Each overwrites the excess of the one before. */
static void copy_line(const stem_state *s, int64_t image, int64_t y, float *line) {
    const besra_map in = s->conv.in;
    int64_t before = BESRA_MIN(s->conv.window.x.pad_before, s->columns);
    int64_t count = y >= 0 && y < in.h ? BESRA_MIN(in.w, s->columns - before) : 0;
    float *to = line + before * in.c;
    memset(line, 0, (size_t)(before * in.c) * sizeof(float));
    const float *from = (const float *)in.data + (count ? (image * in.h + y) * in.w * in.pitch : 0);
    if (in.c <= PIECE)
        for (int64_t x = 0; x < count; x++, to += in.c)
            memcpy(to, from + x * in.pitch, PIECE * sizeof(float));
    else
        for (int64_t x = 0; x < count; x++, to += in.c)
            for (int c = 0; c < in.c; c += PIECE)
                memcpy(to + c, from + x * in.pitch + c, PIECE * sizeof(float));
    memset(to, 0, (size_t)((s->columns - before - count) * in.c) * sizeof(float));
}

/* The input rows that the output row after this one is the first to read. */
static void ask_for_next_rows(const besra_conv_shape *conv, int64_t row, pixel_block *block) {
    const besra_map *in = &conv->in;
    const besra_window_axis *down = &conv->window.y;
    int64_t first = besra_window_position(down, row % conv->out.h, down->size);
    int64_t row_floats = (int64_t)in->w * in->pitch;
    if (first < 0 || first + down->stride > in->h || in->pitch > LINE_FLOATS) return;
    block->next_inputs = (const float *)in->data + (row / conv->out.h * in->h + first) * row_floats;
    block->next_input_floats = down->stride * row_floats;
}

static void stem_strip(const besra_cpu_layer *layer, besra_cpu_strip strip) {
    stem_state state = *(const stem_state *)layer->state;
    bool reads_far = strip.in.data == state.conv.in.data && is_uncached(&strip.in);
    bool writes_far = strip.out.data == state.conv.out.data && is_uncached(&strip.out);
    state.conv.in = strip.in;
    state.conv.out = strip.out;
    const stem_state *s = &state;
    const besra_conv_shape *conv = &s->conv;
    const besra_window *window = &conv->window;
    int size = window->y.size, most_lines = line_count(&window->y), held = 0;
    float *lines = strip.scratch;
    const float **table = (const float **)(lines + s->line_floats * most_lines);
    for (int64_t row = strip.first; row < strip.end; row++) {
        int64_t y = row % conv->out.h;
        int kept = row == strip.first || y == 0 ? 0 : BESRA_MAX(size - window->y.stride, 0);
        if (held + size - kept > most_lines) {
            memmove(lines, lines + (held - kept) * s->line_floats,
                    (size_t)(kept * s->line_floats) * sizeof(float));
            held = kept;
        }
        for (int ky = kept; ky < size; ky++, held++)
            copy_line(s, row / conv->out.h, besra_window_position(&window->y, y, ky),
                      lines + held * s->line_floats);
        const float *top = lines + (held - size) * s->line_floats;
        int64_t width = conv->out.w, pixel_stride = (int64_t)window->x.stride * conv->in.c;
        for (int64_t x = 0; x < width; x++) table[x] = top + x * pixel_stride;
        for (int i = 0; i < MOST_ROWS; i++) table[width + i] = top;
        pixel_block block = {.pixels = table,
                             .table_stride = 0,
                             .tap_stride = s->line_floats,
                             .taps = size,
                             .depth = window->x.size * conv->in.c,
                             .first_pixel = (int32_t)(row * width),
                             .pixel_count = (int32_t)width,
                             .prefetches_outputs = writes_far};
        if (reads_far) ask_for_next_rows(conv, row, &block);
        multiply_panels(conv, &s->panels, &block, 0, s->panels.count);
    }
}

const besra_cpu_kernel ISA_SYMBOL(stem) = {.name = "stem",
                                           .op = &besra_op_conv,
                                           .supports = stem_supports,
                                           .cost = stem_cost,
                                           .prepare = stem_prepare,
                                           .task = strip_task,
                                           .strip = stem_strip};
