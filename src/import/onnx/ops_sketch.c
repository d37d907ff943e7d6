/* The operators that choose rows, as a sketch of the tail has them: each keeps fixed rows. */
#include "import/onnx/ops.h"
#include "import/sketch.h"

enum { MOST_KEPT = 1024 };

static void note(onnx_translator *t, besra_choice choice) {
    t->sketch->choices[t->sketch->choice_count++] = choice;
}

/* Writes `count` places in a shape, with so many numbers from one place or axis to the next. */
static void spread_places(besra_shape shape, int64_t count, int64_t place_step, int64_t axis_step,
                          int64_t *numbers) {
    int64_t total = besra_shape_count(&shape);
    int64_t step = besra_spreading_step(total);
    for (int64_t i = 0; i < count; i++) {
        int64_t rest = i * step % total;
        for (int axis = shape.rank - 1; axis >= 0; rest /= shape.dims[axis--])
            numbers[i * place_step + axis * axis_step] = rest % shape.dims[axis];
    }
}

static besra_value *past_casts(besra_value *value) {
    while (besra_made_by(value, &besra_op_convert) || besra_made_by(value, &besra_op_reshape))
        value = value->producer->inputs[0];
    return value;
}

/* One operand of a comparison of this kind with a single constant, which goes to *number. NULL if
 * the value is no such comparison. */
static besra_value *compared(besra_value *value, int32_t kind, int operand, float *number) {
    const besra_node *node = value ? past_casts(value)->producer : NULL;
    if (!node || node->op != &besra_op_binary ||
        ((const besra_binary_attrs *)node->attrs)->kind != kind)
        return NULL;
    const besra_value *other = node->inputs[!operand];
    if (!other->constant || besra_shape_count(&other->shape) != 1) return NULL;
    *number = besra_get_real(other->constant, other->type, 0);
    return past_casts(node->inputs[operand]);
}

/* The matrix in Ultralytics' `(overlaps > threshold).sum(0) <= 0`, or NULL. */
static besra_value *find_overlaps(besra_value *mask, float *threshold) {
    float most;
    besra_value *count = compared(mask, BESRA_BINARY_AT_MOST, 0, &most);
    if (!count || most != 0 || !besra_made_by(count, &besra_op_reduce) ||
        ((const besra_along_attrs *)count->producer->attrs)->kind != BESRA_BINARY_ADD)
        return NULL;
    besra_value *overlaps = compared(count->producer->inputs[0], BESRA_BINARY_LESS, 1, threshold);
    if (!overlaps || overlaps->shape.rank != 2) return NULL;
    return overlaps->shape.dims[0] == overlaps->shape.dims[1] ? overlaps : NULL;
}

static void non_zero(onnx_translator *t) {
    besra_value *mask = onnx_input(t, 0);
    besra_choice choice = {.kind = BESRA_CHOICE_MASK,
                           .operand = mask,
                           .kept = BESRA_MIN(besra_shape_count(&mask->shape), MOST_KEPT)};
    besra_value *overlaps = find_overlaps(mask, &choice.iou_threshold);
    if (overlaps) {
        choice.kind = BESRA_CHOICE_FAST_NMS;
        choice.operand = overlaps;
    }
    besra_shape shape = {2, {mask->shape.rank, choice.kept}};
    int64_t *places;
    onnx_give(t, 0, besra_build_blank(t->b, BESRA_I64, shape, &places));
    spread_places(mask->shape, choice.kept, 1, choice.kept, places);
    note(t, choice);
}

/* Before opset 14, that export sets the scores of the rows that it drops to 0. None is dropped
 * here. Returns false for any other Where. */
static bool zero_dropped(onnx_translator *t) {
    besra_choice choice = {.kind = BESRA_CHOICE_FAST_NMS};
    float zero = 1;
    besra_value *mask = compared(onnx_input(t, 0), BESRA_BINARY_EQUAL, 0, &zero);
    choice.operand = find_overlaps(mask, &choice.iou_threshold);
    if (zero != 0 || !choice.operand || !onnx_input(t, 1)->constant || onnx_number(t, 1, 0) != 0)
        return false;
    choice.kept = choice.operand->shape.dims[0];
    onnx_give(t, 0, onnx_input(t, 2));
    note(t, choice);
    return true;
}

