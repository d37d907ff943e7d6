/* The operators that move or pick elements, and that TensorFlow's translator lacks. */
#include "import/sketch.h"
#include "import/tflite/file.h"

static int axis_input(tf_translator *t, int input, const besra_value *x) {
    return besra_checked_axis(t->b, tf_ints_input(t, input, 1).at[0], x->shape.rank);
}

/* One size of -1 takes what the others leave. */
static void split_by_sizes(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    besra_ints sizes = tf_ints_input(t, 1, -1);
    int axis = axis_input(t, 2, x);
    int64_t rest = x->shape.dims[axis];
    for (int64_t i = 0; i < sizes.count; i++) rest -= BESRA_MAX(sizes.at[i], 0);
    besra_value **parts = tf_outputs(t, sizes.count);
    int64_t start = 0;
    for (int64_t i = 0; i < sizes.count; i++) {
        int64_t length = sizes.at[i] == -1 ? rest : sizes.at[i];
        parts[i] = besra_nhwc_slice(t->b, x, (besra_slice_attrs){axis, start, length, 1});
        start += length;
    }
    BESRA_EXPECT(t->b, start == x->shape.dims[axis], "its sizes add up to %lld; expected %lld",
                 (long long)start, (long long)x->shape.dims[axis]);
}

static void mirror_pad(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const int64_t *amounts = tf_ints_input(t, 1, 2 * (int64_t)x->shape.rank).at;
    int64_t repeats_edge = besra_attr_int(&t->attrs, "mode", 0) != 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t before = amounts[2 * (int64_t)axis];
        int64_t after = amounts[2 * (int64_t)axis + 1];
        int64_t length = x->shape.dims[axis];
        if (!before && !after) continue;
        BESRA_EXPECT(t->b,
                     before >= 0 && after >= 0 && BESRA_MAX(before, after) < length + repeats_edge,
                     "mirrors %lld and %lld of an axis of %lld", (long long)before,
                     (long long)after, (long long)length);
        besra_slice_attrs head = {axis, before - repeats_edge, before, -1};
        besra_slice_attrs tail = {axis, length - 2 + repeats_edge, after, -1};
        besra_value *parts[3];
        int count = 0;
        if (before) parts[count++] = besra_nhwc_slice(t->b, x, head);
        parts[count++] = x;
        if (after) parts[count++] = besra_nhwc_slice(t->b, x, tail);
        x = besra_nhwc_concat(t->b, parts, count, axis);
    }
    tf_give(t, x);
}

/* Blocks of pixels become channels, or with a variant the reverse. */
static void regroup_blocks(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    int64_t side = besra_attr_int32(&t->attrs, "block_size", 0);
    bool spreads = t->op->variant;
    const int64_t *in = x->shape.dims;
    BESRA_EXPECT(
        t->b,
        x->shape.rank == 4 && side >= 1 && besra_shape_count(&x->shape) &&
            (spreads ? in[3] % (side * side) == 0 : in[1] % side == 0 && in[2] % side == 0),
        "blocks of %lld do not fit an input of %s", (long long)side,
        besra_shape_format(&x->shape).text);
    besra_shape blocks = {6, {in[0], in[1] / side, side, in[2] / side, side, in[3]}};
    if (spreads)
        blocks = (besra_shape){6, {in[0], in[1], in[2], side, side, in[3] / (side * side)}};
    besra_shape result = {4, {in[0], in[1] / side, in[2] / side, in[3] * side * side}};
    if (spreads) result = (besra_shape){4, {in[0], in[1] * side, in[2] * side, blocks.dims[5]}};
    x = besra_build_move_axis(t->b, besra_build_reshape(t->b, x, blocks), 2, 3);
    tf_give(t, besra_build_reshape(t->b, x, result));
}

static void broadcast_to(tf_translator *t) {
    besra_shape shape = besra_checked_shape(t->b, tf_ints_input(t, 1, -1));
    besra_value *x = tf_input(t, 0);
    BESRA_EXPECT(t->b, x->shape.rank <= shape.rank, "has more axes than its result");
    tf_give(t, besra_build_broadcast(t->b, x, shape));
}

/* ---- Picking */

static void append_axes(tf_translator *t, besra_shape *shape, const besra_value *of, int first,
                        int end) {
    BESRA_SUPPORT(t->b, shape->rank + end - first <= BESRA_MAX_RANK,
                  "makes a tensor of more axes than the limit of %d", BESRA_MAX_RANK);
    for (int axis = first; axis < end; axis++) shape->dims[shape->rank++] = of->shape.dims[axis];
}

