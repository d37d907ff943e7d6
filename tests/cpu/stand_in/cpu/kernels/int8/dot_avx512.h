/* src/cpu/kernels/int8/dot_avx512.h in plain C. */
#ifndef BESRA_CPU_KERNELS_INT8_DOT_AVX512_H
#define BESRA_CPU_KERNELS_INT8_DOT_AVX512_H

typedef uint8_t dot_input;
typedef int8_t dot_weight;
enum { INPUT_OFFSET = 128 };

STAND_IN ivec dot_add(ivec sums, ivec inputs, ivec weights) {
    for (int shift = 0; shift < 32; shift += 8) {
        ivec weight = (ivec)((uvec)weights << (24 - shift)) >> 24;
        sums = (ivec)((uvec)sums + (uvec)((inputs >> shift & UINT8_MAX) * weight));
    }
    return sums;
}

STAND_IN ivec short_dot_add(ivec sums, ivec inputs, ivec weights) {
    ivec low = ((ivec)((uvec)inputs << 16) >> 16) * ((ivec)((uvec)weights << 16) >> 16);
    return (ivec)((uvec)sums + (uvec)low + (uvec)((inputs >> 16) * (weights >> 16)));
}

STAND_IN short_vec short_levels_load(const dot_input *from) {
    short_vec levels;
    for (int lane = 0; lane < 2 * LANES; lane++)
        levels[lane] = (int16_t)(from[lane] - INPUT_OFFSET);
    return levels;
}

STAND_IN ivec levels_load(const int8_t *from) {
    ivec levels;
    EACH_LANE levels[lane] = (int32_t)from[lane];
    return levels;
}

STAND_IN void levels_store(int8_t *to, const int64_t *steps, const vec *values, int count) {
    for (int i = GROUP - 1; i >= 0; i--)
        for (int lane = 0; lane < BESRA_MIN(count, LANES); lane++)
            to[steps[i] + lane] = besra_quantise(values[i][lane], 1, 0);
}

STAND_IN vec quick_exp2(vec x) {
    EACH_LANE x[lane] = exp2f(x[lane]);
    return x;
}

STAND_IN vec quick_inverse(vec x) { return 1 / x; }

#endif
