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

/* For consecutive pixels, and the panel of filters from `channel` on. The sums are [pixel][PANEL].
 */
typedef void finish_function(const finisher *with, const besra_conv_shape *conv, const float *sums,
                             int64_t pixel, int count, int channel);

struct finisher {
    finish_function *by_vectors[2]; /* For a panel of one vector, and of two. */
    besra_activation activation;    /* If there is only one. */
    bool adds_before, adds_after;   /* The residual, and that activation. */
    bool is_output_fp32, is_residual_fp32;
    gate_table gate;
};

#define plan_finish ISA_SYMBOL(plan_finish)
void plan_finish(finisher *with, const besra_node *node);

#endif
