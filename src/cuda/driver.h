/* The CUDA driver, loaded when it is first needed, so that one binary runs with or without it. */
#ifndef BESRA_CUDA_DRIVER_H
#define BESRA_CUDA_DRIVER_H

#include <cuda.h>

#include "base/error.h"

/* Each with the version of its symbol, so that a newer cuda.h does not demand a newer driver. */
#define BESRA_DRIVER_FUNCTIONS(X)                                                                  \
    X(cuInit, "")                                                                                  \
    X(cuDriverGetVersion, "")                                                                      \
    X(cuGetErrorName, "")                                                                          \
    X(cuGetErrorString, "")                                                                        \
    X(cuDeviceGetCount, "")                                                                        \
    X(cuDeviceGet, "")                                                                             \
    X(cuDeviceGetName, "")                                                                         \
    X(cuDeviceGetAttribute, "")                                                                    \
    X(cuDeviceTotalMem, "_v2")                                                                     \
    X(cuDevicePrimaryCtxRetain, "")                                                                \
    X(cuDevicePrimaryCtxRelease, "_v2")                                                            \
    X(cuCtxPushCurrent, "_v2")                                                                     \
    X(cuCtxPopCurrent, "_v2")                                                                      \
    X(cuModuleLoadData, "")                                                                        \
    X(cuModuleUnload, "")                                                                          \
    X(cuModuleGetFunction, "")                                                                     \
    X(cuFuncGetAttribute, "")                                                                      \
    X(cuFuncSetAttribute, "")                                                                      \
    X(cuMemGetInfo, "_v2")                                                                         \
    X(cuMemAlloc, "_v2")                                                                           \
    X(cuMemFree, "_v2")                                                                            \
    X(cuMemHostAlloc, "")                                                                          \
    X(cuMemFreeHost, "")                                                                           \
    X(cuMemcpyAsync, "")                                                                           \
    X(cuMemsetD8Async, "")                                                                         \
    X(cuPointerGetAttributes, "")                                                                  \
    X(cuStreamCreate, "")                                                                          \
    X(cuStreamDestroy, "_v2")                                                                      \
    X(cuStreamSynchronize, "")                                                                     \
    X(cuStreamWaitEvent, "")                                                                       \
    X(cuEventCreate, "")                                                                           \
    X(cuEventDestroy, "_v2")                                                                       \
    X(cuEventRecord, "")                                                                           \
    X(cuEventQuery, "")                                                                            \
    X(cuEventSynchronize, "")                                                                      \
    X(cuEventElapsedTime, "")                                                                      \
    X(cuGraphCreate, "")                                                                           \
    X(cuGraphAddKernelNode, "_v2")                                                                 \
    X(cuGraphAddEmptyNode, "")                                                                     \
    X(cuGraphKernelNodeSetAttribute, "")                                                           \
    X(cuGraphInstantiateWithFlags, "")                                                             \
    X(cuGraphDestroy, "")                                                                          \
    X(cuGraphExecDestroy, "")                                                                      \
    X(cuGraphLaunch, "")                                                                           \
    X(cuLaunchKernel, "")

/* Present from CUDA 12.3, and otherwise NULL. */
#define BESRA_HOPPER_FUNCTIONS(X)                                                                  \
    X(cuLaunchKernelEx, "")                                                                        \
    X(cuGraphAddDependencies_v2, "") X(cuTensorMapEncodeTiled, "") X(cuTensorMapEncodeIm2col, "")

typedef struct {
    int version; /* 12030 for CUDA 12.3. */
#define BESRA_DRIVER_FIELD(name, suffix) __typeof__(name) *(name);
    BESRA_DRIVER_FUNCTIONS(BESRA_DRIVER_FIELD)
#if CUDA_VERSION >= 12030
    BESRA_HOPPER_FUNCTIONS(BESRA_DRIVER_FIELD)
#endif
} besra_cuda_driver;

/* Filled once besra_cuda_load has succeeded. */
extern besra_cuda_driver besra_driver;

/* Loads and starts the driver, the first time. Fails, with the reason, if there is no GPU. */
besra_status besra_cuda_load(besra_error *error);

void besra_cuda_explain(CUresult result, const char *function, besra_error *error);

static inline besra_status besra_cuda_status(CUresult result, const char *function,
                                             besra_error *error) {
    if (result == CUDA_SUCCESS) return BESRA_OK;
    besra_cuda_explain(result, function, error);
    return result == CUDA_ERROR_OUT_OF_MEMORY ? BESRA_ERR_MEMORY : BESRA_ERR_DEVICE;
}

#define BESRA_CUDA(error, function, ...)                                                           \
    besra_cuda_status(besra_driver.function(__VA_ARGS__), #function, error)
#define BESRA_CUDA_TRY(error, function, ...)                                                       \
    BESRA_TRY(besra_cuda_status(besra_driver.function(__VA_ARGS__), #function, error))

static inline CUdeviceptr besra_cuda_address(const void *pointer) { return (uintptr_t)pointer; }

#endif
