/* Page-locked or device memory for pictures. Each call to the driver stalls the GPU, so blocks are
 * cut from large buffers, and kept until the job ends. */
#ifndef KIT_PIPELINE_POOL_H
#define KIT_PIPELINE_POOL_H

#include <besra/besra.h>
#include <pthread.h>
#include <stdbool.h>

enum { PIPELINE_MAX_BLOCK_BYTES = 8 << 20 };

typedef struct {
    besra_buffer *buffer;
    size_t offset, size;
} pipeline_block;

typedef struct {
    const char *device;
    besra_memory memory;
    pthread_mutex_t lock;
    besra_buffer **buffers;
    size_t buffer_count;
    pipeline_block unused; /* The rest of the last buffer. */
} pipeline_pool;

static inline uint8_t *pipeline_block_data(const pipeline_block *block) {
    return block->size ? (uint8_t *)besra_buffer_data(block->buffer) + block->offset : NULL;
}

/* Replaces a block that is too small. False above the limit, or if memory has run out. */
bool pipeline_pool_reserve(pipeline_pool *pool, size_t needed, pipeline_block *block);
void pipeline_pool_free(pipeline_pool *pool);

#endif
