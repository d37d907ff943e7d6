/* Division by multiplying, exact for dividends under 2^31. */
#ifndef BESRA_BASE_DIVISOR_H
#define BESRA_BASE_DIVISOR_H

#include "base/portable.h"

typedef struct {
    uint32_t value, multiplier, shift;
} besra_divisor;

BESRA_INLINE besra_divisor besra_divisor_of(int64_t value) {
    besra_divisor divisor = {.value = (uint32_t)value, .multiplier = 0, .shift = 0};
    while (((int64_t)1 << divisor.shift) < value) divisor.shift++;
    uint64_t excess = ((uint64_t)1 << divisor.shift) - (uint64_t)value;
    divisor.multiplier = (uint32_t)((excess << 32) / (uint64_t)value + 1);
    return divisor;
}

/* Returns the remainder, and leaves the quotient. */
BESRA_INLINE int32_t besra_take_remainder(int32_t *value, const besra_divisor *by) {
    uint32_t dividend = (uint32_t)*value;

#ifdef __CUDA_ARCH__ /* The wide product would cost the convolutions registers. */
    uint32_t high = __umulhi(dividend, by->multiplier);
#else
    uint32_t high = (uint32_t)((uint64_t)dividend * by->multiplier >> 32);
#endif
    uint32_t quotient = (high + dividend) >> by->shift;
    *value = (int32_t)quotient;
    return (int32_t)(dividend - quotient * by->value);
}

#endif
