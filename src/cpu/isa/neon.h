/* Four lanes with FMA, in the 32 registers of 64-bit Arm. */
#ifndef BESRA_CPU_ISA_NEON_H
#define BESRA_CPU_ISA_NEON_H

#include <arm_neon.h>

enum { LANES = 4, REGISTERS = 32 };

typedef float32x4_t vec;
typedef int32x4_t ivec;

VEC_INLINE vec vec_all(float value) { return vdupq_n_f32(value); }
VEC_INLINE vec vec_fma(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }

/* Both give a NaN if either is one. */
VEC_INLINE vec vec_max(vec a, vec b) { return vmaxq_f32(a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return vminq_f32(a, b); }

VEC_INLINE void vec_store_first(float *to, vec value, int count) {
    float32x2_t part = vget_low_f32(value);
    if (count & 2) {
        vst1_f32(to, part);
        part = vget_high_f32(value);
        to += 2;
    }
    if (count & 1) vst1_lane_f32(to, part, 0);
}

#endif
