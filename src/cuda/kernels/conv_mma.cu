#if __CUDA_ARCH__ >= 800
#include "cuda/kernels/conv_mma.cuh"

#define TAPS(...) MMA_KERNEL(mma, float, false, __VA_ARGS__)
#define LINES(...) MMA_KERNEL(mma_lines, float, true, __VA_ARGS__)
BESRA_MMA_TILES(TAPS)
BESRA_MMA_LINE_TILES(LINES)
#endif
