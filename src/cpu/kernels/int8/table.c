#include "cpu/kernels/vector.h"

extern const besra_cpu_kernel ISA_SYMBOL(int8_gemm), ISA_SYMBOL(int8_winograd),
    ISA_SYMBOL(int8_depthwise), ISA_SYMBOL(int8_pool), ISA_SYMBOL(int8_upsample),
    ISA_SYMBOL(int8_copy), ISA_SYMBOL(quantise);

const besra_cpu_kernel *const ISA_SYMBOL(kernels)[] = {&ISA_SYMBOL(int8_gemm),
#if !defined(BESRA_SET_AMX_INT8) && !defined(BESRA_SET_I8MM)
#if defined(BESRA_ISA_AVX2) || defined(BESRA_ISA_AVX512)
                                                       &ISA_SYMBOL(int8_winograd),
#endif
                                                       &ISA_SYMBOL(int8_depthwise),
                                                       &ISA_SYMBOL(int8_pool),
                                                       &ISA_SYMBOL(int8_upsample),
                                                       &ISA_SYMBOL(int8_copy),
                                                       &ISA_SYMBOL(quantise),
#endif
                                                       NULL};
