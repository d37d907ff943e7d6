/* The operators that make constants, or give the same elements another shape or order. */
#include "import/onnx/translate.h"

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
    onnx_attribute_of(t, "ratio");
    onnx_attribute_of(t, "seed");
    ONNX_SUPPORT(t, onnx_number(t, 2, 0) == 0,
                 "is in training mode; export the model in evaluation mode");
    identity(t);
    if (onnx_wants(t, 1))
        onnx_give(t, 1,
                  broadcast(t, besra_build_scalar(t->b, BESRA_BOOL, 1), onnx_input(t, 0)->shape));
}

static besra_value *stored(onnx_translator *t, const onnx_attribute *attribute) {
    const onnx_constant *constant = attribute->constant;
    ONNX_REQUIRE(t, constant, "`%s` is no tensor", attribute->name);
    return besra_build_value(t->b, constant->type, constant->shape, constant->data);
}

static void constant(onnx_translator *t) {
    static const char *const names[] = {"value_float", "value_int", "value_floats", "value_ints"};
    const onnx_attribute *attribute = onnx_attribute_of(t, "value");
    if (attribute) onnx_give(t, 0, stored(t, attribute));
    for (int i = 0; i < 4; i++) {
        if (!(attribute = onnx_attribute_of(t, names[i]))) continue;
        besra_value *list = i % 2 ? besra_build_wholes(t->b, attribute->wholes, attribute->count)
                                  : besra_build_reals(t->b, attribute->reals, attribute->count);
        onnx_give(t, 0, i < 2 ? besra_build_reshape(t->b, list, (besra_shape){0}) : list);
    }
}

static besra_shape shape_input(onnx_translator *t, int input) {
    onnx_input(t, input);
    return onnx_shape(t, onnx_list_of(t, input, NULL));
}

static void constant_of_shape(onnx_translator *t) {
    const onnx_attribute *attribute = onnx_attribute_of(t, "value");
    besra_value *fill = attribute ? stored(t, attribute) : besra_build_scalar(t->b, BESRA_F32, 0);
    onnx_give(t, 0,
              broadcast(t, besra_build_reshape(t->b, fill, (besra_shape){0}), shape_input(t, 0)));
}

static void expand(onnx_translator *t) {
    onnx_give(t, 0, broadcast(t, onnx_input(t, 0), shape_input(t, 1)));
}

static void range(onnx_translator *t) {
    besra_type type = onnx_input(t, 0)->type;
    onnx_attribute_of(t, "stash_type");
    double start = onnx_number(t, 0, 0), step = onnx_number(t, 2, 0),
           count = ceil((onnx_number(t, 1, NAN) - start) / step);
    ONNX_REQUIRE(t, count <= BESRA_MAX_ELEMENTS,
                 "has a step of %g, which gives no list within the limit of %d elements", step,
                 BESRA_MAX_ELEMENTS);
    void *data;
    besra_value *list =
        besra_build_blank(t->b, type, (besra_shape){1, {count > 0 ? (int64_t)count : 0}}, &data);
    for (int64_t i = 0; i < list->shape.dims[0]; i++) {
        double value = start + (double)i * step;
        if (type == BESRA_F32)
            ((float *)data)[i] = (float)value;
        else
            besra_set_whole(data, type, i, (int64_t)fmax(fmin(value, 0x1p62), -0x1p62));
    }
    onnx_give(t, 0, list);
}

static int64_t clamp_position(int64_t position, int64_t length, int64_t least, int64_t most) {
    if (position < 0) position += length;
    return BESRA_MIN(BESRA_MAX(position, least), most);
}

static void shape_of(onnx_translator *t) {
    const besra_shape *shape = &onnx_input(t, 0)->shape;
    int64_t start = clamp_position(onnx_whole(t, "start", 0), shape->rank, 0, shape->rank);
    int64_t end =
        clamp_position(onnx_whole(t, "end", shape->rank), shape->rank, start, shape->rank);
    onnx_give(t, 0, besra_build_wholes(t->b, shape->dims + start, end - start));
}

static void size_of(onnx_translator *t) {
    int64_t count = besra_shape_count(&onnx_input(t, 0)->shape);
    onnx_give(t, 0,
              besra_build_reshape(t->b, besra_build_wholes(t->b, &count, 1), (besra_shape){0}));
}

static void give_reshaped(onnx_translator *t, besra_shape shape) {
    onnx_give(t, 0, besra_build_reshape(t->b, onnx_input(t, 0), shape));
}

static void reshape(onnx_translator *t) {
    const besra_shape *in = &onnx_input(t, 0)->shape;
    besra_shape shape = shape_input(t, 1);
    bool copies_zeros = !onnx_whole(t, "allowzero", 0);
    int open = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == 0 && copies_zeros && axis < in->rank)
            shape.dims[axis] = in->dims[axis];
        if (shape.dims[axis] == -1 && open < 0) shape.dims[open = axis] = 1;
        ONNX_REQUIRE(t, shape.dims[axis] >= 0,
                     "asks for an axis of %lld; expected at most one of -1",
                     (long long)shape.dims[axis]);
    }
    if (open >= 0)
        shape.dims[open] = besra_shape_count(in) / BESRA_MAX(besra_shape_count(&shape), 1);
    give_reshaped(t, shape);
}

