#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "cuda/kernels/hopper/conv_wgmma.cuh"

#define KERNEL(pixels, filters, warpgroups, consumers, blocks)                                     \
    BESRA_KERNEL(BESRA_WGMMA_THREADS(warpgroups, consumers, blocks), blocks)                       \
    wgmma_int8_##pixels##x##filters##_##consumers(const __grid_constant__ AlignedParams p) {       \
        convolve<int, pixels, filters, warpgroups, consumers, blocks>(p);                          \
    }
BESRA_WGMMA_INT8_TILES(KERNEL)
#endif
