/* Constants, shapes, and the ops that only move elements. */
#include "import/tensorflow/translate.h"

static void constant(tf_translator *t) {
    const tf_attribute *value = tf_attribute_of(t, "value");
    const tf_tensor *tensor = value ? value->tensor : NULL;
    TF_SUPPORT(t->b, tensor && tensor->data, "holds no reals, integers or booleans");
    tf_give(t, besra_build_value(t->b, tensor->type, tensor->shape, tensor->data));
}

static void identity(tf_translator *t) {
    tf_attribute_of(t, "shape");
    tf_give(t, tf_input(t, 0));
}

static void placeholder(tf_translator *t) {
    BESRA_BUILD_FAIL(
        t->b, BESRA_ERR_UNSUPPORTED,
        "is an input besides the picture; freeze the graph with a constant in its place");
}

static void branch(tf_translator *t) {
    tf_outputs(t, 2)[tf_list_input(t, 1, 1).at[0] != 0] = tf_input(t, 0);
}

static void merge(tf_translator *t) {
    int taken = 0;
    for (; taken < t->node->input_count - 1; taken++) {
        tf_ref ref = t->node->inputs[taken];
        const tf_slot *from = &t->slots[ref.node->number];
        if (ref.port < from->count && from->values[ref.port]) break;
    }
    tf_give(t, tf_input(t, taken));
}

static besra_value *reshape_to(tf_translator *t, besra_value *x, besra_shape shape) {
    /* Quantisation may have put a clamp into the middle of an upsampling. */
    const besra_node *clamp =
        besra_made_by(x, &besra_op_activation) && x->shape.rank > 4 ? x->producer : NULL;
    x = tf_as_upsampling(t, besra_build_reshape(t->b, clamp ? clamp->inputs[0] : x, shape));
    return clamp ? tf_activate(t, x, *(const besra_activation *)clamp->attrs) : x;
}

static besra_value *with_axis(tf_translator *t, besra_value *x, int64_t place) {
    TF_SUPPORT(t->b, x->shape.rank < BESRA_MAX_RANK, "makes more axes than the limit of %d",
               BESRA_MAX_RANK);
    besra_shape shape = {x->shape.rank + 1};
    int added = tf_axis(t, place, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == added ? 1 : x->shape.dims[axis - (axis > added)];
    return besra_build_reshape(t->b, x, shape);
}

static besra_value *without_axes(tf_translator *t, besra_value *x, unsigned axes) {
    besra_shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(axes >> axis & 1)) shape.dims[shape.rank++] = x->shape.dims[axis];
    return besra_build_reshape(t->b, x, shape);
}

static besra_shape shape_input(tf_translator *t, int input) {
    tf_list dims = tf_list_input(t, input, -1);
    TF_SUPPORT(t->b, dims.count <= BESRA_MAX_RANK, "makes %lld axes, over the limit of %d",
               (long long)dims.count, BESRA_MAX_RANK);
    besra_shape shape = {(int)dims.count};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = dims.at[axis];
    return shape;
}

enum { SHAPE, SIZE, RANK };

static void measure(tf_translator *t) {
    const besra_shape *shape = &tf_input(t, 0)->shape;
    int64_t number = t->op->variant == SIZE ? besra_shape_count(shape) : shape->rank;
    tf_give(t, t->op->variant == SHAPE ? besra_build_wholes(t->b, shape->dims, shape->rank)
                                       : without_axes(t, besra_build_wholes(t->b, &number, 1), 1));
}

static void reshape(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    besra_shape shape = shape_input(t, 1);
    int64_t count = besra_shape_count(&x->shape), *open = NULL;
    for (int axis = 0; axis < shape.rank; axis++) {
        /* OpenCV's text graphs keep an axis with 0. TensorFlow has that only for empty tensors. */
        if (shape.dims[axis] == 0 && count && axis < x->shape.rank)
            shape.dims[axis] = x->shape.dims[axis];
        if (shape.dims[axis] == -1 && !open) *(open = &shape.dims[axis]) = 1;
    }
    if (open) *open = count / BESRA_MAX(besra_shape_count(&shape), 1);
    tf_give(t, reshape_to(t, x, shape));
}

static void expand(tf_translator *t) {
    tf_give(t, with_axis(t, tf_input(t, 0), t->op->variant ? 0 : tf_list_input(t, 1, 1).at[0]));
}

