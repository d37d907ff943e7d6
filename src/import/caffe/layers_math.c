/* Activations, arithmetic and normalisations. */
#include "graph/trace.h"
#include "import/caffe/layer.h"

static void activation(caffe_translator *t) {
    besra_activation f = {.kind = t->type->variant};
    if (f.kind == BESRA_ACT_TANH) f.a = 1;
    if (f.kind == BESRA_ACT_ELU) {
        f.a = besra_attr_real(&t->attrs, "alpha", 1);
        f.b = 1;
    }
    if (f.kind == BESRA_ACT_CLAMP) {
        f.a = besra_attr_real(&t->attrs, "min", 0);
        f.b = besra_attr_real(&t->attrs, "max", 6);
        BESRA_EXPECT(t->b, f.a <= f.b, "its `min` is above its `max`");
    }
    caffe_give(t, 0, besra_build_activate(t->b, caffe_bottom(t, 0), f));
}

static void relu(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    float slope = besra_attr_real(&t->attrs, "negative_slope", 0);
    besra_activation leaky = {.kind = BESRA_ACT_LEAKY, .a = slope};
    caffe_give(t, 0,
               slope >= 0 && slope <= 1 ? besra_build_activate(t->b, x, leaky)
                                        : besra_build_with(t->b, BESRA_BINARY_SLOPE, x, slope));
}

static void prelu(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    besra_value *slopes = caffe_channel_blob(t, x, besra_attr_int(&t->attrs, "channel_shared", 0));
    caffe_give(t, 0, besra_build_binary(t->b, BESRA_BINARY_SLOPE, x, slopes));
}

static besra_value *times(besra_builder *b, besra_value *x, float factor) {
    return factor == 1 ? x : besra_build_with(b, BESRA_BINARY_MULTIPLY, x, factor);
}

static void power(caffe_translator *t) {
    besra_value *x = times(t->b, caffe_bottom(t, 0), besra_attr_real(&t->attrs, "scale", 1));
    float shift = besra_attr_real(&t->attrs, "shift", 0);
    float exponent = besra_attr_real(&t->attrs, "power", 1);
    if (shift != 0) x = besra_build_with(t->b, BESRA_BINARY_ADD, x, shift);
    caffe_give(t, 0, exponent == 1 ? x : besra_build_with(t->b, BESRA_BINARY_POWER, x, exponent));
}

/* ---- Batch norm, Scale and Bias */

enum { NORM_INPUT, NORM_SCALE, NORM_BIAS, NORM_MEAN, NORM_VARIANCE }; /* The op's inputs. */

static besra_value *all_of(besra_builder *b, float number, besra_shape shape) {
    return besra_build_fill(b, besra_build_scalar(b, BESRA_F32, number), shape);
}

/* The stored mean and variance are sums, and the third blob is their weight. */
static void batch_norm(caffe_translator *t) {
    besra_builder *b = t->b;
    besra_value *x = caffe_bottom(t, 0);
    BESRA_SUPPORT(b, besra_attr_int(&t->attrs, "use_global_stats", 1),
                  "takes its statistics from the batch; set `use_global_stats: true`");
    besra_attr(&t->attrs, "moving_average_fraction");
    besra_shape each = {1, {x->shape.dims[besra_checked_axis(b, BESRA_AXIS_C, x->shape.rank)]}};
    besra_value *mean = caffe_next_blob(t, each);
    besra_value *variance = caffe_next_blob(t, each);
    float weight = besra_constant_number(b, caffe_next_blob(t, (besra_shape){0}));
    float factor = weight == 0 ? 0 : 1 / weight;
    besra_batch_norm_attrs attrs = {.epsilon = besra_attr_real(&t->attrs, "eps", 1e-5f)};
    caffe_give(t, 0,
               BESRA_BUILD(b, batch_norm, &attrs, x, all_of(b, 1, each), all_of(b, 0, each),
                           times(b, mean, factor), times(b, variance, factor)));
}

/* From a blob or a second bottom, whose axes are those of the first from `axis` on. */
static besra_value *operand_for(caffe_translator *t, const besra_value *x, bool is_learnt) {
    int first = caffe_axis(t, x, "axis", 1);
    int64_t count = besra_attr_int32(&t->attrs, "num_axes", 1);
    if (count == -1) count = x->shape.rank - first;
    besra_value *given = t->layer->bottom_count > 1 ? caffe_bottom(t, 1) : NULL;
    if (given) count = given->shape.rank;
    BESRA_EXPECT(t->b, count >= 0 && first + count <= x->shape.rank,
                 "needs %lld axes from axis %d of its bottom of %s", (long long)count, first,
                 besra_shape_format(&x->shape).text);
    besra_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis < first || axis >= first + count) shape.dims[axis] = 1;
    return is_learnt || !given ? caffe_next_blob(t, shape)
                               : besra_build_reshape(t->b, given, shape);
}

