/* The layers and functions that TensorFlow's translator lacks. */
#include <stdlib.h>

#include "graph/recipes_layers.h"
#include "import/tflite/file.h"

enum { MAX_STRIDE = 1 << 10 };

/* ---- Transposed convolutions */

typedef struct {
    besra_value *map, *weights; /* NCHW, and OHWI. */
    int64_t strides[2], sides[2];
    bool is_same;
} transposed_conv;

static transposed_conv transposed_conv_of(tf_translator *t, int map_input) {
    tf_real_input(t, 1);
    transposed_conv conv = {.map = besra_to_nchw(t->b, tf_real_input(t, map_input))};
    conv.weights = tf_constant_input(t, 1);
    BESRA_EXPECT(t->b, conv.weights->shape.rank == 4 && besra_shape_count(&conv.weights->shape),
                 "its weights are %s; expected filters x height x width x channels",
                 besra_shape_format(&conv.weights->shape).text);
    return conv;
}

/* The padding is that of the convolution which would turn the result back into the map. */
static void give_transposed_conv(tf_translator *t, transposed_conv conv, besra_value *bias) {
    besra_conv_attrs attrs = {.groups = 1};
    for (int i = 0; i < 2; i++) {
        int64_t size = conv.weights->shape.dims[1 + i];
        int64_t full = (conv.map->shape.dims[BESRA_AXIS_H + i] - 1) * conv.strides[i] + size;
        BESRA_SUPPORT(t->b,
                      conv.strides[i] >= 1 && conv.strides[i] <= MAX_STRIDE && size <= MAX_STRIDE &&
                          conv.sides[i] >= 1 && llabs(full - conv.sides[i]) <= MAX_STRIDE,
                      "has a window of %lld, a stride of %lld and a result of %lld, which do not "
                      "fit its input",
                      (long long)size, (long long)conv.strides[i], (long long)conv.sides[i]);
        besra_window_axis *axis = i ? &attrs.window.x : &attrs.window.y;
        *axis = (besra_window_axis){(int32_t)size, (int32_t)conv.strides[i], .dilation = 1};
        if (conv.is_same) besra_same_padding(t->b, axis, conv.sides[i], true);
        axis->pad_after = (int32_t)(full - conv.sides[i] - axis->pad_before);
    }
    besra_value *weights = besra_build_move_axis(t->b, conv.weights, 3, 0);
    tf_give(t,
            besra_to_nhwc(t->b, besra_build_conv_transpose(t->b, conv.map, weights, bias, attrs)));
}

static void transpose_conv(tf_translator *t) {
    transposed_conv conv = transposed_conv_of(t, 2);
    conv.is_same = besra_attr_choice(&t->attrs, "padding", "VALID|SAME");
    memcpy(conv.sides, tf_ints_input(t, 0, 4).at + 1, sizeof conv.sides);
    memcpy(conv.strides, besra_attr(&t->attrs, "strides")->ints + 1, sizeof conv.strides);
    give_transposed_conv(t, conv, tf_optional_constant(t, 3));
}

/* MediaPipe's. Its options are a TfLiteTransposeConvParams, and it works its result's size out. */
static void transpose_conv_with_bias(tf_translator *t) {
    enum { PADDING, STRIDE_X, STRIDE_Y, OPTION_COUNT };
    enum { SAME = 1, VALID };
    transposed_conv conv = transposed_conv_of(t, 0);
    const besra_attribute *options = besra_attr(&t->attrs, "options");
    BESRA_SUPPORT(t->b,
                  options->count == OPTION_COUNT &&
                      (options->ints[PADDING] == SAME || options->ints[PADDING] == VALID),
                  "expected a padding and two strides as its options");
    conv.is_same = options->ints[PADDING] == SAME;
    for (int i = 0; i < 2; i++) {
        int64_t stride = conv.strides[i] = BESRA_MAX(options->ints[STRIDE_Y - i], 0);
        int64_t in = conv.map->shape.dims[BESRA_AXIS_H + i];
        int64_t size = conv.weights->shape.dims[1 + i];
        BESRA_SUPPORT(t->b, !conv.is_same || size == stride,
                      "has SAME padding; expected a window as large as its stride");
        conv.sides[i] = (in - 1) * stride + size;
    }
    give_transposed_conv(t, conv, tf_optional_constant(t, 2));
}

