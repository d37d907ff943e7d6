#include "backend/cuda_code.h"

const char besra_cuda_code[] = BESRA_CUDA_CODE;
