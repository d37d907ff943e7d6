/* Arithmetic on single elements, and reductions. */
#include "import/onnx/ops.h"

enum { SWAPPED = 1 << 8 };

static void binary(onnx_translator *t) {
    bool swaps = t->op->variant & SWAPPED;
    onnx_give(t, 0,
              besra_build_binary(t->b, t->op->variant & ~SWAPPED, onnx_input(t, swaps),
                                 onnx_input(t, !swaps)));
}

static void modulo(onnx_translator *t) {
    int32_t kind =
        besra_attr_int(&t->attrs, "fmod", 0) ? BESRA_BINARY_REMAINDER : BESRA_BINARY_MODULO;
    onnx_give(t, 0, besra_build_binary(t->b, kind, onnx_input(t, 0), onnx_input(t, 1)));
}

static void combine_all(onnx_translator *t) {
    bool averages = t->op->variant == BESRA_REDUCE_MEAN;
    besra_value *x = onnx_input(t, 0);
    for (int i = 1; i < t->node->input_count; i++)
        x = besra_build_binary(t->b, averages ? BESRA_BINARY_ADD : t->op->variant, x,
                               onnx_input(t, i));
    onnx_give(t, 0,
              averages ? besra_build_with(t->b, BESRA_BINARY_DIVIDE, x, (float)t->node->input_count)
                       : x);
}

/* Not takes one input, IsNaN compares one with itself, and Xor two. */
static void differ(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    if (t->op->variant >= 0)
        x = besra_build_binary(t->b, BESRA_BINARY_EQUAL, x, onnx_input(t, t->op->variant));
    onnx_give(t, 0, besra_build_with(t->b, BESRA_BINARY_EQUAL, x, 0));
}

static void negate(onnx_translator *t) {
    onnx_give(t, 0, besra_build_with(t->b, BESRA_BINARY_MULTIPLY, onnx_input(t, 0), -1));
}

static void invert(onnx_translator *t) {
    onnx_give(t, 0,
              besra_build_binary(t->b, BESRA_BINARY_DIVIDE, besra_build_scalar(t->b, BESRA_F32, 1),
                                 onnx_real_input(t, 0, 0)));
}

static void where(onnx_translator *t) {
    onnx_give(t, 0, besra_build_select(t->b, onnx_input(t, 0), onnx_input(t, 1), onnx_input(t, 2)));
}

static void activate(onnx_translator *t, besra_activation f) {
    onnx_give(t, 0, besra_build_activate(t->b, onnx_real_input(t, 0, 0), f));
}

static void function(onnx_translator *t) {
    int32_t kind = t->op->variant;
    besra_value *x = onnx_input(t, 0);
    if (kind == BESRA_ACT_ABS && x->type != BESRA_F32 && x->type != BESRA_U8)
        onnx_give(
            t, 0,
            besra_build_binary(t->b, BESRA_BINARY_SLOPE, x, besra_build_scalar(t->b, x->type, -1)));
    else if (kind == BESRA_ACT_LEAKY && x->type != BESRA_F32)
        onnx_give(t, 0, besra_build_with(t->b, BESRA_BINARY_MAXIMUM, x, 0));
    else
        onnx_give(t, 0,
                  besra_build_activate(t->b, x,
                                       (besra_activation){kind, (float)(kind == BESRA_ACT_TANH)}));
}

static void leaky(onnx_translator *t) {
    float slope = besra_attr_real(&t->attrs, "alpha", 0.01f);
    if (slope >= 0 && slope <= 1)
        activate(t, (besra_activation){BESRA_ACT_LEAKY, slope});
    else
        onnx_give(t, 0, besra_build_with(t->b, BESRA_BINARY_SLOPE, onnx_input(t, 0), slope));
}

static void elu(onnx_translator *t) {
    activate(t, (besra_activation){BESRA_ACT_ELU, besra_attr_real(&t->attrs, "alpha", 1), 1});
}

static void selu(onnx_translator *t) {
    activate(t, (besra_activation){BESRA_ACT_ELU, besra_attr_real(&t->attrs, "alpha", 1.67326319f),
                                   besra_attr_real(&t->attrs, "gamma", 1.05070102f)});
}

