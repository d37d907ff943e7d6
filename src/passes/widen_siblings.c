/* Convolutions of one input become one wide convolution, and slices of its output: the projections
 * of an attention layer, or the branches of a head. */
#include "graph/conv_shape.h"
#include "passes/match.h"

enum { MOST_SIBLINGS = 16, FURTHEST = 4096, ALIGNED_FILTERS = BESRA_VIEW_ALIGNMENT / 2 };

/* A concat's part is written in its place already, and a slice of a wider map would be copied. */
static bool is_joined(const besra_value *value) { return value->latest_reader != NULL; }

static void mark_joined(besra_graph *graph) {
    for (besra_value *value = graph->values; value; value = value->next)
        value->latest_reader = NULL;
    BESRA_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count && node->op == &besra_op_concat; i++)
            node->inputs[i]->latest_reader = node;
}

static int64_t filters_of(const besra_node *conv) { return conv->output->shape.dims[BESRA_AXIS_C]; }

static int find_siblings(besra_node *first, besra_node **siblings) {
    int count = 0, seen = 0;
    for (besra_node *node = first; node && count < MOST_SIBLINGS && seen < FURTHEST;
         node = node->next, seen++) {
        if (!besra_convs_are_alike(first, node) || is_joined(node->output)) continue;
        siblings[count++] = node;
        if (filters_of(node) % ALIGNED_FILTERS != 0) break;
    }
    return count;
}

void besra_pass_widen_siblings(besra_builder *b) {
    mark_joined(b->graph);
    BESRA_EACH_NODE (node, b->graph) {
        besra_node *siblings[MOST_SIBLINGS];
        int count =
            node->op == &besra_op_conv && !besra_is_int8_conv(node) && !is_joined(node->output)
                ? find_siblings(node, siblings)
                : 0;
        if (count < 2) continue;
        besra_value *inputs[BESRA_CONV_INPUT_COUNT] = {node->inputs[BESRA_CONV_INPUT]};
        for (int input = BESRA_CONV_WEIGHTS; input <= BESRA_CONV_SCALE; input++)
            BESRA_BUILD_CHECK(b, besra_join_conv_constants(b->graph, siblings, count, input,
                                                           &inputs[input], b->error));
        begin_rewrite(b, node);
        besra_value *wide =
            besra_build_node(b, &besra_op_conv, node->attrs, inputs, BESRA_CONV_INPUT_COUNT);
        for (int64_t i = 0, start = 0; i < count; start += filters_of(siblings[i++]))
            end_rewrite(siblings[i],
                        besra_build_slice(b, wide, BESRA_AXIS_C, start, filters_of(siblings[i])));
    }
    besra_pass_merge_repeats(b->graph);
}
