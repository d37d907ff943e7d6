/* The check for infinities and NaNs. */
#ifndef BESRA_CPU_FINITE_H
#define BESRA_CPU_FINITE_H

#include "base/portable.h"

/* Adding 1 to an exponent carries into the sign only from the largest. */
static inline bool besra_cpu_are_finite(const float *fields, int64_t count, int64_t stride) {
    uint32_t carries = 0;
    if (stride == 1) /* Spelled out, so that it is vectorised. */
        for (int64_t i = 0; i < count; i++)
            carries |= (besra_float_bits(fields[i]) & 0x7f800000u) + 0x800000u;
    else
        for (int64_t i = 0; i < count; i++)
            carries |= (besra_float_bits(fields[i * stride]) & 0x7f800000u) + 0x800000u;
    return carries >> 31 == 0;
}

#endif
