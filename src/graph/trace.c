#include "graph/trace.h"

int64_t besra_place_index(besra_place place) {
    const besra_shape *shape = &place.value->shape;
    int64_t index = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        index = index * shape->dims[axis] + place.at[axis];
    return index;
}

besra_place besra_place_in_input(besra_place place, int input) {
    place.value = place.value->producer->inputs[input];
    for (int axis = 0; axis < place.value->shape.rank; axis++)
        if (place.value->shape.dims[axis] == 1) place.at[axis] = 0;
    return place;
}

bool besra_step_back(besra_place *place) {
    const besra_node *node = place->value->producer;
    if (!node) return false;
    besra_place from = {node->inputs[0], {0}, place->passed_sigmoid};
    const besra_shape *shape = &from.value->shape;
    memcpy(from.at, place->at, sizeof from.at);
    if (node->op == &besra_op_reshape) {
        int64_t index = besra_place_index(*place);
        for (int axis = shape->rank - 1; axis >= 0; index /= shape->dims[axis--])
            from.at[axis] = index % shape->dims[axis];
    } else if (node->op == &besra_op_transpose) {
        for (int axis = 0; axis < shape->rank; axis++)
            from.at[((const besra_transpose_attrs *)node->attrs)->from_axis[axis]] =
                place->at[axis];
    } else if (node->op == &besra_op_slice) {
        const besra_slice_attrs *slice = node->attrs;
        from.at[slice->axis] = slice->start + place->at[slice->axis] * slice->step;
    } else if (node->op == &besra_op_concat) {
        int axis = ((const besra_concat_attrs *)node->attrs)->axis;
        for (int i = 1; from.at[axis] >= from.value->shape.dims[axis];
             from.value = node->inputs[i++])
            from.at[axis] -= from.value->shape.dims[axis];
    } else if (node->op == &besra_op_gather && node->inputs[1]->constant) {
        int axis = ((const besra_along_attrs *)node->attrs)->axis;
        besra_view positions = besra_value_view(node->inputs[1], NULL);
        int64_t position = (int64_t)besra_view_get(&positions, place->at);
        from = besra_place_in_input(*place, 0);
        from.at[axis] = BESRA_MIN(position < 0 ? position + shape->dims[axis] : position,
                                  shape->dims[axis] - 1);
    } else {
        return false;
    }
    *place = from;
    return true;
}

bool besra_is_activation(const besra_value *value, int32_t kind) {
    return besra_made_by(value, &besra_op_activation) &&
           ((const besra_activation *)value->producer->attrs)->kind == kind;
}

bool besra_is_binary(const besra_value *value, int32_t kind) {
    return besra_made_by(value, &besra_op_binary) &&
           ((const besra_binary_attrs *)value->producer->attrs)->kind == kind;
}

besra_place besra_trace(besra_place place) {
    for (;;) {
        if (besra_step_back(&place)) continue;
        if (place.passed_sigmoid || !besra_is_activation(place.value, BESRA_ACT_SIGMOID))
            return place;
        place.value = place.value->producer->inputs[0];
        place.passed_sigmoid = true;
    }
}

static bool search(const besra_value *value, int32_t kind, int *steps_left) {
    if (!value || !value->producer || besra_made_by(value, &besra_op_conv) || --*steps_left < 0)
        return false;
    bool found = besra_is_activation(value, kind);
    for (int i = 0; !found && i < value->producer->input_count; i++)
        found = search(value->producer->inputs[i], kind, steps_left);
    return found;
}

bool besra_follows_activation(const besra_value *value, int32_t kind) {
    return search(value, kind, &(int){2000});
}

bool besra_needs_other_inputs(besra_graph *graph, const besra_value *value) {
    for (int i = 1; i < graph->input_count; i++) graph->inputs[i].value->needs_other_inputs = true;
    BESRA_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            node->output->needs_other_inputs |=
                node->inputs[i] && node->inputs[i]->needs_other_inputs;
    return value->needs_other_inputs;
}
