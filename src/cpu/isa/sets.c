/* cmake/cpu.cmake defines BESRA_HAS_<NAME> for each set that it compiles. */
#include "cpu/isa/sets.h"

/* A set needs the features of those that it falls back on, so that its name keeps them too. */
enum {
    AVX2 = BESRA_CPU_AVX2 | BESRA_CPU_FMA,
    AVX512 = AVX2 | BESRA_CPU_AVX512F,
    AVX512_VNNI = AVX512 | BESRA_CPU_AVX512_CORE | BESRA_CPU_AVX512_VNNI,
    AVX512_BF16 = AVX512 | BESRA_CPU_AVX512_CORE | BESRA_CPU_AVX512_BF16,
    DOTPROD = BESRA_CPU_NEON | BESRA_CPU_DOTPROD
};

typedef const besra_cpu_kernel *const table[];
extern table besra_cpu_amx_bf16_kernels, besra_cpu_amx_int8_kernels, besra_cpu_avx512_bf16_kernels,
    besra_cpu_avx512_vnni_kernels, besra_cpu_avx_vnni_kernels, besra_cpu_avx512_kernels,
    besra_cpu_avx2_kernels, besra_cpu_i8mm_kernels, besra_cpu_dotprod_kernels,
    besra_cpu_fhm_kernels, besra_cpu_neon_kernels, besra_cpu_portable_kernels,
    besra_cpu_avx2_int8_kernels, besra_cpu_neon_int8_kernels, besra_cpu_portable_int8_kernels;

#define SET(set, features, type)                                                                   \
    {                                                                                              \
        .name = #set, .needs = (features), .precision = BESRA_PRECISION_##type,                    \
        .kernels = besra_cpu_##set##_kernels                                                       \
    }

/* INT8 kernels that need no more than an FP32 set does go by its name. */
#define INT8_OF(set, features)                                                                     \
    {                                                                                              \
        .name = #set, .needs = (features), .precision = BESRA_PRECISION_INT8,                      \
        .kernels = besra_cpu_##set##_int8_kernels                                                  \
    }

const besra_cpu_kernel_set besra_cpu_kernel_sets[] = {
#ifdef BESRA_HAS_AMX_BF16
    SET(amx_bf16, AVX512_BF16 | BESRA_CPU_AMX_BF16, BF16),
#endif
#ifdef BESRA_HAS_AMX_INT8
    SET(amx_int8, AVX512_VNNI | BESRA_CPU_AMX_INT8, INT8),
#endif
#ifdef BESRA_HAS_AVX512_BF16
    SET(avx512_bf16, AVX512_BF16, BF16),
#endif
#ifdef BESRA_HAS_AVX512_VNNI
    SET(avx512_vnni, AVX512_VNNI, INT8),
#endif
#ifdef BESRA_HAS_AVX_VNNI
    SET(avx_vnni, AVX2 | BESRA_CPU_AVX_VNNI, INT8),
#endif
#ifdef BESRA_HAS_AVX512
    SET(avx512, AVX512, FP32),
#endif
#ifdef BESRA_HAS_AVX2_INT8
    INT8_OF(avx2, AVX2),
#endif
#ifdef BESRA_HAS_AVX2
    SET(avx2, AVX2, FP32),
#endif
#ifdef BESRA_HAS_I8MM
    SET(i8mm, DOTPROD | BESRA_CPU_I8MM, INT8),
#endif
#ifdef BESRA_HAS_DOTPROD
    SET(dotprod, DOTPROD, INT8),
#endif
#ifdef BESRA_HAS_FHM
    SET(fhm, BESRA_CPU_NEON | BESRA_CPU_FHM, FP16),
#endif
#ifdef BESRA_HAS_NEON_INT8
    INT8_OF(neon, BESRA_CPU_NEON),
#endif
#ifdef BESRA_HAS_NEON
    SET(neon, BESRA_CPU_NEON, FP32),
#endif
#ifdef BESRA_HAS_PORTABLE_INT8
    INT8_OF(portable, 0),
#endif
    SET(portable, 0, FP32),
    {0},
};
