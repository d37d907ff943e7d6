/* From a block's sums to the output map: activation, residual, and rounding. The output and the
 * residual may each be in 16 bits or in FP32. */
#ifndef BESRA_CPU_KERNELS_HALF_FINISH_H
#define BESRA_CPU_KERNELS_HALF_FINISH_H

#include "cpu/kernels/half/block.h"

enum { GATE_PIECES = 32, GATE_TERMS = 3 };

/* Swish, mish and GELU are x times a gate that rises from 0 to 1. This is the gate as a parabola
 * for each piece of the axis, within 5e-4: several times finer than BF16, in half the operations.
 */
typedef struct {
    float terms[GATE_TERMS][GATE_PIECES];
    float pieces_per_unit, limit; /* The limit is the middle of the last piece. */
} gate_table;

typedef struct finisher finisher;

/* Consecutive pixels of one panel. Strides are in bytes. */
typedef struct {
    const float *sums; /* As [pixel][PANEL]. */
    char *out;
    const char *residual; /* NULL if there is none. */
    int64_t out_stride, residual_stride;
    int channel, channel_count;
} pixel_run;

/* Finishes so many pixels, and moves the run past them. It is called for a few at a time, so each
 * common case has a function with little to set up. */
typedef void finish_function(const finisher *with, pixel_run *run, int count);

struct finisher {
    gate_table gate;
    finish_function *const *by_vectors; /* For a panel of one vector, and of two. */
    besra_activation before, after;     /* The residual is added. */
    const float *slopes;
    int residual_channels;
    int64_t out_size, residual_size; /* Of an element. */
};

VEC_INLINE pixel_run run_from(const finisher *with, const besra_conv_shape *conv, const float *sums,
                              int64_t pixel, int channel) {
    pixel_run run = {.sums = sums,
                     .out_stride = conv->out.pitch * with->out_size,
                     .residual_stride = conv->residual.pitch * with->residual_size,
                     .channel = channel,
                     .channel_count = BESRA_MIN(conv->out.c - channel, PANEL)};
    run.out = (char *)conv->out.data + pixel * run.out_stride + channel * with->out_size;
    if (conv->residual.data)
        run.residual = (const char *)conv->residual.data + pixel * run.residual_stride +
                       channel * with->residual_size;
    return run;
}

#define plan_finish ISA_SYMBOL(plan_finish)
void plan_finish(finisher *with, const besra_node *node);

#endif
