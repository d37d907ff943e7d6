/* Gives every value its type and strides. Feature maps become NHWC with a pitch; concat, slice,
 * reshape and transpose become views, with a copy wherever a view will not do. */
#include "passes/passes.h"

typedef struct {
    besra_graph *graph;
    besra_type type;
    int64_t alignment; /* In elements. */
    besra_error *error;
} layout_pass;

typedef enum { AS_MAP, AS_DENSE } arrangement;

static void set_pitch(besra_value *value, int64_t pitch) {
    value->strides[BESRA_AXIS_C] = 1;
    value->strides[BESRA_AXIS_W] = pitch;
    value->strides[BESRA_AXIS_H] = pitch * value->shape.dims[BESRA_AXIS_W];
    value->strides[BESRA_AXIS_N] = value->strides[BESRA_AXIS_H] * value->shape.dims[BESRA_AXIS_H];
}

/* A value that lies inside another has its strides already. */
static void arrange(const layout_pass *pass, besra_value *value, arrangement how) {
    if (value->base) return;
    if (how == AS_MAP && value->shape.rank == 4)
        set_pitch(value, besra_round_up(value->shape.dims[BESRA_AXIS_C], pass->alignment));
    else
        besra_dense_strides(&value->shape, value->strides);
}

static void place_inside(besra_value *value, besra_value *base, int axis, int64_t start) {
    value->base = base;
    value->offset = start * base->strides[axis];
    memcpy(value->strides, base->strides, sizeof value->strides);
}

static bool is_dense(const besra_value *value) {
    int64_t dense[BESRA_MAX_RANK];
    besra_dense_strides(&value->shape, dense);
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (value->shape.dims[axis] > 1 && value->strides[axis] != dense[axis]) return false;
    return true;
}

static besra_status insert_copy(const layout_pass *pass, besra_node *before, besra_value *from,
                                const char *name, besra_value **copy) {
    besra_node_spec spec = {&besra_op_copy, name, NULL, &from, 1, before};
    BESRA_TRY(besra_graph_add_node(pass->graph, spec, copy, pass->error));
    (*copy)->type = pass->type;
    return BESRA_OK;
}

static besra_status require(const layout_pass *pass, besra_node *node, int input, arrangement how) {
    besra_value *value = node->inputs[input];
    if (!value || (how == AS_MAP ? besra_value_is_map(value) : is_dense(value))) return BESRA_OK;
    BESRA_TRY(insert_copy(pass, node, value, value->name, &node->inputs[input]));
    arrange(pass, node->inputs[input], how);
    return BESRA_OK;
}

static bool can_write_anywhere(const besra_value *value) {
    const besra_op *op = value->producer ? value->producer->op : NULL;
    return op && op != &besra_op_slice && op != &besra_op_reshape && op != &besra_op_transpose &&
           op != &besra_op_softmax;
}

/* Outer concats go first, so that one inside another knows its pitch before it passes it on. */
static void place_concat_inputs(const layout_pass *pass) {
    for (besra_node *node = pass->graph->last; node; node = node->previous) {
        if (node->op != &besra_op_concat) continue;
        arrange(pass, node->output, AS_MAP);
        if (!besra_value_is_map(node->output) ||
            ((const besra_concat_attrs *)node->attrs)->axis != BESRA_AXIS_C)
            continue;
        int64_t start = 0;
        for (int i = 0; i < node->input_count; i++) {
            besra_value *part = node->inputs[i];
            if (!part->base && can_write_anywhere(part) && start % pass->alignment == 0)
                place_inside(part, node->output, BESRA_AXIS_C, start);
            start += part->shape.dims[BESRA_AXIS_C];
        }
    }
}

static besra_status lower_concat(const layout_pass *pass, besra_node *node) {
    int axis = ((const besra_concat_attrs *)node->attrs)->axis;
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        besra_value *part = node->inputs[i];
        if (part->base != node->output || part->offset != start) {
            BESRA_TRY(insert_copy(pass, node, part, node->output->name, &part));
            place_inside(part, node->output, axis, start);
        }
        start += part->shape.dims[axis];
    }
    return BESRA_OK;
}

/* A map that starts off the alignment would keep its readers off the fast kernels. */
static besra_status lower_slice(const layout_pass *pass, besra_node *node) {
    const besra_slice_attrs *slice = node->attrs;
    besra_value *out = node->output, *whole = node->inputs[0], *view, *copy;
    if (!besra_value_is_map(whole) || slice->axis != BESRA_AXIS_C ||
        slice->start % pass->alignment == 0) {
        place_inside(out, whole, slice->axis, slice->start);
        return BESRA_OK;
    }
    BESRA_TRY(besra_graph_add_value(pass->graph, out->name, out->shape, NULL, &view, pass->error));
    view->type = pass->type;
    place_inside(view, whole, slice->axis, slice->start);
    BESRA_TRY(insert_copy(pass, node, view, out->name, &copy));
    arrange(pass, copy, AS_MAP);
    place_inside(out, copy, 0, 0);
    return BESRA_OK;
}

static besra_status lower_to_view(const layout_pass *pass, besra_node *node) {
    besra_value *out = node->output;
    if (node->op == &besra_op_concat) return lower_concat(pass, node);
    if (node->op == &besra_op_slice) return lower_slice(pass, node);
    if (node->op == &besra_op_reshape) {
        BESRA_TRY(require(pass, node, 0, AS_DENSE));
        arrange(pass, out, AS_DENSE);
    } else {
        const besra_transpose_attrs *transpose = node->attrs;
        for (int axis = 0; axis < out->shape.rank; axis++)
            out->strides[axis] = node->inputs[0]->strides[transpose->from_axis[axis]];
    }
    out->base = node->inputs[0];
    return BESRA_OK;
}

static besra_status lay_out_node(const layout_pass *pass, besra_node *node) {
    const besra_op *op = node->op;
    if (!op->reference) {
        BESRA_TRY(lower_to_view(pass, node));
        node->output->producer = NULL;
        besra_graph_remove_node(pass->graph, node);
        return BESRA_OK;
    }
    if (op == &besra_op_conv) BESRA_TRY(require(pass, node, BESRA_CONV_RESIDUAL, AS_MAP));
    if (op == &besra_op_conv || op == &besra_op_pool || op == &besra_op_upsample)
        BESRA_TRY(require(pass, node, 0, AS_MAP));
    if (op == &besra_op_softmax) BESRA_TRY(require(pass, node, 0, AS_DENSE));
    bool follows_map = op != &besra_op_softmax && besra_value_is_map(node->inputs[0]);
    arrange(pass, node->output, follows_map ? AS_MAP : AS_DENSE);
    return BESRA_OK;
}

besra_status besra_pass_layout(besra_graph *graph, besra_type type, besra_error *error) {
    layout_pass pass = {graph, type, BESRA_VIEW_ALIGNMENT / (int64_t)besra_type_size(type), error};
    for (besra_value *value = graph->values; value; value = value->next)
        if (!value->constant) value->type = type;
    for (int i = 0; i < graph->input_count; i++) {
        besra_value *input = graph->inputs[i].value;
        arrange(&pass, input, AS_MAP);
        if (input->shape.rank == 4 && input->shape.dims[BESRA_AXIS_C] <= BESRA_IMAGE_PITCH)
            set_pitch(input, BESRA_IMAGE_PITCH);
    }
    place_concat_inputs(&pass);
    BESRA_EACH_NODE (node, graph) BESRA_TRY(lay_out_node(&pass, node));
    return BESRA_OK;
}
