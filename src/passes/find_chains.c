/* Runs of layers that are bound by memory, whose maps in between need never leave the cache. */
#include "graph/conv_shape.h"
#include "passes/passes.h"

enum {
    MOST_WEIGHTS = 40 * 1024, /* They are read again for every few rows. */
    LARGE_MAP = 128 * 1024,   /* In elements: more than a core keeps. */
    MOST_WINDOWS = 2,         /* After the first layer, each makes threads repeat some rows. */
    STEM_CHANNELS = 4
};

static bool has_window(const besra_node *node) {
    besra_conv_shape conv =
        node->op == &besra_op_conv ? besra_conv_shape_of(node, NULL) : (besra_conv_shape){0};
    return node->op != &besra_op_conv || !besra_conv_is_pointwise(&conv);
}

static bool is_light(const besra_node *node) {
    if (besra_is_int8_conv(node) || node->output->step) return false;
    if (node->op != &besra_op_conv) return node->op == &besra_op_pool;
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return besra_conv_is_depthwise(&conv) || besra_conv_is_pointwise(&conv) ||
           conv.in.c <= STEM_CHANNELS;
}

static int64_t weight_count(const besra_node *node) {
    return node->op == &besra_op_conv ? besra_shape_count(&node->inputs[BESRA_CONV_WEIGHTS]->shape)
                                      : 0;
}

static bool only_next_reads(const besra_graph *graph, const besra_node *node) {
    const besra_value *value = node->output;
    if (value->base || value->readers != 1 || node->next->inputs[0] != value) return false;
    for (const besra_value *other = graph->values; other; other = other->next)
        if (other->base == value) return false;
    return true;
}

/* A map that borrows a part of a concat is gone once that part is written. */
static bool overwrites_inputs(const besra_node *first, const besra_node *last) {
    for (const besra_node *node = first; node != last; node = node->next)
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] && besra_values_meet(node->inputs[i], last->output)) return true;
    return false;
}

static bool can_extend(const besra_graph *graph, const besra_node *first, const besra_node *last) {
    const besra_node *next = last->next;
    if (!next || !is_light(last) || !is_light(next) ||
        last->only_for_tensors != next->only_for_tensors)
        return false;
    int64_t weights = weight_count(first), windows = 0;
    for (const besra_node *node = next; node != first; node = node->previous)
        weights += weight_count(node), windows += has_window(node);
    bool is_large =
        besra_shape_count(&last->output->shape) / last->output->shape.dims[BESRA_AXIS_N] >=
        LARGE_MAP;
    return weights <= MOST_WEIGHTS && windows <= MOST_WINDOWS &&
           (is_large || (has_window(last) && !has_window(next))) && only_next_reads(graph, last) &&
           !overwrites_inputs(first, next);
}

void besra_pass_find_chains(besra_graph *graph) {
    besra_graph_count_readers(graph);
    const besra_node *first = graph->first;
    BESRA_EACH_NODE (node, graph) {
        node->flows_on = can_extend(graph, first, node);
        if (!node->flows_on) first = node->next;
    }
}
