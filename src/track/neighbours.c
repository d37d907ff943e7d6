#include "track/neighbours.h"

#include <stdlib.h>

/* A usual frame is one leaf, and needs no sorting. A search ends after MOST_LEAVES, the nearest
 * first, however the boxes are heaped. */
enum { AXES = 4, LEAF_SIZE = 64, MOST_LEAVES = 32 };

besra_tree_node besra_tree_node_of(besra_box box, int32_t index) {
    return (besra_tree_node){.corners = {box.x1, box.y1, box.x2, box.y2}, .index = index};
}

static int widest_axis(const besra_tree_node *nodes, size_t count) {
    int widest = 0;
    float widest_range = 0;
    for (int axis = 0; axis < AXES; axis++) {
        float low = INFINITY, high = -INFINITY;
        for (size_t i = 0; i < count; i++) {
            low = BESRA_MIN(low, nodes[i].corners[axis]);
            high = BESRA_MAX(high, nodes[i].corners[axis]);
        }
        if (high - low <= widest_range) continue;
        widest = axis;
        widest_range = high - low;
    }
    return widest;
}

static int compare_nodes(const void *first, const void *second, void *axis) {
    const besra_tree_node *a = first, *b = second;
    float x = a->corners[*(int *)axis], y = b->corners[*(int *)axis];
    return x != y ? (x > y) - (x < y) : a->index - b->index;
}

void besra_tree_build(besra_tree_node *nodes, size_t count) {
    if (count <= LEAF_SIZE) return;
    int axis = widest_axis(nodes, count);
    qsort_r(nodes, count, sizeof *nodes, compare_nodes, &axis);
    size_t middle = count / 2;
    nodes[middle].axis = axis;
    besra_tree_build(nodes, middle);
    besra_tree_build(nodes + middle + 1, count - middle - 1);
}

/* Distances are squared, and the nearest comes first. */
typedef struct {
    besra_tree_node target;
    float limit;
    float distances[BESRA_MAX_NEIGHBOURS];
    int32_t *indices;
    int count, leaves_left;
} search;

static inline void consider(search *s, const besra_tree_node *node) {
    float distance = 0;
    for (int axis = 0; axis < AXES; axis++) {
        float gap = node->corners[axis] - s->target.corners[axis];
        distance += gap * gap;
    }
    if (!(distance < s->limit)) return;
    if (s->count < BESRA_MAX_NEIGHBOURS) s->count++;
    int at = s->count - 1;
    for (; at > 0 && s->distances[at - 1] > distance; at--) {
        s->distances[at] = s->distances[at - 1];
        s->indices[at] = s->indices[at - 1];
    }
    s->distances[at] = distance;
    s->indices[at] = node->index;
    if (s->count == BESRA_MAX_NEIGHBOURS) s->limit = s->distances[s->count - 1];
}

static void visit(search *s, const besra_tree_node *nodes, size_t count) {
    if (count <= LEAF_SIZE) {
        for (size_t i = 0; i < count; i++) consider(s, &nodes[i]);
        s->leaves_left--;
        return;
    }
    size_t middle = count / 2;
    const besra_tree_node *node = &nodes[middle];
    const besra_tree_node *halves[] = {nodes, node + 1};
    const size_t counts[] = {middle, count - middle - 1};
    float gap = s->target.corners[node->axis] - node->corners[node->axis];
    int nearer = gap > 0;
    visit(s, halves[nearer], counts[nearer]);
    consider(s, node);
    if (gap * gap < s->limit && s->leaves_left > 0) visit(s, halves[!nearer], counts[!nearer]);
}

int besra_tree_find(const besra_tree_node *nodes, size_t count, besra_box box, float reach,
                    int32_t indices[BESRA_MAX_NEIGHBOURS]) {
    search s = {
        .target = besra_tree_node_of(box, 0), .limit = reach * reach, .leaves_left = MOST_LEAVES};
    s.indices = indices;
    visit(&s, nodes, count);
    return s.count;
}
