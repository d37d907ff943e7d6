/* Convolutions, pools, padding and resizing. */
#include "import/tensorflow/node.h"

enum { MAX_SIZE = 1 << 16 };
enum { VALID, SAME, EXPLICIT };

static besra_value *map_input(tf_translator *t) { return besra_to_nchw(t->b, tf_real_input(t, 0)); }
static void give_map(tf_translator *t, besra_value *map) { tf_give(t, besra_to_nhwc(t->b, map)); }
static int32_t *dilation_of(const tf_translator *t) { return t->slots[t->node->number].dilation; }

static int32_t bounded(tf_translator *t, const char *name, int64_t value, int least) {
    BESRA_SUPPORT(t->b, value >= least && value <= MAX_SIZE, "%s has %lld; expected %d to %d", name,
                  (long long)value, least, MAX_SIZE);
    return (int32_t)value;
}

/* Of an attribute with a number for each of N, H, W and C. `axis` is 0 for H and 1 for W. */
static int32_t along(tf_translator *t, const char *name, int axis) {
    const besra_attribute *list = besra_attr(&t->attrs, name);
    if (!list && strcmp(name, "dilations") == 0) return 1;
    BESRA_SUPPORT(t->b, list && list->count == 4 && list->ints[0] == 1 && list->ints[3] == 1,
                  "expected `%s` as 1, rows, columns, 1", name);
    return bounded(t, name, list->ints[1 + axis], 1);
}

static besra_window_axis window_axis(tf_translator *t, const besra_value *map, int axis,
                                     int64_t size) {
    besra_window_axis window = {bounded(t, "its window", size, 1), along(t, "strides", axis),
                                along(t, "dilations", axis)};
    besra_attr_choice(&t->attrs, "data_format", "NHWC");
    int padding = besra_attr_choice(&t->attrs, "padding", "VALID|SAME|EXPLICIT");
    const besra_attribute *pads = besra_attr(&t->attrs, "explicit_paddings");
    if (dilation_of(t)[0]) {
        BESRA_SUPPORT(t->b, padding == VALID && window.stride == 1 && window.dilation == 1,
                      "follows SpaceToBatchND; expected VALID padding and strides of 1");
        window.dilation = dilation_of(t)[axis];
    }
    if (padding == SAME) { /* The odd pixel goes to the end. */
        besra_same_padding(t->b, &window, map->shape.dims[BESRA_AXIS_H + axis], true);
    } else if (padding == EXPLICIT) {
        BESRA_EXPECT(t->b, pads && pads->count == 8, "expected 8 `explicit_paddings`");
        window.pad_before = bounded(t, "its padding", pads->ints[2 + 2 * axis], 0);
        window.pad_after = bounded(t, "its padding", pads->ints[3 + 2 * axis], 0);
    }
    return window;
}

static besra_value *weights_for(tf_translator *t, const besra_value *map) {
    tf_real_input(t, 1);
    besra_value *given = tf_constant_input(t, 1);
    const tf_tensor *stored = tf_constant_behind(t->b, t->node->inputs[1]);
    if (stored && stored->is_transposed) return given;
    const int64_t *dims = given->shape.dims;
    BESRA_EXPECT(t->b, given->shape.rank == 4 && besra_shape_count(&given->shape) > 0,
                 "its weights are %s; expected height x width x channels x filters",
                 besra_shape_format(&given->shape).text);
    int64_t channels = t->op->variant ? 1 : dims[2];
    besra_shape shape = {4, {dims[2] * dims[3] / channels, channels, dims[0], dims[1]}};
    float *transposed;
    besra_value *weights = besra_build_blank(t->b, BESRA_F32, shape, &transposed);
    if (!t->skips_weights || map->constant)
        tf_transpose_weights(t->b, given->constant, transposed, shape.dims);
    return weights;
}

static void convolve(tf_translator *t) {
    besra_value *map = map_input(t), *weights = weights_for(t, map);
    const int64_t *dims = weights->shape.dims;
    besra_conv_attrs attrs = {{window_axis(t, map, 0, dims[2]), window_axis(t, map, 1, dims[3])},
                              (int32_t)(map->shape.dims[BESRA_AXIS_C] / dims[1])};
    besra_attr(&t->attrs, "loc_pred_transposed"); /* OpenCV's mark, which the head reads. */
    give_map(t, BESRA_BUILD(t->b, conv, &attrs, map, weights));
}

static void pool(tf_translator *t) {
    besra_value *map = map_input(t);
    BESRA_SUPPORT(t->b, !tf_attribute_in(t->node, "dilations"), "a pool cannot have `dilations`");
    besra_pool_attrs attrs = {{window_axis(t, map, 0, along(t, "ksize", 0)),
                               window_axis(t, map, 1, along(t, "ksize", 1))},
                              t->op->variant};
    give_map(t, BESRA_BUILD(t->b, pool, &attrs, map));
}

static besra_padding padding_at(const int64_t *amounts, int64_t axis) {
    return (besra_padding){.before = amounts[2 * axis], .after = amounts[2 * axis + 1]};
}

