/* Normalisations and softmax. */
#include "graph/recipes_layers.h"
#include "import/onnx/ops.h"

static bool is_all(const besra_value *terms, float number) {
    for (int64_t i = 0, count = besra_shape_count(&terms->shape); terms->constant && i < count; i++)
        if (besra_get_real(terms->constant, terms->type, i) != number) return false;
    return terms->constant != NULL;
}

static besra_value *scale_and_shift(onnx_translator *t, besra_value *x, besra_value *scale,
                                    besra_value *shift) {
    if (!is_all(scale, 1)) x = besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, x, scale);
    return !shift || is_all(shift, 0) ? x : besra_build_binary(t->b, BESRA_BINARY_ADD, x, shift);
}

static besra_value *for_channels(onnx_translator *t, int input, const besra_value *x) {
    return onnx_along(t, onnx_real_input(t, input, 0), x, BESRA_AXIS_C);
}

static besra_value *root(onnx_translator *t, besra_value *x) {
    return besra_build_activate(t->b, x, (besra_activation){BESRA_ACT_SQRT});
}

/* The mean over all but the channels of a tensor of one image. */
static besra_value *channel_means(onnx_translator *t, besra_value *x) {
    besra_shape rows = {2, {x->shape.dims[BESRA_AXIS_C], besra_span(x, 2, x->shape.rank)}};
    besra_value *means =
        besra_build_reduce(t->b, besra_build_reshape(t->b, x, rows), BESRA_REDUCE_MEAN, 1);
    return onnx_along(t, besra_build_reshape(t->b, means, (besra_shape){1, {rows.dims[0]}}), x,
                      BESRA_AXIS_C);
}

static void give_running_average(onnx_translator *t, int output, besra_value *given,
                                 besra_value *own, float momentum) {
    if (!onnx_wants(t, output)) return;
    besra_value *average = besra_build_binary(
        t->b, BESRA_BINARY_ADD, besra_build_with(t->b, BESRA_BINARY_MULTIPLY, given, momentum),
        besra_build_with(t->b, BESRA_BINARY_MULTIPLY, own, 1 - momentum));
    onnx_give(t, output, besra_build_reshape(t->b, average, onnx_input(t, 3)->shape));
}

static void batch_norm(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 1);
    float momentum = besra_attr_real(&t->attrs, "momentum", 0.9f);
    bool is_training = besra_attr_int(&t->attrs, "training_mode", 0);
    /* timm's NFNets standardise their weights with a batch norm in training mode. */
    bool is_of_weights = x->constant && x->shape.rank > 2 && x->shape.dims[0] == 1;
    BESRA_SUPPORT(t->b, (!is_training || is_of_weights) && besra_attr_int(&t->attrs, "spatial", 1),
                  "is in training mode; export the model in evaluation mode");
    besra_value *mean = for_channels(t, 3, x);
    besra_value *variance = for_channels(t, 4, x);
    if (is_training) {
        besra_value *own_mean = channel_means(t, x);
        besra_value *centred = besra_build_binary(t->b, BESRA_BINARY_SUBTRACT, x, own_mean);
        besra_value *own_variance =
            channel_means(t, besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, centred, centred));
        give_running_average(t, 1, mean, own_mean, momentum);
        give_running_average(t, 2, variance, own_variance, momentum);
        mean = own_mean;
        variance = own_variance;
    }
    besra_value *deviation =
        root(t, besra_build_with(t->b, BESRA_BINARY_ADD, variance,
                                 besra_attr_real(&t->attrs, "epsilon", 1e-5f)));
    besra_value *scale =
        besra_build_binary(t->b, BESRA_BINARY_DIVIDE, for_channels(t, 1, x), deviation);
    besra_value *centre = besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, mean, scale);
    onnx_give(t, 0,
              scale_and_shift(
                  t, x, scale,
                  besra_build_binary(t->b, BESRA_BINARY_SUBTRACT, for_channels(t, 2, x), centre)));
}

/* Over the last axis of `rows`, which is another shape of x. */
static besra_value *normalise(onnx_translator *t, besra_value *x, besra_shape rows) {
    besra_along_attrs attrs = {rows.rank - 1, 0, besra_attr_real(&t->attrs, "epsilon", 1e-5f)};
    besra_attr(&t->attrs, "stash_type");
    return besra_build_reshape(
        t->b, BESRA_BUILD(t->b, normalise, &attrs, besra_build_reshape(t->b, x, rows)), x->shape);
}

