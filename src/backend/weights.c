#include "backend/weights.h"

#include <search.h>
#include <stdlib.h>

struct besra_block_use {
    besra_weight_block *block;
    struct besra_block_use *next;
};

static int compare_keys(const void *left, const void *right) {
    uint64_t a = ((const besra_packed_weights *)left)->key;
    uint64_t b = ((const besra_packed_weights *)right)->key;
    return (a > b) - (a < b);
}

/* False if memory ran out. */
static bool use_block(besra_weight_lease *lease, besra_weight_block *block) {
    for (const struct besra_block_use *use = lease->uses; use; use = use->next)
        if (use->block == block) return true;
    struct besra_block_use *use = malloc(sizeof *use);
    if (!use) return false;
    *use = (struct besra_block_use){.block = block, .next = lease->uses};
    lease->uses = use;
    block->users++;
    return true;
}

static bool has_own_block(besra_weight_lease *lease) {
    if (lease->own) return true;
    besra_weight_block *block = calloc(1, sizeof *block);
    if (block && use_block(lease, block))
        lease->own = block;
    else
        free(block);
    return lease->own != NULL;
}

besra_packed_weights *besra_weights_take(besra_weight_lease *lease, uint64_t key, bool *is_new) {
    besra_weight_cache *cache = lease->cache;
    besra_packed_weights wanted = {.key = key};
    besra_packed_weights **found = cache ? tfind(&wanted, &cache->tree, compare_keys) : NULL;
    *is_new = !found;
    if (found) return use_block(lease, (*found)->block) ? *found : NULL;
    if (!has_own_block(lease)) return NULL;
    besra_weight_block *block = lease->own;
    besra_packed_weights *entry = BESRA_NEW(&block->region, besra_packed_weights, 1);
    if (!entry) return NULL;
    *entry = (besra_packed_weights){.key = key, .block = block, .next = block->entries};
    if (cache && !tsearch(entry, &cache->tree, compare_keys)) return NULL;
    block->entries = entry;
    return entry;
}

void besra_weights_return(besra_weight_lease *lease, void (*release)(void *device_memory)) {
    while (lease->uses) {
        struct besra_block_use *use = lease->uses;
        besra_weight_block *block = use->block;
        lease->uses = use->next;
        free(use);
        if (--block->users > 0) continue;
        for (besra_packed_weights *entry = block->entries; entry && lease->cache;
             entry = entry->next)
            tdelete(entry, &lease->cache->tree, compare_keys);
        if (block->device_memory) release(block->device_memory);
        besra_region_free(&block->region);
        free(block);
    }
    lease->own = NULL;
}
