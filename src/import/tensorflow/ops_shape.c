/* Constants, shapes, and the ops that only move elements. */
#include "import/tensorflow/node.h"

static void constant(tf_translator *t) {
    const besra_attribute *value = besra_attr(&t->attrs, "value");
    const tf_tensor *tensor = value ? value->tensor : NULL;
    BESRA_SUPPORT(t->b, tensor && tensor->data, "holds no reals, integers or booleans");
    tf_give(t, besra_build_value(t->b, tensor->type, tensor->shape, tensor->data));
}

static void identity(tf_translator *t) {
    besra_attr(&t->attrs, "shape");
    tf_give(t, tf_input(t, 0));
}

static void placeholder(tf_translator *t) {
    BESRA_BUILD_FAIL(
        t->b, BESRA_ERR_UNSUPPORTED,
        "is an input besides the picture; freeze the graph with a constant in its place");
}

static void branch(tf_translator *t) {
    tf_outputs(t, 2)[tf_ints_input(t, 1, 1).at[0] != 0] = tf_input(t, 0);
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
    x = besra_nhwc_find_upsample(t->b,
                                 besra_build_reshape(t->b, clamp ? clamp->inputs[0] : x, shape));
    return clamp ? besra_nhwc_activate(t->b, x, *(const besra_activation *)clamp->attrs) : x;
}

static besra_value *with_axis(tf_translator *t, besra_value *x, int64_t axis) {
    return besra_build_unsqueeze(t->b, x, (besra_ints){.at = &axis, .count = 1});
}

static besra_shape shape_input(tf_translator *t, int input) {
    return besra_checked_shape(t->b, tf_ints_input(t, input, -1));
}

enum { SHAPE, SIZE, RANK };

static void measure(tf_translator *t) {
    const besra_shape *shape = &tf_input(t, 0)->shape;
    int64_t number = t->op->variant == SIZE ? besra_shape_count(shape) : shape->rank;
    tf_give(t, t->op->variant == SHAPE
                   ? besra_build_ints(t->b, shape->dims, shape->rank)
                   : besra_build_squeeze(t->b, besra_build_ints(t->b, &number, 1), 1));
}

static void reshape(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    /* OpenCV's text graphs keep an axis with 0. TensorFlow has that only for empty tensors. */
    bool copies_zeros = besra_shape_count(&x->shape) > 0;
    tf_give(t, reshape_to(t, x, besra_resolved_shape(t->b, x, shape_input(t, 1), copies_zeros)));
}

static void expand(tf_translator *t) {
    tf_give(t, with_axis(t, tf_input(t, 0), t->op->variant ? 0 : tf_ints_input(t, 1, 1).at[0]));
}

static void only_image(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    BESRA_SUPPORT(t->b, x->shape.rank && x->shape.dims[0] == 1,
                  "lies in a loop over the batch, which Besra enters only for a batch of 1");
    tf_give(t, besra_build_squeeze(t->b, x, 1));
}

static void squeeze(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const besra_attribute *listed = besra_attr(&t->attrs, "squeeze_dims");
    unsigned axes = besra_unit_axes(x);
    if (listed && listed->count)
        axes = besra_checked_axes(t->b, (besra_ints){.at = listed->ints, .count = listed->count},
                                  x->shape.rank);
    tf_give(t, besra_build_squeeze(t->b, x, axes));
}

static void concat(tf_translator *t) {
    int axis_first = t->op->variant, count = t->node->input_count - 1;
    int rank = tf_input(t, axis_first)->shape.rank;
    int axis = besra_checked_axis(t->b, tf_ints_input(t, axis_first ? 0 : count, 1).at[0], rank);
    BESRA_EXPECT(t->b, count > 0, "has nothing to join");
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, count);
    for (int i = 0; i < count; i++) parts[i] = tf_input(t, axis_first + i);
    tf_give(t, besra_nhwc_concat(t->b, parts, count, axis));
}

void tf_pack(tf_translator *t) {
    int axis = besra_checked_axis(t->b, besra_attr_int32(&t->attrs, "axis", 0),
                                  tf_input(t, 0)->shape.rank + 1);
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, t->node->input_count);
    for (int i = 0; i < t->node->input_count; i++) parts[i] = with_axis(t, tf_input(t, i), axis);
    tf_give(t, besra_nhwc_concat(t->b, parts, t->node->input_count, axis));
}

static void split(tf_translator *t) {
    bool unpacks = t->op->variant;
    besra_value *x = tf_input(t, !unpacks);
    int axis = besra_checked_axis(
        t->b, unpacks ? besra_attr_int32(&t->attrs, "axis", 0) : tf_ints_input(t, 0, 1).at[0],
        x->shape.rank);
    int64_t count = besra_attr_int32(&t->attrs, unpacks ? "num" : "num_split", 0),
            length = x->shape.dims[axis];
    BESRA_EXPECT(t->b, count > 0 && (unpacks ? length == count : length % count == 0),
                 "cannot make %lld parts of an axis of %lld", (long long)count, (long long)length);
    besra_value **parts = tf_outputs(t, count);
    for (int64_t i = 0, each = length / count; i < count; i++)
        parts[i] = besra_build_squeeze(
            t->b, besra_nhwc_slice(t->b, x, (besra_slice_attrs){axis, i * each, each, 1}),
            unpacks ? 1u << axis : 0);
}

