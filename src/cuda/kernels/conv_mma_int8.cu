#if __CUDA_ARCH__ >= 800
#include "cuda/kernels/conv_mma.cuh"

#define KERNEL(pixels, filters, down, across, deep, stages, blocks)                                \
    BESRA_KERNEL(down *across *deep * 32, blocks)                                                  \
    mma_int8_##pixels##x##filters##_##deep(const __grid_constant__ besra_conv_params p) {          \
        convolve<ConvTile<int, pixels, filters, down, across, deep>, stages>(p);                   \
    }
BESRA_MMA_INT8_TILES(KERNEL)
#endif
