/* The product of a packed band and one panel of filters. Each instruction set's header gives:
 *
 *     PANEL_VECTORS      The most vectors of filters in a panel.
 *     BLOCK_PIXELS       How many positions are multiplied before their sums are finished.
 *     WEIGHT_DEPTH       A panel is [segment][depth / WEIGHT_DEPTH][filter][WEIGHT_DEPTH].
 *     MULTIPLIES         In a cycle, roughly.
 *     padded_depth       A segment's length with the zero weights that it needs.
 *     pixel_stride_for   So many channels.
 *     begin_panels, multiply_panel, end_panels
 */
#ifndef BESRA_CPU_KERNELS_INT8_PANEL_H
#define BESRA_CPU_KERNELS_INT8_PANEL_H

#include "cpu/kernels/int8/band.h"
#include "cpu/kernels/tile.h"

typedef struct {
    const int8_conv *conv;
    const band_layout *layout;
    const dot_input *band;
    const int32_t
        *positions; /* Of each of the part's pixels, and BLOCK_PIXELS that repeat the last. */
    const dot_weight *weights;
    int64_t depth; /* Of a segment, padded. */
    map_part part;
    prefetcher next_weights;
} panel_job;

#ifdef BESRA_SET_AMX_INT8
#include "cpu/kernels/int8/panel_amx.h"
#else
#include "cpu/kernels/int8/panel_vectors.h"
#endif

#endif