static void flatten(onnx_translator *t) {
    const besra_value *x = onnx_input(t, 0);
    int64_t given = onnx_whole(t, "axis", 1);
    int rank = x->shape.rank, axis = given == rank ? rank : onnx_axis(t, given, rank);
    give_reshaped(t, (besra_shape){2, {onnx_span(x, 0, axis), onnx_span(x, axis, rank)}});
}

static void squeeze(onnx_translator *t) {
    const besra_shape *in = &onnx_input(t, 0)->shape;
    unsigned axes = onnx_axes(t, onnx_list_of(t, 1, "axes"), in->rank);
    besra_shape shape = {0};
    for (int axis = 0; axis < in->rank; axis++)
        if (axes ? !(axes >> axis & 1) : in->dims[axis] != 1)
            shape.dims[shape.rank++] = in->dims[axis];
    give_reshaped(t, shape);
}

static void unsqueeze(onnx_translator *t) {
    const besra_shape *in = &onnx_input(t, 0)->shape;
    onnx_list added = onnx_list_of(t, 1, "axes");
    ONNX_SUPPORT(t, in->rank + added.count <= BESRA_MAX_RANK,
                 "makes a tensor of more axes than the limit of %d", BESRA_MAX_RANK);
    besra_shape shape = {in->rank + (int)added.count};
    unsigned axes = onnx_axes(t, added, shape.rank);
    ONNX_REQUIRE(t, __builtin_popcount(axes) == added.count, "names an axis twice");
    for (int axis = 0, old = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes >> axis & 1 ? 1 : in->dims[old++];
    give_reshaped(t, shape);
}

static void transpose(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    onnx_list order = onnx_list_of(t, -1, "perm");
    int rank = x->shape.rank;
    ONNX_REQUIRE(t, !order.at || order.count == rank, "`perm` has %lld axes; expected %d",
                 (long long)order.count, rank);
    besra_transpose_attrs attrs = {{0}};
    for (int axis = 0; axis < rank; axis++)
        attrs.from_axis[axis] = order.at ? onnx_axis(t, order.at[axis], rank) : rank - 1 - axis;
    onnx_give(t, 0, besra_build_transpose(t->b, x, attrs));
}

static void concat(onnx_translator *t) {
    int axis = onnx_axis(t, onnx_whole(t, "axis", 0), onnx_input(t, 0)->shape.rank);
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, t->node->input_count);
    for (int i = 0; i < t->node->input_count; i++) parts[i] = onnx_input(t, i);
    onnx_give(t, 0, besra_build_concat(t->b, parts, t->node->input_count, axis));
}

static void split(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    int axis = onnx_axis(t, onnx_whole(t, "axis", 0), x->shape.rank), count = t->node->output_count;
    onnx_list lengths = onnx_list_of(t, 1, "split");
    int64_t whole = x->shape.dims[axis], start = 0;
    ONNX_REQUIRE(
        t, onnx_whole(t, "num_outputs", count) == count && (!lengths.at || lengths.count == count),
        "has %d outputs; expected one for each part", count);
    for (int i = 0; i < count; i++) {
        int64_t length =
            lengths.at ? lengths.at[i] : BESRA_MIN(besra_ceil_div(whole, count), whole - start);
        ONNX_REQUIRE(t, length >= 0 && length <= whole - start,
                     "its parts do not fit an axis of %lld", (long long)whole);
        onnx_give(t, i, besra_build_slice(t->b, x, axis, start, length));
        start += length;
    }
}

static void slice(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    onnx_list starts = onnx_list_of(t, 1, "starts"), ends = onnx_list_of(t, 2, "ends");
    onnx_list axes = onnx_list_of(t, 3, "axes"), steps = onnx_list_of(t, 4, NULL);
    ONNX_REQUIRE(t,
                 ends.count == starts.count && (!axes.at || axes.count == starts.count) &&
                     (!steps.at || steps.count == starts.count),
                 "has %lld starts; expected as many ends, axes and steps", (long long)starts.count);
    for (int64_t i = 0; i < starts.count; i++) {
        int axis = onnx_axis(t, axes.at ? axes.at[i] : i, x->shape.rank);
        int64_t whole = x->shape.dims[axis],
                step = steps.at ? BESRA_MAX(BESRA_MIN(steps.at[i], INT32_MAX), -INT32_MAX) : 1;
        ONNX_REQUIRE(t, step != 0, "has a step of 0");
        int64_t most = step > 0 ? whole : whole - 1,
                start = clamp_position(starts.at[i], whole, 0, most);
        int64_t distance = clamp_position(ends.at[i], whole, -(step < 0), most) - start;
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
    int64_t side = onnx_whole(t, "blocksize", 0);
    bool to_space = t->op->variant, channels_first = onnx_choice(t, "mode", "DCR|CRD");
    ONNX_REQUIRE(t, x->shape.rank == 4 && side >= 1 && side <= INT16_MAX,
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
    {"Dropout", dropout, 0, 0, 4, "Not in training mode"},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape, 0, 1},
    {"Range", range, 0, 7},
    {"Shape", shape_of},
    {"Size", size_of},
    {"Expand", expand, 0, 2},
    {"Reshape", reshape, 0, 2},
    {"Flatten", flatten},
    {"Squeeze", squeeze, 0, 2},
    {"Unsqueeze", unsqueeze, 0, 2},
    {"Transpose", transpose},
    {"Concat", concat},
    {"Split", split, 0, 2},
    {"Slice", slice, 0, 30},
    {"DepthToSpace", rearrange_blocks, 1},
    {"SpaceToDepth", rearrange_blocks, 0},
    {0},
};
