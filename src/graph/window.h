/* The sliding window of a convolution or a pool. Importers resolve "same" into explicit pads. */
#ifndef BESRA_GRAPH_WINDOW_H
#define BESRA_GRAPH_WINDOW_H

#include "base/portable.h"

typedef struct {
    int32_t size, stride, dilation;
    int32_t pad_before, pad_after; /* pad_after only sets the output's size, and may be negative. */
} besra_window_axis;

typedef struct {
    besra_window_axis y, x;
} besra_window;

/* From the first tap to the last. */
BESRA_INLINE int32_t besra_window_reach(const besra_window_axis *axis) {
    return (axis->size - 1) * axis->dilation;
}

/* Which input cell a tap reads for an output cell; it may lie in the padding. */
BESRA_INLINE int64_t besra_window_position(const besra_window_axis *axis, int64_t out,
                                           int64_t tap) {
    return out * axis->stride - axis->pad_before + tap * axis->dilation;
}

#endif
