/* The operators of the com.microsoft domain that ONNX Runtime writes when it optimises or quantises
 * a model, as its docs/ContribOperators.md defines them. Each wraps a standard operator. */
#include "import/onnx/ops.h"

/* Translates the node as the standard operator would, on these operands, and returns the result. */
static besra_value *as_standard(onnx_translator *t, const char *name, besra_value **operands,
                                int count) {
    static const onnx_operator *const lists[] = {onnx_math_operators, onnx_window_operators,
                                                 onnx_norm_operators, onnx_shape_operators};
    const onnx_operator *own_op = t->op;
    const onnx_node *own_node = t->node;
    BESRA_EXPECT(t->b, onnx_wants(t, 0), "has no output");
    for (size_t i = 0; i < BESRA_COUNT(lists); i++)
        for (const onnx_operator *op = lists[i]; op->name; op++)
            if (strcmp(op->name, name) == 0) t->op = op;
    /* A failure leaves this function, and then names the node. */
    onnx_node *inner = BESRA_BUILD_NEW(t->b, onnx_node, 1);
    *inner = *own_node;
    inner->input_count = count;
    inner->output_count = 1;
    inner->inputs = BESRA_BUILD_NEW(t->b, int32_t, count);
    t->node = inner;
    t->operands = operands;
    t->op->translate(t);
    t->operands = NULL;
    t->node = own_node;
    t->op = own_op;
    return t->slots[own_node->outputs[0]].value;
}

/* ---- Fused layers */

static besra_value *activate(onnx_translator *t, besra_value *x, const float *parameters,
                             int64_t parameter_count) {
    static const struct {
        int32_t kind;
        int parameter_count;
    } kinds[] = {{BESRA_ACT_LEAKY, 0},     {BESRA_ACT_LEAKY, 1}, {BESRA_ACT_SIGMOID, 0},
                 {BESRA_ACT_TANH, 0},      {BESRA_ACT_CLAMP, 2}, {BESRA_ACT_HARD_SIGMOID, 2},
                 {BESRA_ACT_HARD_SWISH, 0}};
    if (!besra_attr(&t->attrs, "activation")) return x;
    int choice = besra_attr_choice(&t->attrs, "activation",
                                   "Relu|LeakyRelu|Sigmoid|Tanh|Clip|HardSigmoid|HardSwish");
    int32_t kind = kinds[choice].kind;
    int needed = kinds[choice].parameter_count;
    BESRA_EXPECT(t->b, parameter_count >= needed, "its activation has %lld parameters; expected %d",
                 (long long)parameter_count, needed);
    float first = needed >= 1 ? parameters[0] : (float)(kind == BESRA_ACT_TANH);
    float second = needed >= 2 ? parameters[1] : 0;
    if (kind == BESRA_ACT_LEAKY && !(first >= 0 && first <= 1))
        return besra_build_with(t->b, BESRA_BINARY_SLOPE, x, first);
    if (kind == BESRA_ACT_CLAMP) first = fminf(first, second);
    return besra_build_activate(t->b, x, (besra_activation){kind, first, second});
}

/* The fourth input is added before the activation. */
static void fused_conv(onnx_translator *t) {
    besra_value *y =
        onnx_convolve(t, onnx_real_input(t, 0, 0), onnx_real_input(t, 1, 0), onnx_optional(t, 2));
    besra_value *residual = onnx_optional(t, 3);
    if (residual) y = besra_build_binary(t->b, BESRA_BINARY_ADD, y, residual);
    const besra_attribute *parameters = besra_attr(&t->attrs, "activation_params");
    onnx_give(t, 0,
              parameters ? activate(t, y, parameters->reals, parameters->count)
                         : activate(t, y, NULL, 0));
}

static void fused_gemm(onnx_translator *t) {
    besra_value *operands[] = {onnx_input(t, 0), onnx_input(t, 1), onnx_optional(t, 2)};
    const float parameters[] = {besra_attr_real(&t->attrs, "activation_alpha", 0),
                                besra_attr_real(&t->attrs, "activation_beta", 0)};
    onnx_give(t, 0, activate(t, as_standard(t, "Gemm", operands, 3), parameters, 2));
}

static void fused_matmul(onnx_translator *t) {
    BESRA_SUPPORT(t->b,
                  !besra_attr_int(&t->attrs, "transBatchA", 0) &&
                      !besra_attr_int(&t->attrs, "transBatchB", 0),
                  "transposes its batch; save the model with the basic level of optimisation");
    besra_value *operands[] = {onnx_input(t, 0), onnx_input(t, 1)};
    as_standard(t, "Gemm", operands, 2);
}

static void quick_gelu(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 0);
    float alpha = besra_attr_real(&t->attrs, "alpha", 1.702f);
    besra_value *gate = alpha == 1 ? x : besra_build_with(t->b, BESRA_BINARY_MULTIPLY, x, alpha);
    gate = besra_build_activate(t->b, gate, (besra_activation){BESRA_ACT_SIGMOID});
    onnx_give(t, 0, besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, x, gate));
}

static void biased_gelu(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 0);
    besra_value *bias = onnx_optional(t, 1);
    if (bias) x = besra_build_binary(t->b, BESRA_BINARY_ADD, x, bias);
    onnx_give(t, 0, besra_build_activate(t->b, x, (besra_activation){t->op->variant}));
}