static void slice(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const int64_t *starts = tf_ints_input(t, 1, x->shape.rank).at,
                  *sizes = tf_ints_input(t, 2, x->shape.rank).at;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t length = sizes[axis] == -1 ? x->shape.dims[axis] - starts[axis] : sizes[axis];
        x = besra_nhwc_slice(t->b, x, (besra_slice_attrs){axis, starts[axis], length, 1});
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
    besra_ints begins = tf_ints_input(t, 1, -1);
    const int64_t *ends = tf_ints_input(t, 2, begins.count).at,
                  *steps = tf_ints_input(t, 3, begins.count).at;
    uint32_t masks[MASKS];
    for (int i = 0; i < MASKS; i++) masks[i] = (uint32_t)besra_attr_int32(&t->attrs, names[i], 0);
    int64_t dims[3 * BESRA_MAX_RANK], rank = 0, axis = 0, spare = x->shape.rank;
    BESRA_SUPPORT(t->b, begins.count <= BESRA_MAX_RANK, "has more bounds than the limit of %d",
                  BESRA_MAX_RANK);
    for (int i = 0; i < begins.count; i++) spare -= !((masks[ELLIPSIS] | masks[NEW_AXIS]) >> i & 1);
    BESRA_EXPECT(t->b, spare >= 0, "has more bounds than axes");
    BESRA_SUPPORT(t->b, !besra_attr_int(&t->attrs, "offset", 0), "its ends count from its starts");
    for (int i = 0; i < begins.count; i++) {
        if (masks[ELLIPSIS] >> i & 1) {
            for (; spare; spare--) dims[rank++] = x->shape.dims[axis++];
        } else if (masks[NEW_AXIS] >> i & 1) {
            dims[rank++] = 1;
        } else if (masks[SHRINK] >> i & 1) {
            int64_t at = begins.at[i] + (begins.at[i] < 0 ? x->shape.dims[axis] : 0);
            x = besra_nhwc_slice(t->b, x, (besra_slice_attrs){(int32_t)axis++, at, 1, 1});
        } else {
            int64_t step = steps[i], length = x->shape.dims[axis], sign = step > 0 ? 1 : -1;
            BESRA_EXPECT(t->b, step != 0, "has a stride of 0");
            int64_t first = bound(begins.at[i], masks[BEGIN] >> i & 1, false, step, length),
                    span = bound(ends[i], masks[END] >> i & 1, true, step, length) - first;
            dims[rank] = besra_ceil_div(BESRA_MAX(sign * span, 0), sign * step);
            x = besra_nhwc_slice(t->b, x,
                                 (besra_slice_attrs){(int32_t)axis++, first, dims[rank++], step});
        }
    }
    while (axis < x->shape.rank) dims[rank++] = x->shape.dims[axis++];
    BESRA_SUPPORT(t->b, rank <= BESRA_MAX_RANK, "makes more axes than the limit of %d",
                  BESRA_MAX_RANK);
    besra_shape shape = {(int)rank};
    memcpy(shape.dims, dims, (size_t)rank * sizeof *dims);
    tf_give(t, besra_build_reshape(t->b, x, shape));
}

static void reverse(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    besra_ints axes = tf_ints_input(t, 1, -1);
    for (int64_t i = 0; i < axes.count; i++) {
        int axis = besra_checked_axis(t->b, axes.at[i], x->shape.rank);
        x = besra_nhwc_slice(
            t->b, x, (besra_slice_attrs){axis, x->shape.dims[axis] - 1, x->shape.dims[axis], -1});
    }
    tf_give(t, x);
}

static void gather(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    besra_value *indices = tf_constant_input(t, 1);
    int axis =
        besra_checked_axis(t->b, t->op->variant ? tf_ints_input(t, 2, 1).at[0] : 0, x->shape.rank);
    besra_attr(&t->attrs, "validate_indices");
    BESRA_SUPPORT(t->b,
                  indices->shape.rank <= 1 && besra_shape_count(&indices->shape) &&
                      !besra_attr_int(&t->attrs, "batch_dims", 0),
                  "expected one position or one list of them");
    x = besra_build_take(t->b, x, axis, indices);
    tf_give(t, indices->shape.rank ? x : besra_build_squeeze(t->b, x, 1u << axis));
}

static void transpose(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const int64_t *order = tf_ints_input(t, 1, x->shape.rank).at;
    besra_transpose_attrs attrs = {{0}};
    for (int axis = 0; axis < x->shape.rank; axis++)
        attrs.from_axis[axis] = besra_checked_axis(t->b, order[axis], x->shape.rank);
    tf_give(t, besra_build_transpose(t->b, x, attrs));
}

static void tile(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const int64_t *times = tf_ints_input(t, 1, x->shape.rank).at;
    for (int axis = x->shape.rank - 1; axis >= 0; axis--)
        x = besra_build_tile(t->b, x, axis, times[axis]);
    tf_give(t, x);
}

static void fill(tf_translator *t) {
    tf_give(t, besra_build_fill(t->b, tf_input(t, 1), shape_input(t, 0)));
}

static void fill_like(tf_translator *t) {
    const besra_value *x = tf_input(t, 0);
    tf_give(t, besra_build_fill(t->b, besra_build_scalar(t->b, x->type, (float)t->op->variant),
                                x->shape));
}

static void range(tf_translator *t) {
    float start = besra_constant_number(t->b, tf_input(t, 0));
    float limit = besra_constant_number(t->b, tf_input(t, 1));
    float delta = besra_constant_number(t->b, tf_input(t, 2));
    tf_give(t, besra_build_range(t->b, tf_input(t, 0)->type, start, limit, delta));
}

const tf_operator tf_shape_operators[] = {
    {"Const", constant},
    {"Placeholder", placeholder},
    {"Identity", identity, .takes_dilated = true},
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
    {"Pack", tf_pack},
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
