/* Arithmetic, activations, reductions and batch norm. */
#include "import/tensorflow/translate.h"

enum { SWAPPED = 1 << 8 };

static bool is_all(besra_builder *b, const besra_value *x, float number) {
    int64_t count = x->constant && x->type == BESRA_F32 ? besra_shape_count(&x->shape) : 0, i = 0;
    while (i < count && ((const float *)x->constant)[i] == number) i++;
    besra_build_spend(b, i);
    return count && i == count;
}

/* The node, if the value is a map combined with a constant for each channel. */
static const besra_node *channel_step(const besra_value *map, int32_t kind) {
    const besra_node *node = besra_made_by(map, &besra_op_binary) ? map->producer : NULL;
    return node && ((const besra_binary_attrs *)node->attrs)->kind == kind &&
                   node->inputs[1]->constant && node->inputs[1]->shape.rank == 4 &&
                   besra_shape_count(&node->inputs[1]->shape) == map->shape.dims[BESRA_AXIS_C] &&
                   node->inputs[1]->shape.dims[BESRA_AXIS_C] > 1
               ? node
               : NULL;
}

/* A run of scales and shifts becomes one of each, unless a convolution will absorb it anyway. */
static besra_value *combine_maps(besra_builder *b, int32_t kind, besra_value *x, besra_value *y) {
    besra_value *result = besra_build_binary(b, kind, x, y);
    if (kind > BESRA_BINARY_MULTIPLY || !channel_step(result, kind)) return result;
    const besra_node *shift = channel_step(x, BESRA_BINARY_ADD),
                     *scale = shift ? channel_step(shift->inputs[0], BESRA_BINARY_MULTIPLY) : NULL;
    if (!scale || besra_made_by(scale->inputs[0], &besra_op_conv)) return result;
    besra_value *scaled =
        kind == BESRA_BINARY_ADD
            ? scale->output
            : besra_build_binary(b, kind, scale->inputs[0],
                                 besra_build_binary(b, kind, scale->inputs[1], y));
    return besra_build_binary(b, BESRA_BINARY_ADD, scaled,
                              besra_build_binary(b, kind, shift->inputs[1], y));
}

/* Multiplying by ones only broadcasts, which is how upsampling is sometimes spelled. */
static besra_value *broadcast(tf_translator *t, besra_value *x, besra_value *like) {
    x = besra_build_rank(t->b, x, like->shape.rank);
    besra_shape shape = besra_build_rank(t->b, like, x->shape.rank)->shape;
    BESRA_BUILD_CHECK(t->b, besra_broadcast(&shape, &x->shape, t->b->error));
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (x->shape.dims[axis] != shape.dims[axis]) x = tf_repeat(t, x, axis, shape.dims[axis]);
    return x;
}

besra_value *tf_combine(tf_translator *t, int32_t kind, besra_value *x, besra_value *y) {
    bool commutes = kind <= BESRA_BINARY_MULTIPLY || kind == BESRA_BINARY_MINIMUM ||
                    kind == BESRA_BINARY_MAXIMUM;
    if (commutes && x->constant && !y->constant) return tf_combine(t, kind, y, x);
    bool is_real = !x->constant && x->type == BESRA_F32,
         with_number = is_real && y->constant && y->shape.rank == 0;
    if (is_real && (kind == BESRA_BINARY_MULTIPLY || kind == BESRA_BINARY_DIVIDE) &&
        is_all(t->b, y, 1))
        return broadcast(t, x, y);
    if (with_number && (kind == BESRA_BINARY_MINIMUM || kind == BESRA_BINARY_MAXIMUM)) {
        besra_activation limit = {BESRA_ACT_CLAMP, -INFINITY, INFINITY};
        *(kind == BESRA_BINARY_MAXIMUM ? &limit.a : &limit.b) = tf_number_in(t->b, y);
        return tf_activate(t, x, limit);
    }
    if ((!tf_map_under(x) && !tf_map_under(y)) || x->shape.rank > 4 || y->shape.rank > 4)
        return besra_build_binary(t->b, kind, x, y);
    x = tf_to_map(t, besra_build_rank(t->b, x, 4));
    y = tf_to_map(t, besra_build_rank(t->b, y, 4));
    return tf_from_map(t, combine_maps(t->b, kind, x, y));
}

