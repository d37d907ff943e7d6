/* Gives every value its strides. Feature maps become NHWC with a pitch; concat, slice, reshape and
 * transpose become views, with a copy wherever a view will not do. */
#include "passes/passes.h"

typedef struct {
    besra_graph *graph;
    besra_type real_type;
    besra_error *error;
} layout_pass;

/* In elements. */
static int64_t alignment_of(const besra_value *value) {
    return BESRA_VIEW_ALIGNMENT / (int64_t)besra_type_size(value->type);
}

static void set_pitch(besra_value *value, int64_t pitch) {
    value->strides[BESRA_AXIS_C] = 1;
    value->strides[BESRA_AXIS_W] = pitch;
    value->strides[BESRA_AXIS_H] = pitch * value->shape.dims[BESRA_AXIS_W];
    value->strides[BESRA_AXIS_N] = value->strides[BESRA_AXIS_H] * value->shape.dims[BESRA_AXIS_H];
}

static bool holds_reals(const besra_value *value) {
    return besra_type_is_real(value->type) || value->scale;
}

/* A value that lies inside another has its strides already. */
static void arrange(besra_value *value, bool as_map) {
    if (value->base) return;
    if (as_map && value->shape.rank == 4 && holds_reals(value))
        set_pitch(value, besra_round_up(value->shape.dims[BESRA_AXIS_C], alignment_of(value)));
    else
        besra_dense_strides(&value->shape, value->strides);
}

static void arrange_as_image(besra_value *value) {
    if (!value->base && besra_value_is_map(value) &&
        value->shape.dims[BESRA_AXIS_C] <= BESRA_IMAGE_PITCH)
        set_pitch(value, BESRA_IMAGE_PITCH);
}

/* The stride of an axis of length 1 means nothing, so it may be what a map needs. */
static void recognise_map(besra_value *view) {
    if (view->shape.rank != 4) return;
    besra_value map = *view;
    int64_t pitch = besra_round_up(view->shape.dims[BESRA_AXIS_C], alignment_of(view));
    for (int axis = BESRA_AXIS_N; axis <= BESRA_AXIS_W; axis++)
        if (axis != BESRA_AXIS_C && view->shape.dims[axis] > 1) pitch = view->strides[axis];
    set_pitch(&map, pitch);
    for (int axis = 0; axis < 4; axis++)
        if (view->shape.dims[axis] > 1 && view->strides[axis] != map.strides[axis]) return;
    if (besra_value_is_map(&map)) *view = map;
}

static void place_inside(besra_value *value, besra_value *base, int axis, int64_t start) {
    besra_value_place(value, base, start * base->strides[axis]);
    memcpy(value->strides, base->strides, sizeof value->strides);
}

static besra_status insert_copy(const layout_pass *pass, besra_node *before, besra_value *from,
                                const besra_value *like, besra_value **copy) {
    besra_node_spec spec = {.op = &besra_op_copy,
                            .name = like->name,
                            .attrs = NULL,
                            .inputs = &from,
                            .input_count = 1,
                            .before = before};
    BESRA_TRY(besra_graph_add_node(pass->graph, spec, copy, pass->error));
    (*copy)->type = like->type;
    (*copy)->scale = like->scale;
    return BESRA_OK;
}

static bool is_fit_map(besra_value *value, besra_type type) {
    if (value->type != type || !besra_value_is_map(value)) return false;
    int64_t pitch = value->strides[BESRA_AXIS_W];
    if (pitch == BESRA_IMAGE_PITCH && !value->base) return true;
    /* Kernels read whole pitches, which a view of a tensor of another kind may not have. */
    return value->offset % alignment_of(value) == 0 && pitch % alignment_of(value) == 0;
}

/* Copies an input unless it is an aligned map, in INT8 or else of the node's type. */
static besra_status require_map(const layout_pass *pass, besra_node *node, int input) {
    besra_value *value = node->inputs[input];
    if (!value) return BESRA_OK;
    besra_value like = {
        .name = node->output->name, .type = node->output->type, .scale = value->scale};
    if (value->scale)
        like.type = BESRA_I8;
    else if (node->output->scale)
        like.type = pass->real_type;
    if (is_fit_map(value, like.type)) return BESRA_OK;
    BESRA_TRY(insert_copy(pass, node, value, &like, &node->inputs[input]));
    arrange(node->inputs[input], true);
    if (node->op == &besra_op_conv && input == BESRA_CONV_INPUT)
        arrange_as_image(node->inputs[input]);
    return BESRA_OK;
}

static besra_status require_rows(const layout_pass *pass, besra_node *node, int input) {
    besra_value *value = node->inputs[input];
    if (value->type == node->output->type && value->strides[value->shape.rank - 1] == 1)
        return BESRA_OK;
    return insert_copy(pass, node, value, node->output, &node->inputs[input]);
}

