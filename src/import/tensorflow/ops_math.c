/* Arithmetic, activations, reductions and batch norm. */
#include "import/tensorflow/node.h"

enum { SWAPPED = 1 << 8 };

static besra_value *real(tf_translator *t, float number) {
    return besra_build_scalar(t->b, BESRA_F32, number);
}

static void binary(tf_translator *t) {
    int swaps = (t->op->variant & SWAPPED) != 0;
    besra_attr_choice(&t->attrs, "data_format", "NHWC");
    besra_attr(&t->attrs, "incompatible_shape_error");
    tf_give(t, besra_nhwc_binary(t->b, t->op->variant & ~SWAPPED, tf_input(t, swaps),
                                 tf_input(t, !swaps)));
}

static void add_all(tf_translator *t) {
    besra_value *sum = tf_input(t, 0);
    for (int i = 1; i < t->node->input_count; i++)
        sum = besra_nhwc_binary(t->b, BESRA_BINARY_ADD, sum, tf_input(t, i));
    tf_give(t, sum);
}

/* TensorFlow rounds a quotient of reals to FP32 before it takes the floor. Lite, which is variant
 * 1, does not. */
void tf_floor_divide(tf_translator *t) {
    besra_value *x = tf_input(t, 0), *y = tf_input(t, 1);
    if (x->type == BESRA_F32 && !t->op->variant) {
        besra_value *quotient = besra_nhwc_binary(t->b, BESRA_BINARY_DIVIDE, x, y);
        tf_give(t, besra_nhwc_activate(t->b, quotient, (besra_activation){BESRA_ACT_FLOOR}));
        return;
    }
    x = besra_nhwc_binary(t->b, BESRA_BINARY_SUBTRACT, x,
                          besra_nhwc_binary(t->b, BESRA_BINARY_MODULO, x, y));
    x = besra_nhwc_binary(t->b, BESRA_BINARY_DIVIDE, x, y);
    tf_give(t, x->type == BESRA_F32
                   ? besra_nhwc_activate(t->b, x, (besra_activation){BESRA_ACT_ROUND})
                   : x);
}

static void select_each(tf_translator *t) {
    besra_value *in[3] = {tf_input(t, 0), tf_input(t, 1), tf_input(t, 2)};
    int rank = BESRA_MAX(in[0]->shape.rank, BESRA_MAX(in[1]->shape.rank, in[2]->shape.rank));
    /* With static shapes, the Object Detection API masks boxes with a condition that always holds.
     */
    if (!t->op->variant && in[0]->constant &&
        besra_is_all(t->b, besra_build_cast(t->b, in[0], BESRA_F32), 1)) {
        tf_give(t, in[1]);
        return;
    }
    BESRA_SUPPORT(t->b, t->op->variant || in[0]->shape.rank == 0 || in[0]->shape.rank == rank,
                  "chooses whole rows; expected a condition for each element");
    tf_give(t, besra_build_select(t->b, in[0], in[1], in[2]));
}

static void activation(tf_translator *t) {
    besra_activation f = {t->op->variant};
    if (f.kind == BESRA_ACT_CLAMP) f.b = 6;
    if (f.kind == BESRA_ACT_TANH) f.a = 1;
    if (f.kind == BESRA_ACT_ELU) f.a = f.b = 1;
    tf_give(t, besra_nhwc_activate(t->b, tf_real_input(t, 0), f));
}

static void leaky_relu(tf_translator *t) {
    float slope = besra_attr_real(&t->attrs, "alpha", 0.2f);
    BESRA_SUPPORT(t->b, slope >= 0 && slope <= 1, "`alpha` is %g; expected 0 to 1", slope);
    tf_give(t, besra_nhwc_activate(t->b, tf_real_input(t, 0),
                                   (besra_activation){BESRA_ACT_LEAKY, slope}));
}

static void negate(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    tf_give(t, besra_nhwc_binary(t->b, BESRA_BINARY_MULTIPLY, x,
                                 besra_build_scalar(t->b, x->type, -1)));
}

static void square(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    if (t->op->variant) x = besra_nhwc_binary(t->b, BESRA_BINARY_SUBTRACT, x, tf_input(t, 1));
    tf_give(t, besra_nhwc_binary(t->b, BESRA_BINARY_MULTIPLY, x, x));
}