/* A constant for each channel joins a batch norm before it, so that the map is passed over once. */
static besra_value *combine(besra_builder *b, int32_t kind, besra_value *x, besra_value *terms) {
    if (!besra_made_by(x, &besra_op_batch_norm) || !terms->constant ||
        terms->shape.dims[BESRA_AXIS_C] != x->shape.dims[BESRA_AXIS_C] ||
        besra_shape_count(&terms->shape) != x->shape.dims[BESRA_AXIS_C])
        return besra_build_binary(b, kind, x, terms);
    besra_value **in = x->producer->inputs;
    terms = besra_build_reshape(b, terms, in[NORM_BIAS]->shape);
    besra_value *scale = in[NORM_SCALE];
    if (kind == BESRA_BINARY_MULTIPLY) scale = besra_build_binary(b, kind, scale, terms);
    besra_value *bias = besra_build_binary(b, kind, in[NORM_BIAS], terms);
    return BESRA_BUILD(b, batch_norm, x->producer->attrs, in[NORM_INPUT], scale, bias,
                       in[NORM_MEAN], in[NORM_VARIANCE]);
}

static void scale_or_bias(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    x = combine(t->b, t->type->variant, x, operand_for(t, x, false));
    if (t->type->variant == BESRA_BINARY_MULTIPLY && besra_attr_int(&t->attrs, "bias_term", 0))
        x = combine(t->b, BESRA_BINARY_ADD, x, operand_for(t, x, true));
    caffe_give(t, 0, x);
}

/* ---- Eltwise */

static besra_value *relu_input(const besra_value *value) {
    if (!value || !besra_is_activation(value, BESRA_ACT_LEAKY)) return NULL;
    const besra_activation *f = value->producer->attrs;
    return f->a == 0 ? value->producer->inputs[0] : NULL;
}

static besra_value *scale_input(const besra_value *value, besra_value **factors) {
    if (!value || !besra_made_by(value, &besra_op_binary)) return NULL;
    const besra_binary_attrs *attrs = value->producer->attrs;
    *factors = value->producer->inputs[1];
    bool is_scale = attrs->kind == BESRA_BINARY_MULTIPLY && (*factors)->constant;
    return is_scale ? value->producer->inputs[0] : NULL;
}

/* Networks that were rewritten for TensorRT spell PReLU as relu(x) + outer * relu(inner * x), with
 * no inner factor above 0. NULL for any other sum. */
static besra_value *as_prelu(besra_builder *b, besra_value *positive, besra_value *negative) {
    besra_value *inner = NULL;
    besra_value *outer = NULL;
    besra_value *x = scale_input(relu_input(scale_input(negative, &outer)), &inner);
    if (!x || x != relu_input(positive)) return NULL;
    for (int64_t i = 0; i < besra_shape_count(&inner->shape); i++)
        if (((const float *)inner->constant)[i] > 0) return NULL;
    return besra_build_binary(b, BESRA_BINARY_SLOPE, x,
                              besra_build_binary(b, BESRA_BINARY_MULTIPLY, inner, outer));
}

static void eltwise(caffe_translator *t) {
    static const int32_t kinds[] = {BESRA_BINARY_ADD, BESRA_BINARY_MULTIPLY, BESRA_BINARY_MAXIMUM};
    int32_t kind = kinds[besra_attr_choice(&t->attrs, "operation", "SUM|PROD|MAX")];
    const besra_attribute *coefficients = besra_attr(&t->attrs, "coeff");
    besra_attr(&t->attrs, "stable_prod_grad");
    BESRA_EXPECT(t->b,
                 !coefficients ||
                     (kind == BESRA_BINARY_ADD && coefficients->count == t->layer->bottom_count),
                 "has `coeff`; expected a SUM, with one for each bottom");
    besra_value *result = NULL;
    for (int i = 0; i < t->layer->bottom_count; i++) {
        besra_value *x = times(t->b, caffe_bottom(t, i), coefficients ? coefficients->reals[i] : 1);
        if (!result) {
            result = x;
            continue;
        }
        BESRA_EXPECT(t->b, besra_shape_equal(&x->shape, &result->shape),
                     "has bottoms of %s and %s; expected equal shapes",
                     besra_shape_format(&result->shape).text, besra_shape_format(&x->shape).text);
        besra_value *whole = kind == BESRA_BINARY_ADD ? as_prelu(t->b, result, x) : NULL;
        result = whole ? whole : besra_build_binary(t->b, kind, result, x);
    }
    caffe_give(t, 0, result);
}

