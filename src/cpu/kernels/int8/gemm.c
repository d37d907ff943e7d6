/* An INT8 convolution of one group, as a matrix product. A task packs a band of input rows, and
 * passes some panels of filters over it. */
#include "cpu/kernels/int8/panel.h"
#include "cpu/kernels/int8/split.h"

enum {
    PANEL_FILTERS = PANEL_VECTORS * LANES,
    LEAST_BAND_ROWS = 4, /* Of a window, so that its halo is not most of what is packed. */
    MOST_BAND_PIXELS = 1024,
    MOST_BAND_BYTES = 12 * 1024 * LANES /* It stays in the second-level cache. */
};

typedef struct {
    int8_conv conv;
    band_layout layout;
    const dot_weight *weights;
    int64_t depth;
    work_split split;                       /* A pointwise layer is one image. */
    size_t levels_offset, positions_offset; /* In the scratch memory, after the band. */
} gemm_state;

static bool gemm_supports(const besra_node *node) {
    return besra_is_int8_conv(node) && ((const besra_conv_attrs *)node->attrs)->groups == 1;
}

static int64_t filter_length(const gemm_state *s) { return s->layout.segment_count * s->depth; }

static double gemm_cost(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    double filters = (double)besra_round_up(conv.out.c, LANES);
    double weights = filters * conv.taps * conv.in.c;
    return conv.pixels * weights / MULTIPLIES + weights * sizeof(dot_weight) / FETCHED_BYTES;
}

static void pack_filter(const gemm_state *s, int64_t filter, dot_weight *weights) {
    const besra_conv_shape *conv = &s->conv.shape;
    const int8_t *given = int8_weights(&s->conv) + filter * conv->in.c * conv->taps;
    int64_t first = filter / PANEL_FILTERS * PANEL_FILTERS;
    int64_t filters = BESRA_MIN(besra_round_up(conv->out.c - first, LANES), PANEL_FILTERS);
    dot_weight *column = weights + first * filter_length(s) + (filter - first) * WEIGHT_DEPTH;
    for (int64_t tap = 0; tap < conv->taps; tap++) {
        int64_t k = tap / s->layout.segment_taps * s->depth +
                    tap % s->layout.segment_taps * s->layout.pixel_stride;
        for (int64_t c = 0; c < conv->in.c; c++, k++)
            column[k / WEIGHT_DEPTH * WEIGHT_DEPTH * filters + k % WEIGHT_DEPTH] =
                (dot_weight)given[c * conv->taps + tap];
    }
}

static besra_status pack_weights(besra_cpu_layer *layer, gemm_state *s, besra_error *error) {
    int64_t count = besra_round_up(s->conv.shape.out.c, LANES) * filter_length(s);
    bool has_packed;
    dot_weight *weights = (dot_weight *)besra_cpu_weights(layer, count / DOT_DEPTH, &has_packed);
    if (!weights) return BESRA_OUT_OF_MEMORY(error);
    for (int64_t f = 0; !has_packed && f < s->conv.shape.out.c; f++) pack_filter(s, f, weights);
    s->weights = weights;
    return BESRA_OK;
}

static int64_t row_bytes(const band_layout *layout) {
    return layout->planes * band_line_length(layout) * (int64_t)sizeof(dot_input);
}

static double task_cycles(const void *state, int64_t rows, int64_t panels) {
    const gemm_state *s = state;
    const band_layout *layout = &s->layout;
    int64_t positions = rows * (SKIPS_GAPS ? layout->width : layout->line_positions);
    int64_t filters = BESRA_MIN(panels * PANEL_FILTERS, besra_round_up(s->conv.shape.out.c, LANES));
    int64_t weights = filters * filter_length(s);
    int64_t bytes =
        (rows + layout->halo_lines) * row_bytes(layout) + weights * (int64_t)sizeof(dot_weight);
    double each = (double)weights / MULTIPLIES + FINISH_CYCLES * (double)filters / LANES;
    return (double)bytes / FETCHED_BYTES +
           (double)besra_round_up(positions, BLOCK_PIXELS / 2) * each;
}

static work_split whole_work(const gemm_state *s) {
    const besra_conv_shape *conv = &s->conv.shape;
    const band_layout *layout = &s->layout;
    work_split split = {.images = layout->is_pointwise ? 1 : conv->out.n,
                        .panels = besra_ceil_div(conv->out.c, PANEL_FILTERS)};
    split.rows = besra_ceil_div(conv->pixels / split.images, layout->width);
    int64_t least = layout->halo_lines ? LEAST_BAND_ROWS : 1;
    int64_t fitting =
        BESRA_MIN(MOST_BAND_PIXELS / layout->width, MOST_BAND_BYTES / row_bytes(layout));
    split.band_rows = BESRA_MIN(BESRA_MAX(fitting, least), split.rows);
    return split;
}

