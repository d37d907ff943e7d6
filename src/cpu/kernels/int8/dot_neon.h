/* dot.h for 64-bit Arm. */
#ifndef BESRA_CPU_KERNELS_INT8_DOT_NEON_H
#define BESRA_CPU_KERNELS_INT8_DOT_NEON_H

typedef int8_t dot_input;
typedef int8_t dot_weight;
enum { INPUT_OFFSET = 0 };

VEC_INLINE ivec dot_add(ivec sums, ivec inputs, ivec weights) {
    int8x16_t a = vreinterpretq_s8_s32(inputs);
    int8x16_t b = vreinterpretq_s8_s32(weights);
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_s32(sums, a, b);
#else
    /* No weight is -128, so two products fit 16 bits. */
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return vpadalq_s16(sums, pairs);
#endif
}

VEC_INLINE ivec levels_load(const int8_t *from) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vld1_s8(from))));
}

VEC_INLINE void levels_store(int8_t *to, const int64_t *steps, const vec *values, int count) {
    ivec whole[GROUP];
    UNROLLED for (int i = 0; i < GROUP; i++) whole[i] = vcvtnq_s32_f32(values[i]);
    int16x8_t low = vqmovn_high_s32(vqmovn_s32(whole[0]), whole[1]);
    int16x8_t high = vqmovn_high_s32(vqmovn_s32(whole[2]), whole[3]);
    ivec parts = vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(low), high));
    UNROLLED for (int i = GROUP - 1; i >= 0; i--) {
        int32_t part = parts[i];
        if (count >= LANES)
            memcpy(to + steps[i], &part, LANES);
        else
            for (int lane = 0; lane < count; lane++)
                to[steps[i] + lane] = (int8_t)(part >> 8 * lane);
    }
}

#endif
