/* Memory of a runner's that grows to the most that was asked of it. */
#ifndef BESRA_ENGINE_BUFFER_H
#define BESRA_ENGINE_BUFFER_H

#include "backend/backend.h"

typedef struct {
    const besra_runner *runner;
    besra_memory memory;
    void *data;
    size_t size;
    uint64_t version; /* It rises whenever the memory moves. */
} besra_growing_buffer;

/* What it held is lost if it grows. The purpose is for the message. */
besra_status besra_buffer_grow(besra_growing_buffer *buffer, size_t size, const char *purpose,
                               besra_error *error);
void besra_buffer_release(besra_growing_buffer *buffer); /* It can grow again afterwards. */

#endif
