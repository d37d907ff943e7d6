#include "cpu/kernels/vector.h"

const besra_cpu_kernel *const ISA_SYMBOL(kernels)[] = {
    &ISA_SYMBOL(gemm),
    &ISA_SYMBOL(stem),
    &ISA_SYMBOL(winograd_strided),
    &ISA_SYMBOL(winograd),
    &ISA_SYMBOL(depthwise),
    &ISA_SYMBOL(pool),
    &ISA_SYMBOL(upsample),
    &ISA_SYMBOL(copy),
    &ISA_SYMBOL(activation),
    &ISA_SYMBOL(binary),
    &ISA_SYMBOL(resample),
    &ISA_SYMBOL(softmax),
    &ISA_SYMBOL(unprior),
    &ISA_SYMBOL(attention),
    &ISA_SYMBOL(deformable_attention),
    &ISA_SYMBOL(layer_norm),
    NULL,
};
