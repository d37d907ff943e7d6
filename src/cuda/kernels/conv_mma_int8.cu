#if __CUDA_ARCH__ >= 800
#include "cuda/kernels/conv_mma.cuh"

#define TAPS(...) MMA_KERNEL(mma_int8, int, false, __VA_ARGS__)
#define LINES(...) MMA_KERNEL(mma_int8_lines, int, true, __VA_ARGS__)
BESRA_MMA_INT8_TILES(TAPS)
BESRA_MMA_INT8_LINE_TILES(LINES)
#endif
