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

static void non_zero(onnx_translator *t) {
    besra_value *mask = onnx_input(t, 0);
    int64_t kept = BESRA_MIN(besra_shape_count(&mask->shape), MOST_KEPT);
    int64_t *places;
    onnx_give(
        t, 0,
        besra_build_blank(t->b, BESRA_I64, (besra_shape){2, {mask->shape.rank, kept}}, &places));
    spread_places(mask->shape, kept, 1, kept, places);
    note(t, (besra_choice){.kind = BESRA_CHOICE_MASK, .operand = mask, .kept = kept});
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