/* One clamp after another is one clamp, which a convolution can then take. */
static besra_value *activate(besra_builder *b, besra_value *x, besra_activation f) {
    if (f.kind == BESRA_ACT_CLAMP && besra_made_by(x, &besra_op_activation)) {
        besra_activation first = *(const besra_activation *)x->producer->attrs;
        if (first.kind == BESRA_ACT_LEAKY && first.a == 0)
            first = (besra_activation){BESRA_ACT_CLAMP, 0, INFINITY};
        if (first.kind == BESRA_ACT_CLAMP) {
            f = (besra_activation){f.kind, besra_activate(f, first.a), besra_activate(f, first.b)};
            x = x->producer->inputs[0];
        }
    }
    return besra_build_activate(b, x, f);
}

besra_value *tf_activate(tf_translator *t, besra_value *x, besra_activation f) {
    besra_value *map = tf_map_under(x);
    return map ? tf_from_map(t, activate(t->b, map, f)) : activate(t->b, x, f);
}

static besra_value *real(tf_translator *t, float number) {
    return besra_build_scalar(t->b, BESRA_F32, number);
}

static void binary(tf_translator *t) {
    int swaps = (t->op->variant & SWAPPED) != 0;
    tf_choice(t, "data_format", "NHWC");
    tf_attribute_of(t, "incompatible_shape_error");
    tf_give(t, tf_combine(t, t->op->variant & ~SWAPPED, tf_input(t, swaps), tf_input(t, !swaps)));
}

static void add_all(tf_translator *t) {
    besra_value *sum = tf_input(t, 0);
    for (int i = 1; i < t->node->input_count; i++)
        sum = tf_combine(t, BESRA_BINARY_ADD, sum, tf_input(t, i));
    tf_give(t, sum);
}

static void floor_divide(tf_translator *t) {
    besra_value *x = tf_input(t, 0), *y = tf_input(t, 1);
    x = tf_combine(t, BESRA_BINARY_SUBTRACT, x, tf_combine(t, BESRA_BINARY_MODULO, x, y));
    x = tf_combine(t, BESRA_BINARY_DIVIDE, x, y);
    tf_give(t, x->type == BESRA_F32 ? tf_activate(t, x, (besra_activation){BESRA_ACT_ROUND}) : x);
}

static void select_each(tf_translator *t) {
    besra_value *in[3] = {tf_input(t, 0), tf_input(t, 1), tf_input(t, 2)};
    int rank = BESRA_MAX(in[0]->shape.rank, BESRA_MAX(in[1]->shape.rank, in[2]->shape.rank));
    /* With static shapes, the Object Detection API masks boxes with a condition that always holds.
     */
    if (!t->op->variant && in[0]->constant &&
        is_all(t->b, besra_build_cast(t->b, in[0], BESRA_F32), 1)) {
        tf_give(t, in[1]);
        return;
    }
    TF_SUPPORT(t->b, t->op->variant || in[0]->shape.rank == 0 || in[0]->shape.rank == rank,
               "chooses whole rows; expected a condition for each element");
    for (int i = 0; i < 3; i++) in[i] = besra_build_rank(t->b, in[i], rank);
    tf_give(t, besra_build_node(t->b, &besra_op_select, NULL, in, 3));
}

static void activation(tf_translator *t) {
    besra_activation f = {t->op->variant};
    if (f.kind == BESRA_ACT_CLAMP) f.b = 6;
    if (f.kind == BESRA_ACT_TANH) f.a = 1;
    if (f.kind == BESRA_ACT_ELU) f.a = f.b = 1;
    tf_give(t, tf_activate(t, tf_real_input(t, 0), f));
}