static void pad(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const int64_t *amounts = tf_ints_input(t, 1, 2 * (int64_t)x->shape.rank).at;
    float fill = t->op->variant ? besra_constant_number(t->b, tf_input(t, 2)) : 0;
    bool is_map = x->shape.rank == 4 && x->type == BESRA_F32;
    if (is_map && fill == 0 && !(amounts[0] | amounts[1] | amounts[6] | amounts[7])) {
        give_map(t, besra_build_pad_map(t->b, map_input(t), padding_at(amounts, 1),
                                        padding_at(amounts, 2)));
        return;
    }
    besra_value *number = besra_build_scalar(t->b, x->type, fill);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        besra_padding padding = padding_at(amounts, axis);
        if (axis == 3 && besra_nchw_under(x))
            x = besra_to_nhwc(t->b, besra_build_pad_axis(t->b, besra_nchw_under(x), BESRA_AXIS_C,
                                                         padding, BESRA_PAD_CONSTANT, number));
        else
            x = besra_build_pad_axis(t->b, x, axis, padding, BESRA_PAD_CONSTANT, number);
    }
    tf_give(t, x);
}

/* With a convolution and BatchToSpaceND after it, this is a dilated convolution. */
static void space_to_batch(tf_translator *t) {
    const int64_t *block = tf_ints_input(t, 1, 2).at;
    const int64_t *amounts = tf_ints_input(t, 2, 4).at;
    give_map(
        t, besra_build_pad_map(t->b, map_input(t), padding_at(amounts, 0), padding_at(amounts, 1)));
    for (int axis = 0; axis < 2 && (block[0] != 1 || block[1] != 1); axis++)
        dilation_of(t)[axis] = bounded(t, "its block", block[axis], 1);
}

static void batch_to_space(tf_translator *t) {
    besra_value *map = map_input(t);
    int32_t *dilation = dilation_of(t);
    /* OpenCV's text graphs may leave the other inputs out. */
    const int64_t *block = t->node->input_count > 1 ? tf_ints_input(t, 1, 2).at : NULL,
                  *crops = block ? tf_ints_input(t, 2, 4).at : (const int64_t[4]){0};
    for (int64_t axis = 0; axis < 2; axis++) {
        BESRA_SUPPORT(t->b, !block || block[axis] == BESRA_MAX(dilation[axis], 1),
                      "does not undo a SpaceToBatchND with the same block");
        int32_t first = bounded(t, "its crop", crops[2 * axis], 0),
                last = bounded(t, "its crop", crops[2 * axis + 1], 0);
        if (last && besra_made_by(map, &besra_op_conv) && dilation[axis]) {
            besra_conv_attrs shorter = *(const besra_conv_attrs *)map->producer->attrs;
            besra_window_axis *window = axis ? &shorter.window.x : &shorter.window.y;
            window->pad_after -= last;
            map = besra_build_node(t->b, &besra_op_conv, &shorter, map->producer->inputs, 2);
            last = 0;
        }
        map = besra_build_slice(t->b, map, BESRA_AXIS_H + (int)axis, first,
                                map->shape.dims[BESRA_AXIS_H + axis] - first - last);
    }
    dilation[0] = dilation[1] = 0;
    give_map(t, map);
}

static besra_resize_rule read_resize_rule(tf_translator *t) {
    besra_resize_rule rule = {.mode = t->op->variant,
                              .coordinates = BESRA_ASYMMETRIC,
                              .rounding = BESRA_ROUND_DOWN,
                              .in_fp32 = true};
    bool aligns = besra_attr_int(&t->attrs, "align_corners", 0);
    bool centres = besra_attr_int(&t->attrs, "half_pixel_centers", 0);
    BESRA_EXPECT(t->b, !aligns || !centres, "has both `align_corners` and `half_pixel_centers`");
    if (centres)
        rule.coordinates =
            rule.mode == BESRA_INTERPOLATE_LINEAR ? BESRA_HALF_PIXEL : BESRA_TF_HALF_PIXEL;
    if (aligns) {
        rule.coordinates = BESRA_ALIGN_CORNERS;
        rule.rounding = BESRA_ROUND_HALF_UP;
    }
    return rule;
}

static void resize(tf_translator *t) {
    besra_value *map = map_input(t);
    const int64_t *out = tf_ints_input(t, 1, 2).at, *in = map->shape.dims + BESRA_AXIS_H;
    BESRA_EXPECT(t->b, out[0] > 0 && out[1] > 0, "resizes to %lldx%lld", (long long)out[1],
                 (long long)out[0]);
    besra_resize_rule rule = read_resize_rule(t);
    besra_value *tables[2];
    for (int i = 0; i < 2; i++) {
        besra_resize_axis axis = {
            .in = in[i], .out = out[i], .numerator = (double)out[i], .denominator = (double)in[i]};
        tables[i] = besra_build_resize_table(t->b, &rule, axis);
    }
    give_map(t, besra_build_resize_map(t->b, map, tables[0], tables[1]));
}

const tf_operator tf_window_operators[] = {
    {"Conv2D", convolve, .takes_dilated = true},
    {"DepthwiseConv2dNative", convolve, 1, .takes_dilated = true},
    {"MaxPool", pool, BESRA_POOL_MAX},
    {"AvgPool", pool, BESRA_POOL_AVERAGE},
    {"Pad", pad},
    {"PadV2", pad, 1},
    {"SpaceToBatchND", space_to_batch},
    {"BatchToSpaceND", batch_to_space, .takes_dilated = true},
    {"ResizeNearestNeighbor", resize, BESRA_INTERPOLATE_NEAREST},
    {"ResizeBilinear", resize, BESRA_INTERPOLATE_LINEAR},
    {0},
};