static void skip_layer_norm(onnx_translator *t) {
    enum { X, SKIP, SCALE, SHIFT, BIAS, SUM_OUTPUT = 3 };
    BESRA_EXPECT(t->b, besra_attr(&t->attrs, "epsilon"), "lacks the attribute `epsilon`");
    besra_value *sum = onnx_real_input(t, X, 1);
    besra_value *bias = onnx_optional(t, BIAS);
    if (bias) sum = besra_build_binary(t->b, BESRA_BINARY_ADD, sum, bias);
    sum = besra_build_binary(t->b, BESRA_BINARY_ADD, sum, onnx_input(t, SKIP));
    besra_value *operands[] = {sum, onnx_input(t, SCALE), onnx_optional(t, SHIFT)};
    as_standard(t, "LayerNormalization", operands, 3);
    onnx_give(t, SUM_OUTPUT, sum);
}

/* ---- The QOperator format. A quantised input is three: the tensor, its scale and its zero point.
 */

enum { TRIPLE = 3 };

static void give_requantised(onnx_translator *t, besra_value *y, int scale_input,
                             besra_type usual) {
    besra_value *zero = onnx_optional(t, scale_input + 1);
    onnx_give_quantised(t, y, onnx_real_input(t, scale_input, 0), zero, zero ? zero->type : usual,
                        0);
}

/* The variant is the number of operands. The output's scale follows them. */
static void quantised_layer(onnx_translator *t) {
    int count = t->op->variant;
    besra_value *operands[2];
    for (int i = 0; i < count; i++) operands[i] = onnx_dequantised(t, TRIPLE * i, 0);
    BESRA_SUPPORT(t->b, !besra_attr_int(&t->attrs, "channels_last", 0),
                  "was optimised for one CPU; use the file that the quantiser wrote");
    besra_attr(&t->attrs, "opset"); /* QLinearSoftmax repeats the file's. */
    besra_value *y = as_standard(t, t->op->name + strlen("QLinear"), operands, count);
    give_requantised(t, y, TRIPLE * count, onnx_input(t, 0)->type);
}

/* The output's scale and zero point come first. */
static void quantised_concat(onnx_translator *t) {
    enum { FIRST_PART = 2 };
    int count = (t->node->input_count - FIRST_PART) / TRIPLE;
    BESRA_EXPECT(t->b, count >= 1 && t->node->input_count == FIRST_PART + TRIPLE * count,
                 "has %d inputs; expected two, and three for each part", t->node->input_count);
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, count);
    for (int i = 0; i < count; i++) parts[i] = onnx_dequantised(t, FIRST_PART + TRIPLE * i, 0);
    give_requantised(t, as_standard(t, "Concat", parts, count), 0, onnx_input(t, FIRST_PART)->type);
}

static void quantised_gemm(onnx_translator *t) {
    enum { A = 0, A_SCALE = 1, B = 3, B_SCALE = 4, BIAS = 6, Y_SCALE = 7 };
    int column_axis = besra_attr_int(&t->attrs, "transB", 0) ? 0 : 1;
    besra_value *bias = onnx_optional(t, BIAS);
    if (bias) {
        /* The bias is in the units of the integer product, which alpha scales too. */
        besra_value *scale = besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, onnx_input(t, A_SCALE),
                                                onnx_input(t, B_SCALE));
        scale = besra_build_with(t->b, BESRA_BINARY_MULTIPLY, scale,
                                 besra_attr_real(&t->attrs, "alpha", 1));
        bias = besra_build_binary(t->b, BESRA_BINARY_MULTIPLY,
                                  besra_build_cast(t->b, bias, BESRA_F32), scale);
    }
    besra_value *operands[] = {onnx_dequantised(t, A, 0), onnx_dequantised(t, B, column_axis),
                               bias};
    besra_value *y = as_standard(t, "Gemm", operands, 3);
    if (onnx_optional(t, Y_SCALE)) give_requantised(t, y, Y_SCALE, onnx_input(t, A)->type);
}

#define RUNTIME .is_plugin = true, .limits = "ONNX Runtime's"

const onnx_operator onnx_runtime_operators[] = {
    {"FusedConv", fused_conv, .constant_inputs = ONNX_INPUTS(1, 2), RUNTIME},
    {"FusedGemm", fused_gemm, RUNTIME},
    {"FusedMatMul", fused_matmul, RUNTIME},
    {"QuickGelu", quick_gelu, RUNTIME},
    {"BiasGelu", biased_gelu, BESRA_ACT_GELU, RUNTIME},
    {"FastGelu", biased_gelu, BESRA_ACT_GELU_TANH, RUNTIME},
    {"SkipLayerNormalization", skip_layer_norm, RUNTIME},
    {"QLinearAdd", quantised_layer, 2, RUNTIME},
    {"QLinearMul", quantised_layer, 2, RUNTIME},
    {"QLinearSigmoid", quantised_layer, 1, RUNTIME},
    {"QLinearLeakyRelu", quantised_layer, 1, RUNTIME},
    {"QLinearSoftmax", quantised_layer, 1, RUNTIME},
    {"QLinearAveragePool", quantised_layer, 1, RUNTIME},
    {"QLinearGlobalAveragePool", quantised_layer, 1, RUNTIME},
    {"QLinearConcat", quantised_concat, RUNTIME},
    {"QGemm", quantised_gemm, RUNTIME},
    {0},
};
