/* The operators that make constants, or give the same elements another shape or order. */
#include "import/onnx/ops.h"

static void identity(onnx_translator *t) {
    onnx_give(t, 0, onnx_input(t, 0));
    if (onnx_wants(t, 0)) t->slots[t->node->outputs[0]] = t->slots[t->node->inputs[0]];
}

static besra_value *broadcast(onnx_translator *t, besra_value *x, besra_shape shape) {
    besra_shape full = {BESRA_MAX(x->shape.rank, shape.rank)};
    for (int axis = 0, added = full.rank - shape.rank; axis < full.rank; axis++)
        full.dims[axis] = axis < added ? 1 : shape.dims[axis - added];
    return besra_build_broadcast(t->b, x, full);
}

static void dropout(onnx_translator *t) {
    besra_attr(&t->attrs, "ratio");
    besra_attr(&t->attrs, "seed");
    BESRA_SUPPORT(t->b, onnx_number(t, 2, 0) == 0,
                  "is in training mode; export the model in evaluation mode");
    identity(t);
    if (onnx_wants(t, 1))
        onnx_give(t, 1,
                  broadcast(t, besra_build_scalar(t->b, BESRA_BOOL, 1), onnx_input(t, 0)->shape));
}

static besra_value *stored(onnx_translator *t, const besra_attribute *attribute) {
    const onnx_constant *constant = attribute->tensor;
    BESRA_EXPECT(t->b, constant, "`%s` is no tensor", attribute->name);
    return besra_build_value(t->b, constant->type, constant->shape, constant->data);
}

static void constant(onnx_translator *t) {
    static const char *const names[] = {"value_float", "value_int", "value_floats", "value_ints"};
    const besra_attribute *attribute = besra_attr(&t->attrs, "value");
    if (attribute) onnx_give(t, 0, stored(t, attribute));
    for (int i = 0; i < 4; i++) {
        if (!(attribute = besra_attr(&t->attrs, names[i]))) continue;
        besra_value *list = i % 2 ? besra_build_ints(t->b, attribute->ints, attribute->count)
                                  : besra_build_reals(t->b, attribute->reals, attribute->count);
        onnx_give(t, 0, i < 2 ? besra_build_reshape(t->b, list, (besra_shape){0}) : list);
    }
}

static besra_shape shape_input(onnx_translator *t, int input) {
    onnx_input(t, input);
    return besra_checked_shape(t->b, onnx_ints(t, input, NULL));
}

static void constant_of_shape(onnx_translator *t) {
    const besra_attribute *attribute = besra_attr(&t->attrs, "value");
    besra_value *fill = attribute ? stored(t, attribute) : besra_build_scalar(t->b, BESRA_F32, 0);
    onnx_give(t, 0, besra_build_fill(t->b, fill, shape_input(t, 0)));
}

static void expand(onnx_translator *t) {
    onnx_give(t, 0, broadcast(t, onnx_input(t, 0), shape_input(t, 1)));
}

static void range(onnx_translator *t) {
    besra_type type = onnx_input(t, 0)->type;
    besra_attr(&t->attrs, "stash_type");
    onnx_give(t, 0,
              besra_build_range(t->b, type, onnx_number(t, 0, 0), onnx_number(t, 1, NAN),
                                onnx_number(t, 2, 0)));
}

static int64_t clamp_position(int64_t position, int64_t length, int64_t least, int64_t most) {
    if (position < 0) position += length;
    return BESRA_MIN(BESRA_MAX(position, least), most);
}

static void shape_of(onnx_translator *t) {
    const besra_shape *shape = &onnx_input(t, 0)->shape;
    int64_t start =
        clamp_position(besra_attr_int(&t->attrs, "start", 0), shape->rank, 0, shape->rank);
    int64_t end = clamp_position(besra_attr_int(&t->attrs, "end", shape->rank), shape->rank, start,
                                 shape->rank);
    onnx_give(t, 0, besra_build_ints(t->b, shape->dims + start, end - start));
}

static void size_of(onnx_translator *t) {
    int64_t count = besra_shape_count(&onnx_input(t, 0)->shape);
    onnx_give(t, 0, besra_build_reshape(t->b, besra_build_ints(t->b, &count, 1), (besra_shape){0}));
}

static void reshape(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    bool copies_zeros = !besra_attr_int(&t->attrs, "allowzero", 0);
    besra_shape shape = besra_resolved_shape(t->b, x, shape_input(t, 1), copies_zeros);
    onnx_give(t, 0, besra_build_reshape(t->b, x, shape));
}

static void flatten(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    int64_t given = besra_attr_int(&t->attrs, "axis", 1);
    int rank = x->shape.rank;
    onnx_give(
        t, 0,
        besra_build_flatten(t->b, x, given == rank ? rank : besra_checked_axis(t->b, given, rank)));
}

static void squeeze(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    unsigned axes = besra_checked_axes(t->b, onnx_ints(t, 1, "axes"), x->shape.rank);
    onnx_give(t, 0, besra_build_squeeze(t->b, x, axes ? axes : besra_unit_axes(x)));
}

static void unsqueeze(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    onnx_give(t, 0, besra_build_unsqueeze(t->b, x, onnx_ints(t, 1, "axes")));
}

static void transpose(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    besra_ints order = onnx_ints(t, -1, "perm");
    int rank = x->shape.rank;
    BESRA_EXPECT(t->b, !order.at || order.count == rank, "`perm` has %lld axes; expected %d",
                 (long long)order.count, rank);
    besra_transpose_attrs attrs = {{0}};
    for (int axis = 0; axis < rank; axis++)
        attrs.from_axis[axis] =
            order.at ? besra_checked_axis(t->b, order.at[axis], rank) : rank - 1 - axis;
    onnx_give(t, 0, besra_build_transpose(t->b, x, attrs));
}

