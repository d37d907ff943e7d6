#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "cuda/kernels/hopper/conv_wgmma.cuh"

#define KERNEL(pixels, filters, groups, teams, blocks)                                             \
    BESRA_KERNEL(BESRA_WGMMA_THREADS(groups, teams, blocks), blocks)                               \
    wgmma_##pixels##x##filters##_##teams(const __grid_constant__ AlignedParams p) {                \
        convolve<float, pixels, filters, groups, teams, blocks>(p);                                \
    }
BESRA_WGMMA_TILES(KERNEL)
#endif