/* Returns its size. Products may read a block of positions and a segment past the band. */
static size_t lay_out_scratch(gemm_state *s) {
    const band_layout *layout = &s->layout;
    int64_t slack = BLOCK_PIXELS * layout->position_stride + s->depth + (int64_t)sizeof(vec);
    int64_t bytes = layout->plane_lines * row_bytes(layout) + slack * (int64_t)sizeof(dot_input);
    s->levels_offset = (size_t)besra_round_up(bytes, sizeof(vec));
    s->positions_offset = s->levels_offset + band_level_bytes(layout, &s->conv);
    return s->positions_offset +
           (size_t)(s->split.band_rows * layout->width + BLOCK_PIXELS) * sizeof(int32_t);
}

static besra_status gemm_prepare(besra_cpu_layer *layer, besra_error *error) {
    gemm_state *s = BESRA_NEW(&layer->program->region, gemm_state, 1);
    if (!s) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(int8_conv_init(&s->conv, layer, INPUT_OFFSET, error));
    const besra_conv_shape *conv = &s->conv.shape;
    int64_t pixel_stride = pixel_stride_for(conv->in.c);
    /* A pointwise layer skips gaps for nothing, and with them its pixels are copied as one run. */
    if (besra_conv_is_pointwise(conv) && conv->in.pitch < conv->in.c + BESRA_VIEW_ALIGNMENT)
        pixel_stride = BESRA_MAX(pixel_stride, conv->in.pitch);
    s->layout = band_layout_of(conv, pixel_stride, BLOCK_PIXELS);
    s->depth = padded_depth((s->layout.segment_taps - 1) * s->layout.pixel_stride + conv->in.c);
    s->split = whole_work(s);
    layer->state = s;
    layer->task_count = choose_split(&s->split, layer, task_cycles);
    BESRA_TRY(band_set_rows(&s->layout, layer, s->split.band_rows, error));
    layer->scratch_size = lay_out_scratch(s);
    return pack_weights(layer, s, error);
}

static void list_positions(const band_layout *layout, int64_t count, int32_t *restrict positions) {
    const int32_t width = (int32_t)layout->width;
    for (int64_t first = 0, start = 0; first < count; first += width) {
        for (int32_t x = 0; x < width; x++) positions[first + x] = (int32_t)start + x;
        start += layout->line_positions;
    }
    for (int64_t i = 0; i < BLOCK_PIXELS; i++) positions[count + i] = positions[count - 1];
}

static void convolve_band(const gemm_state *s, int64_t first_pixel, int64_t pixel_count,
                          int64_t first_panel, int64_t end_panel, char *scratch) {
    const int64_t filters = s->conv.shape.out.c;
    const int64_t length = filter_length(s);
    int32_t *positions = (int32_t *)(scratch + s->positions_offset);
    band_pack(&s->layout, &s->conv, first_pixel, pixel_count, (dot_input *)scratch,
              (int8_t *)scratch + s->levels_offset);
    list_positions(&s->layout, pixel_count, positions);
    panel_job job = {.conv = &s->conv,
                     .layout = &s->layout,
                     .band = (dot_input *)scratch,
                     .positions = positions,
                     .depth = s->depth,
                     .part = {.pixel = first_pixel, .pixel_count = pixel_count}};
    begin_panels(s->depth);
    for (int64_t panel = first_panel; panel < end_panel; panel++) {
        int64_t first = panel * PANEL_FILTERS;
        int64_t end = BESRA_MIN(first + PANEL_FILTERS, filters);
        int64_t following = panel + 1 < end_panel ? BESRA_MIN(filters - end, PANEL_FILTERS) : 0;
        job.weights = s->weights + first * length;
        job.part.channel = (int32_t)first;
        job.part.channel_count = (int32_t)(end - first);
        job.next_weights = plan_prefetch((const float *)(s->weights + end * length),
                                         following * length / DOT_DEPTH,
                                         besra_ceil_div(pixel_count, BLOCK_PIXELS));
        multiply_panel(&job);
    }
    end_panels();
}

static void gemm_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    const gemm_state *s = layer->state;
    task_work work = work_of(&s->split, task);
    int64_t top = work.image * s->split.rows;
    int64_t first = (top + work.first_row) * s->layout.width;
    int64_t end = BESRA_MIN((top + work.end_row) * s->layout.width, s->conv.shape.pixels);
    convolve_band(s, first, end - first, work.first_panel, work.end_panel,
                  besra_cpu_scratch(layer, worker));
}

const besra_cpu_kernel ISA_SYMBOL(int8_gemm) = {.name = SKIPS_GAPS ? "int8_gemm" : "int8_amx",
                                                .op = &besra_op_conv,
                                                .supports = gemm_supports,
                                                .cost = gemm_cost,
                                                .prepare = gemm_prepare,
                                                .task = gemm_task,
                                                .takes_int8 = true};
