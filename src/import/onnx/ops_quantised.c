/* Quantised models, computed in float. An activation that is quantised and then dequantised is only
 * clamped to the range of its type, since exporters leave ReLU to that. */
#include "graph/recipes_layers.h"
#include "import/onnx/ops.h"

static besra_value *real(onnx_translator *t, besra_value *x) {
    return besra_build_cast(t->b, x, BESRA_F32);
}

static bool same_number(const besra_value *a, const besra_value *b) {
    if (!a || !b) return a == b;
    return a->constant && b->constant && besra_shape_count(&a->shape) == 1 &&
           besra_shape_count(&b->shape) == 1 &&
           besra_get_real(a->constant, a->type, 0) == besra_get_real(b->constant, b->type, 0);
}

/* The node's input less the zero point, which is its input `zero`. */
static besra_value *centred(onnx_translator *t, int input, int zero, int axis) {
    besra_value *x = real(t, onnx_input(t, input)), *point = onnx_optional(t, zero);
    if (!point || same_number(point, besra_build_scalar(t->b, BESRA_F32, 0))) return x;
    return besra_build_binary(t->b, BESRA_BINARY_SUBTRACT, x,
                              onnx_along(t, real(t, point), x, axis));
}

besra_value *onnx_dequantised(onnx_translator *t, int input, int axis) {
    besra_value *scale = onnx_real_input(t, input + 1, 0), *x = onnx_input(t, input);
    const onnx_slot *slot = &t->slots[t->node->inputs[input]];
    if (slot->real && same_number(slot->scale, scale) &&
        same_number(slot->zero, onnx_optional(t, input + 2)))
        return slot->real;
    besra_value *reals =
        besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, centred(t, input, input + 2, axis),
                           onnx_along(t, scale, x, axis));
    if (reals->constant && same_number(scale, scale))
        reals->stated.scale = fabsf(besra_get_real(scale->constant, scale->type, 0));
    return reals;
}

void onnx_give_quantised(onnx_translator *t, besra_value *x, besra_value *scale, besra_value *zero,
                         besra_type type, int axis) {
    BESRA_SUPPORT(t->b, type == BESRA_U8 || type == BESRA_I8,
                  "quantises to another type than INT8 or UINT8; expected one of those");
    float least = type == BESRA_U8 ? 0 : -128, most = least + 255;
    besra_value *steps =
        besra_build_binary(t->b, BESRA_BINARY_DIVIDE, x, onnx_along(t, scale, x, axis));
    steps = besra_build_activate(t->b, steps, (besra_activation){BESRA_ACT_ROUND});
    if (zero)
        steps = besra_build_binary(t->b, BESRA_BINARY_ADD, steps,
                                   onnx_along(t, real(t, zero), x, axis));
    onnx_give(t, 0,
              besra_build_cast(t->b,
                               besra_build_activate(
                                   t->b, steps, (besra_activation){BESRA_ACT_CLAMP, least, most}),
                               type));
    if (x->constant || !onnx_wants(t, 0) || !same_number(scale, scale) || !same_number(zero, zero))
        return;
    float step = besra_get_real(scale->constant, scale->type, 0),
          point = zero ? besra_get_real(zero->constant, zero->type, 0) : 0;
    if (!(step > 0 && point >= least && point <= most)) return;
    onnx_slot *slot = &t->slots[t->node->outputs[0]];
    besra_deletions deletions = t->file->tensors[t->node->outputs[0]].deletions;
    besra_activation clamp = {BESRA_ACT_CLAMP, (least - point) * step, (most - point) * step};
    /* ONNX Runtime gives these to a tensor that was always 0, such as a deleted ReLU's that never
     * fired. Only rounding then hides what the ReLU cut off. */
    if (deletions.count && step == 1 && point == 0) clamp.a = 0;
    slot->real = besra_build_activate(t->b, x, clamp);
    slot->real->stated =
        (besra_quantisation){.scale = step, .zero_point = (int32_t)(point - least) + INT8_MIN};
    slot->real->deletions = deletions;
    slot->scale = scale;
    slot->zero = zero;
}

static int read_axis(onnx_translator *t) {
    BESRA_SUPPORT(t->b, besra_attr_int(&t->attrs, "block_size", 0) == 0,
                  "is quantised in blocks; expected a scale for the tensor or for each channel");
    int64_t axis = besra_attr_int(&t->attrs, "axis", 1);
    return (int)BESRA_MAX(BESRA_MIN(axis, BESRA_MAX_RANK), -BESRA_MAX_RANK - 1);
}

