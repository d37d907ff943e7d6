/* Four lanes through the compiler's generic vectors: SSE2, or plain scalar code. */
#ifndef BESRA_CPU_ISA_PORTABLE_H
#define BESRA_CPU_ISA_PORTABLE_H

enum { LANES = 4, REGISTERS = 16 };

typedef float vec __attribute__((vector_size(16)));
typedef int32_t ivec __attribute__((vector_size(16)));

VEC_INLINE vec vec_all(float value) { return (vec){value, value, value, value}; }
VEC_INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; }

VEC_INLINE vec vec_choose(ivec mask, vec a, vec b) {
    return (vec)((mask & (ivec)a) | (~mask & (ivec)b));
}

/* Both give `b` if either is a NaN. */
VEC_INLINE vec vec_max(vec a, vec b) { return vec_choose(a > b, a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return vec_choose(a < b, a, b); }

VEC_INLINE void vec_store_first(float *to, vec value, int count) {
    for (int lane = 0; lane < count; lane++) to[lane] = value[lane];
}

#endif