static void only_image(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    TF_SUPPORT(t->b, x->shape.rank && x->shape.dims[0] == 1,
               "lies in a loop over the batch, which Besra enters only for a batch of 1");
    tf_give(t, without_axes(t, x, 1));
}

static void squeeze(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const tf_attribute *listed = tf_attribute_of(t, "squeeze_dims");
    unsigned axes = 0;
    for (int64_t i = 0; listed && i < listed->count; i++)
        axes |= 1u << tf_axis(t, besra_real_to_whole((float)listed->numbers[i]), x->shape.rank);
    for (int axis = 0; axis < x->shape.rank && !(listed && listed->count); axis++)
        axes |= (unsigned)(x->shape.dims[axis] == 1) << axis;
    tf_give(t, without_axes(t, x, axes));
}

static besra_value *join(tf_translator *t, besra_value **parts, int count, int axis) {
    bool are_maps = axis == 3;
    for (int i = 0; i < count; i++) are_maps &= tf_map_under(parts[i]) != NULL;
    for (int i = 0; are_maps && i < count; i++) parts[i] = tf_map_under(parts[i]);
    besra_value *whole = besra_build_concat(t->b, parts, count, are_maps ? BESRA_AXIS_C : axis);
    return are_maps ? tf_from_map(t, whole) : whole;
}

besra_value *tf_repeat(tf_translator *t, besra_value *x, int axis, int64_t times) {
    TF_REQUIRE(t->b, times >= 0, "repeats an axis %lld times", (long long)times);
    if (times == 0) return besra_build_slice(t->b, x, axis, 0, 0);
    /* A few copies are joined, which can be traced. More would each be a step, and are broadcast.
     */
    besra_value *copies[16];
    for (size_t i = 0; i < BESRA_COUNT(copies); i++) copies[i] = x;
    if (times <= (int64_t)BESRA_COUNT(copies))
        return besra_build_concat(t->b, copies, (int)times, axis);
    besra_shape shape = x->shape;
    shape.dims[axis] *= times;
    x = with_axis(t, x, axis);
    besra_convert_attrs spread = {x->type, x->shape};
    spread.shape.dims[axis] = times;
    return besra_build_reshape(t->b, BESRA_BUILD(t->b, convert, &spread, x), shape);
}

static void concat(tf_translator *t) {
    int axis_first = t->op->variant, count = t->node->input_count - 1;
    int rank = tf_input(t, axis_first)->shape.rank;
    int axis = tf_axis(t, tf_list_input(t, axis_first ? 0 : count, 1).at[0], rank);
    TF_REQUIRE(t->b, count > 0, "has nothing to join");
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, count);
    for (int i = 0; i < count; i++) parts[i] = tf_input(t, axis_first + i);
    tf_give(t, join(t, parts, count, axis));
}

static void pack(tf_translator *t) {
    int axis = tf_axis(t, tf_whole(t, "axis", 0), tf_input(t, 0)->shape.rank + 1);
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, t->node->input_count);
    for (int i = 0; i < t->node->input_count; i++) parts[i] = with_axis(t, tf_input(t, i), axis);
    tf_give(t, join(t, parts, t->node->input_count, axis));
}

static besra_value *cut(tf_translator *t, besra_value *x, besra_slice_attrs part) {
    if (part.step == 1 && part.start == 0 && part.length == x->shape.dims[part.axis]) return x;
    besra_value *map = tf_map_under(x);
    if (!map) return BESRA_BUILD(t->b, slice, &part, x);
    part.axis = part.axis == 3 ? BESRA_AXIS_C : part.axis + (part.axis > 0);
    return tf_from_map(t, BESRA_BUILD(t->b, slice, &part, map));
}

static void split(tf_translator *t) {
    bool unpacks = t->op->variant;
    besra_value *x = tf_input(t, !unpacks);
    int axis =
        tf_axis(t, unpacks ? tf_whole(t, "axis", 0) : tf_list_input(t, 0, 1).at[0], x->shape.rank);
    int64_t count = tf_whole(t, unpacks ? "num" : "num_split", 0), length = x->shape.dims[axis];
    TF_REQUIRE(t->b, count > 0 && (unpacks ? length == count : length % count == 0),
               "cannot make %lld parts of an axis of %lld", (long long)count, (long long)length);
    besra_value **parts = tf_outputs(t, count);
    for (int64_t i = 0, each = length / count; i < count; i++)
        parts[i] = without_axes(t, cut(t, x, (besra_slice_attrs){axis, i * each, each, 1}),
                                unpacks ? 1u << axis : 0);
}

