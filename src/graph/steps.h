/* Real numbers as whole steps, from -128 to 127. */
#ifndef BESRA_GRAPH_STEPS_H
#define BESRA_GRAPH_STEPS_H

#include "base/portable.h"

enum { BESRA_LEAST_STEPS = -128, BESRA_MOST_STEPS = 127 };

/* To the nearest, and ties to even. */
BESRA_INLINE int8_t besra_count_steps(float x, float inverse_step) {
    float steps = x * inverse_step;
    steps = steps < BESRA_MOST_STEPS ? steps : BESRA_MOST_STEPS;
    steps = steps > BESRA_LEAST_STEPS ? steps : BESRA_LEAST_STEPS;
    return (int8_t)(int32_t)(steps + 0x1.8p23f - 0x1.8p23f);
}

#endif