static void leaky_relu(tf_translator *t) {
    float slope = (float)tf_real(t, "alpha", 0.2);
    TF_SUPPORT(t->b, slope >= 0 && slope <= 1, "`alpha` is %g; expected 0 to 1", slope);
    tf_give(t, tf_activate(t, tf_real_input(t, 0), (besra_activation){BESRA_ACT_LEAKY, slope}));
}

static void negate(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    tf_give(t, tf_combine(t, BESRA_BINARY_MULTIPLY, x, besra_build_scalar(t->b, x->type, -1)));
}

static void square(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    if (t->op->variant) x = tf_combine(t, BESRA_BINARY_SUBTRACT, x, tf_input(t, 1));
    tf_give(t, tf_combine(t, BESRA_BINARY_MULTIPLY, x, x));
}

static besra_value *inverse_root(tf_translator *t, besra_value *x) {
    return tf_combine(t, BESRA_BINARY_DIVIDE, real(t, 1),
                      tf_activate(t, x, (besra_activation){BESRA_ACT_SQRT}));
}

static void invert(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    tf_give(t, t->op->variant ? inverse_root(t, x)
                              : tf_combine(t, BESRA_BINARY_DIVIDE, real(t, 1), x));
}

static void cast(tf_translator *t) {
    int32_t to = tf_whole(t, "DstT", 0);
    TF_SUPPORT(t->b, tf_inner_type(to) >= 0,
               "casts to TensorFlow's type %d; expected a real, an integer or a boolean", to);
    tf_give(t, besra_build_cast(t->b, tf_input(t, 0), tf_inner_type(to)));
}

static besra_value *reduce_along(tf_translator *t, besra_value *x, int32_t kind, int axis) {
    static const int map_axis[] = {BESRA_AXIS_N, BESRA_AXIS_H, BESRA_AXIS_W, BESRA_AXIS_C};
    besra_value *map = tf_map_under(x);
    return map ? tf_from_map(t, besra_build_reduce(t->b, map, kind, map_axis[axis]))
               : besra_build_reduce(t->b, x, kind, axis);
}

static void reduce(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    tf_list axes = tf_list_input(t, 1, -1);
    unsigned reduced = 0;
    for (int64_t i = 0; i < axes.count; i++) reduced |= 1u << tf_axis(t, axes.at[i], x->shape.rank);
    bool keeps = tf_whole(t, "keep_dims", 0);
    besra_shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (reduced >> axis & 1) x = reduce_along(t, x, t->op->variant, axis);
        if (keeps || !(reduced >> axis & 1)) shape.dims[shape.rank++] = x->shape.dims[axis];
    }
    tf_give(t, besra_build_reshape(t->b, x, shape));
}

besra_value *tf_unit_length(tf_translator *t, besra_value *x, int axis) {
    besra_value *sum =
        reduce_along(t, tf_combine(t, BESRA_BINARY_MULTIPLY, x, x), BESRA_BINARY_ADD, axis);
    sum = tf_combine(t, BESRA_BINARY_MAXIMUM, sum, real(t, 1e-12f));
    return tf_combine(t, BESRA_BINARY_MULTIPLY, x, inverse_root(t, sum));
}

static void softmax(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    int rank = x->shape.rank; /* Only OpenCV's text graphs name the axis. */
    TF_SUPPORT(t->b, tf_axis(t, tf_whole(t, "axis", -1), rank) == rank - 1,
               "`axis` is not the last one");
    tf_give(t, BESRA_BUILD(t->b, softmax, &(besra_along_attrs){rank - 1}, x));
}