static void slice(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const int64_t *starts = tf_list_input(t, 1, x->shape.rank).at,
                  *sizes = tf_list_input(t, 2, x->shape.rank).at;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t length = sizes[axis] == -1 ? x->shape.dims[axis] - starts[axis] : sizes[axis];
        x = cut(t, x, (besra_slice_attrs){axis, starts[axis], length, 1});
    }
    tf_give(t, x);
}

/* As Python has the bounds of a slice. */
static int64_t bound(int64_t given, bool is_open, bool is_end, int64_t step, int64_t length) {
    int64_t least = step > 0 ? 0 : -1, most = length + least;
    if (is_open) return is_end == (step > 0) ? most : least;
    return BESRA_MIN(BESRA_MAX(given < 0 ? given + length : given, least), most);
}

static void strided_slice(tf_translator *t) {
    enum { BEGIN, END, ELLIPSIS, NEW_AXIS, SHRINK, MASKS };
    static const char *const names[] = {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask",
                                        "shrink_axis_mask"};
    besra_value *x = tf_input(t, 0);
    tf_list begins = tf_list_input(t, 1, -1);
    const int64_t *ends = tf_list_input(t, 2, begins.count).at,
                  *steps = tf_list_input(t, 3, begins.count).at;
    uint32_t masks[MASKS];
    for (int i = 0; i < MASKS; i++) masks[i] = (uint32_t)tf_whole(t, names[i], 0);
    int64_t dims[3 * BESRA_MAX_RANK], rank = 0, axis = 0, spare = x->shape.rank;
    TF_SUPPORT(t->b, begins.count <= BESRA_MAX_RANK, "has more bounds than the limit of %d",
               BESRA_MAX_RANK);
    for (int i = 0; i < begins.count; i++) spare -= !((masks[ELLIPSIS] | masks[NEW_AXIS]) >> i & 1);
    TF_REQUIRE(t->b, spare >= 0, "has more bounds than axes");
    for (int i = 0; i < begins.count; i++) {
        if (masks[ELLIPSIS] >> i & 1) {
            for (; spare; spare--) dims[rank++] = x->shape.dims[axis++];
        } else if (masks[NEW_AXIS] >> i & 1) {
            dims[rank++] = 1;
        } else if (masks[SHRINK] >> i & 1) {
            int64_t at = begins.at[i] + (begins.at[i] < 0 ? x->shape.dims[axis] : 0);
            x = cut(t, x, (besra_slice_attrs){(int32_t)axis++, at, 1, 1});
        } else {
            int64_t step = steps[i], length = x->shape.dims[axis], sign = step > 0 ? 1 : -1;
            TF_REQUIRE(t->b, step != 0, "has a stride of 0");
            int64_t first = bound(begins.at[i], masks[BEGIN] >> i & 1, false, step, length),
                    span = bound(ends[i], masks[END] >> i & 1, true, step, length) - first;
            dims[rank] = besra_ceil_div(BESRA_MAX(sign * span, 0), sign * step);
            x = cut(t, x, (besra_slice_attrs){(int32_t)axis++, first, dims[rank++], step});
        }
    }
    while (axis < x->shape.rank) dims[rank++] = x->shape.dims[axis++];
    TF_SUPPORT(t->b, rank <= BESRA_MAX_RANK, "makes more axes than the limit of %d",
               BESRA_MAX_RANK);
    besra_shape shape = {(int)rank};
    memcpy(shape.dims, dims, (size_t)rank * sizeof *dims);
    tf_give(t, besra_build_reshape(t->b, x, shape));
}

static void reverse(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    tf_list axes = tf_list_input(t, 1, -1);
    for (int64_t i = 0; i < axes.count; i++) {
        int axis = tf_axis(t, axes.at[i], x->shape.rank);
        x = cut(t, x, (besra_slice_attrs){axis, x->shape.dims[axis] - 1, x->shape.dims[axis], -1});
    }
    tf_give(t, x);
}

