/* Each kernel is written once, over these vectors, and compiled once for each instruction set. */
#ifndef BESRA_CPU_KERNELS_VECTOR_H
#define BESRA_CPU_KERNELS_VECTOR_H

#include "cpu/kernel.h"
#include "graph/element.h"

#define VEC_INLINE static inline __attribute__((always_inline))
/* Arrays of vectors stay in registers only if every loop over them is unrolled. */
#ifdef BESRA_STAND_IN
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

/* besra_cpu_<set>_<name>, so that each set has symbols of its own. */
#define ISA_SYMBOL(name) SYMBOL_IN(BESRA_CPU_SET, name)
#define SYMBOL_IN(set, name) JOINED_SYMBOL(set, name)
#define JOINED_SYMBOL(set, name) besra_cpu_##set##_##name

#if defined(BESRA_ISA_AVX512_BF16)
#include "cpu/isa/avx512_bf16.h"
#elif defined(BESRA_ISA_FHM)
#include "cpu/isa/fhm.h"
#elif defined(BESRA_ISA_AVX512)
#include "cpu/isa/avx512.h"
#elif defined(BESRA_ISA_NEON)
#include "cpu/isa/neon.h"
#elif defined(BESRA_ISA_AVX2)
#include "cpu/isa/avx2.h"
#else
#include "cpu/isa/portable.h"
#endif

/* Keeps the compiler from loading a value again for each use. */
#if defined(__x86_64__) && !defined(BESRA_STAND_IN)
#define VEC_KEEP(value) __asm__("" : "+v"(value))
#else
#define VEC_KEEP(value) (void)(value)
#endif

VEC_INLINE vec vec_load(const float *from) {
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

VEC_INLINE void vec_store(float *to, vec value) { memcpy(to, &value, sizeof value); }

/* Stores as many lanes as the capacity allows, if any. */
VEC_INLINE void vec_store_within(float *to, vec value, int capacity) {
    if (capacity >= LANES)
        vec_store(to, value);
    else if (capacity > 0)
        vec_store_first(to, value, capacity);
}

/* As many lanes as the capacity allows, and zeros. It reads no further. */
VEC_INLINE vec vec_load_within(const float *from, int64_t capacity) {
    if (capacity >= LANES) return vec_load(from);
#if defined(BESRA_ISA_AVX512) && !defined(BESRA_STAND_IN)
    return _mm512_maskz_loadu_ps((__mmask16)((1u << BESRA_MAX(capacity, 0)) - 1), from);
#elif defined(BESRA_ISA_AVX2)
    const ivec lanes = {0, 1, 2, 3, 4, 5, 6, 7};
    return _mm256_maskload_ps(from, (__m256i)(lanes < (int32_t)capacity));
#else
    vec value = vec_all(0);
    for (int lane = 0; lane < capacity; lane++) value[lane] = from[lane];
    return value;
#endif
}

/* An element of a map. Kernels that are written over it are compiled for 16-bit maps too, where
 * they still compute in FP32. Their rows give `.type = ELEMENT_TYPE`. */
#ifdef HALF_TYPE
#define ELEMENT_TYPE HALF_TYPE
typedef uint16_t element;

VEC_INLINE vec map_load(const element *from) { return vec_widen(from); }

VEC_INLINE vec map_load_within(const element *from, int64_t capacity) {
    if (capacity >= LANES) return vec_widen(from);
    hvec first = hvec_load_first(from, (int)BESRA_MAX(capacity, 0));
    element halves[LANES];
    memcpy(halves, &first, sizeof halves);
    return vec_widen(halves);
}

VEC_INLINE void map_store(element *to, vec value) { vec_store_narrow(to, value, LANES); }
#define map_store_first vec_store_narrow

VEC_INLINE void map_store_within(element *to, vec value, int capacity) {
    if (capacity > 0) vec_store_narrow(to, value, BESRA_MIN(capacity, LANES));
}
#else
#define ELEMENT_TYPE BESRA_F32
typedef float element;
#define map_load vec_load
#define map_load_within vec_load_within
#define map_store vec_store
#define map_store_first vec_store_first
#define map_store_within vec_store_within
#endif

VEC_INLINE float vec_total(vec value) {
    float total = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) total += value[lane];
    return total;
}

static inline bool any_node(const besra_node *node) {
    (void)node;
    return true;
}

extern const besra_cpu_kernel ISA_SYMBOL(gemm), ISA_SYMBOL(stem), ISA_SYMBOL(winograd),
    ISA_SYMBOL(winograd_strided), ISA_SYMBOL(depthwise), ISA_SYMBOL(pool), ISA_SYMBOL(upsample),
    ISA_SYMBOL(resample), ISA_SYMBOL(softmax), ISA_SYMBOL(unprior), ISA_SYMBOL(copy),
    ISA_SYMBOL(activation), ISA_SYMBOL(binary), ISA_SYMBOL(attention),
    ISA_SYMBOL(deformable_attention), ISA_SYMBOL(layer_norm);

#endif
