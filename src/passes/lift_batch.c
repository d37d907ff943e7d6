/* Gives a batch axis to the parts of a graph for one picture that have none. torchvision, for one,
 * takes each picture out of its batch to prepare it, and again to decode its boxes. */
#include "passes/passes.h"

static besra_shape behind_batch(besra_shape shape) {
    besra_shape lifted = {.rank = shape.rank + 1, .dims = {1}};
    memcpy(lifted.dims + 1, shape.dims, (size_t)shape.rank * sizeof *shape.dims);
    return lifted;
}

static bool has_batch(const besra_value *value) {
    return value->shape.rank > 0 && value->shape.dims[0] == 1;
}

static bool needs_lifting(const besra_node *node) {
    bool needs = !besra_keeps_images_apart(node, 1);
    for (int i = 0; i < node->input_count; i++) {
        const besra_value *input = node->inputs[i];
        if (input && input->shape.rank == BESRA_MAX_RANK) return false;
        needs |= input && !input->constant && !has_batch(input);
    }
    return needs && node->output->shape.rank < BESRA_MAX_RANK;
}

typedef union {
    besra_activation activation;
    besra_binary_attrs binary;
    besra_convert_attrs convert;
    besra_along_attrs along;
    besra_concat_attrs concat;
    besra_slice_attrs slice;
    besra_transpose_attrs transpose;
    besra_shape shape;
} any_attrs;

/* Returns false for an op whose axes have fixed meanings. */
static bool lift_attrs(const besra_node *node, any_attrs *attrs) {
    const besra_op *op = node->op;
    if (op->attrs_size > sizeof *attrs) return false;
    if (op->attrs_size) memcpy(attrs, node->attrs, op->attrs_size);
    if (op == &besra_op_reshape) {
        attrs->shape = behind_batch(node->output->shape);
    } else if (op == &besra_op_convert) {
        attrs->convert.shape = behind_batch(node->output->shape);
    } else if (op == &besra_op_concat) {
        attrs->concat.axis++;
    } else if (op == &besra_op_slice) {
        attrs->slice.axis++;
    } else if (op == &besra_op_transpose) {
        int32_t *from_axis = attrs->transpose.from_axis;
        for (int axis = node->output->shape.rank; axis > 0; axis--)
            from_axis[axis] = from_axis[axis - 1] + 1;
        from_axis[0] = 0;
    } else if (op == &besra_op_reduce || op == &besra_op_softmax || op == &besra_op_gather) {
        attrs->along.axis++;
    } else {
        return op == &besra_op_activation || op == &besra_op_binary || op == &besra_op_select;
    }
    return true;
}

/* A concat does not broadcast, so a node copies its constant for each picture. */
static besra_value *for_each_picture(besra_builder *b, besra_value *constant) {
    besra_convert_attrs same = {.type = constant->type, .shape = constant->shape};
    besra_node_spec spec = {.op = &besra_op_convert,
                            .name = constant->name,
                            .attrs = &same,
                            .inputs = &constant,
                            .input_count = 1,
                            .before = b->before};
    besra_value *copies;
    BESRA_BUILD_CHECK(b, besra_graph_add_node(b->graph, spec, &copies, b->error));
    return copies;
}

/* A lifted node's twin has its elements, behind an axis of length 1. */
static void lift(besra_builder *b, besra_node *node, const any_attrs *attrs) {
    besra_value **inputs = BESRA_BUILD_NEW(b, besra_value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        besra_value *input = node->inputs[i];
        inputs[i] =
            besra_build_reshape(b, input->twin ? input->twin : input, behind_batch(input->shape));
        if (input->constant && node->op == &besra_op_concat)
            inputs[i] = for_each_picture(b, inputs[i]);
    }
    node->output->twin = besra_build_node(b, node->op, attrs, inputs, node->input_count);
}

static besra_value *from_twin(besra_builder *b, besra_value *value) {
    if (!value || !value->twin || !has_batch(value)) return value;
    return besra_build_reshape(b, value->twin, value->shape);
}

void besra_pass_lift_batch(besra_builder *b) {
    besra_graph *graph = b->graph;
    for (besra_value *value = graph->values; value; value = value->next) value->twin = NULL;
    BESRA_EACH_NODE (node, graph) {
        any_attrs attrs = {0};
        b->before = node;
        b->name = node->name;
        if (needs_lifting(node) && lift_attrs(node, &attrs)) {
            lift(b, node, &attrs);
            continue;
        }
        for (int i = 0; i < node->input_count; i++) node->inputs[i] = from_twin(b, node->inputs[i]);
    }
    b->before = NULL;
    for (int i = 0; i < graph->output_count; i++)
        graph->outputs[i].value = from_twin(b, graph->outputs[i].value);
    for (besra_value *value = graph->values; value; value = value->next) value->twin = NULL;
    besra_pass_prune(graph);
}