static void hard_sigmoid(onnx_translator *t) {
    activate(t,
             (besra_activation){BESRA_ACT_HARD_SIGMOID, besra_attr_real(&t->attrs, "alpha", 0.2f),
                                besra_attr_real(&t->attrs, "beta", 0.5f)});
}

static void gelu(onnx_translator *t) {
    activate(t, (besra_activation){besra_attr_choice(&t->attrs, "approximate", "none|tanh")
                                       ? BESRA_ACT_GELU_TANH
                                       : BESRA_ACT_GELU});
}

static void swish(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 0);
    float alpha = besra_attr_real(&t->attrs, "alpha", 1);
    besra_value *gate = besra_build_activate(
        t->b, alpha == 1 ? x : besra_build_with(t->b, BESRA_BINARY_MULTIPLY, x, alpha),
        (besra_activation){BESRA_ACT_SIGMOID});
    onnx_give(t, 0, besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, x, gate));
}

static void clip(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0), *low = onnx_optional(t, 1), *high = onnx_optional(t, 2);
    if (x->type == BESRA_F32 && (!low || low->constant) && (!high || high->constant)) {
        float most = (float)onnx_number(t, 2, besra_attr_real(&t->attrs, "max", INFINITY));
        float least = (float)onnx_number(t, 1, besra_attr_real(&t->attrs, "min", -INFINITY));
        activate(t, (besra_activation){BESRA_ACT_CLAMP, BESRA_MIN(least, most), most});
        return;
    }
    if (low) x = besra_build_binary(t->b, BESRA_BINARY_MAXIMUM, x, low);
    onnx_give(t, 0, high ? besra_build_binary(t->b, BESRA_BINARY_MINIMUM, x, high) : x);
}

static void cast(onnx_translator *t) {
    /* These concern only types of 8 bits and fewer. */
    besra_attr(&t->attrs, "saturate");
    besra_attr(&t->attrs, "round_mode");
    besra_type type = t->op->variant ? onnx_input(t, 1)->type
                                     : onnx_inner_type(t->b, besra_attr_int(&t->attrs, "to", 0));
    onnx_give(t, 0, besra_build_cast(t->b, onnx_input(t, 0), type));
}

enum { OF_SQUARES = 1 << 8, OF_SIZES = 1 << 9, THEN_ROOT = 1 << 10, KIND = OF_SQUARES - 1 };

static void give_reduced(onnx_translator *t, besra_value *reduced, unsigned axes) {
    bool keeps = besra_attr_int(&t->attrs, "keepdims", 1);
    onnx_give(t, 0, keeps ? reduced : besra_build_squeeze(t->b, reduced, axes));
}

static void reduce(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    int rank = x->shape.rank;
    int variant = t->op->variant;
    unsigned axes = besra_checked_axes(t->b, onnx_ints(t, 1, "axes"), rank);
    if (!besra_attr_int(&t->attrs, "noop_with_empty_axes", 0) && !axes) axes = (1u << rank) - 1;
    if (variant & OF_SQUARES) x = besra_build_binary(t->b, BESRA_BINARY_MULTIPLY, x, x);
    if (variant & OF_SIZES) x = besra_build_activate(t->b, x, (besra_activation){BESRA_ACT_ABS});
    x = besra_build_reduce_axes(t->b, x, variant & KIND, axes);
    if (variant & THEN_ROOT) x = besra_build_activate(t->b, x, (besra_activation){BESRA_ACT_SQRT});
    give_reduced(t, x, axes);
}

static void find_extreme(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    int axis = besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", 0), x->shape.rank);
    int64_t last = x->shape.dims[axis] - 1;
    bool from_end = besra_attr_int(&t->attrs, "select_last_index", 0);
    if (from_end) x = BESRA_BUILD(t->b, slice, (&(besra_slice_attrs){axis, last, last + 1, -1}), x);
    besra_value *found = besra_build_reduce(t->b, x, t->op->variant, axis);
    if (from_end)
        found = besra_build_binary(t->b, BESRA_BINARY_SUBTRACT, besra_build_ints(t->b, &last, 1),
                                   found);
    give_reduced(t, found, 1u << axis);
}

