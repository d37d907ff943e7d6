/* The operators that work on constants, and so run in the tail. */
#include <stdlib.h>

#include "import/onnx/ops.h"
#include "post/host.h"

static void branch(onnx_translator *t) {
    const besra_attribute *yes = besra_attr(&t->attrs, "then_branch"),
                          *no = besra_attr(&t->attrs, "else_branch");
    BESRA_EXPECT(t->b, yes && yes->graph && no && no->graph && onnx_optional(t, 0),
                 "lacks its condition or a branch");
    const onnx_graph *taken = (onnx_number(t, 0, 0) != 0 ? yes : no)->graph;
    const onnx_translator outer = *t;
    for (int i = 0; i < taken->node_count; i++) onnx_translate(t, &taken->nodes[i]);
    t->node = outer.node;
    t->op = outer.op;
    t->attrs = outer.attrs;
}

/* The next element that is not zero, or `end`. Masks are nearly all zeros. */
static int64_t next_set(const uint8_t *flags, int64_t at, int64_t end) {
    for (uint64_t word = 0; at + 8 <= end; at += 8) {
        memcpy(&word, flags + at, sizeof word);
        if (word) break;
    }
    while (at < end && !flags[at]) at++;
    return at;
}

static void non_zero(onnx_translator *t) {
    const besra_value *x = besra_build_cast(t->b, onnx_input(t, 0), BESRA_BOOL);
    int64_t total = besra_shape_count(&x->shape), count = 0, *indices;
    for (int64_t at = 0; (at = next_set(x->constant, at, total)) < total; at++) count++;
    onnx_give(
        t, 0,
        besra_build_blank(t->b, BESRA_I64, (besra_shape){2, {x->shape.rank, count}}, &indices));
    for (int64_t at = 0, found = 0; (at = next_set(x->constant, at, total)) < total; at++, found++)
        for (int64_t axis = x->shape.rank - 1, rest = at; axis >= 0; rest /= x->shape.dims[axis--])
            indices[axis * count + found] = rest % x->shape.dims[axis];
}

typedef struct {
    int64_t rank, position;
} ranked;

static int best_first(const void *left, const void *right) {
    const ranked *a = left, *b = right;
    if (a->rank != b->rank) return a->rank > b->rank ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* A transformer picks its queries so. At the very end, the engine's own selection takes over. */
static bool top_k_feeds_layer(onnx_translator *t) {
    enum { LONGEST = 1 << 18, MOST_KEPT = 4096 };
    const besra_value *x = onnx_input(t, 0);
    besra_ints k = onnx_ints(t, 1, "k");
    bool feeds = false;
    for (int i = 0; i < 2; i++)
        feeds |= onnx_wants(t, i) && t->file->tensors[t->node->outputs[i]].feeds_layer;
    return feeds && x->type == BESRA_F32 && k.count == 1 && k.at[0] >= 1 && k.at[0] <= MOST_KEPT &&
           x->shape.dims[besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", -1),
                                            x->shape.rank)] <= LONGEST;
}

static besra_value *top_k_on_device(onnx_translator *t, besra_value *x, int axis, int32_t k,
                                    bool largest) {
    int last = x->shape.rank - 1;
    if (!largest) x = besra_build_with(t->b, BESRA_BINARY_MULTIPLY, x, -1);
    return besra_build_move_axis(
        t->b, BESRA_BUILD(t->b, top_k, &k, besra_build_move_axis(t->b, x, axis, last)), last, axis);
}

static besra_value *top_k_of_constant(onnx_translator *t, const besra_value *x, int axis, int64_t k,
                                      bool largest) {
    int64_t length = x->shape.dims[axis], inner = besra_span(x, axis + 1, x->shape.rank),
            *positions;
    besra_shape shape = x->shape;
    shape.dims[axis] = k;
    besra_value *indices = besra_build_blank(t->b, BESRA_I64, shape, &positions);
    ranked *order = BESRA_BUILD_NEW(t->b, ranked, length);
    besra_build_spend(t->b, 32 * besra_shape_count(&x->shape));
    for (int64_t row = 0; k && row < besra_span(x, 0, axis) * inner; row++) {
        for (int64_t i = 0; i < length; i++) {
            int64_t at = (row / inner * length + i) * inner + row % inner;
            int64_t rank = x->type == BESRA_F32
                               ? (int64_t)(besra_key(((const float *)x->constant)[at], 0) >> 32)
                               : besra_get_integer(x->constant, x->type, at);
            order[i] = (ranked){largest ? rank : ~rank, i};
        }
        qsort(order, (size_t)length, sizeof *order, best_first);
        for (int64_t i = 0; i < k; i++)
            positions[(row / inner * k + i) * inner + row % inner] = order[i].position;
    }
    return indices;
}

