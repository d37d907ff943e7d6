/* FP16 beside NEON's vectors, with the products that add to FP32 sums. avx512_bf16.h says what
 * each function does. */
#ifndef BESRA_CPU_ISA_FHM_H
#define BESRA_CPU_ISA_FHM_H

#include "cpu/isa/neon.h"

#define HALF_TYPE BESRA_F16
typedef uint16x8_t hvec;

VEC_INLINE vec vec_widen(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

VEC_INLINE hvec hvec_narrow(vec low, vec high) {
    return vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(low), high));
}

VEC_INLINE void hvec_store_first(uint16_t *to, hvec value, int count) {
    if (count == 2 * LANES)
        vst1q_u16(to, value);
    else if (count == LANES)
        vst1_u16(to, vget_low_u16(value));
    else
        for (int i = 0; i < count; i++) to[i] = value[i];
}

VEC_INLINE void vec_store_narrow(uint16_t *to, vec value, int count) {
    hvec_store_first(to, hvec_narrow(value, value), count);
}

VEC_INLINE hvec hvec_load_first(const uint16_t *from, int count) {
    if (count == 2 * LANES) return vld1q_u16(from);
    hvec value = {0};
    for (int i = 0; i < count; i++) value[i] = from[i];
    return value;
}

VEC_INLINE hvec hvec_narrow_first(const float *from, int count) {
    if (count == 2 * LANES) return hvec_narrow(vld1q_f32(from), vld1q_f32(from + LANES));
    float floats[2 * LANES] = {0};
    for (int i = 0; i < count; i++) floats[i] = from[i];
    return hvec_narrow(vld1q_f32(floats), vld1q_f32(floats + LANES));
}

VEC_INLINE int pair_place(int lane, int member) { return member * LANES + lane; }

VEC_INLINE vec vec_dot_pair(vec sums, hvec weights, uint32_t pair) {
    float16x4_t inputs = vreinterpret_f16_u32(vdup_n_u32(pair));
    sums = vfmlalq_lane_low_f16(sums, vreinterpretq_f16_u16(weights), inputs, 0);
    return vfmlalq_lane_high_f16(sums, vreinterpretq_f16_u16(weights), inputs, 1);
}

VEC_INLINE float vec_largest_lane(vec value) { return vmaxvq_f32(value); }
VEC_INLINE float vec_sum_of_lanes(vec value) { return vaddvq_f32(value); }

#endif
