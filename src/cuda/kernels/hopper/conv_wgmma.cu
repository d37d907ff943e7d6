#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "cuda/kernels/hopper/conv_wgmma.cuh"

#define KERNEL(pixels, filters, warpgroups, consumers, blocks)                                     \
    BESRA_KERNEL(BESRA_WGMMA_THREADS(warpgroups, consumers, blocks), blocks)                       \
    wgmma_##pixels##x##filters##_##consumers(const __grid_constant__ AlignedParams p) {            \
        convolve<float, pixels, filters, warpgroups, consumers, blocks>(p);                        \
    }
BESRA_WGMMA_TILES(KERNEL)
#endif
