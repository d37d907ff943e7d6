/* Resizing and padding. */
#include "import/onnx/ops.h"

static besra_resize_rule read_rule(onnx_translator *t, bool is_old) {
    besra_resize_rule rule = {.mode = besra_attr_choice(&t->attrs, "mode", "nearest|linear|cubic"),
                              .coordinates = BESRA_ASYMMETRIC,
                              .rounding = BESRA_ROUND_DOWN};
    if (is_old) return rule;
    rule.coordinates = besra_attr_choice(&t->attrs, "coordinate_transformation_mode",
                                         "half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
                                         "align_corners|asymmetric|tf_half_pixel_for_nn");
    rule.rounding = besra_attr_choice(&t->attrs, "nearest_mode",
                                      "round_prefer_floor|round_prefer_ceil|floor|ceil");
    rule.antialiases = besra_attr_int(&t->attrs, "antialias", 0);
    rule.excludes_outside = besra_attr_int(&t->attrs, "exclude_outside", 0);
    rule.cubic_coefficient = besra_attr_real(&t->attrs, "cubic_coeff_a", -0.75f);
    besra_attr(&t->attrs, "extrapolation_value"); /* It concerns only tf_crop_and_resize. */
    return rule;
}

static void read_sizes(onnx_translator *t, bool is_old, besra_resize_axis *plans) {
    const besra_value *x = onnx_input(t, 0);
    const besra_attribute *old_scales = besra_attr(&t->attrs, "scales");
    besra_value *scales = old_scales ? besra_build_reals(t->b, old_scales->reals, old_scales->count)
                                     : onnx_optional(t, is_old ? 1 : 2);
    besra_ints sizes = onnx_ints(t, 3, NULL), axes = onnx_ints(t, -1, "axes");
    enum { STRETCH, NOT_LARGER };
    int policy =
        besra_attr_choice(&t->attrs, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    int64_t count = sizes.count;
    if (!count && scales) count = besra_shape_count(&scales->shape);
    BESRA_EXPECT(t->b,
                 count == (axes.at ? axes.count : x->shape.rank) && count <= x->shape.rank &&
                     besra_shape_count(&x->shape) > 0,
                 "has %lld scales or sizes for %s; expected one for each axis", (long long)count,
                 besra_shape_format(&x->shape).text);
    for (int axis = 0; axis < x->shape.rank; axis++)
        plans[axis] = (besra_resize_axis){x->shape.dims[axis], x->shape.dims[axis], 1, 1};
    besra_resize_axis *chosen[BESRA_MAX_RANK];
    double common = policy == NOT_LARGER ? INFINITY : 0;
    for (int64_t i = 0; i < count; i++) {
        besra_resize_axis *plan = chosen[i] =
            &plans[axes.at ? besra_checked_axis(t->b, axes.at[i], x->shape.rank) : i];
        plan->numerator =
            sizes.count ? (double)sizes.at[i] : besra_get_real(scales->constant, scales->type, i);
        plan->denominator = sizes.count ? (double)plan->in : 1;
        plan->out = sizes.count ? sizes.at[i]
                                : besra_real_to_integer((float)plan->numerator * (float)plan->in);
        BESRA_EXPECT(t->b, plan->out >= 1 && plan->out <= INT32_MAX,
                     "gives an axis of %lld; expected 1 to %d", (long long)plan->out, INT32_MAX);
        double scale = plan->numerator / plan->denominator;
        common = policy == NOT_LARGER ? fmin(common, scale) : fmax(common, scale);
    }
    for (int64_t i = 0; i < count && policy != STRETCH && sizes.count; i++)
        *chosen[i] = (besra_resize_axis){
            chosen[i]->in, (int64_t)fmax(common * (double)chosen[i]->in + 0.5, 1), common, 1};
}

static void resize(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0), *tables[BESRA_MAX_RANK];
    bool is_old = t->op->variant || t->file->opset < 11;
    besra_resize_rule rule = read_rule(t, is_old);
    besra_resize_axis plans[BESRA_MAX_RANK] = {{0}};
    read_sizes(t, is_old, plans);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (is_old)
            rule.rounding = plans[axis].out < plans[axis].in ? BESRA_ROUND_UP : BESRA_ROUND_DOWN;
        tables[axis] = besra_build_resize_table(t->b, &rule, plans[axis]);
    }
    onnx_give(t, 0, besra_build_resize(t->b, x, tables));
}