const onnx_operator onnx_math_operators[] = {
    {"Add", binary, BESRA_BINARY_ADD},
    {"Sub", binary, BESRA_BINARY_SUBTRACT},
    {"Mul", binary, BESRA_BINARY_MULTIPLY},
    {"Div", binary, BESRA_BINARY_DIVIDE},
    {"Pow", binary, BESRA_BINARY_POWER},
    {"Mod", modulo},
    {"PRelu", binary, BESRA_BINARY_SLOPE},
    {"Equal", binary, BESRA_BINARY_EQUAL},
    {"Less", binary, BESRA_BINARY_LESS},
    {"LessOrEqual", binary, BESRA_BINARY_AT_MOST},
    {"Greater", binary, BESRA_BINARY_LESS | SWAPPED},
    {"GreaterOrEqual", binary, BESRA_BINARY_AT_MOST | SWAPPED},
    {"And", binary, BESRA_BINARY_MINIMUM},
    {"Or", binary, BESRA_BINARY_MAXIMUM},
    {"Xor", differ, 1},
    {"Not", differ, -1},
    {"IsNaN", differ},
    {"Min", combine_all, BESRA_BINARY_MINIMUM},
    {"Max", combine_all, BESRA_BINARY_MAXIMUM},
    {"Sum", combine_all, BESRA_BINARY_ADD},
    {"Mean", combine_all, BESRA_REDUCE_MEAN},
    {"Where", where},
    {"Neg", negate},
    {"Reciprocal", invert},
    {"Abs", function, BESRA_ACT_ABS},
    {"Sign", function, BESRA_ACT_SIGN},
    {"Floor", function, BESRA_ACT_FLOOR},
    {"Ceil", function, BESRA_ACT_CEIL},
    {"Round", function, BESRA_ACT_ROUND},
    {"Sqrt", function, BESRA_ACT_SQRT},
    {"Exp", function, BESRA_ACT_EXP},
    {"Log", function, BESRA_ACT_LOG},
    {"Erf", function, BESRA_ACT_ERF},
    {"Sin", function, BESRA_ACT_SIN},
    {"Cos", function, BESRA_ACT_COS},
    {"Tanh", function, BESRA_ACT_TANH},
    {"Sigmoid", function, BESRA_ACT_SIGMOID},
    {"Relu", function, BESRA_ACT_LEAKY},
    {"HardSwish", function, BESRA_ACT_HARD_SWISH},
    {"Mish", function, BESRA_ACT_MISH},
    {"Softplus", function, BESRA_ACT_SOFTPLUS},
    {"LeakyRelu", leaky},
    {"Elu", elu},
    {"Selu", selu},
    {"HardSigmoid", hard_sigmoid},
    {"Gelu", gelu, .is_plugin = true},
    {"Swish", swish},
    {"Clip", clip},
    {"Cast", cast, .limits = "A cast between real types does not round"},
    {"CastLike", cast, 1},
    {"ReduceSum", reduce, BESRA_BINARY_ADD, .shape_inputs = ONNX_INPUT(1)},
    {"ReduceMean", reduce, BESRA_REDUCE_MEAN, .shape_inputs = ONNX_INPUT(1)},
    {"ReduceProd", reduce, BESRA_BINARY_MULTIPLY, .shape_inputs = ONNX_INPUT(1)},
    {"ReduceMin", reduce, BESRA_BINARY_MINIMUM, .shape_inputs = ONNX_INPUT(1)},
    {"ReduceMax", reduce, BESRA_BINARY_MAXIMUM, .shape_inputs = ONNX_INPUT(1)},
    {"ReduceL1", reduce, BESRA_BINARY_ADD | OF_SIZES, .shape_inputs = ONNX_INPUT(1)},
    {"ReduceL2", reduce, BESRA_BINARY_ADD | OF_SQUARES | THEN_ROOT, .shape_inputs = ONNX_INPUT(1)},
    {"ReduceSumSquare", reduce, BESRA_BINARY_ADD | OF_SQUARES, .shape_inputs = ONNX_INPUT(1)},
    {"ArgMax", find_extreme, BESRA_REDUCE_FIRST_LARGEST},
    {"ArgMin", find_extreme, BESRA_REDUCE_FIRST_LEAST},
    {0},
};
