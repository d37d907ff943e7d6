#include "passes/passes.h"

#include <stdio.h>

static void rewrite_patterns(besra_builder *b, void *context) {
    (void)context;
    besra_pass_merge_repeats(b->graph);
    besra_pass_find_attention(b);
    besra_pass_find_layer_norms(b);
    besra_pass_hoist(b);
    besra_pass_fold_affine(b);
    besra_pass_fold_branches(b);
}

static void join_convolutions(besra_builder *b, void *context) {
    (void)context;
    besra_pass_join_shortcuts(b);
    besra_pass_widen_siblings(b);
}

besra_status besra_passes_fuse(besra_graph *graph, besra_error *error) {
    /* The importer has limited the graph, and these make it no more than a few times as large. */
    besra_builder b = {graph, error, "", INT64_MAX, INT64_MAX};
    besra_pass_prune(graph);
    BESRA_TRY(besra_pass_fold_batch_norm(graph, error));
    BESRA_TRY(besra_build_run(&b, rewrite_patterns, NULL));
    besra_pass_fuse(graph);
    besra_pass_cascade_pools(graph);
    return BESRA_OK;
}

besra_status besra_passes_lower(besra_graph *graph, besra_type type, besra_error *error) {
    besra_builder b = {graph, error, "", INT64_MAX, INT64_MAX};
    besra_pass_detection_first(graph);
    /* It saves a GPU launches and reads. On a CPU it would only cost memory. */
    if (type == BESRA_F16) BESRA_TRY(besra_build_run(&b, join_convolutions, NULL));
    besra_pass_precision(graph, type);
    BESRA_TRY(besra_pass_int8_maps(graph, type, error));
    BESRA_TRY(besra_pass_layout(graph, type, error));
    besra_pass_borrow_concat_parts(graph);
    BESRA_TRY(besra_pass_merge_siblings(graph, error));
    if (type == BESRA_F32) besra_pass_find_chains(graph);
    return besra_pass_int8_weights(graph, error);
}

static besra_value *find_value(const besra_graph *graph, const char *name) {
    char numbered[64]; /* "120" is short for "layer120". */
    snprintf(numbered, sizeof numbered, "layer%s", name);
    for (besra_value *value = graph->values; value; value = value->next)
        if (!value->constant && (!strcmp(value->name, name) || !strcmp(value->name, numbered)))
            return value;
    return NULL;
}

besra_status besra_pass_choose_outputs(besra_graph *graph, const char *const *names, int count,
                                       besra_error *error) {
    besra_port *outputs = BESRA_NEW(&graph->region, besra_port, (size_t)count);
    if (!outputs) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++) {
        besra_value *value = names[i] ? find_value(graph, names[i]) : NULL;
        if (!value)
            return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                              "has no tensor named `%s`; expected a name such as %s, as "
                              "`besra inspect --layers` lists them",
                              names[i] ? names[i] : "", graph->outputs[0].name);
        outputs[i] = (besra_port){value->name, value->type, value};
    }
    graph->outputs = outputs;
    graph->output_count = count;
    return BESRA_OK;
}

static besra_value *skip_whole_slices(besra_value *value) {
    while (value && value->producer && value->producer->op == &besra_op_slice &&
           besra_shape_equal(&value->shape, &value->producer->inputs[0]->shape) &&
           ((const besra_slice_attrs *)value->producer->attrs)->step == 1)
        value = value->producer->inputs[0];
    return value;
}

/* How many of a concat's inputs, from `first` on, are all the pieces of one value in order; or 0.
 */
static int count_pieces(const besra_node *concat, int first) {
    int axis = ((const besra_concat_attrs *)concat->attrs)->axis;
    int64_t covered = 0;
    for (int i = first; i < concat->input_count; i++) {
        const besra_node *piece = concat->inputs[i]->producer;
        if (!piece || piece->op != &besra_op_slice) break;
        const besra_slice_attrs *slice = piece->attrs;
        if (piece->inputs[0] != concat->inputs[first]->producer->inputs[0] || slice->axis != axis ||
            slice->step != 1 || slice->start != covered)
            break;
        covered += slice->length;
        if (covered == piece->inputs[0]->shape.dims[axis]) return i + 1 - first;
    }
    return 0;
}

/* A whole value can be written straight into the concat's buffer; its pieces would be copied. */
static void rejoin_pieces(besra_node *concat) {
    int kept = 0;
    for (int i = 0, pieces; i < concat->input_count; i += BESRA_MAX(pieces, 1)) {
        pieces = count_pieces(concat, i);
        concat->inputs[kept++] =
            pieces ? concat->inputs[i]->producer->inputs[0] : concat->inputs[i];
    }
    concat->input_count = kept;
}

void besra_pass_prune(besra_graph *graph) {
    BESRA_EACH_NODE (node, graph)
        if (node->op == &besra_op_concat) rejoin_pieces(node);
    BESRA_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i] = skip_whole_slices(node->inputs[i]);
    for (int i = 0; i < graph->output_count; i++)
        graph->outputs[i].value = skip_whole_slices(graph->outputs[i].value);

    besra_graph_count_readers(graph);
    for (besra_node *node = graph->last; node; node = node->previous) {
        if (node->output->readers > 0) continue;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]) node->inputs[i]->readers--;
        besra_graph_remove_node(graph, node);
    }
}

void besra_pass_detection_first(besra_graph *graph) {
    if (graph->plane_count == 0) return;
    BESRA_EACH_NODE (node, graph) node->only_for_tensors = true;
    for (int i = graph->output_count - graph->plane_count; i < graph->output_count; i++)
        if (graph->outputs[i].value->producer)
            graph->outputs[i].value->producer->only_for_tensors = false;
    besra_node *first_moved = NULL;
    for (besra_node *node = graph->last, *previous; node; node = previous) {
        previous = node->previous;
        if (node->only_for_tensors) {
            besra_graph_move_node(graph, node, first_moved);
            first_moved = node;
            continue;
        }
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] && node->inputs[i]->producer)
                node->inputs[i]->producer->only_for_tensors = false;
    }
}

bool besra_is_private_output(const besra_value *value, const besra_op *op) {
    return value->producer && value->producer->op == op && value->readers == 1;
}

void besra_absorb(besra_graph *graph, besra_node *producer, besra_node *reader) {
    besra_graph_move_node(graph, producer, reader);
    besra_graph_remove_node(graph, reader);
    producer->output = reader->output;
    producer->output->producer = producer;
}

besra_status besra_passes_lower_for(besra_graph *graph, const besra_target *target,
                                    besra_error *error) {
    return besra_passes_lower(graph, target->type, error);
}
