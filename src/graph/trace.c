#include "graph/trace.h"

static int64_t flat_index(const besra_shape *shape, const int64_t *at) {
    int64_t index = 0;
    for (int axis = 0; axis < shape->rank; axis++) index = index * shape->dims[axis] + at[axis];
    return index;
}

static besra_place broadcast_input(besra_place place, int input) {
    place.value = place.value->producer->inputs[input];
    for (int axis = 0; axis < place.value->shape.rank; axis++)
        if (place.value->shape.dims[axis] == 1) place.at[axis] = 0;
    return place;
}

/* Steps to the same element in an input, if the value's op only moves it. */
static bool step_back(besra_place *place) {
    const besra_node *node = place->value->producer;
    if (!node) return false;
    besra_place from = {node->inputs[0], {0}, place->passed_sigmoid};
    const besra_shape *shape = &from.value->shape;
    memcpy(from.at, place->at, sizeof from.at);
    if (node->op == &besra_op_reshape) {
        int64_t index = flat_index(&place->value->shape, place->at);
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
        from = broadcast_input(*place, 0);
        from.at[axis] = BESRA_MIN(position < 0 ? position + shape->dims[axis] : position,
                                  shape->dims[axis] - 1);
    } else {
        return false;
    }
    *place = from;
    return true;
}

static bool is_activation(const besra_value *value, int32_t kind) {
    return besra_made_by(value, &besra_op_activation) &&
           ((const besra_activation *)value->producer->attrs)->kind == kind;
}

besra_place besra_trace(besra_place place) {
    for (;;) {
        if (step_back(&place)) continue;
        if (place.passed_sigmoid || !is_activation(place.value, BESRA_ACT_SIGMOID)) return place;
        place.value = place.value->producer->inputs[0];
        place.passed_sigmoid = true;
    }
}

static bool search(const besra_value *value, int32_t kind, int *steps_left) {
    if (!value || !value->producer || besra_made_by(value, &besra_op_conv) || --*steps_left < 0)
        return false;
    bool found = is_activation(value, kind);
    for (int i = 0; !found && i < value->producer->input_count; i++)
        found = search(value->producer->inputs[i], kind, steps_left);
    return found;
}

bool besra_follows_activation(const besra_value *value, int32_t kind) {
    return search(value, kind, &(int){2000});
}

float besra_probe_input(int64_t channel, int64_t cell) {
    uint32_t hash = ((uint32_t)channel * 7919 + (uint32_t)cell + 1) * 0x9e3779b1u;
    hash = (hash ^ hash >> 15) * 0x85ebca6bu;
    return (float)(hash >> 16) * (3.0f / 65536) - 1.5f;
}

/* The mean of a distribution over bins is exported as a 1x1 convolution of its softmax. */
static bool takes_mean_of_bins(const besra_node *node, besra_place place) {
    if (node->op != &besra_op_conv) return false;
    const besra_conv_attrs *conv = node->attrs;
    const besra_shape *weights = &node->inputs[BESRA_CONV_WEIGHTS]->shape;
    place.value = node->inputs[0];
    return besra_shape_count(weights) == weights->dims[1] && conv->window.x.stride == 1 &&
           conv->window.y.stride == 1 &&
           place.value->shape.dims[2] == node->output->shape.dims[2] &&
           place.value->shape.dims[3] == node->output->shape.dims[3] &&
           besra_made_by(besra_trace(place).value, &besra_op_softmax);
}

static float first_or(const besra_value *value, float fallback) {
    return value ? *(const float *)value->constant : fallback;
}

static float probe_mean(besra_probe *probe, const besra_node *node, besra_place place) {
    float sum = 0;
    place.value = node->inputs[0];
    for (place.at[1] = 0; place.at[1] < place.value->shape.dims[1] && !probe->has_failed;
         place.at[1]++)
        sum += besra_probe_at(probe, place) *
               ((const float *)node->inputs[BESRA_CONV_WEIGHTS]->constant)[place.at[1]];
    return sum * first_or(node->inputs[BESRA_CONV_SCALE], 1) +
           first_or(node->inputs[BESRA_CONV_BIAS], 0);
}

static float probe_softmax(besra_probe *probe, const besra_node *node, besra_place place) {
    const besra_along_attrs *along = node->attrs;
    place.value = node->inputs[0];
    float own = expf(besra_probe_at(probe, place)), sum = 0;
    probe->has_failed |= along->kind != 0;
    for (place.at[along->axis] = 0;
         place.at[along->axis] < place.value->shape.dims[along->axis] && !probe->has_failed;
         place.at[along->axis]++)
        sum += expf(besra_probe_at(probe, place));
    return own / sum;
}

float besra_probe_at(besra_probe *probe, besra_place place) {
    enum { DEEPEST = 64 };
    while (step_back(&place)) continue;
    const besra_node *node = place.value->producer;
    if (place.value->constant)
        return besra_get_real(place.value->constant, place.value->type,
                              flat_index(&place.value->shape, place.at));
    probe->has_failed |= ++probe->steps > 1 << 20 || probe->depth >= DEEPEST || !node;
    if (probe->has_failed) return 0;
    float result = 0;
    probe->depth++;
    if (node->op == &besra_op_activation) {
        result = besra_activate(*(const besra_activation *)node->attrs,
                                besra_probe_at(probe, broadcast_input(place, 0)));
    } else if (node->op == &besra_op_binary) {
        float first = besra_probe_at(probe, broadcast_input(place, 0));
        result = besra_combine_reals(((const besra_binary_attrs *)node->attrs)->kind, first,
                                     besra_probe_at(probe, broadcast_input(place, 1)));
    } else if (node->op == &besra_op_softmax) {
        result = probe_softmax(probe, node, place);
    } else if (takes_mean_of_bins(node, place)) {
        result = probe_mean(probe, node, place);
    } else if (node->op == &besra_op_conv) {
        if (!probe->map || (probe->map == place.value && place.at[1] < probe->least_channel))
            probe->map = place.value, probe->least_channel = place.at[1];
        probe->reads_several |= probe->map != place.value;
        result =
            besra_probe_input(place.at[1], place.at[2] * place.value->shape.dims[3] + place.at[3]);
    } else {
        probe->has_failed = true;
    }
    probe->depth--;
    return result;
}

bool besra_needs_other_inputs(besra_graph *graph, const besra_value *value) {
    for (int i = 1; i < graph->input_count; i++) graph->inputs[i].value->needs_other_inputs = true;
    BESRA_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            node->output->needs_other_inputs |=
                node->inputs[i] && node->inputs[i]->needs_other_inputs;
    return value->needs_other_inputs;
}
