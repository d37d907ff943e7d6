#include "graph/graph.h"

enum { MOST_OPTIONAL_INPUTS = 8 };
/* Most passes go through all the values, which is quicker if they lie together. */
enum { BLOCK_VALUES = 64 };

void besra_graph_free(besra_graph *graph) {
    besra_region_free(&graph->region);
    *graph = (besra_graph){0};
}

besra_status besra_graph_add_value(besra_graph *graph, const char *name, besra_shape shape,
                                   const void *constant, besra_value **out, besra_error *error) {
    besra_shape bound = shape; /* An empty tensor's other axes are limited too. */
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] <= 0) bound.dims[axis] = shape.dims[axis] ? INT64_MAX : 1;
    if (besra_shape_count(&bound) > BESRA_MAX_ELEMENTS)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "a tensor of %s is over the limit of %d elements; check the model, or "
                          "use a smaller batch or input size",
                          besra_shape_format(&shape).text, BESRA_MAX_ELEMENTS);
    int place = graph->value_count % BLOCK_VALUES;
    if (place == 0) graph->value_block = BESRA_NEW(&graph->region, besra_value, BLOCK_VALUES);
    if (!graph->value_block || !name) return BESRA_OUT_OF_MEMORY(error);
    besra_value *value = &graph->value_block[place];
    *value = (besra_value){.name = name,
                           .id = graph->value_count++,
                           .type = BESRA_F32,
                           .shape = shape,
                           .constant = constant,
                           .next = graph->values};
    besra_dense_strides(&shape, value->strides);
    *out = graph->values = value;
    return BESRA_OK;
}

/* NULL stands for either end of the list. */
static void make_adjacent(besra_graph *graph, besra_node *earlier, besra_node *later) {
    if (earlier)
        earlier->next = later;
    else
        graph->first = later;
    if (later)
        later->previous = earlier;
    else
        graph->last = earlier;
}

static void link_node(besra_graph *graph, besra_node *node, besra_node *before) {
    node->previous = before ? before->previous : graph->last;
    make_adjacent(graph, node->previous, node);
    make_adjacent(graph, node, before);
}

/* The node keeps its own links, so that a loop can go on from it. */
void besra_graph_remove_node(besra_graph *graph, besra_node *node) {
    make_adjacent(graph, node->previous, node->next);
}

void besra_graph_move_node(besra_graph *graph, besra_node *node, besra_node *before) {
    besra_graph_remove_node(graph, node);
    link_node(graph, node, before);
}

besra_status besra_graph_add_node(besra_graph *graph, besra_node_spec spec, besra_value **out,
                                  besra_error *error) {
    const besra_op *op = spec.op;
    if (spec.input_count < op->min_inputs || spec.input_count > op->max_inputs)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s has %d inputs; expected %d to %d",
                          op->name, spec.input_count, op->min_inputs, op->max_inputs);
    int slots = op->max_inputs <= MOST_OPTIONAL_INPUTS ? op->max_inputs : spec.input_count;
    besra_node *node = BESRA_NEW(&graph->region, besra_node, 1);
    besra_value **inputs = BESRA_NEW(&graph->region, besra_value *, (size_t)slots);
    void *attrs = besra_region_copy(&graph->region, spec.attrs, op->attrs_size);
    if (!node || !inputs || !attrs) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < spec.input_count; i++) inputs[i] = spec.inputs[i];
    *node = (besra_node){
        .name = spec.name, .op = op, .attrs = attrs, .inputs = inputs, .input_count = slots};

    besra_shape shape = {0};
    BESRA_TRY(op->infer(node, &shape, error));
    BESRA_TRY(besra_graph_add_value(graph, spec.name, shape, NULL, &node->output, error));
    node->output->producer = node;
    node->output->type = op->type ? op->type(node) : inputs[0]->type;
    node->only_for_tensors = spec.before && spec.before->only_for_tensors;
    link_node(graph, node, spec.before);
    *out = node->output;
    return BESRA_OK;
}

void besra_graph_count_readers(besra_graph *graph) {
    for (besra_value *value = graph->values; value; value = value->next) value->readers = 0;
    BESRA_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]) node->inputs[i]->readers++;
    for (int i = 0; i < graph->output_count; i++) graph->outputs[i].value->readers++;
}

void besra_value_place(besra_value *value, besra_value *inside, int64_t offset) {
    value->base = besra_value_root(inside);
    value->offset = inside->offset + offset;
    value->base->has_views = true;
}

int64_t besra_value_extent(const besra_value *value) {
    int64_t extent = 1;
    for (int axis = 0; axis < value->shape.rank; axis++)
        extent = BESRA_MAX(extent, value->shape.dims[axis] * value->strides[axis]);
    return extent;
}

bool besra_value_is_reversed(const besra_value *value) {
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (value->shape.dims[axis] > 1 && value->strides[axis] < 0) return true;
    return false;
}

bool besra_value_is_map(const besra_value *value) {
    return !value->constant && besra_strides_are_map(&value->shape, value->strides);
}

besra_view besra_value_view(const besra_value *value, void *arena) {
    if (!value) return (besra_view){0};
    besra_view view = {.type = value->type, .shape = value->shape};
    view.data = (void *)value->constant;
    if (!view.data && arena) view.data = (char *)arena + value->arena_offset;
    memcpy(view.strides, value->strides, sizeof view.strides);
    return view;
}

besra_view besra_port_view(const besra_port *port, void *arena) {
    besra_view map = besra_value_view(port->value, arena), view = map;
    for (int axis = 1; port->channels_last && axis < 4; axis++) {
        view.shape.dims[axis] = map.shape.dims[axis % 3 + 1];
        view.strides[axis] = map.strides[axis % 3 + 1];
    }
    return view;
}

static bool is_channel_slice(const besra_value *value, const besra_value *root) {
    int64_t pitch = root->strides[BESRA_AXIS_W];
    return besra_value_is_map(value) && value->strides[BESRA_AXIS_W] == pitch &&
           value->offset + value->shape.dims[BESRA_AXIS_C] <= pitch;
}

/* Maps in one buffer are apart if their channels are. Any other views are taken to meet. */
bool besra_values_meet(const besra_value *a, const besra_value *b) {
    const besra_value *root = a->base ? a->base : a;
    if (root != (b->base ? b->base : b)) return false;
    if (!besra_value_is_map(root) || !is_channel_slice(a, root) || !is_channel_slice(b, root))
        return true;
    return a->offset < b->offset + b->shape.dims[BESRA_AXIS_C] &&
           b->offset < a->offset + a->shape.dims[BESRA_AXIS_C];
}

bool besra_node_reads(const besra_node *node, const besra_value *value) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && besra_values_meet(node->inputs[i], value)) return true;
    return false;
}

/* Union-find, with path halving. */
besra_value *besra_group_of(besra_value *value) {
    while (value->group_parent) {
        besra_value *grandparent = value->group_parent->group_parent;
        if (grandparent) value->group_parent = grandparent;
        value = value->group_parent;
    }
    return value;
}

void besra_join_groups(besra_value *a, besra_value *b) {
    a = besra_group_of(a);
    b = besra_group_of(b);
    if (a != b) b->group_parent = a;
}
