#include "cpu/kernels/panels.h"

#include "cpu/kernels/epilogue.h"

enum {
    USUAL_VECTORS = MOST_SUMS / 6,
    MOST_VECTORS = REGISTERS == 16 ? 3 : 4,
    CACHED_FLOATS = 4096,        /* Of weights, in the first-level cache. */
    STREAMED_FLOATS = 64 * 1024, /* In the second. */
    LARGE_OUTPUT = 1 << 20,
    FEW_TILES = 40,
    FAR_FLOATS = 2048 /* A panel of this size is worth prefetching. */
};

/* Without data. */
static conv_panels shape_panels(const besra_conv_shape *conv) {
    int total = (int)besra_ceil_div(conv->group_filters, LANES);
    conv_panels panels = {.length = 1 + (int64_t)conv->taps * conv->group_channels,
                          .vectors = BESRA_MIN(total, USUAL_VECTORS)};
    /* A single vector is bound by its loads, so the last panel is made wider where it can be. */
    if (total % panels.vectors == 1 && panels.vectors == MOST_VECTORS) panels.vectors--;
    int rest = total % panels.vectors;
    bool absorbs = panels.vectors + rest <= MOST_VECTORS;
    panels.last_vectors = absorbs ? panels.vectors + rest : rest;
    panels.count_in_group = total / panels.vectors + !absorbs;
    panels.count = panels.count_in_group * conv->groups;
    panels.group_size = panels.length * total * LANES;
    return panels;
}

typedef struct {
    int64_t offset; /* In the panels' data. */
    int group, filter_in_group, vectors;
} panel_place;

static panel_place place_of(const conv_panels *panels, int panel) {
    int group = panel / panels->count_in_group, in_group = panel % panels->count_in_group;
    int filter = in_group * panels->vectors * LANES;
    return (panel_place){.offset = group * panels->group_size + filter * panels->length,
                         .group = group,
                         .filter_in_group = filter,
                         .vectors = in_group + 1 == panels->count_in_group ? panels->last_vectors
                                                                           : panels->vectors};
}

static void pack_panel(const besra_conv_shape *conv, panel_place place, float *panel) {
    int width = place.vectors * LANES;
    int first = place.group * conv->group_filters + place.filter_in_group;
    int filters = BESRA_MIN(width, conv->group_filters - place.filter_in_group);
    for (int f = 0; f < filters && conv->bias; f++) panel[f] = conv->bias[first + f];
    for (int64_t c = 0; c < conv->group_channels; c++) {
        for (int64_t tap = 0; tap < conv->taps; tap++) {
            float *row = panel + (1 + tap * conv->group_channels + c) * width;
            for (int f = 0; f < filters; f++) row[f] = besra_conv_weight(conv, first + f, c, tap);
        }
    }
}

besra_status pack_panels(besra_cpu_layer *layer, const besra_conv_shape *conv, conv_panels *panels,
                         besra_error *error) {
    *panels = shape_panels(conv);
    bool has_packed;
    float *data = besra_cpu_weights(layer, panels->group_size * conv->groups, &has_packed);
    if (!data) return BESRA_OUT_OF_MEMORY(error);
    for (int panel = 0; !has_packed && panel < panels->count; panel++) {
        panel_place place = place_of(panels, panel);
        pack_panel(conv, place, data + place.offset);
    }
    panels->data = data;
    return BESRA_OK;
}

/* Estimated cycles for a vector of accumulators, on a core with two FMA units. */
#define FMA_CYCLES 0.55
#define NARROW_FMA_CYCLES 0.6 /* In a panel of one vector, which is bound by its loads. */
#define RUN_START_CYCLES 0.7
#define EPILOGUE_CYCLES 2

double panel_cycles(const besra_conv_shape *conv, int runs) {
    conv_panels panels = shape_panels(conv);
    double pixels = (double)besra_round_up(conv->pixels, TILE_ROWS(panels.vectors));
    double vectors = (double)besra_ceil_div(conv->group_filters, LANES) * conv->groups;
    double fma_cycles = panels.vectors == 1 ? NARROW_FMA_CYCLES : FMA_CYCLES;
    return pixels * vectors *
           (fma_cycles * (double)panels.length + RUN_START_CYCLES * runs + EPILOGUE_CYCLES);
}

