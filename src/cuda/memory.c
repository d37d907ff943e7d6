/* Allocating, copying and checking memory for a GPU. */
#include <string.h>

#include "base/portable.h"
#include "cuda/device.h"

besra_status besra_cuda_allocate(besra_memory memory, size_t size, const char *purpose, void *out,
                                 besra_error *error) {
    CUdeviceptr address = 0;
    void *data = NULL;
    size = size ? size : 1;
    CUresult result = memory == BESRA_MEMORY_HOST
                          ? besra_driver.cuMemHostAlloc(
                                &data, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)
                          : besra_driver.cuMemAlloc(&address, size);
    memcpy(out, memory == BESRA_MEMORY_HOST ? (void *)&data : (void *)&address, sizeof data);
    if (result != CUDA_ERROR_OUT_OF_MEMORY) return besra_cuda_status(result, "allocation", error);
    if (memory == BESRA_MEMORY_HOST)
        return BESRA_FAIL(error, BESRA_ERR_MEMORY,
                          "out of page-locked host memory: %zu MiB were needed for %s",
                          (size >> 20) + 1, purpose);
    size_t left = 0, total = 0;
    besra_driver.cuMemGetInfo(&left, &total);
    return BESRA_FAIL(error, BESRA_ERR_MEMORY,
                      "out of GPU memory: %zu MiB were needed for %s, and %zu of %zu MiB are free; "
                      "use a smaller batch or input size, or fewer batches in flight",
                      (size >> 20) + 1, purpose, left >> 20, total >> 20);
}

void besra_cuda_release(besra_memory memory, void *data) {
    if (data && memory == BESRA_MEMORY_HOST) besra_driver.cuMemFreeHost(data);
    if (data && memory != BESRA_MEMORY_HOST) besra_driver.cuMemFree(besra_cuda_address(data));
}

besra_status besra_cuda_buffer_reserve(besra_cuda_buffer *buffer, besra_memory memory, size_t size,
                                       besra_error *error) {
    if (size <= buffer->size) return BESRA_OK;
    size = BESRA_MAX(size, buffer->size + buffer->size / 2);
    besra_cuda_release(memory, buffer->data);
    buffer->size = 0;
    BESRA_TRY(besra_cuda_allocate(memory, size, "data from the host", &buffer->data, error));
    buffer->size = size;
    return BESRA_OK;
}

besra_status besra_cuda_copy(void *to, const void *from, size_t size, CUstream stream,
                             besra_error *error) {
    if (size == 0) return BESRA_OK;
    return BESRA_CUDA(error, cuMemcpyAsync, besra_cuda_address(to), besra_cuda_address(from), size,
                      stream);
}

besra_status besra_cuda_copy_and_wait(void *to, const void *from, size_t size, CUstream stream,
                                      besra_error *error) {
    BESRA_TRY(besra_cuda_copy(to, from, size, stream, error));
    return BESRA_CUDA(error, cuStreamSynchronize, stream);
}

besra_status besra_cuda_check_memory(const besra_cuda_device *device, const void *data, size_t size,
                                     besra_error *error) {
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    CUdeviceptr first = besra_cuda_address(data), start = 0;
    unsigned type = 0, is_managed = 0;
    int ordinal = 0;
    size_t length = 0;
    void *answers[] = {&type, &ordinal, &is_managed, &start, &length};
    BESRA_CUDA_TRY(error, cuPointerGetAttributes, 5, asked, answers, first);
    if (type == 0)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                          "it is ordinary host memory, or freed; expected memory on cuda:%d",
                          device->index);
    if (type == CU_MEMORYTYPE_DEVICE && !is_managed && ordinal != device->index)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT, "it is on cuda:%d; expected memory on cuda:%d",
                          ordinal, device->index);
    if (length && size > start + length - first)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                          "its allocation ends after %zu bytes; expected %zu",
                          (size_t)(start + length - first), size);
    return BESRA_OK;
}