static void quantise(onnx_translator *t) {
    besra_value *zero = onnx_optional(t, 2);
    int64_t asked = besra_attr_int(&t->attrs, "output_dtype", 0);
    besra_attr(&t->attrs, "saturate"); /* It concerns only real types of 8 bits. */
    onnx_give_quantised(t, real(t, onnx_input(t, 0)), onnx_real_input(t, 1, 0), zero,
                        zero    ? zero->type
                        : asked ? onnx_inner_type(t->b, asked)
                                : BESRA_U8,
                        read_axis(t));
}

static void dequantise(onnx_translator *t) {
    besra_attr(&t->attrs, "output_dtype");
    onnx_give(t, 0, onnx_dequantised(t, 0, read_axis(t)));
}

static besra_value *extreme(onnx_translator *t, besra_value *x, int32_t kind) {
    besra_value *all =
        besra_build_reshape(t->b, x, (besra_shape){1, {besra_shape_count(&x->shape)}});
    return besra_build_reshape(
        t->b, besra_build_with(t->b, kind, besra_build_reduce(t->b, all, kind, 0), 0),
        (besra_shape){0});
}

/* Where only products read it, the tensor stays as it is, with a scale of 1 and a zero point of 0.
 */
static void quantise_dynamically(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 0), *scale = besra_build_scalar(t->b, BESRA_F32, 1),
                *zero = besra_build_scalar(t->b, BESRA_U8, 0);
    const onnx_tensor *result = onnx_wants(t, 0) ? &t->file->tensors[t->node->outputs[0]] : NULL;
    if (result && result->feeds_integer_product && !result->feeds_other_node) {
        onnx_give(t, 0, x);
    } else {
        besra_value *least = extreme(t, x, BESRA_BINARY_MINIMUM);
        besra_value *range = besra_build_binary(t->b, BESRA_BINARY_SUBTRACT,
                                                extreme(t, x, BESRA_BINARY_MAXIMUM), least);
        scale =
            BESRA_BUILD(t->b, select, NULL, besra_build_with(t->b, BESRA_BINARY_EQUAL, range, 0),
                        scale, besra_build_with(t->b, BESRA_BINARY_DIVIDE, range, 255));
        zero = besra_build_with(t->b, BESRA_BINARY_MULTIPLY,
                                besra_build_binary(t->b, BESRA_BINARY_DIVIDE, least, scale), -1);
        zero = besra_build_cast(
            t->b, besra_build_activate(t->b, zero, (besra_activation){BESRA_ACT_ROUND}), BESRA_U8);
        onnx_give_quantised(t, x, scale, zero, BESRA_U8, 0);
    }
    onnx_give(t, 1, scale);
    onnx_give(t, 2, zero);
}

/* Variant 1 is a convolution. */
static besra_value *product(onnx_translator *t, besra_value *x, besra_value *y, besra_value *bias) {
    return t->op->variant ? onnx_convolve(t, x, y, bias) : besra_build_matmul(t->b, x, y, NULL);
}

static void integer_product(onnx_translator *t) {
    besra_value *sums =
        product(t, centred(t, 0, 2, -2), centred(t, 1, 3, t->op->variant ? 0 : -1), NULL);
    onnx_give(t, 0,
              onnx_input(t, 0)->type == BESRA_F32
                  ? sums
                  : besra_build_cast(
                        t->b, besra_build_activate(t->b, sums, (besra_activation){BESRA_ACT_ROUND}),
                        BESRA_I32));
}

static void linear_product(onnx_translator *t) {
    besra_value *bias = onnx_optional(t, 8), *zero = onnx_input(t, 7);
    if (bias) {
        besra_value *scale =
            besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, onnx_input(t, 1), onnx_input(t, 4));
        bias = besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, real(t, bias), scale);
    }
    besra_value *sums = product(t, onnx_dequantised(t, 0, -2),
                                onnx_dequantised(t, 3, t->op->variant ? 0 : -1), bias);
    onnx_give_quantised(t, sums, onnx_real_input(t, 6, 0), zero, zero->type, -2);
}

const onnx_operator onnx_quantised_operators[] = {
    {"QuantizeLinear", quantise, .limits = "8 bits; not in blocks", .is_plugin = true},
    {"DequantizeLinear", dequantise, .limits = "Not in blocks", .is_plugin = true},
    {"DynamicQuantizeLinear", quantise_dynamically},
    {"ConvInteger", integer_product, 1, .constant_inputs = ONNX_INPUT(1) | ONNX_INPUT(3),
     .limits = "One or two spatial axes"},
    {"MatMulInteger", integer_product},
    {"QLinearConv", linear_product, 1, .constant_inputs = ONNX_INPUTS(1, 8),
     .limits = "One or two spatial axes"},
    {"QLinearMatMul", linear_product},
    {0},
};