static bool can_write_anywhere(const besra_value *value) {
    const besra_op *op = value->producer ? value->producer->op : NULL;
    return op && (op == &besra_op_concat || !besra_op_is_movement(op)) && !op->takes_tensors;
}

/* Outer concats go first, so that one inside another knows its pitch before it passes it on. */
static void place_concat_inputs(const layout_pass *pass) {
    for (besra_node *node = pass->graph->last; node; node = node->previous) {
        if (node->op != &besra_op_concat) continue;
        besra_value *joined = node->output;
        bool joins_channels = ((const besra_concat_attrs *)node->attrs)->axis == BESRA_AXIS_C;
        arrange(joined, joined->feeds_conv || joins_channels);
        if (!besra_value_is_map(joined) || !joins_channels || !holds_reals(joined)) continue;
        int64_t start = 0;
        for (int i = 0; i < node->input_count; i++) {
            besra_value *part = node->inputs[i];
            if (!part->base && can_write_anywhere(part) && part->type == joined->type &&
                start % alignment_of(joined) == 0)
                place_inside(part, joined, BESRA_AXIS_C, start);
            start += part->shape.dims[BESRA_AXIS_C];
        }
    }
}

static besra_status lower_concat(const layout_pass *pass, besra_node *node) {
    int axis = ((const besra_concat_attrs *)node->attrs)->axis;
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        besra_value *part = node->inputs[i];
        bool is_in_place = axis == BESRA_AXIS_C && part->base == besra_value_root(node->output) &&
                           part->offset == node->output->offset + start;
        if (!is_in_place) {
            BESRA_TRY(insert_copy(pass, node, part, node->output, &part));
            place_inside(part, node->output, axis, start);
        }
        start += part->shape.dims[axis];
    }
    return BESRA_OK;
}

/* Where a view will not do, the one copy goes straight into a map if a convolution will want one.
 */
static besra_status lower_reshape(const layout_pass *pass, besra_node *node) {
    besra_value *in = node->inputs[0], *out = node->output, *copy;
    if (besra_reshaped_strides(&in->shape, in->strides, &out->shape, out->strides)) {
        besra_value_place(out, in, 0);
        return BESRA_OK;
    }
    BESRA_TRY(insert_copy(pass, node, in, out, &copy));
    besra_value_place(copy, out, 0);
    arrange(out, out->feeds_conv);
    if (besra_reshaped_strides(&out->shape, out->strides, &copy->shape, copy->strides))
        return BESRA_OK;
    arrange(out, false);
    besra_dense_strides(&copy->shape, copy->strides);
    return BESRA_OK;
}

static besra_status lower_to_view(const layout_pass *pass, besra_node *node) {
    besra_value *out = node->output;
    if (node->op == &besra_op_concat) return lower_concat(pass, node);
    if (node->op == &besra_op_reshape) {
        BESRA_TRY(lower_reshape(pass, node));
    } else {
        place_inside(out, node->inputs[0], 0, 0);
        out->offset += besra_movement_view(node, out->strides);
    }
    if (out->base) recognise_map(out);
    return BESRA_OK;
}

static besra_status lay_out_node(const layout_pass *pass, besra_node *node) {
    const besra_op *op = node->op;
    besra_value *out = node->output;
    if (besra_op_is_movement(op)) {
        BESRA_TRY(lower_to_view(pass, node));
        out->producer = NULL;
        besra_graph_remove_node(pass->graph, node);
        return BESRA_OK;
    }
    if (op->takes_tensors) {
        for (int i = 0; i < node->input_count; i++)
            if (op->row_inputs >> i & 1) BESRA_TRY(require_rows(pass, node, i));
        arrange(out, false);
        return BESRA_OK;
    }
    if (op == &besra_op_conv) BESRA_TRY(require_map(pass, node, BESRA_CONV_RESIDUAL));
    if (op->reference) BESRA_TRY(require_map(pass, node, 0));
    bool follows_map = false;
    for (int i = 0; i < node->input_count; i++)
        follows_map |= node->inputs[i] && besra_value_is_map(node->inputs[i]);
    arrange(out, follows_map || (out->feeds_conv && out->readers == 0));
    if (!op->reference && out->readers == 0) arrange_as_image(out);
    return BESRA_OK;
}

besra_status besra_pass_layout(besra_graph *graph, const besra_target *target, besra_error *error) {
    layout_pass pass = {.graph = graph, .real_type = target->type, .error = error};
    for (int i = 0; i < graph->input_count; i++) {
        arrange(graph->inputs[i].value, true);
        arrange_as_image(graph->inputs[i].value);
    }
    place_concat_inputs(&pass);
    BESRA_EACH_NODE (node, graph) BESRA_TRY(lay_out_node(&pass, node));
    return BESRA_OK;
}
