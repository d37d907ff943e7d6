/* Packed weights that the programs of one runner share. What a program packs anew lies in one
 * block, which lasts while any program uses a part of it. */
#ifndef BESRA_BACKEND_WEIGHTS_H
#define BESRA_BACKEND_WEIGHTS_H

#include "base/error.h"
#include "base/region.h"

typedef struct besra_packed_weights besra_packed_weights;

typedef struct {
    besra_region region; /* For its entries, and on the CPU their data. */
    void *device_memory;
    besra_packed_weights *entries;
    int users;
} besra_weight_block;

struct besra_packed_weights {
    uint64_t key;
    void *data; /* The backend sets it. */
    besra_weight_block *block;
    besra_packed_weights *next; /* In the block. */
};

/* A zeroed one is empty, and it is so again once all its leases have ended. */
typedef struct {
    void *tree;
} besra_weight_cache;

/* A program's hold on the blocks that it uses. Zeroed, but for the cache. */
typedef struct {
    besra_weight_cache *cache; /* NULL if nothing is shared. */
    besra_weight_block *own;   /* NULL until something is new. */
    struct besra_block_use *uses;
} besra_weight_lease;

/* Finds the weights with this key, or adds an entry without data to the lease's own block. NULL if
 * memory ran out. */
besra_packed_weights *besra_weights_take(besra_weight_lease *lease, uint64_t key, bool *is_new);
/* `release` frees a block's device_memory. It may be NULL if none has any. */
void besra_weights_return(besra_weight_lease *lease, void (*release)(void *device_memory));

#endif
