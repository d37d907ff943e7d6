#include "graph/constants.h"

#include "graph/ops.h"

/* Below these sizes, hashing a constant or deriving it again is quicker than looking it up. */
enum { LARGE_BYTES = 16 << 10, LEAST_STORED_BYTES = 1 << 10 };

struct besra_derived_constant {
    uint64_t key;
    size_t size;
    void *data;
    struct besra_derived_constant *next;
};

void besra_constant_store_release(besra_constant_store *store) {
    besra_region_free(&store->region);
}

/* Such memory never changes, so that its address can stand for its contents. */
static bool outlives_graphs(const besra_constant_store *store, const void *data) {
    return (uintptr_t)data - (uintptr_t)store->model_file.data < store->model_file.size ||
           besra_region_contains(&store->region, data) ||
           besra_region_contains(store->model_region, data);
}

static uint64_t constant_key(const besra_constant_store *store, uint64_t key,
                             const besra_value *value) {
    key = besra_hash_word(key, (uint64_t)value->type);
    for (int axis = 0; axis < value->shape.rank; axis++)
        key = besra_hash_word(key, (uint64_t)value->shape.dims[axis]);
    size_t size = (size_t)besra_shape_count(&value->shape) * besra_type_size(value->type);
    if (size >= LARGE_BYTES && outlives_graphs(store, value->constant))
        return besra_hash_word(key, (uintptr_t)value->constant);
    return besra_hash_bytes(key, value->constant, size);
}

uint64_t besra_constants_key(const besra_graph *graph, uint64_t key, besra_value *const *values,
                             int count) {
    for (int i = 0; graph->store && i < count; i++)
        if (values[i] && values[i]->constant)
            key = constant_key(graph->store, besra_hash_word(key, (uint64_t)i), values[i]);
    return key;
}

uint64_t besra_conv_constants_key(const besra_graph *graph, uint64_t key, const besra_node *conv) {
    return besra_constants_key(graph, key, conv->inputs + BESRA_CONV_WEIGHTS,
                               BESRA_CONV_SCALE - BESRA_CONV_WEIGHTS + 1);
}

void *besra_derived_constant(besra_graph *graph, uint64_t key, size_t size, bool *is_filled) {
    besra_constant_store *store = size >= LEAST_STORED_BYTES ? graph->store : NULL;
    struct besra_derived_constant *entry = store ? store->derived : NULL;
    while (entry && (entry->key != key || entry->size != size)) entry = entry->next;
    *is_filled = entry != NULL;
    if (entry) return entry->data;
    if (!store || store->is_frozen) return besra_region_alloc(&graph->region, size, 1);
    entry = BESRA_NEW(&store->region, struct besra_derived_constant, 1);
    void *data = besra_region_alloc(&store->region, size, 1);
    if (!entry || !data) return NULL;
    *entry = (struct besra_derived_constant){
        .key = key, .size = size, .data = data, .next = store->derived};
    store->derived = entry;
    return data;
}