static void invert(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    tf_give(t, t->op->variant ? besra_nhwc_rsqrt(t->b, x)
                              : besra_nhwc_binary(t->b, BESRA_BINARY_DIVIDE, real(t, 1), x));
}

static void cast(tf_translator *t) {
    int32_t to = besra_attr_int32(&t->attrs, "DstT", 0);
    BESRA_SUPPORT(t->b, tf_inner_type(to) >= 0,
                  "casts to TensorFlow's type %d; expected a real, an integer or a boolean", to);
    tf_give(t, besra_build_cast(t->b, tf_input(t, 0), tf_inner_type(to)));
}

static void reduce(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    unsigned axes = besra_checked_axes(t->b, tf_ints_input(t, 1, -1), x->shape.rank);
    x = besra_nhwc_reduce(t->b, x, t->op->variant, axes);
    tf_give(t, besra_attr_int(&t->attrs, "keep_dims", 0) ? x : besra_build_squeeze(t->b, x, axes));
}

static void softmax(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    int rank = x->shape.rank; /* Only OpenCV's text graphs name the axis. */
    BESRA_SUPPORT(
        t->b, besra_checked_axis(t->b, besra_attr_int32(&t->attrs, "axis", -1), rank) == rank - 1,
        "`axis` is not the last one");
    float beta = besra_attr_real(&t->attrs, "beta", 1); /* TensorFlow Lite's. */
    if (beta != 1) x = besra_nhwc_binary(t->b, BESRA_BINARY_MULTIPLY, x, real(t, beta));
    tf_give(t, BESRA_BUILD(t->b, softmax, &(besra_along_attrs){rank - 1}, x));
}

static void batch_norm(tf_translator *t) {
    enum { GAMMA = 1, BETA, MEAN, VARIANCE };
    besra_attr_choice(&t->attrs, "data_format", "NHWC");
    besra_attr(&t->attrs, "exponential_avg_factor");
    /* OpenCV's text graphs leave `is_training` out, and mean false. */
    BESRA_SUPPORT(t->b, !besra_attr_int32(&t->attrs, "is_training", 0),
                  "takes its statistics from the batch; export the graph with is_training=False");
    besra_value *x = tf_real_input(t, 0), *terms[VARIANCE + 1];
    for (int i = GAMMA; i <= VARIANCE; i++) terms[i] = tf_constant_input(t, i);
    besra_value *spread = besra_nhwc_binary(t->b, BESRA_BINARY_ADD, terms[VARIANCE],
                                            real(t, besra_attr_real(&t->attrs, "epsilon", 1e-4f))),
                *scale = besra_nhwc_binary(t->b, BESRA_BINARY_MULTIPLY, terms[GAMMA],
                                           besra_nhwc_rsqrt(t->b, spread)),
                *shift = besra_nhwc_binary(
                    t->b, BESRA_BINARY_SUBTRACT, terms[BETA],
                    besra_nhwc_binary(t->b, BESRA_BINARY_MULTIPLY, terms[MEAN], scale));
    tf_give(t, besra_nhwc_binary(t->b, BESRA_BINARY_ADD,
                                 besra_nhwc_binary(t->b, BESRA_BINARY_MULTIPLY, x, scale), shift));
}

const tf_operator tf_math_operators[] = {
    {"Add", binary, BESRA_BINARY_ADD, .takes_dilated = true},
    {"AddV2", binary, BESRA_BINARY_ADD, .takes_dilated = true},
    {"BiasAdd", binary, BESRA_BINARY_ADD, .takes_dilated = true},
    {"Sub", binary, BESRA_BINARY_SUBTRACT, .takes_dilated = true},
    {"Mul", binary, BESRA_BINARY_MULTIPLY, .takes_dilated = true},
    {"RealDiv", binary, BESRA_BINARY_DIVIDE, .takes_dilated = true},
    {"Div", binary, BESRA_BINARY_DIVIDE},
    {"FloorDiv", tf_floor_divide},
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
    {"Relu", activation, BESRA_ACT_LEAKY, .takes_dilated = true},
    {"Relu6", activation, BESRA_ACT_CLAMP, .takes_dilated = true},
    {"LeakyRelu", leaky_relu, .takes_dilated = true},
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
    {"FusedBatchNorm", batch_norm, .takes_dilated = true},
    {"FusedBatchNormV2", batch_norm, .takes_dilated = true},
    {"FusedBatchNormV3", batch_norm, .takes_dilated = true},
    {0},
};
