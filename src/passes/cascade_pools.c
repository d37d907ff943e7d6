/* The maximum over 13x13 is the maximum over 5x5 of the maxima over 9x9, which is how YOLOv5's SPPF
 * block saves most of an SPP block's work. */
#include "passes/passes.h"

enum { REMEMBERED_POOLS = 16 };

static besra_window centred_window(int radius) {
    besra_window_axis axis = {.size = 2 * radius + 1,
                              .stride = 1,
                              .dilation = 1,
                              .pad_before = radius,
                              .pad_after = radius};
    return (besra_window){.y = axis, .x = axis};
}

/* Of a centred, square, stride-1 max pool; 0 for any other node. */
static int radius_of(const besra_node *node) {
    if (!node || node->op != &besra_op_pool) return 0;
    const besra_pool_attrs *pool = node->attrs;
    int radius = pool->window.x.size / 2;
    besra_window expected = centred_window(radius);
    if (pool->kind != BESRA_POOL_MAX || memcmp(&pool->window, &expected, sizeof expected) != 0)
        return 0;
    return radius;
}

/* How far a value's chain of such pools reaches into `source`. 0 if it does not lead there, or
 * reaches as far as the limit. */
static int radius_within(const besra_value *value, const besra_value *source, int limit) {
    int total = 0;
    for (int pools = 0; value != source; pools++) {
        int radius = radius_of(value->producer);
        if (!radius || radius >= limit - total || pools == REMEMBERED_POOLS) return 0;
        total += radius;
        value = value->producer->inputs[0];
    }
    return total;
}

void besra_pass_cascade_pools(besra_graph *graph) {
    besra_value *pooled[REMEMBERED_POOLS] = {0}; /* Latest first. */
    BESRA_EACH_NODE (node, graph) {
        int radius = radius_of(node), best = 0;
        if (!radius) continue;
        const besra_value *source = node->inputs[0];
        for (int i = 0; i < REMEMBERED_POOLS && pooled[i]; i++) {
            int covered = radius_within(pooled[i], source, radius);
            if (covered <= best) continue;
            best = covered;
            node->inputs[0] = pooled[i];
        }
        ((besra_pool_attrs *)node->attrs)->window = centred_window(radius - best);
        memmove(pooled + 1, pooled, (REMEMBERED_POOLS - 1) * sizeof(besra_value *));
        pooled[0] = node->output;
    }
}
