/* The version, the list of devices, and buffers on them. */
#include <stdlib.h>

#include "backend/cuda_code.h"
#include "base/sized.h"
#include "engine/devices.h"

#define QUOTED(number) #number
#define VERSION_TEXT(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

const char *besra_version(void) {
    return VERSION_TEXT(BESRA_VERSION_MAJOR, BESRA_VERSION_MINOR, BESRA_VERSION_PATCH);
}

const char *besra_cuda_architectures(void) { return besra_cuda_code; }

besra_status besra_cuda_check(besra_error *error) {
    int count;
    return besra_cuda_backend.count(&count, error);
}

int besra_cuda_is_expected(void) { return besra_device_expects_gpu(); }

size_t besra_device_count(void) {
    int count;
    return besra_cuda_backend.count(&count, NULL) == BESRA_OK ? 1 + (size_t)count : 1;
}

besra_status besra_device_get_info(size_t index, besra_device_info *info, size_t size,
                                   besra_error *error) {
    BESRA_REQUIRE_POINTER(error, info);
    BESRA_REQUIRE(error, index == 0 || index < besra_device_count(),
                  "device index is %zu; expected less than %zu", index, besra_device_count());
    besra_device_info ours;
    BESRA_TRY(index ? besra_cuda_backend.describe((int)index - 1, &ours, error)
                    : besra_cpu_backend.describe(0, &ours, error));
    besra_sized_write(info, size, &ours, sizeof ours);
    return BESRA_OK;
}

struct besra_buffer {
    const besra_services *services;
    void *device, *data;
    besra_memory memory;
    size_t size;
};

besra_status besra_buffer_create(const char *device, besra_memory memory, size_t size,
                                 besra_buffer **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE(error, memory == BESRA_MEMORY_HOST || memory == BESRA_MEMORY_DEVICE,
                  "memory is %d; expected BESRA_MEMORY_HOST or BESRA_MEMORY_DEVICE", memory);
    besra_device found;
    BESRA_TRY(besra_device_find(device, &found, error));
    besra_buffer buffer = {.services = found.backend->services, .memory = memory, .size = size};
    BESRA_TRY(buffer.services->open(found.index, false, &buffer.device, error));
    besra_buffer *copy = malloc(sizeof *copy);
    besra_status status = copy
                              ? buffer.services->allocate(buffer.device, memory, BESRA_MAX(size, 1),
                                                          "the buffer", &buffer.data, error)
                              : BESRA_OUT_OF_MEMORY(error);
    if (status != BESRA_OK) {
        free(copy);
        buffer.services->close(buffer.device);
        return status;
    }
    *copy = buffer;
    *out = copy;
    return BESRA_OK;
}

void besra_buffer_destroy(besra_buffer *buffer) {
    if (!buffer) return;
    buffer->services->release(buffer->device, buffer->memory, buffer->data);
    buffer->services->close(buffer->device);
    free(buffer);
}

void *besra_buffer_data(const besra_buffer *buffer) { return buffer ? buffer->data : NULL; }

static besra_status check_range(const besra_buffer *buffer, size_t offset, const void *host,
                                size_t size, besra_error *error) {
    BESRA_REQUIRE(error, buffer && (host || size == 0), "the buffer or the host pointer is NULL");
    BESRA_REQUIRE(error, offset <= buffer->size && size <= buffer->size - offset,
                  "%zu bytes at offset %zu do not lie within a buffer of %zu", size, offset,
                  buffer->size);
    return BESRA_OK;
}

besra_status besra_buffer_write(besra_buffer *buffer, size_t offset, const void *from, size_t size,
                                besra_error *error) {
    BESRA_TRY(check_range(buffer, offset, from, size, error));
    if (size == 0) return BESRA_OK;
    return buffer->services->copy(buffer->device, (char *)buffer->data + offset, from, size, error);
}

besra_status besra_buffer_read(const besra_buffer *buffer, size_t offset, void *to, size_t size,
                               besra_error *error) {
    BESRA_TRY(check_range(buffer, offset, to, size, error));
    if (size == 0) return BESRA_OK;
    return buffer->services->copy(buffer->device, to, (char *)buffer->data + offset, size, error);
}