static void gather(tf_translator *t) {
    enum { MOST_GATHERED = 256 }; /* Each is a step. */
    besra_value *x = tf_input(t, 0);
    tf_list positions = tf_list_input(t, 1, -1);
    int axis = tf_axis(t, t->op->variant ? tf_list_input(t, 2, 1).at[0] : 0, x->shape.rank),
        rank = tf_input(t, 1)->shape.rank;
    tf_attribute_of(t, "validate_indices");
    TF_SUPPORT(t->b, rank <= 1 && positions.count && !tf_whole(t, "batch_dims", 0),
               "expected one position or one list of them");
    TF_SUPPORT(t->b, x->constant || positions.count <= MOST_GATHERED,
               "gathers %lld positions, over the limit of %d", (long long)positions.count,
               MOST_GATHERED);
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, positions.count);
    for (int64_t i = 0; i < positions.count; i++)
        parts[i] = cut(t, x, (besra_slice_attrs){axis, positions.at[i], 1, 1});
    tf_give(t, without_axes(t, join(t, parts, (int)positions.count, axis), rank ? 0 : 1u << axis));
}

static void transpose(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const int64_t *order = tf_list_input(t, 1, x->shape.rank).at;
    besra_transpose_attrs attrs = {{0}};
    for (int axis = 0; axis < x->shape.rank; axis++)
        attrs.from_axis[axis] = tf_axis(t, order[axis], x->shape.rank);
    tf_give(t, besra_build_transpose(t->b, x, attrs));
}

static void tile(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const int64_t *times = tf_list_input(t, 1, x->shape.rank).at;
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) x = tf_repeat(t, x, axis, times[axis]);
    tf_give(t, x);
}

static void give_filled(tf_translator *t, besra_shape shape, besra_value *number) {
    number =
        besra_build_rank(t->b, besra_build_reshape(t->b, number, (besra_shape){0}), shape.rank);
    tf_give(t, BESRA_BUILD(t->b, convert, (&(besra_convert_attrs){number->type, shape}), number));
}

static void fill(tf_translator *t) { give_filled(t, shape_input(t, 0), tf_input(t, 1)); }

static void fill_like(tf_translator *t) {
    const besra_value *x = tf_input(t, 0);
    give_filled(t, x->shape, besra_build_scalar(t->b, x->type, (float)t->op->variant));
}

static void range(tf_translator *t) {
    double first = tf_number_in(t->b, tf_input(t, 0)), step = tf_number_in(t->b, tf_input(t, 2)),
           count = ceil((tf_number_in(t->b, tf_input(t, 1)) - first) / step);
    TF_REQUIRE(t->b, count >= 0 && count <= 1 << 24, "has %g elements; expected 0 to 2^24", count);
    void *data;
    besra_type type = tf_input(t, 0)->type;
    tf_give(t, besra_build_blank(t->b, type, (besra_shape){1, {(int64_t)count}}, &data));
    for (int64_t i = 0; i < (int64_t)count; i++)
        besra_set_real(data, type, i, (float)(first + (double)i * step));
}

const tf_operator tf_shape_operators[] = {
    {"Const", constant},
    {"Placeholder", placeholder},
    {"Identity", identity, 0, true},
    {"StopGradient", identity},
    {"Snapshot", identity},
    {"CheckNumerics", identity},
    {"PlaceholderWithDefault", identity},
    {"Enter", identity},
    {"Switch", branch},
    {"Merge", merge},
    {TF_OP_ONLY_IMAGE, only_image},
    {TF_OP_BATCH_OF_ONE, expand, 1},
    {"Shape", measure, SHAPE},
    {"Size", measure, SIZE},
    {"Rank", measure, RANK},
    {"Reshape", reshape},
    {"ExpandDims", expand},
    {"Squeeze", squeeze},
    {"ConcatV2", concat},
    {"Concat", concat, 1},
    {"Pack", pack},
    {"Split", split},
    {"Unpack", split, 1},
    {"Slice", slice},
    {"StridedSlice", strided_slice},
    {"ReverseV2", reverse},
    {"Gather", gather},
    {"GatherV2", gather, 1},
    {"Transpose", transpose},
    {"Tile", tile},
    {"Fill", fill},
    {"ZerosLike", fill_like},
    {"OnesLike", fill_like, 1},
    {"Range", range},
    {0},
};