static besra_value *crop(onnx_translator *t, besra_value *x, const besra_padding *crops) {
    for (int axis = 0; axis < x->shape.rank; axis++)
        x = besra_build_slice(t->b, x, axis, crops[axis].before,
                              x->shape.dims[axis] - crops[axis].before - crops[axis].after);
    return x;
}

static besra_value *grow(onnx_translator *t, besra_value *x, const besra_padding *pads,
                         besra_pad_mode mode, besra_value *fill) {
    enum { NHWC_SIDES = 1 << 1 | 1 << 2 };
    int rank = x->shape.rank;
    unsigned grown = 0;
    for (int axis = 0; axis < rank; axis++)
        if (pads[axis].before || pads[axis].after) grown |= 1u << axis;
    bool adds_zeros = grown && mode == BESRA_PAD_CONSTANT && x->type == BESRA_F32 && !x->constant &&
                      fill->constant && besra_get_real(fill->constant, fill->type, 0) == 0;
    if (adds_zeros && (rank == 3 || rank == 4) && grown % (1u << (rank - 2)) == 0)
        return besra_build_pad_map(t->b, x, pads[rank - 2], pads[rank - 1]);
    if (adds_zeros && rank == 4 && !(grown & ~NHWC_SIDES)) {
        besra_value *map = besra_build_move_axis(t->b, x, 3, BESRA_AXIS_C);
        return besra_build_move_axis(t->b, besra_build_pad_map(t->b, map, pads[1], pads[2]),
                                     BESRA_AXIS_C, 3);
    }
    for (int axis = 0; axis < rank; axis++)
        x = besra_build_pad_axis(t->b, x, axis, pads[axis], mode, fill);
    return x;
}

static void pad(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0), *fill = onnx_optional(t, 2);
    int rank = x->shape.rank;
    besra_pad_mode mode = besra_attr_choice(&t->attrs, "mode", "constant|reflect|edge|wrap");
    besra_ints given = onnx_ints(t, 1, "pads"), axes = onnx_ints(t, 3, NULL);
    fill = fill ? besra_build_reshape(t->b, fill, (besra_shape){0})
                : besra_build_scalar(t->b, x->type, besra_attr_real(&t->attrs, "value", 0));
    BESRA_EXPECT(t->b, given.count == 2 * (axes.at ? axes.count : rank),
                 "has %lld pads; expected two for each axis", (long long)given.count);
    for (int64_t i = 0; i < given.count; i++)
        BESRA_SUPPORT(t->b, given.at[i] >= -BESRA_MAX_PADDING && given.at[i] <= BESRA_MAX_PADDING,
                      "has a pad of %lld, over the limit of %d", (long long)given.at[i],
                      BESRA_MAX_PADDING);
    besra_padding pads[BESRA_MAX_RANK] = {{0}}, crops[BESRA_MAX_RANK] = {{0}};
    for (int64_t i = 0; i < given.count / 2; i++) {
        int axis = axes.at ? besra_checked_axis(t->b, axes.at[i], rank) : (int)i;
        int64_t before = given.at[i];
        int64_t after = given.at[given.count / 2 + i];
        pads[axis] = (besra_padding){.before = BESRA_MAX(before, 0), .after = BESRA_MAX(after, 0)};
        crops[axis] =
            (besra_padding){.before = BESRA_MAX(-before, 0), .after = BESRA_MAX(-after, 0)};
    }
    /* With a constant, a crop may reach into the padding of the other side. */
    if (mode == BESRA_PAD_CONSTANT)
        x = crop(t, grow(t, x, pads, mode, fill), crops);
    else
        x = grow(t, crop(t, x, crops), pads, mode, fill);
    onnx_give(t, 0, x);
}

const onnx_operator onnx_resize_operators[] = {
    {"Resize", resize, .shape_inputs = ONNX_INPUTS(1, 3), .limits = "Not `tf_crop_and_resize`"},
    {"Upsample", resize, 1, .shape_inputs = ONNX_INPUT(1)},
    {"Pad", pad, .shape_inputs = ONNX_INPUT(1) | ONNX_INPUT(3)},
    {0},
};
