#include "passes/passes.h"

/* How far a centred, square, stride-1 max pool reaches; 0 for any other node. */
static int reach_of(const besra_node *node) {
    if (!node || node->op != &besra_op_pool) return 0;
    const besra_pool_attrs *pool = node->attrs;
    int reach = pool->window.x.size / 2;
    besra_window_axis centred = {2 * reach + 1, 1, 1, reach, reach};
    besra_window expected = {centred, centred};
    return pool->kind == BESRA_POOL_MAX && !memcmp(&pool->window, &expected, sizeof expected)
               ? reach
               : 0;
}

/* How far a value's chain of such pools reaches into `source`; 0 if it does not lead there. */
static int reach_into(const besra_value *value, const besra_value *source) {
    int total = 0;
    for (; value != source; value = value->producer->inputs[0]) {
        if (!reach_of(value->producer)) return 0;
        total += reach_of(value->producer);
    }
    return total;
}

/* The maximum over 13x13 is the maximum over 5x5 of the maxima over 9x9. */
void besra_pass_cascade_pools(besra_graph *graph) {
    BESRA_EACH_NODE (node, graph) {
        int reach = reach_of(node), best_reach = 0;
        besra_value *best = NULL;
        for (besra_node *earlier = node->previous; reach && earlier; earlier = earlier->previous) {
            int covered = reach_into(earlier->output, node->inputs[0]);
            if (covered <= best_reach || covered >= reach) continue;
            best_reach = covered;
            best = earlier->output;
        }
        if (!best) continue;
        int rest = reach - best_reach;
        besra_window_axis centred = {2 * rest + 1, 1, 1, rest, rest};
        ((besra_pool_attrs *)node->attrs)->window = (besra_window){centred, centred};
        node->inputs[0] = best;
    }
}
