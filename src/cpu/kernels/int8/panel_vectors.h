/* panel.h in vector registers. */
#ifndef BESRA_CPU_KERNELS_INT8_PANEL_VECTORS_H
#define BESRA_CPU_KERNELS_INT8_PANEL_VECTORS_H

#include "cpu/kernels/int8/tile.h"

enum { BLOCK_PIXELS = 24, SKIPS_GAPS = true }; /* A multiple of GROUP, and of every tile's rows. */

static inline int64_t padded_depth(int64_t length) { return besra_round_up(length, WEIGHT_DEPTH); }

static inline int64_t pixel_stride_for(int64_t channels) {
    return besra_round_up(channels, BESRA_IMAGE_PITCH);
}

static inline void begin_panels(int64_t depth) { (void)depth; }
static inline void end_panels(void) {}

VEC_INLINE void multiply_rows(int vectors, const panel_job *job, const int32_t *positions,
                              ivec *out) {
    const int row_count = TILE_ROWS(vectors);
    const band_layout *layout = job->layout;
    const dot_input *rows[MOST_ROWS];
    ivec sums[MOST_SUMS];
    UNROLLED for (int64_t row = 0; row < row_count; row++) {
        rows[row] = job->band + positions[row] * layout->position_stride;
        UNROLLED for (int64_t v = 0; v < vectors; v++) sums[row * vectors + v] =
            ivec_load(job->conv->biases + job->part.channel + v * LANES);
    }
    exchange_halves(sums, row_count, vectors);
    const dot_weight *weights = job->weights;
    int64_t segment = 0;
    do
        weights = add_segment(sums, row_count, vectors, rows, layout->segment_offsets[segment],
                              weights, job->depth);
    while (++segment < layout->segment_count);
    exchange_halves(sums, row_count, vectors);
    UNROLLED for (int i = 0; i < row_count * vectors; i++)
        out[i / vectors * BLOCK_VECTORS + i % vectors] = sums[i];
}

VEC_INLINE void multiply_blocks(int vectors, panel_job *job) {
    ivec sums[BLOCK_PIXELS * PANEL_VECTORS];
    sum_block block = {.sums = sums, .rows = rows_in_order, .part = job->part};
    for (int64_t first = 0; first < job->part.pixel_count; first += BLOCK_PIXELS) {
        block.part.pixel = job->part.pixel + first;
        block.part.pixel_count = BESRA_MIN(BLOCK_PIXELS, job->part.pixel_count - first);
        prefetch_some(&job->next_weights);
        prefetch_maps(job->conv, block.part);
        for (int64_t row = 0; row < block.part.pixel_count; row += TILE_ROWS(vectors))
            multiply_rows(vectors, job, job->positions + first + row, sums + row * BLOCK_VECTORS);
        job->conv->finish(job->conv, &block);
    }
}

static inline void multiply_panel(panel_job *job) {
    int64_t vectors = besra_ceil_div(job->part.channel_count, LANES);
    if (vectors == 1)
        multiply_blocks(1, job);
    else if (vectors == 2 || PANEL_VECTORS == 2)
        multiply_blocks(2, job);
    else if (vectors == PANEL_VECTORS)
        multiply_blocks(PANEL_VECTORS, job);
    else
        multiply_blocks(PANEL_VECTORS - 1, job);
}

#endif
