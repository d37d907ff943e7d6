/* The reshapes and transposes between a value, such as a convolution's map, and what reads it. */
#include "passes/match.h"

void besra_trace_view(besra_value *value, besra_view_chain *chain) {
    *chain = (besra_view_chain){0};
    while (chain->count < BESRA_LONGEST_VIEW && (chain->count == 0 || value->readers <= 1) &&
           (producer_if(value, &besra_op_reshape) || producer_if(value, &besra_op_transpose))) {
        chain->moves[chain->count++] = value->producer;
        value = value->producer->inputs[0];
    }
    chain->map = value;
}

besra_value *besra_repeat_view(besra_builder *b, const besra_view_chain *chain, besra_value *x) {
    for (int i = chain->count - 1; i >= 0; i--)
        x = besra_build_node(b, chain->moves[i]->op, chain->moves[i]->attrs, &x, 1);
    return x;
}

bool besra_view_strides(const besra_view_chain *chain, int64_t *strides) {
    const int64_t *dims = chain->map->shape.dims, channels = dims[BESRA_AXIS_C];
    int64_t given[BESRA_MAX_RANK] = {channels * dims[2] * dims[3], 1, channels * dims[3], channels};
    for (int i = chain->count - 1; i >= 0; i--) {
        const besra_node *move = chain->moves[i];
        if (move->op == &besra_op_transpose)
            besra_movement_view(move, memcpy(strides, given, sizeof given));
        else if (!besra_reshaped_strides(&move->inputs[0]->shape, given, &move->output->shape,
                                         strides))
            return false;
        memcpy(given, strides, sizeof given);
    }
    return true;
}
