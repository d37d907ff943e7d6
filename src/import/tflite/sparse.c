/* Sparse constants, which MediaPipe's pruned models have. Their axes, and those of the blocks that
 * they are cut into, are nested in any order. Each such level is dense, or compressed as in CSR. */
#include "import/tflite/file.h"

enum { SPARSITY_ORDER, SPARSITY_BLOCK_AXES, SPARSITY_LEVELS };
enum { LEVEL_IS_SPARSE, LEVEL_SIZE, LEVEL_SEGMENTS_TYPE, LEVEL_INDICES_TYPE = 4 };
enum { INT32_LIST = 1, UINT16_LIST, UINT8_LIST };
enum { MOST_LEVELS = 2 * BESRA_MAX_RANK };

typedef struct {
    bool is_sparse;
    int64_t size, stride; /* The stride is among the dense elements. */
    flat_list segments, indices;
} level;

typedef struct {
    besra_builder *b;
    level levels[MOST_LEVELS];
    int64_t level_count;
    int64_t *places;
    int64_t found, count, dense_count;
} walk;

static void expect(const walk *w, bool holds) {
    BESRA_EXPECT(w->b, holds,
                 "the indices of its sparse constant do not fit its shape or its data");
}

/* A union's value is in the slot after its type. */
static flat_list index_list(flat_table table, int type_slot) {
    int64_t type = flat_int(table, type_slot, FLAT_BYTE, 0);
    size_t size = type == UINT8_LIST ? FLAT_BYTE : type == UINT16_LIST ? FLAT_SHORT : FLAT_INT;
    return flat_list_in(flat_child(table, type_slot + 1), 0, size);
}

static int64_t index_at(flat_list list, int64_t at) {
    return flat_int_at(list, at) & (((int64_t)1 << 8 * list.item_size) - 1);
}

/* `parent` counts the entries of the level above. */
static void visit(walk *w, int depth, int64_t parent, int64_t place) {
    besra_build_spend(w->b, 1);
    expect(w, place < w->dense_count);
    if (depth == w->level_count) {
        expect(w, w->found < w->count);
        w->places[w->found++] = place;
        return;
    }
    const level *own = &w->levels[depth];
    int64_t first = own->is_sparse ? index_at(own->segments, parent) : parent * own->size;
    int64_t end = own->is_sparse ? index_at(own->segments, parent + 1) : first + own->size;
    for (int64_t entry = first; entry < end; entry++) {
        int64_t index = own->is_sparse ? index_at(own->indices, entry) : entry - first;
        expect(w, index < own->size && entry <= INT32_MAX);
        visit(w, depth + 1, entry, place + index * own->stride);
    }
}

const int64_t *lite_sparse_places(flat_table sparsity, const besra_shape *shape, int64_t count) {
    flat_list order = flat_list_in(sparsity, SPARSITY_ORDER, FLAT_INT);
    flat_list block_axes = flat_list_in(sparsity, SPARSITY_BLOCK_AXES, FLAT_INT);
    flat_list tables = flat_list_in(sparsity, SPARSITY_LEVELS, FLAT_REFERENCE);
    walk w = {.b = sparsity.b, .level_count = order.count, .count = count};
    w.dense_count = besra_shape_count(shape);
    w.places = BESRA_BUILD_NEW(w.b, int64_t, count);
    expect(&w, order.count <= MOST_LEVELS && order.count == shape->rank + block_axes.count &&
                   w.dense_count <= BESRA_MAX_ELEMENTS);
    /* From the innermost level out, each takes its part of what is left of its axis. */
    besra_shape rest = *shape;
    int64_t strides[BESRA_MAX_RANK];
    besra_dense_strides(shape, strides);
    for (int64_t depth = order.count - 1; depth >= 0; depth--) {
        flat_table table = flat_table_at(tables, depth);
        int64_t axis = flat_int_at(order, depth);
        bool is_block = axis >= shape->rank;
        if (is_block) axis = flat_int_at(block_axes, axis - shape->rank);
        expect(&w, axis >= 0 && axis < shape->rank);
        int64_t size = is_block ? flat_int(table, LEVEL_SIZE, FLAT_INT, 0) : rest.dims[axis];
        expect(&w, size >= 1 && rest.dims[axis] % size == 0);
        w.levels[depth] = (level){.is_sparse = flat_int(table, LEVEL_IS_SPARSE, FLAT_BYTE, 0),
                                  .size = size,
                                  .stride = strides[axis],
                                  .segments = index_list(table, LEVEL_SEGMENTS_TYPE),
                                  .indices = index_list(table, LEVEL_INDICES_TYPE)};
        rest.dims[axis] /= size;
        strides[axis] *= size;
    }
    visit(&w, 0, 0, 0);
    expect(&w, w.found == count);
    return w.places;
}
