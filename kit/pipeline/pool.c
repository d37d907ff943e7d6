#include "pipeline/pool.h"

#include "base/array.h"

enum { MIN_BLOCK_BYTES = 1 << 20, MAX_BUFFER_BYTES = 64 << 20 };

/* Buffers double, so that a short job takes little. */
static bool add_buffer(pipeline_pool *pool, size_t size) {
    for (size_t i = 0; i < pool->buffer_count && size < MAX_BUFFER_BYTES; i++) size *= 2;
    besra_buffer *buffer;
    if (besra_buffer_create(pool->device, pool->memory, size, &buffer, NULL) != BESRA_OK)
        return false;
    if (kit_array_append(&pool->buffers, &pool->buffer_count, &buffer, sizeof(besra_buffer *),
                         NULL) != BESRA_OK) {
        besra_buffer_destroy(buffer);
        return false;
    }
    pool->unused = (pipeline_block){.buffer = buffer, .size = size};
    return true;
}

/* Blocks double too, so those that a slot has outgrown add up to less than its last. */
bool pipeline_pool_reserve(pipeline_pool *pool, size_t needed, pipeline_block *block) {
    if (needed <= block->size) return true;
    if (needed > PIPELINE_MAX_BLOCK_BYTES) return false;
    size_t size = MIN_BLOCK_BYTES;
    while (size < needed) size *= 2;
    pthread_mutex_lock(&pool->lock);
    bool fits = size <= pool->unused.size || add_buffer(pool, size);
    if (fits) {
        *block = pool->unused;
        block->size = size;
        pool->unused.offset += size;
        pool->unused.size -= size;
    }
    pthread_mutex_unlock(&pool->lock);
    return fits;
}

void pipeline_pool_free(pipeline_pool *pool) {
    for (size_t i = 0; i < pool->buffer_count; i++) besra_buffer_destroy(pool->buffers[i]);
    free(pool->buffers);
}
