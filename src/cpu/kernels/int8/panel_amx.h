/* panel.h in AMX's tiles: 32 positions by 32 filters. A tile's rows are evenly spaced, so the
 * positions between two rows of the map are multiplied too, and their sums dropped.
 *
 * The tile unit and the vector units work side by side, so a block's epilogue runs after the next
 * block's products have been started. */
#ifndef BESRA_CPU_KERNELS_INT8_PANEL_AMX_H
#define BESRA_CPU_KERNELS_INT8_PANEL_AMX_H

#include "cpu/isa/amx.h"

enum {
    PANEL_VECTORS = 2,
    BLOCK_PIXELS = 2 * AMX_ROWS,
    SKIPS_GAPS = false,
    WEIGHT_DEPTH = DOT_DEPTH,
    MULTIPLIES = 640,
    CONFLICTING_STRIDE = 256 /* Rows this far apart fall in few sets of the cache. */
};

/* A segment is split into equal parts that fit a tile. */
static inline int64_t tile_depth(int64_t length) {
    return besra_round_up(besra_ceil_div(length, besra_ceil_div(length, AMX_ROW_BYTES)), DOT_DEPTH);
}

static inline int64_t padded_depth(int64_t length) {
    return besra_round_up(length, tile_depth(length));
}

static inline int64_t pixel_stride_for(int64_t channels) {
    if (channels % CONFLICTING_STRIDE == 0) return channels + AMX_ROW_BYTES;
    return besra_round_up(channels, BESRA_IMAGE_PITCH);
}

static inline void begin_panels(int64_t depth) { amx_begin((int)tile_depth(depth)); }
static inline void end_panels(void) { amx_end(); }

VEC_INLINE void multiply_tiles(bool is_wide, bool is_tall, const panel_job *job, int64_t depth,
                               int64_t position) {
    const band_layout *layout = job->layout;
    const int64_t stride = layout->position_stride;
    const int64_t weight_stride = (is_wide ? 2 : 1) * (int64_t)AMX_ROW_BYTES;
    const int32_t *biases = job->conv->biases + job->part.channel;
    const dot_weight *weights = job->weights;
    amx_load(0, biases, 0);
    if (is_wide) amx_load(1, biases + LANES, 0);
    if (is_tall) amx_load(2, biases, 0);
    if (is_wide && is_tall) amx_load(3, biases + LANES, 0);
    for (int64_t segment = 0; segment < layout->segment_count; segment++) {
        const dot_input *inputs = job->band + position * stride + layout->segment_offsets[segment];
        for (int64_t k = 0; k < job->depth; k += depth) {
            amx_load(4, inputs + k, stride);
            amx_load(6, weights, weight_stride);
            amx_dot_u8(0, 4, 6);
            if (is_wide) amx_load(7, weights + AMX_ROW_BYTES, weight_stride);
            if (is_wide) amx_dot_u8(1, 4, 7);
            if (is_tall) amx_load(5, inputs + k + AMX_ROWS * stride, stride);
            if (is_tall) amx_dot_u8(2, 5, 6);
            if (is_wide && is_tall) amx_dot_u8(3, 5, 7);
            weights += depth / DOT_DEPTH * weight_stride;
        }
    }
}

VEC_INLINE void store_tiles(bool is_wide, bool is_tall, ivec *sums) {
    ivec *lower = sums + (int64_t)AMX_ROWS * PANEL_VECTORS;
    amx_store(0, sums, PANEL_VECTORS * sizeof(ivec));
    if (is_wide) amx_store(1, sums + 1, PANEL_VECTORS * sizeof(ivec));
    if (is_tall) amx_store(2, lower, PANEL_VECTORS * sizeof(ivec));
    if (is_wide && is_tall) amx_store(3, lower + 1, PANEL_VECTORS * sizeof(ivec));
}

VEC_INLINE void multiply_blocks(bool is_wide, panel_job *job) {
    const int64_t depth = tile_depth(job->depth);
    _Alignas(AMX_ROW_BYTES) ivec sums[BLOCK_PIXELS * PANEL_VECTORS];
    uint8_t rows[BLOCK_PIXELS];
    sum_block pending = {.sums = sums, .rows = rows};
    map_part part = job->part;
    for (int64_t first = 0; first < job->part.pixel_count; first += part.pixel_count) {
        const int32_t *positions = job->positions + first;
        part.pixel = job->part.pixel + first;
        part.pixel_count = BESRA_MIN(BLOCK_PIXELS, job->part.pixel_count - first);
        while (positions[part.pixel_count - 1] - positions[0] >= BLOCK_PIXELS) part.pixel_count--;
        bool is_tall = positions[part.pixel_count - 1] - positions[0] >= AMX_ROWS;
        prefetch_some(&job->next_weights);
        prefetch_maps(job->conv, part);
        if (is_tall)
            multiply_tiles(is_wide, true, job, depth, positions[0]);
        else
            multiply_tiles(is_wide, false, job, depth, positions[0]);
        if (first) job->conv->finish(job->conv, &pending);
        store_tiles(is_wide, is_tall, sums);
        pending.part = part;
        _Pragma("GCC unroll 1") for (int i = 0; i < BLOCK_PIXELS; i++) rows[i] =
            (uint8_t)((uint32_t)(positions[i] - positions[0]) % BLOCK_PIXELS * PANEL_VECTORS);
    }
    job->conv->finish(job->conv, &pending);
}

static inline void multiply_panel(panel_job *job) {
    if (job->part.channel_count > LANES)
        multiply_blocks(true, job);
    else
        multiply_blocks(false, job);
}

#endif
