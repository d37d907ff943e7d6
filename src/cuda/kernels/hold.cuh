/* Keeps parameters in registers. A kernel that started early finds the constant cache empty when
 * its wait ends, and each line of parameters that it reads from then on costs about 0.1 us on an
 * H100. The compiler would load a parameter again wherever it is used. So it is given the sum of
 * the parameter and blockIdx.z, which it does not know to be 0.
 *
 * Call these before the wait, on the thread's own copy of the parameters. */
#pragma once

#include "cuda/kernels/common.cuh"

BESRA_DEVICE void hold_one(unsigned &word) {
#if __CUDA_ARCH__ >= 900
    word += blockIdx.z;
    asm volatile("" : "+r"(word));
#endif
}

BESRA_DEVICE void hold_one(int &number) {
    unsigned word = number;
    hold_one(word);
    number = word;
}

BESRA_DEVICE void hold_one(float &number) {
    unsigned word = __float_as_uint(number);
    hold_one(word);
    number = __uint_as_float(word);
}

template <class T> BESRA_DEVICE void hold_one(T *&pointer) {
#if __CUDA_ARCH__ >= 900
    pointer = (T *)((const char *)pointer + blockIdx.z);
    asm volatile("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
#endif
}

BESRA_DEVICE void hold_one(besra_activation &f) {
    hold_one(f.kind);
    hold_one(f.a);
    hold_one(f.b);
}

template <class... T> BESRA_DEVICE void hold(T &...values) { (hold_one(values), ...); }

/* What a convolution's epilogue reads. */
template <bool INT8_MAPS = false> BESRA_DEVICE void hold_epilogue(besra_conv_params &p) {
    hold(p.out.data, p.out.pitch, p.filters, p.activation);
    hold(p.residual.data, p.residual.pitch, p.after_residual.kind);
    if (INT8_MAPS) hold(p.scale, p.residual_scale, p.out_inverse_scale, p.not_finite.of_image);
}
