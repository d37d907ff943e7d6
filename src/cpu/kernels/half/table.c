#include "cpu/kernels/half/block.h"

const besra_cpu_kernel *const ISA_SYMBOL(kernels)[] = {
    &ISA_SYMBOL(gemm),
    &ISA_SYMBOL(attention),
#ifndef BESRA_SET_AMX_BF16
    &ISA_SYMBOL(depthwise),
    &ISA_SYMBOL(pool),
    &ISA_SYMBOL(upsample),
    &ISA_SYMBOL(resample),
    &ISA_SYMBOL(copy),
    &ISA_SYMBOL(activation),
    &ISA_SYMBOL(binary),
#endif
    NULL,
};