static void batch_norm(tf_translator *t) {
    enum { GAMMA = 1, BETA, MEAN, VARIANCE };
    tf_choice(t, "data_format", "NHWC");
    tf_attribute_of(t, "exponential_avg_factor");
    /* OpenCV's text graphs leave `is_training` out, and mean false. */
    TF_SUPPORT(t->b, !tf_whole(t, "is_training", 0),
               "takes its statistics from the batch; export the graph with is_training=False");
    besra_value *x = tf_real_input(t, 0), *terms[VARIANCE + 1];
    for (int i = GAMMA; i <= VARIANCE; i++) terms[i] = tf_constant_input(t, i);
    besra_value *spread = tf_combine(t, BESRA_BINARY_ADD, terms[VARIANCE],
                                     real(t, (float)tf_real(t, "epsilon", 1e-4))),
                *scale =
                    tf_combine(t, BESRA_BINARY_MULTIPLY, terms[GAMMA], inverse_root(t, spread)),
                *shift = tf_combine(t, BESRA_BINARY_SUBTRACT, terms[BETA],
                                    tf_combine(t, BESRA_BINARY_MULTIPLY, terms[MEAN], scale));
    tf_give(t,
            tf_combine(t, BESRA_BINARY_ADD, tf_combine(t, BESRA_BINARY_MULTIPLY, x, scale), shift));
}

const tf_operator tf_math_operators[] = {
    {"Add", binary, BESRA_BINARY_ADD, true},
    {"AddV2", binary, BESRA_BINARY_ADD, true},
    {"BiasAdd", binary, BESRA_BINARY_ADD, true},
    {"Sub", binary, BESRA_BINARY_SUBTRACT, true},
    {"Mul", binary, BESRA_BINARY_MULTIPLY, true},
    {"RealDiv", binary, BESRA_BINARY_DIVIDE, true},
    {"Div", binary, BESRA_BINARY_DIVIDE},
    {"FloorDiv", floor_divide},
    {"FloorMod", binary, BESRA_BINARY_MODULO},
    {"Pow", binary, BESRA_BINARY_POWER},
    {"Minimum", binary, BESRA_BINARY_MINIMUM},
    {"Maximum", binary, BESRA_BINARY_MAXIMUM},
    {"Equal", binary, BESRA_BINARY_EQUAL},
    {"Less", binary, BESRA_BINARY_LESS},
    {"LessEqual", binary, BESRA_BINARY_AT_MOST},
    {"Greater", binary, BESRA_BINARY_LESS | SWAPPED},
    {"GreaterEqual", binary, BESRA_BINARY_AT_MOST | SWAPPED},
    {"AddN", add_all},
    {"Select", select_each},
    {"SelectV2", select_each, 1},
    {"Relu", activation, BESRA_ACT_LEAKY, true},
    {"Relu6", activation, BESRA_ACT_CLAMP, true},
    {"LeakyRelu", leaky_relu, 0, true},
    {"Elu", activation, BESRA_ACT_ELU},
    {"Sigmoid", activation, BESRA_ACT_SIGMOID},
    {"Tanh", activation, BESRA_ACT_TANH},
    {"Softplus", activation, BESRA_ACT_SOFTPLUS},
    {"Abs", activation, BESRA_ACT_ABS},
    {"Exp", activation, BESRA_ACT_EXP},
    {"Log", activation, BESRA_ACT_LOG},
    {"Sqrt", activation, BESRA_ACT_SQRT},
    {"Floor", activation, BESRA_ACT_FLOOR},
    {"Ceil", activation, BESRA_ACT_CEIL},
    {"Round", activation, BESRA_ACT_ROUND},
    {"Neg", negate},
    {"Square", square},
    {"SquaredDifference", square, 1},
    {"Reciprocal", invert},
    {"Rsqrt", invert, 1},
    {"Cast", cast},
    {"Sum", reduce, BESRA_BINARY_ADD},
    {"Prod", reduce, BESRA_BINARY_MULTIPLY},
    {"Min", reduce, BESRA_BINARY_MINIMUM},
    {"Max", reduce, BESRA_BINARY_MAXIMUM},
    {"Mean", reduce, BESRA_REDUCE_MEAN},
    {"Softmax", softmax},
    {"FusedBatchNorm", batch_norm, 0, true},
    {"FusedBatchNormV2", batch_norm, 0, true},
    {"FusedBatchNormV3", batch_norm, 0, true},
    {0},
};