/* The first `batch_dims` axes of the positions are the data's own. */
static void gather(tf_translator *t) {
    besra_builder *b = t->b;
    besra_value *x = tf_input(t, 0);
    besra_value *positions = tf_input(t, 1);
    int axis = besra_checked_axis(b, besra_attr_int(&t->attrs, "axis", 0), x->shape.rank);
    int64_t given = besra_attr_int(&t->attrs, "batch_dims", 0);
    int shared = given ? besra_checked_axis(b, given, positions->shape.rank + (given > 0)) : 0;
    BESRA_EXPECT(
        b,
        shared <= axis && besra_shape_count(&positions->shape) &&
            !memcmp(x->shape.dims, positions->shape.dims, (size_t)shared * sizeof(int64_t)),
        "positions of %s do not fit data of %s", besra_shape_format(&positions->shape).text,
        besra_shape_format(&x->shape).text);
    besra_shape result = {0};
    append_axes(t, &result, x, 0, axis);
    append_axes(t, &result, positions, shared, positions->shape.rank);
    append_axes(t, &result, x, axis + 1, x->shape.rank);
    if (!shared) {
        tf_give(t, besra_build_reshape(b, besra_build_take(b, x, axis, positions), result));
        return;
    }
    besra_shape aligned = x->shape;
    for (int i = shared; i < aligned.rank; i++) aligned.dims[i] = 1;
    aligned.dims[axis] = besra_span(positions, shared, positions->shape.rank);
    x = besra_build_gather_elements(b, x, axis, besra_build_reshape(b, positions, aligned));
    tf_give(t, besra_build_reshape(b, x, result));
}

/* Each tuple of indices becomes one position among the data's leading axes. */
static void gather_tuples(tf_translator *t) {
    besra_builder *b = t->b;
    besra_value *x = tf_input(t, 0);
    besra_value *tuples = tf_input(t, 1);
    int last = besra_checked_axis(b, -1, tuples->shape.rank);
    int64_t depth = tuples->shape.dims[last];
    BESRA_EXPECT(
        b, tuples->type != BESRA_F32 && depth <= x->shape.rank && besra_shape_count(&tuples->shape),
        "indices of %s do not fit data of %s", besra_shape_format(&tuples->shape).text,
        besra_shape_format(&x->shape).text);
    besra_value *positions = besra_build_slice(b, tuples, last, 0, 1);
    for (int axis = 1; axis < depth; axis++) {
        besra_value *length = besra_build_ints(b, &x->shape.dims[axis], 1);
        positions = besra_build_binary(b, BESRA_BINARY_MULTIPLY, positions, length);
        positions = besra_build_binary(b, BESRA_BINARY_ADD, positions,
                                       besra_build_slice(b, tuples, last, axis, 1));
    }
    besra_shape result = {0};
    append_axes(t, &result, tuples, 0, last);
    append_axes(t, &result, x, (int)depth, x->shape.rank);
    x = besra_build_take(b, besra_build_flatten(b, x, (int)depth), 0, positions);
    tf_give(t, besra_build_reshape(b, x, result));
}

static void find_extreme(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    unsigned axis = 1u << axis_input(t, 1, x);
    tf_give(t, besra_build_squeeze(t->b, besra_nhwc_reduce(t->b, x, t->op->variant, axis), axis));
}

static void top_k(tf_translator *t) {
    enum { LONGEST = 1 << 20, MOST_KEPT = 4096 };
    besra_builder *b = t->b;
    besra_value *x = tf_real_input(t, 0);
    int axis = besra_checked_axis(b, -1, x->shape.rank);
    int64_t length = x->shape.dims[axis];
    int32_t k = (int32_t)tf_ints_input(t, 1, 1).at[0];
    BESRA_SUPPORT(b, k >= 1 && k <= BESRA_MIN(length, MOST_KEPT) && length <= LONGEST,
                  "keeps %d of %lld; expected 1 to %d, of at most %d", k, (long long)length,
                  MOST_KEPT, LONGEST);
    besra_build_spend(b, x->constant && !t->sketch ? besra_shape_count(&x->shape) * k : 0);
    besra_value *positions =
        t->sketch ? besra_sketch_top_k(b, t->sketch, x, axis, k) : BESRA_BUILD(b, top_k, &k, x);
    besra_value **outputs = tf_outputs(t, 2);
    outputs[0] = BESRA_BUILD(b, gather, &(besra_along_attrs){.axis = axis}, x, positions);
    outputs[1] = besra_build_broadcast(b, positions, outputs[0]->shape);
}

const tf_operator lite_index_operators[] = {
    {"SPLIT_V", split_by_sizes},
    {"MIRROR_PAD", mirror_pad},
    {"SPACE_TO_DEPTH", regroup_blocks},
    {"DEPTH_TO_SPACE", regroup_blocks, 1},
    {"BROADCAST_TO", broadcast_to},
    {"GATHER", gather},
    {"GATHER_ND", gather_tuples},
    {"ARG_MAX", find_extreme, BESRA_REDUCE_FIRST_LARGEST},
    {"ARG_MIN", find_extreme, BESRA_REDUCE_FIRST_LEAST},
    {"TOPK_V2", top_k},
    {0},
};
