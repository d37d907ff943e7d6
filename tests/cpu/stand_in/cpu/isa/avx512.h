/* src/cpu/isa/avx512.h in plain C. */
#ifndef BESRA_CPU_ISA_AVX512_H
#define BESRA_CPU_ISA_AVX512_H

enum { LANES = 16, REGISTERS = 32 };

typedef float vec __attribute__((vector_size(64)));
typedef int32_t ivec __attribute__((vector_size(64)));

/* Kernels unroll their loops, and would take minutes to compile with these inlined. */
#define STAND_IN static __attribute__((noinline, unused))
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)

STAND_IN vec vec_all(float value) {
    vec all;
    EACH_LANE all[lane] = value;
    return all;
}

STAND_IN vec vec_fma(vec a, vec b, vec c) {
    EACH_LANE c[lane] = fmaf(a[lane], b[lane], c[lane]);
    return c;
}

STAND_IN vec vec_max(vec a, vec b) {
    EACH_LANE b[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    return b;
}

STAND_IN vec vec_min(vec a, vec b) {
    EACH_LANE b[lane] = a[lane] < b[lane] ? a[lane] : b[lane];
    return b;
}

STAND_IN void vec_store_first(float *to, vec value, int count) {
    memcpy(to, &value, (size_t)count * sizeof(float));
}

#endif