/* SENet's a * x + y. */
static void axpy(caffe_translator *t) {
    besra_value *factors = caffe_map_bottom(t, 0);
    besra_value *x =
        besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, caffe_map_bottom(t, 1), factors);
    caffe_give(t, 0, besra_build_binary(t->b, BESRA_BINARY_ADD, x, caffe_map_bottom(t, 2)));
}

/* ---- Along an axis */

static void softmax(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    besra_along_attrs attrs = {.axis = caffe_axis(t, x, "axis", 1)};
    caffe_give(t, 0, BESRA_BUILD(t->b, softmax, &attrs, x));
}

/* Caffe takes the mean square of a window, and ignores `k`. */
static besra_value *norm_within_channel(besra_builder *b, besra_value *x, int32_t size, float alpha,
                                        float beta) {
    besra_window_axis side = {
        .size = size, .stride = 1, .dilation = 1, .pad_before = size / 2, .pad_after = size / 2};
    besra_pool_layer mean = {.pool = {.kind = BESRA_POOL_AVERAGE, .window = {.y = side, .x = side}},
                             .counts_padding = true};
    besra_value *squares = besra_build_binary(b, BESRA_BINARY_MULTIPLY, x, x);
    besra_value *norm = besra_build_pool(b, squares, mean);
    norm = besra_build_with(b, BESRA_BINARY_MULTIPLY, norm, alpha);
    norm = besra_build_with(b, BESRA_BINARY_ADD, norm, 1);
    norm = besra_build_with(b, BESRA_BINARY_POWER, norm, beta);
    return besra_build_binary(b, BESRA_BINARY_DIVIDE, x, norm);
}

static void local_response_norm(caffe_translator *t) {
    bool is_within = besra_attr_choice(&t->attrs, "norm_region", "ACROSS_CHANNELS|WITHIN_CHANNEL");
    besra_lrn lrn = {.size = besra_attr_int32(&t->attrs, "local_size", 5)};
    BESRA_EXPECT(t->b, lrn.size % 2 == 1, "`local_size` is %lld; expected an odd number",
                 (long long)lrn.size);
    lrn.bias = besra_attr_real(&t->attrs, "k", 1);
    float alpha = besra_attr_real(&t->attrs, "alpha", 1);
    lrn.scale = alpha / (float)lrn.size;
    lrn.power = besra_attr_real(&t->attrs, "beta", 0.75f);
    besra_value *x = caffe_map_bottom(t, 0);
    caffe_give(t, 0,
               is_within ? norm_within_channel(t->b, x, (int32_t)lrn.size, alpha, lrn.power)
                         : besra_build_lrn(t->b, x, lrn));
}

/* SSD's L2 normalisation, with a learnt scale. */
static void normalise(caffe_translator *t) {
    enum { CHANNELS = 1 << BESRA_AXIS_C, SIDES = 1 << BESRA_AXIS_H | 1 << BESRA_AXIS_W };
    besra_builder *b = t->b;
    besra_value *x = caffe_map_bottom(t, 0);
    unsigned axes = besra_attr_int(&t->attrs, "across_spatial", 1) ? CHANNELS | SIDES : CHANNELS;
    besra_value *squares = besra_build_binary(b, BESRA_BINARY_MULTIPLY, x, x);
    besra_value *sum = besra_build_reduce_axes(b, squares, BESRA_BINARY_ADD, axes);
    sum = besra_build_with(b, BESRA_BINARY_ADD, sum, besra_attr_real(&t->attrs, "eps", 1e-10f));
    besra_value *length = besra_build_activate(b, sum, (besra_activation){.kind = BESRA_ACT_SQRT});
    besra_value *scales = caffe_channel_blob(t, x, besra_attr_int(&t->attrs, "channel_shared", 1));
    x = besra_build_binary(b, BESRA_BINARY_DIVIDE, x, length);
    caffe_give(t, 0, besra_build_binary(b, BESRA_BINARY_MULTIPLY, x, scales));
}

const caffe_layer_type caffe_math_layers[] = {
    {"ReLU", relu},
    {"PReLU", prelu},
    {"ReLU6", activation, BESRA_ACT_CLAMP},
    {"Clip", activation, BESRA_ACT_CLAMP},
    {"ELU", activation, BESRA_ACT_ELU},
    {"Sigmoid", activation, BESRA_ACT_SIGMOID},
    {"TanH", activation, BESRA_ACT_TANH},
    {"AbsVal", activation, BESRA_ACT_ABS},
    {"BNLL", activation, BESRA_ACT_SOFTPLUS},
    {"Power", power},
    {"BatchNorm", batch_norm},
    {"Scale", scale_or_bias, BESRA_BINARY_MULTIPLY},
    {"Bias", scale_or_bias, BESRA_BINARY_ADD},
    {"Eltwise", eltwise},
    {"Axpy", axpy},
    {"Softmax", softmax},
    {"LRN", local_response_norm},
    {"Normalize", normalise},
    {0},
};
