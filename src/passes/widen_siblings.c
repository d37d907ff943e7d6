/* Convolutions of one input become one wide convolution, and slices of its output: the projections
 * of an attention layer, or the branches of a head. */
#include "graph/conv_shape.h"
#include "passes/match.h"

enum { MOST_SIBLINGS = 16, MOST_COMPARED = 64, ALIGNED_FILTERS = BESRA_VIEW_ALIGNMENT / 2 };

/* Lists the convolutions of each value, in order. A concat's part is left out, and marked by having
 * no twin: it is written in its place already, and a slice of a wider map would be copied. */
static void list_candidates(besra_graph *graph) {
    for (besra_value *value = graph->values; value; value = value->next) {
        value->twin = value;
        value->reader = NULL;
    }
    for (besra_node *node = graph->last; node; node = node->previous) {
        node->other_reader = NULL;
        for (int i = 0; i < node->input_count && node->op == &besra_op_concat; i++)
            node->inputs[i]->twin = NULL;
        if (node->op != &besra_op_conv || besra_is_int8_conv(node) || !node->output->twin) continue;
        node->other_reader = node->inputs[BESRA_CONV_INPUT]->reader;
        node->inputs[BESRA_CONV_INPUT]->reader = node;
    }
}

static int64_t filters_of(const besra_node *conv) { return conv->output->shape.dims[BESRA_AXIS_C]; }

static int find_siblings(besra_node *first, besra_node **siblings) {
    int count = 0;
    besra_node *node = first;
    for (int seen = 0; node && count < MOST_SIBLINGS && seen < MOST_COMPARED;
         seen++, node = node->other_reader) {
        if (!besra_convs_are_alike(first, node)) continue;
        siblings[count++] = node;
        if (filters_of(node) % ALIGNED_FILTERS != 0) break;
    }
    return count;
}

static void widen(besra_builder *b, besra_node *const *siblings, int count) {
    besra_value *inputs[BESRA_CONV_INPUT_COUNT] = {siblings[0]->inputs[BESRA_CONV_INPUT]};
    for (int input = BESRA_CONV_WEIGHTS; input <= BESRA_CONV_SCALE; input++)
        BESRA_BUILD_CHECK(b, besra_join_conv_constants(b->graph, siblings, count, input,
                                                       &inputs[input], b->error));
    begin_rewrite(b, siblings[0]);
    besra_value *wide =
        besra_build_node(b, &besra_op_conv, siblings[0]->attrs, inputs, BESRA_CONV_INPUT_COUNT);
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        int64_t filters = filters_of(siblings[i]);
        end_rewrite(siblings[i], besra_build_slice(b, wide, BESRA_AXIS_C, start, filters));
        start += filters;
    }
}

void besra_pass_widen_siblings(besra_builder *b) {
    list_candidates(b->graph);
    BESRA_EACH_NODE (node, b->graph) {
        besra_node *siblings[MOST_SIBLINGS];
        int count = find_siblings(node, siblings);
        if (count >= 2) widen(b, siblings, count);
    }
    besra_pass_merge_repeats(b->graph);
}