static void top_k(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    int axis = besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", -1), x->shape.rank);
    bool largest = besra_attr_int(&t->attrs, "largest", 1);
    besra_attr(&t->attrs, "sorted");
    besra_ints k = onnx_ints(t, 1, "k");
    BESRA_EXPECT(t->b, k.count == 1 && k.at[0] >= 0 && k.at[0] <= x->shape.dims[axis],
                 "its k is not one number from 0 to %lld", (long long)x->shape.dims[axis]);
    besra_value *indices = x->constant ? top_k_of_constant(t, x, axis, k.at[0], largest)
                                       : top_k_on_device(t, x, axis, (int32_t)k.at[0], largest);
    onnx_give(t, 0, BESRA_BUILD(t->b, gather, &(besra_along_attrs){axis}, x, indices));
    onnx_give(t, 1, indices);
}

void onnx_run_nms(onnx_translator *t, const besra_nms_options *options, besra_nms_arrays *arrays) {
    size_t size, rows;
    BESRA_BUILD_CHECK(t->b, besra_nms_measure(options, &size, &rows, t->b->error));
    besra_build_spend(t->b, (int64_t)fmin((double)options->batch * options->box_count *
                                              (options->class_count + (double)rows),
                                          0x1p62));
    arrays->struct_size = sizeof *arrays;
    arrays->workspace = (besra_output){besra_build_alloc(t->b, (int64_t)size + 256, 1), size};
    besra_status status = besra_host_nms(options, arrays, t->b->error);
    BESRA_BUILD_CHECK(t->b, status == BESRA_ERR_ARGUMENT ? BESRA_ERR_MALFORMED : status);
}

static void non_max_suppression(onnx_translator *t) {
    const besra_value *boxes = onnx_real_input(t, 0, 3), *scores = onnx_real_input(t, 1, 3);
    const int64_t *dims = scores->shape.dims;
    BESRA_EXPECT(t->b,
                 scores->shape.rank == 3 &&
                     besra_shape_equal(&boxes->shape, &(besra_shape){3, {dims[0], dims[2], 4}}),
                 "has boxes of %s and scores of %s; expected BxNx4 and BxCxN",
                 besra_shape_format(&boxes->shape).text, besra_shape_format(&scores->shape).text);
    besra_nms_options o;
    besra_nms_preset_options(BESRA_NMS_ONNX, &o, NULL);
    o.batch = (uint32_t)dims[0], o.class_count = (uint32_t)dims[1], o.box_count = (uint32_t)dims[2];
    o.box_format =
        besra_attr_int(&t->attrs, "center_point_box", 0) ? BESRA_BOXES_CENTRE : BESRA_BOXES_CORNERS;
    o.max_per_class = (uint32_t)fmax(fmin(onnx_number(t, 2, 0), o.box_count), 0);
    o.iou_threshold = (float)onnx_number(t, 3, 0);
    o.score_threshold = (float)onnx_number(t, 4, -INFINITY);
    o.score_inclusive = !onnx_optional(t, 4);
    if (t->thresholds) o.iou_threshold = t->thresholds->iou;
    /* A negative threshold is for logits, or is none. */
    if (t->thresholds && o.score_threshold >= 0) o.score_threshold = t->thresholds->score;
    int64_t most = dims[0] * dims[1] * o.max_per_class, total = 0, *rows;
    besra_value *selected = besra_build_blank(t->b, BESRA_I64, (besra_shape){2, {most, 3}}, &rows);
    besra_nms_arrays arrays = {
        .boxes = {boxes->constant, (size_t)besra_shape_count(&boxes->shape) * 4},
        .scores = {scores->constant, (size_t)besra_shape_count(&scores->shape) * 4},
        .onnx_rows = {rows, (size_t)most * 3 * sizeof *rows}};
    if (most) onnx_run_nms(t, &o, &arrays);
    while (total < most && rows[3 * total] >= 0) total++;
    onnx_give(t, 0, besra_build_slice(t->b, selected, 0, 0, total));
}

const onnx_operator onnx_host_operators[] = {
    {"If", branch, .shape_inputs = ONNX_INPUT(0)},
    {"NonZero", non_zero, .shape_inputs = ONNX_INPUT(0), .limits = "On the CPU"},
    {"TopK", top_k, .shape_inputs = ONNX_INPUT(1), .constant_inputs = ONNX_INPUT(0),
     .limits = "On the CPU, unless a layer depends on it", .runs_on_device = top_k_feeds_layer},
    {"NonMaxSuppression", non_max_suppression, .shape_inputs = ONNX_INPUTS(0, 4),
     .limits = "On the CPU"},
    {0},
};
