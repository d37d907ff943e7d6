#include "heads/filters.h"

#include <math.h>

#include "graph/ops.h"

float besra_filter_length(const besra_value *weights, int64_t filter) {
    int64_t count = besra_shape_count(&weights->shape) / weights->shape.dims[0];
    const float *taps = (const float *)weights->constant + filter * count;
    float squares = 0;
    for (int64_t i = 0; i < count; i++) squares += taps[i] * taps[i];
    return sqrtf(squares);
}

static bool is_real_constant(const besra_value *value) {
    return value && value->constant && value->type == BESRA_F32;
}

/* Its export folds in a factor that starts near 0.02, and that only training would raise. */
bool besra_class_is_untrained(besra_columns objectness, besra_columns classes) {
    const float most_of_objectness = 0.1f;
    const float largest_bias = 0.5f;
    if (objectness.count != 1 || classes.count != 1) return false;
    const besra_source *seen = &objectness.at[0]->source;
    const besra_source *class = &classes.at[0]->source;
    if (seen->layer != class->layer || !class->has_cell ||
        !besra_made_by(class->layer, &besra_op_conv))
        return false;
    const besra_value *weights = class->layer->producer->inputs[BESRA_CONV_WEIGHTS];
    const besra_value *bias = class->layer->producer->inputs[BESRA_CONV_BIAS];
    return is_real_constant(weights) && is_real_constant(bias) &&
           fabsf(((const float *)bias->constant)[class->channel]) < largest_bias &&
           besra_filter_length(weights, class->channel) <
               most_of_objectness * besra_filter_length(weights, seen->channel);
}
