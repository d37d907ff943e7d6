#include "cpu/kernels/int8/band.h"

enum { SHORT_PIECE = 16, LONG_PIECE = BESRA_MAX(sizeof(vec) / sizeof(dot_input), SHORT_PIECE) };

static int64_t reach_of(const besra_window_axis *axis) {
    return (int64_t)(axis->size - 1) * axis->dilation + 1;
}

/* The columns of a line: padding, then some of a row's pixels. */
typedef struct {
    int64_t span, before, first, count;
} line_columns;

static line_columns columns_of(const besra_conv_shape *conv) {
    const besra_window_axis *across = &conv->window.x;
    line_columns line = {.span = (int64_t)(conv->out.w - 1) * across->stride + reach_of(across),
                         .first = BESRA_MAX(-(int64_t)across->pad_before, 0)};
    line.before = BESRA_MIN(BESRA_MAX(across->pad_before, 0), line.span);
    line.count = BESRA_MAX(BESRA_MIN(conv->in.w - line.first, line.span - line.before), 0);
    return line;
}

band_layout band_layout_of(const besra_conv_shape *conv, int64_t pixel_stride, int64_t run) {
    const besra_window *window = &conv->window;
    bool are_taps_adjacent = window->x.dilation == 1 && pixel_stride < conv->in.c + SHORT_PIECE;
    band_layout layout = {.pixel_stride = pixel_stride,
                          .position_stride = pixel_stride * window->x.stride,
                          .is_pointwise = besra_conv_is_pointwise(conv),
                          .width = run,
                          .line_positions = run,
                          .planes = BESRA_MIN(window->y.stride, reach_of(&window->y)),
                          .halo_lines = (reach_of(&window->y) - 1) / window->y.stride,
                          .segment_taps = are_taps_adjacent ? window->x.size : 1};
    layout.segment_count = conv->taps / layout.segment_taps;
    if (layout.is_pointwise) return layout;
    line_columns line = columns_of(conv);
    int64_t columns = BESRA_MAX(line.before + line.count, line.span - line.before);
    layout.width = conv->out.w;
    layout.line_positions = BESRA_MAX(besra_ceil_div(columns, window->x.stride), layout.width);
    return layout;
}

besra_status band_set_rows(band_layout *layout, const besra_cpu_layer *layer, int64_t rows,
                           besra_error *error) {
    const besra_window *window = &((const besra_conv_attrs *)layer->node->attrs)->window;
    int64_t *offsets = BESRA_NEW(&layer->program->region, int64_t, (size_t)layout->segment_count);
    if (!offsets) return BESRA_OUT_OF_MEMORY(error);
    /* One more line has the right padding of the last. */
    layout->plane_lines = rows + layout->halo_lines + !layout->is_pointwise;
    layout->segment_offsets = offsets;
    for (int64_t i = 0; i < layout->segment_count; i++) {
        int64_t tap = i * layout->segment_taps;
        int64_t y = tap / window->x.size * window->y.dilation;
        int64_t x = tap % window->x.size * window->x.dilation;
        int64_t line = y % window->y.stride * layout->plane_lines + y / window->y.stride;
        offsets[i] = line * band_line_length(layout) + x * layout->pixel_stride;
    }
    return BESRA_OK;
}

size_t band_level_bytes(const band_layout *layout, const int8_conv *conv) {
    if (!conv->has_real_input) return 0;
    return (size_t)besra_round_up(band_line_length(layout), sizeof(vec)) + sizeof(vec);
}

/* Pieces have a fixed size. Each run overwrites the excess of the one before. */
VEC_INLINE void copy_runs(int piece, level_run from, int64_t count, int64_t length,
                          dot_input *restrict to, int64_t to_stride) {
    for (int64_t run = 0; run < count; run++, from.data += from.pitch, to += to_stride) {
        for (int64_t at = 0; at < length; at += piece) {
            int8_t levels[LONG_PIECE];
            dot_input inputs[LONG_PIECE];
            memcpy(levels, from.data + at, (size_t)piece);
            _Pragma("GCC unroll 1") for (int i = 0; i < piece; i++) inputs[i] =
                (dot_input)(levels[i] + INPUT_OFFSET);
            memcpy(to + at, inputs, (size_t)piece * sizeof *to);
        }
    }
}

static void copy_pixels(const band_layout *layout, const int8_conv *conv, int64_t pixel,
                        int64_t count, dot_input *to, int8_t *levels) {
    const int64_t stride = layout->pixel_stride;
    const int32_t channels = conv->shape.in.c;
    map_part part = {.pixel = pixel, .pixel_count = count, .channel_count = channels};
    level_run from = input_levels(conv, part, levels, stride);
    if (from.pitch == stride)
        copy_runs(LONG_PIECE, from, 1, (count - 1) * stride + channels, to, 0);
    else if (channels <= SHORT_PIECE)
        copy_runs(SHORT_PIECE, from, count, SHORT_PIECE, to, stride);
    else if (channels % LONG_PIECE == 0)
        copy_runs(LONG_PIECE, from, count, channels, to, stride);
    else
        copy_runs(SHORT_PIECE, from, count, channels, to, stride);
}

static void pad(dot_input *to, int64_t length, dot_input zero) {
    for (int64_t i = 0; i < length; i++) to[i] = zero;
}

static void pack_plane(const band_layout *layout, const int8_conv *conv, int64_t first_row,
                       int64_t rows, int64_t plane, dot_input *to, int8_t *levels) {
    const besra_conv_shape *shape = &conv->shape;
    const besra_window_axis *down = &shape->window.y;
    const line_columns columns = columns_of(shape);
    const dot_input zero = (dot_input)(conv->input.zero_point + INPUT_OFFSET);
    const int64_t length = band_line_length(layout);
    const int64_t before = columns.before * layout->pixel_stride;
    int64_t image = first_row / shape->out.h;
    int64_t top = besra_window_position(down, first_row % shape->out.h, 0);
    int64_t end = top + (rows - 1) * down->stride + reach_of(down);
    pad(to, before, zero);
    for (int64_t y = top + plane; y < end; y += down->stride, to += length) {
        int64_t count = y >= 0 && y < shape->in.h ? columns.count : 0;
        int64_t filled = count * layout->pixel_stride;
        if (count)
            copy_pixels(layout, conv, (image * shape->in.h + y) * shape->in.w + columns.first,
                        count, to + before, levels);
        pad(to + before + filled, length - filled, zero);
    }
}

void band_pack(const band_layout *layout, const int8_conv *conv, int64_t first_pixel,
               int64_t pixel_count, dot_input *band, int8_t *levels) {
    if (layout->is_pointwise) {
        /* Levels that are quantised here wait in a buffer of one line. */
        int64_t run = conv->has_real_input ? layout->width : pixel_count;
        for (int64_t done = 0; done < pixel_count; done += run)
            copy_pixels(layout, conv, first_pixel + done, BESRA_MIN(run, pixel_count - done),
                        band + done * layout->pixel_stride, levels);
        return;
    }
    for (int64_t plane = 0; plane < layout->planes; plane++)
        pack_plane(layout, conv, first_pixel / layout->width, pixel_count / layout->width, plane,
                   band + plane * layout->plane_lines * band_line_length(layout), levels);
}
