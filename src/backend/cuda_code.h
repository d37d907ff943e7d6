/* The GPU code that is built in, as "sm_75 sm_80 compute_80". */
#ifndef BESRA_BACKEND_CUDA_CODE_H
#define BESRA_BACKEND_CUDA_CODE_H

extern const char besra_cuda_code[];

#endif