static void concat(onnx_translator *t) {
    int axis = besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", 0),
                                  onnx_input(t, 0)->shape.rank);
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, t->node->input_count);
    for (int i = 0; i < t->node->input_count; i++) parts[i] = onnx_input(t, i);
    onnx_give(t, 0, besra_build_concat(t->b, parts, t->node->input_count, axis));
}

static void split(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    int axis = besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", 0), x->shape.rank),
        count = t->node->output_count;
    besra_ints lengths = onnx_ints(t, 1, "split");
    int64_t full = x->shape.dims[axis], start = 0;
    BESRA_EXPECT(t->b,
                 besra_attr_int(&t->attrs, "num_outputs", count) == count &&
                     (!lengths.at || lengths.count == count),
                 "has %d outputs; expected one for each part", count);
    for (int i = 0; i < count; i++) {
        int64_t length =
            lengths.at ? lengths.at[i] : BESRA_MIN(besra_ceil_div(full, count), full - start);
        BESRA_EXPECT(t->b, length >= 0 && length <= full - start,
                     "its parts do not fit an axis of %lld", (long long)full);
        onnx_give(t, i, besra_build_slice(t->b, x, axis, start, length));
        start += length;
    }
}

static void slice(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    besra_ints starts = onnx_ints(t, 1, "starts"), ends = onnx_ints(t, 2, "ends");
    besra_ints axes = onnx_ints(t, 3, "axes"), steps = onnx_ints(t, 4, NULL);
    BESRA_EXPECT(t->b,
                 ends.count == starts.count && (!axes.at || axes.count == starts.count) &&
                     (!steps.at || steps.count == starts.count),
                 "has %lld starts; expected as many ends, axes and steps", (long long)starts.count);
    for (int64_t i = 0; i < starts.count; i++) {
        int axis = besra_checked_axis(t->b, axes.at ? axes.at[i] : i, x->shape.rank);
        int64_t full = x->shape.dims[axis],
                step = steps.at ? BESRA_MAX(BESRA_MIN(steps.at[i], INT32_MAX), -INT32_MAX) : 1;
        BESRA_EXPECT(t->b, step != 0, "has a step of 0");
        int64_t most = step > 0 ? full : full - 1,
                start = clamp_position(starts.at[i], full, 0, most);
        int64_t distance = clamp_position(ends.at[i], full, -(step < 0), most) - start;
        int64_t length = BESRA_MAX(
            step > 0 ? besra_ceil_div(distance, step) : besra_ceil_div(-distance, -step), 0);
        x = step == 1 || length <= 1
                ? besra_build_slice(t->b, x, axis, start, length)
                : BESRA_BUILD(t->b, slice, (&(besra_slice_attrs){axis, start, length, step}), x);
    }
    onnx_give(t, 0, x);
}

/* Variant 1 moves depth to space, and 0 back. */
static void rearrange_blocks(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    const int64_t *dims = x->shape.dims;
    int64_t side = besra_attr_int(&t->attrs, "blocksize", 0);
    bool to_space = t->op->variant,
         channels_first = besra_attr_choice(&t->attrs, "mode", "DCR|CRD");
    BESRA_EXPECT(t->b, x->shape.rank == 4 && side >= 1 && side <= INT16_MAX,
                 "has blocks of %lld for %s; expected a map and a size from 1", (long long)side,
                 besra_shape_format(&x->shape).text);
    int64_t n = dims[0], c = to_space ? dims[1] / (side * side) : dims[1];
    int64_t h = to_space ? dims[2] : dims[2] / side, w = to_space ? dims[3] : dims[3] / side;
    besra_shape deep = channels_first ? (besra_shape){6, {n, c, side, side, h, w}}
                                      : (besra_shape){6, {n, side, side, c, h, w}};
    static const besra_transpose_attrs orders[2][2] = {
        {{{0, 3, 5, 1, 2, 4}}, {{0, 1, 3, 5, 2, 4}}}, {{{0, 3, 4, 1, 5, 2}}, {{0, 1, 4, 2, 5, 3}}}};
    x = besra_build_reshape(t->b, x, to_space ? deep : (besra_shape){6, {n, c, h, side, w, side}});
    x = besra_build_transpose(t->b, x, orders[to_space][channels_first]);
    onnx_give(t, 0,
              besra_build_reshape(t->b, x,
                                  to_space ? (besra_shape){4, {n, c, h * side, w * side}}
                                           : (besra_shape){4, {n, c * side * side, h, w}}));
}

const onnx_operator onnx_shape_operators[] = {
    {"Identity", identity},
    {"Dropout", dropout, .constant_inputs = ONNX_INPUT(2), .limits = "Not in training mode"},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape, .shape_inputs = ONNX_INPUT(0)},
    {"Range", range, .shape_inputs = ONNX_INPUTS(0, 2)},
    {"Shape", shape_of},
    {"Size", size_of},
    {"Expand", expand, .shape_inputs = ONNX_INPUT(1)},
    {"Reshape", reshape, .shape_inputs = ONNX_INPUT(1)},
    {"Flatten", flatten},
    {"Squeeze", squeeze, .shape_inputs = ONNX_INPUT(1)},
    {"Unsqueeze", unsqueeze, .shape_inputs = ONNX_INPUT(1)},
    {"Transpose", transpose},
    {"Concat", concat},
    {"Split", split, .shape_inputs = ONNX_INPUT(1)},
    {"Slice", slice, .shape_inputs = ONNX_INPUTS(1, 4)},
    {"DepthToSpace", rearrange_blocks, 1},
    {"SpaceToDepth", rearrange_blocks},
    {0},
};
