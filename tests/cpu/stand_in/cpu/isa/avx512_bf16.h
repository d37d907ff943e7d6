/* src/cpu/isa/avx512_bf16.h in plain C. */
#ifndef BESRA_CPU_ISA_AVX512_BF16_H
#define BESRA_CPU_ISA_AVX512_BF16_H

#include "cpu/isa/avx512.h"

#define HALF_TYPE BESRA_BF16
typedef uint16_t hvec __attribute__((vector_size(64)));

STAND_IN vec vec_widen(const uint16_t *from) {
    vec value;
    EACH_LANE value[lane] = besra_bf16_to_float(from[lane]);
    return value;
}

STAND_IN hvec hvec_narrow(vec low, vec high) {
    hvec both;
    EACH_LANE both[lane] = besra_float_to_bf16(low[lane]);
    EACH_LANE both[LANES + lane] = besra_float_to_bf16(high[lane]);
    return both;
}

STAND_IN void vec_store_narrow(uint16_t *to, vec value, int count) {
    for (int lane = 0; lane < count; lane++) to[lane] = besra_float_to_bf16(value[lane]);
}

STAND_IN hvec hvec_load_first(const uint16_t *from, int count) {
    hvec value = {0};
    memcpy(&value, from, (size_t)count * sizeof *from);
    return value;
}

STAND_IN hvec hvec_narrow_first(const float *from, int count) {
    hvec value = {0};
    for (int i = 0; i < count; i++) value[i] = besra_float_to_bf16(from[i]);
    return value;
}

STAND_IN void hvec_store_first(uint16_t *to, hvec value, int count) {
    memcpy(to, &value, (size_t)count * sizeof *to);
}

VEC_INLINE int pair_place(int lane, int member) { return 2 * lane + member; }

STAND_IN vec vec_dot_pair(vec sums, hvec weights, uint32_t pair) {
    typedef uint32_t words __attribute__((vector_size(64)));
    sums += (vec)((words)weights & 0xffff0000) * besra_bits_float(pair & 0xffff0000);
    return sums + (vec)((words)weights << 16) * besra_bits_float(pair << 16);
}

STAND_IN float vec_largest_lane(vec value) {
    float largest = -INFINITY;
    EACH_LANE largest = fmaxf(largest, value[lane]);
    return largest;
}

STAND_IN float vec_sum_of_lanes(vec value) {
    float sum = 0;
    EACH_LANE sum += value[lane];
    return sum;
}

STAND_IN vec vec_fraction(vec x) {
    EACH_LANE x[lane] = isinf(x[lane]) ? 0 : x[lane] - floorf(x[lane]);
    return x;
}

STAND_IN vec vec_scale(vec value, vec x) {
    EACH_LANE value[lane] *= exp2f(floorf(x[lane]));
    return value;
}

STAND_IN vec vec_limit(vec x, vec limit) { return vec_min(limit, vec_max(-limit, x)); }

STAND_IN vec vec_look_up(vec low, vec high, ivec places) {
    const vec table[] = {low, high};
    vec found;
    EACH_LANE found[lane] = ((const float *)table)[places[lane] & (2 * LANES - 1)];
    return found;
}

#endif