/* Each tile of pixels goes through `count` panels that lie together. */
VEC_INLINE void multiply_run(int vectors, const besra_conv_shape *conv, const conv_panels *panels,
                             const pixel_block *block, panel_place place, int count) {
    const int rows = TILE_ROWS(vectors), width = vectors * LANES;
    const float *first_panel = panels->data + place.offset;
    const int64_t floats = panels->length * width * count;
    const int64_t left = panels->group_size * conv->groups - place.offset - floats;
    const int first_channel = place.group * conv->group_filters + place.filter_in_group;
    const int channel_count = BESRA_MIN(count * width, conv->group_filters - place.filter_in_group);
    const int64_t tiles = besra_ceil_div(block->pixel_count, rows);
    const bool is_far = floats >= FAR_FLOATS && left > 0;
    /* With few tiles, the next panels come during the multiplications; otherwise between tiles. */
    const bool is_narrow = vectors == 1 && LANES == 16;
    const bool is_paced = is_far && left >= floats && tiles <= FEW_TILES && !is_narrow;
    const int64_t pace = is_paced ? BESRA_MIN(besra_ceil_div(width, tiles), LINE_FLOATS) : 0;
    const float *next_weights = first_panel + floats;
    prefetcher ahead =
        plan_prefetch(next_weights, is_far && !pace ? BESRA_MIN(floats, left) : 0, tiles);
    prefetcher inputs =
        plan_prefetch(block->next_inputs, place.offset ? 0 : block->next_input_floats, tiles);
    for (int tile = 0; tile < block->pixel_count; tile += rows) {
        const float *panel = first_panel;
        const int64_t next_pixel = block->first_pixel + tile + rows;
        prefetch_some(&ahead);
        prefetch_some(&inputs);
        if (block->prefetches_inputs && place.offset == 0)
            prefetch_pixels(&conv->in, next_pixel, rows, 0, conv->in.c);
        if (block->prefetches_outputs)
            prefetch_outputs(conv, next_pixel, rows, first_channel, channel_count);
        for (int channel = 0; channel < channel_count; channel += width) {
            vec sums[MOST_SUMS];
            UNROLLED for (int i = 0; i < rows * vectors; i++) sums[i] =
                vec_load(panel + (int64_t)(i % vectors) * LANES);
            panel += width;
            const float *const *pixels = block->pixels + tile;
            int64_t offset = (int64_t)place.group * conv->group_channels;
            int taps_left = block->taps;
            do {
                if (is_narrow)
                    panel = multiply_narrow_tile(sums, rows, pixels, offset, panel, block->depth);
                else if (pace)
                    panel = multiply_tile_and_prefetch(sums, rows, vectors, pixels, offset, panel,
                                                       block->depth, &next_weights, pace);
                else
                    panel = multiply_tile(sums, rows, vectors, pixels, offset, panel, block->depth);
                pixels += block->table_stride;
                offset += block->tap_stride;
            } while (--taps_left);

            output_block out = {.pixel = block->first_pixel + tile,
                                .pixel_count = BESRA_MIN(rows, block->pixel_count - tile),
                                .channel = first_channel + channel,
                                .channel_count = BESRA_MIN(width, channel_count - channel)};
            if (out.pixel_count == rows) {
                finish_tile(conv, sums, rows, vectors, out);
                continue;
            }
            vec spilled[MOST_SUMS];
            UNROLLED for (int i = 0; i < rows * vectors; i++) spilled[i] = sums[i];
            run_epilogue(conv, spilled, out);
        }
    }
}

#define RUN_OF(vectors)                                                                            \
    static void multiply_by_##vectors(const besra_conv_shape *conv, const conv_panels *panels,     \
                                      const pixel_block *block, panel_place place, int count) {    \
        if ((vectors) <= MOST_VECTORS) multiply_run(vectors, conv, panels, block, place, count);   \
    }
RUN_OF(1)
RUN_OF(2)
RUN_OF(3)
RUN_OF(4)

void multiply_panels(const besra_conv_shape *conv, const conv_panels *panels,
                     const pixel_block *block, int first_panel, int end_panel) {
    static __typeof__(multiply_by_1) *const by_vectors[] = {multiply_by_1, multiply_by_2,
                                                            multiply_by_3, multiply_by_4};
    /* Main memory is faster to write in long pieces. */
    int64_t capacity =
        (int64_t)conv->pixels * conv->out.c >= LARGE_OUTPUT ? STREAMED_FLOATS : CACHED_FLOATS;
    int64_t cached = capacity / (panels->length * panels->vectors * LANES);
    int alike = panels->count_in_group - (panels->last_vectors != panels->vectors);
    for (int panel = first_panel, count; panel < end_panel; panel += count) {
        panel_place place = place_of(panels, panel);
        count = BESRA_MIN(end_panel - panel, alike - panel % panels->count_in_group);
        count = (int)BESRA_MAX(BESRA_MIN(count, cached), 1);
        by_vectors[place.vectors - 1](conv, panels, block, place, count);
    }
}
