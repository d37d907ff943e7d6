/* The one device, and its primary context. It has sm_100's limits, since that takes every family
 * of kernels but wgmma, and starts kernels early. */
#include <cstdio>

#include "emulator.h"

namespace emulator {
std::recursive_mutex lock;
int live_objects;

static int retains;
static thread_local int pushes;
static const CUcontext primary = reinterpret_cast<CUcontext>(&retains);

bool has_context() { return retains > 0 && pushes > 0; }
} // namespace emulator
using namespace emulator;

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int *version) {
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    static thread_local char text[32];
    snprintf(text, sizeof text, "error %d", error);
    *name = text;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char **text) {
    *text = "from the emulator";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
    snprintf(name, size, "Emulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
    *bytes = MEMORY_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    static const struct {
        CUdevice_attribute attribute;
        int value;
    } known[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
        {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 2000000},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 2600000},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 1024},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, MOST_SHARED_BYTES},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, MOST_SHARED_BYTES + 1024},
    };
    for (const auto &row : known) {
        if (row.attribute != attribute) continue;
        *value = row.value;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
    DRIVER_CALL;
    retains++;
    *context = primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
    DRIVER_CALL;
    if (retains == 0) fail("the context is released more often than it was retained");
    if (--retains == 0 && live_objects) fail("%d objects outlive their context", live_objects);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    DRIVER_CALL;
    if (context != primary || retains == 0) return CUDA_ERROR_INVALID_CONTEXT;
    pushes++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    if (pushes == 0) fail("a context is popped that was not pushed");
    pushes--;
    if (context) *context = primary;
    return CUDA_SUCCESS;
}