static void top_k(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    int axis = besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", -1), x->shape.rank);
    besra_ints k = onnx_ints(t, 1, "k");
    BESRA_SUPPORT(t->b, besra_attr_int(&t->attrs, "largest", 1), "keeps the least scores");
    BESRA_EXPECT(t->b, k.count == 1 && k.at[0] >= 0 && k.at[0] <= x->shape.dims[axis],
                 "its k is not one number from 0 to %lld", (long long)x->shape.dims[axis]);
    besra_value *indices = besra_sketch_top_k(t->b, t->sketch, x, axis, k.at[0]);
    besra_value *kept = BESRA_BUILD(t->b, gather, &(besra_along_attrs){axis}, x, indices);
    onnx_give(t, 0, kept);
    onnx_give(t, 1, besra_build_broadcast(t->b, indices, kept->shape));
}

static void non_max_suppression(onnx_translator *t) {
    besra_value *scores = onnx_real_input(t, 1, 3);
    BESRA_EXPECT(t->b, scores->shape.rank == 3, "its scores are not BxCxN");
    besra_shape first_image = scores->shape;
    first_image.dims[0] = 1;
    int64_t kept = BESRA_MIN(besra_shape_count(&first_image), MOST_KEPT);
    int64_t *rows;
    onnx_give(t, 0, besra_build_blank(t->b, BESRA_I64, (besra_shape){2, {kept, 3}}, &rows));
    spread_places(first_image, kept, 3, 1, rows);
    note(t, (besra_choice){.kind = BESRA_CHOICE_NMS,
                           .operand = scores,
                           .boxes = onnx_real_input(t, 0, 3),
                           .limit = (int64_t)fmin(onnx_number(t, 2, 0), INT32_MAX),
                           .kept = kept,
                           .iou_threshold = (float)onnx_number(t, 3, 0),
                           .score_threshold = (float)onnx_number(t, 4, 0)});
}

/* The inputs that decide a shape or must be constants, and are computed: a bit for each. */
static unsigned computed_inputs(onnx_translator *t) {
    unsigned bits = 0;
    for (int i = 0; i < BESRA_MIN(t->node->input_count, 32); i++) {
        const besra_value *value = onnx_optional(t, i);
        if (value && !value->constant) bits |= ONNX_INPUT(i);
    }
    return bits & (t->op->shape_inputs | t->op->constant_inputs);
}

bool onnx_sketch_choice(onnx_translator *t) {
    if (strcmp(t->op->name, "Where") == 0) return zero_dropped(t);
    unsigned computed = computed_inputs(t);
    if (!computed) return false;
    if (strcmp(t->op->name, "NonZero") == 0)
        non_zero(t);
    else if (strcmp(t->op->name, "TopK") == 0 && computed == ONNX_INPUT(0))
        top_k(t);
    else if (strcmp(t->op->name, "NonMaxSuppression") == 0 && !(computed & ~ONNX_INPUTS(0, 1)))
        non_max_suppression(t);
    else
        BESRA_BUILD_FAIL(t->b, BESRA_ERR_UNSUPPORTED, "picks by numbers that cannot be traced");
    return true;
}

/* ---- Keeping all rows. The positions that a choice gives stay deferred, and so do labels. */

static bool reads_positions(onnx_translator *t) {
    for (int i = 0; i < t->node->input_count; i++)
        if (t->node->inputs[i] && !onnx_value(t, t->node->inputs[i])) return true;
    return false;
}

/* An SSD joins the same boxes once for each class. */
static bool repeats_one_input(onnx_translator *t) {
    for (int i = 1; i < t->node->input_count; i++)
        if (onnx_optional(t, i) != onnx_optional(t, 0)) return false;
    return t->node->input_count > 1 && !onnx_input(t, 0)->constant;
}

bool onnx_skip_choice(onnx_translator *t) {
    const char *name = t->op->name;
    bool makes_labels = strcmp(name, "ConstantOfShape") == 0;
    if (!reads_positions(t) && !computed_inputs(t) && !makes_labels) {
        if (strcmp(name, "Concat") != 0 || !repeats_one_input(t)) return false;
        onnx_give(t, 0, onnx_input(t, 0));
        return true;
    }
    for (int i = 0; i < t->node->output_count; i++)
        if (t->node->outputs[i]) t->slots[t->node->outputs[i]] = (onnx_slot){.is_deferred = true};
    if (besra_text_choice(name, "Gather|GatherND|TopK") < 0 || t->node->input_count == 0)
        return true;
    besra_value *rows = onnx_value(t, t->node->inputs[0]);
    if (rows) onnx_give(t, 0, rows);
    return true;
}