/* Variant 1 has a group for each channel. Before opset 21, scales are for whole groups. */
static void group_norm(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 2);
    int64_t channels = x->shape.dims[BESRA_AXIS_C],
            groups = t->op->variant ? channels : besra_attr_int(&t->attrs, "num_groups", 0);
    BESRA_EXPECT(t->b, groups >= 1 && channels % groups == 0,
                 "has %lld groups; expected a number that divides its %lld channels",
                 (long long)groups, (long long)channels);
    besra_shape rows = {3, {x->shape.dims[0], groups, besra_span(x, 1, x->shape.rank) / groups}};
    besra_value *y = normalise(t, x, rows);
    if (besra_shape_count(&onnx_input(t, 1)->shape) != channels)
        y = besra_build_reshape(t->b, y, rows);
    onnx_give(
        t, 0,
        besra_build_reshape(
            t->b, scale_and_shift(t, y, for_channels(t, 1, y), for_channels(t, 2, y)), x->shape));
}

static besra_shape merged_from(const besra_value *x, int axis) {
    besra_shape rows = x->shape;
    rows.dims[axis] = besra_span(x, axis, x->shape.rank);
    rows.rank = axis + 1;
    return rows;
}

static void layer_norm(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 1);
    int axis = besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", -1), x->shape.rank);
    onnx_give(t, 0,
              scale_and_shift(t, normalise(t, x, merged_from(x, axis)), onnx_input(t, 1),
                              onnx_optional(t, 2)));
    if (!onnx_wants(t, 1) && !onnx_wants(t, 2)) return;
    besra_shape each = x->shape;
    for (int i = axis; i < each.rank; i++) each.dims[i] = 1;
    besra_value *rows = besra_build_reshape(t->b, x, merged_from(x, axis)),
                *mean = besra_build_reduce(t->b, rows, BESRA_REDUCE_MEAN, axis);
    besra_value *squares = besra_build_with(
        t->b, BESRA_BINARY_POWER, besra_build_binary(t->b, BESRA_BINARY_SUBTRACT, rows, mean), 2);
    besra_value *variance = besra_build_with(
        t->b, BESRA_BINARY_ADD, besra_build_reduce(t->b, squares, BESRA_REDUCE_MEAN, axis),
        besra_attr_real(&t->attrs, "epsilon", 1e-5f));
    onnx_give(t, 1, besra_build_reshape(t->b, mean, each));
    onnx_give(t, 2,
              besra_build_reshape(t->b, besra_build_with(t->b, BESRA_BINARY_POWER, variance, -0.5f),
                                  each));
}

static void length_norm(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 1);
    int64_t power = besra_attr_int(&t->attrs, "p", 2);
    BESRA_EXPECT(t->b, power == 1 || power == 2, "`p` is %lld; expected 1 or 2", (long long)power);
    besra_value *terms = power == 1
                             ? besra_build_activate(t->b, x, (besra_activation){BESRA_ACT_ABS})
                             : besra_build_with(t->b, BESRA_BINARY_POWER, x, 2);
    besra_value *sum = besra_build_reduce(
        t->b, terms, BESRA_BINARY_ADD,
        besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", -1), x->shape.rank));
    besra_value *length =
        besra_build_with(t->b, BESRA_BINARY_MAXIMUM, power == 1 ? sum : root(t, sum), 1e-37f);
    onnx_give(t, 0, besra_build_binary(t->b, BESRA_BINARY_DIVIDE, x, length));
}

static void local_response_norm(onnx_translator *t) {
    besra_lrn lrn = {.size = besra_attr_int(&t->attrs, "size", 0)};
    lrn.bias = besra_attr_real(&t->attrs, "bias", 1);
    lrn.scale = besra_attr_real(&t->attrs, "alpha", 1e-4f) / (float)BESRA_MAX(lrn.size, 1);
    lrn.power = besra_attr_real(&t->attrs, "beta", 0.75f);
    onnx_give(t, 0, besra_build_lrn(t->b, onnx_real_input(t, 0, 2), lrn));
}

/* Before opset 13 it goes over all the axes from `axis` on. */
static void softmax(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 1);
    bool merges = t->file->opset < 13;
    besra_along_attrs attrs = {
        besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", merges ? 1 : -1), x->shape.rank),
        t->op->variant};
    besra_value *rows = merges ? besra_build_reshape(t->b, x, merged_from(x, attrs.axis)) : x;
    onnx_give(t, 0, besra_build_reshape(t->b, BESRA_BUILD(t->b, softmax, &attrs, rows), x->shape));
}

const onnx_operator onnx_norm_operators[] = {
    {"BatchNormalization", batch_norm,
     .limits = "In training mode only on constants, as NFNets standardise their weights"},
    {"InstanceNormalization", group_norm, 1},
    {"GroupNormalization", group_norm},
    {"LayerNormalization", layer_norm},
    {"LpNormalization", length_norm},
    {"LRN", local_response_norm},
    {"Softmax", softmax},
    {"LogSoftmax", softmax, 1},
    {0},
};
