#include "engine/buffer.h"

void besra_buffer_release(besra_growing_buffer *buffer) {
    const besra_runner *runner = buffer->runner;
    runner->backend->services->release(runner->services_device, buffer->memory, buffer->data);
    buffer->data = NULL;
    buffer->size = 0;
    buffer->version++;
}

besra_status besra_buffer_grow(besra_growing_buffer *buffer, size_t size, const char *purpose,
                               besra_error *error) {
    if (size <= buffer->size) return BESRA_OK;
    const besra_runner *runner = buffer->runner;
    size = BESRA_MAX(size, 2 * buffer->size);
    besra_buffer_release(buffer);
    BESRA_TRY(runner->backend->services->allocate(runner->services_device, buffer->memory, size,
                                                  purpose, &buffer->data, error));
    buffer->size = size;
    return BESRA_OK;
}