/* ---- Functions of each element */

static void activation(tf_translator *t) {
    besra_activation f = {.kind = t->op->variant};
    if (f.kind == BESRA_ACT_GELU && besra_attr_int(&t->attrs, "approximate", 0))
        f.kind = BESRA_ACT_GELU_TANH;
    tf_give(t, besra_nhwc_activate(t->b, tf_real_input(t, 0), f));
}

static void sign(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    besra_value *signs = besra_nhwc_activate(t->b, besra_build_cast(t->b, x, BESRA_F32),
                                             (besra_activation){.kind = BESRA_ACT_SIGN});
    tf_give(t, besra_build_cast(t->b, signs, x->type));
}

/* The variant is the lower bound. */
static void clamp_to_one(tf_translator *t) {
    besra_activation f = {.kind = BESRA_ACT_CLAMP, .a = (float)t->op->variant, .b = 1};
    tf_give(t, besra_nhwc_activate(t->b, tf_real_input(t, 0), f));
}

static void prelu(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    tf_give(t, besra_nhwc_binary(t->b, BESRA_BINARY_SLOPE, x, tf_real_input(t, 1)));
}

static void negate_truth(tf_translator *t) {
    besra_value *truth = tf_input(t, 0);
    if (t->op->variant) truth = besra_nhwc_binary(t->b, BESRA_BINARY_EQUAL, truth, tf_input(t, 1));
    tf_give(t, besra_build_with(t->b, BESRA_BINARY_EQUAL, truth, 0));
}

/* ---- Along the last axis */

static void log_softmax(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    besra_along_attrs attrs = {.axis = besra_checked_axis(t->b, -1, x->shape.rank), .kind = 1};
    tf_give(t, BESRA_BUILD(t->b, softmax, &attrs, x));
}

static void l2_normalise(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    tf_give(t, besra_nhwc_l2_normalise(t->b, x, besra_checked_axis(t->b, -1, x->shape.rank)));
}

static void local_response_norm(tf_translator *t) {
    besra_lrn lrn = {.size = 2 * besra_attr_int(&t->attrs, "radius", 0) + 1};
    lrn.bias = besra_attr_real(&t->attrs, "bias", 0);
    lrn.scale = besra_attr_real(&t->attrs, "alpha", 0);
    lrn.power = besra_attr_real(&t->attrs, "beta", 0);
    besra_value *map = besra_to_nchw(t->b, tf_real_input(t, 0));
    tf_give(t, besra_to_nhwc(t->b, besra_build_lrn(t->b, map, lrn)));
}

const tf_operator lite_math_operators[] = {
    {"TRANSPOSE_CONV", transpose_conv},
    {"Convolution2DTransposeBias", transpose_conv_with_bias},
    {"HARD_SWISH", activation, BESRA_ACT_HARD_SWISH, .takes_dilated = true},
    {"GELU", activation, BESRA_ACT_GELU},
    {"SIGN", sign},
    {"FLOOR_DIV", tf_floor_divide, 1},
    {"SIN", activation, BESRA_ACT_SIN},
    {"COS", activation, BESRA_ACT_COS},
    {"RELU_N1_TO_1", clamp_to_one, -1},
    {"RELU_0_TO_1", clamp_to_one, 0},
    {"PRELU", prelu},
    {"LOGICAL_NOT", negate_truth},
    {"NOT_EQUAL", negate_truth, 1},
    {"LOG_SOFTMAX", log_softmax},
    {"L2_NORMALIZATION", l2_normalise},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response_norm},
    {0},
};
