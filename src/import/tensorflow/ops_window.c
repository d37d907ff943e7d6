/* Convolutions, pools, padding and resizing. */
#include "import/tensorflow/translate.h"

enum { MOST_STEP = 1 << 16 };
enum { VALID, SAME, EXPLICIT };

static besra_value *map_input(tf_translator *t) { return tf_to_map(t, tf_real_input(t, 0)); }
static void give_map(tf_translator *t, besra_value *map) { tf_give(t, tf_from_map(t, map)); }
static int32_t *dilation_of(const tf_translator *t) { return t->slots[t->node->number].dilation; }

static int32_t step_of(tf_translator *t, const char *name, double value, int least) {
    TF_SUPPORT(t->b, value >= least && value <= MOST_STEP, "%s has %g; expected %d to %d", name,
               value, least, MOST_STEP);
    return (int32_t)value;
}

/* Of an attribute with a number for each of N, H, W and C. `axis` is 0 for H and 1 for W. */
static int32_t along(tf_translator *t, const char *name, int axis) {
    const tf_attribute *list = tf_attribute_of(t, name);
    if (!list && strcmp(name, "dilations") == 0) return 1;
    TF_SUPPORT(t->b, list && list->count == 4 && list->numbers[0] == 1 && list->numbers[3] == 1,
               "expected `%s` as 1, rows, columns, 1", name);
    return step_of(t, name, list->numbers[1 + axis], 1);
}

static besra_window_axis window_axis(tf_translator *t, const besra_value *map, int axis,
                                     int64_t size) {
    besra_window_axis window = {step_of(t, "its window", (double)size, 1),
                                along(t, "strides", axis), along(t, "dilations", axis)};
    tf_choice(t, "data_format", "NHWC");
    int padding = tf_choice(t, "padding", "VALID|SAME|EXPLICIT");
    const tf_attribute *pads = tf_attribute_of(t, "explicit_paddings");
    if (dilation_of(t)[0]) {
        TF_SUPPORT(t->b, padding == VALID && window.stride == 1 && window.dilation == 1,
                   "follows SpaceToBatchND; expected VALID padding and strides of 1");
        window.dilation = dilation_of(t)[axis];
    }
    if (padding == SAME) { /* The odd pixel goes to the end. */
        int64_t length = map->shape.dims[BESRA_AXIS_H + axis],
                missing = (besra_ceil_div(length, window.stride) - 1) * window.stride +
                          (size - 1) * window.dilation + 1 - length;
        int32_t total = step_of(t, "its padding", (double)BESRA_MAX(missing, 0), 0);
        window.pad_before = total / 2, window.pad_after = total - total / 2;
    } else if (padding == EXPLICIT) {
        TF_REQUIRE(t->b, pads && pads->count == 8, "expected 8 `explicit_paddings`");
        window.pad_before = step_of(t, "its padding", pads->numbers[2 + 2 * axis], 0);
        window.pad_after = step_of(t, "its padding", pads->numbers[3 + 2 * axis], 0);
    }
    return window;
}

static besra_value *weights_for(tf_translator *t, const besra_value *map) {
    tf_real_input(t, 1);
    besra_value *given = tf_constant_input(t, 1);
    const tf_tensor *stored = tf_constant_behind(t->b, t->node->inputs[1]);
    if (stored && stored->is_turned) return given;
    const int64_t *dims = given->shape.dims;
    TF_REQUIRE(t->b, given->shape.rank == 4 && besra_shape_count(&given->shape) > 0,
               "its weights are %s; expected height x width x channels x filters",
               besra_shape_format(&given->shape).text);
    int64_t channels = t->op->variant ? 1 : dims[2];
    besra_shape shape = {4, {dims[2] * dims[3] / channels, channels, dims[0], dims[1]}};
    float *turned;
    besra_value *weights = besra_build_blank(t->b, BESRA_F32, shape, &turned);
    if (!t->skips_weights || map->constant)
        tf_turn_weights(t->b, given->constant, turned, shape.dims);
    return weights;
}

static void convolve(tf_translator *t) {
    besra_value *map = map_input(t), *weights = weights_for(t, map);
    const int64_t *dims = weights->shape.dims;
    besra_conv_attrs attrs = {{window_axis(t, map, 0, dims[2]), window_axis(t, map, 1, dims[3])},
                              (int32_t)(map->shape.dims[BESRA_AXIS_C] / dims[1])};
    tf_attribute_of(t, "loc_pred_transposed"); /* OpenCV's mark, which the head reads. */
    give_map(t, BESRA_BUILD(t->b, conv, &attrs, map, weights));
}

static void pool(tf_translator *t) {
    besra_value *map = map_input(t);
    TF_SUPPORT(t->b, !tf_attribute_in(t->node, "dilations"), "a pool cannot have `dilations`");
    besra_pool_attrs attrs = {{window_axis(t, map, 0, along(t, "ksize", 0)),
                               window_axis(t, map, 1, along(t, "ksize", 1))},
                              t->op->variant};
    give_map(t, BESRA_BUILD(t->b, pool, &attrs, map));
}

static besra_value *new_taps(tf_translator *t, int64_t length, int64_t each, besra_tap **taps) {
    return besra_build_blank(t->b, BESRA_I32, (besra_shape){3, {length, each, 2}}, taps);
}

/* `amounts` are top, bottom, left and right. A convolution after it absorbs it. */
static besra_value *pad_map(tf_translator *t, besra_value *map, const int64_t *amounts) {
    besra_resample_attrs attrs = {.only_pads = true};
    besra_value *tables[2];
    for (int i = 0; i < 4; i++) attrs.pads[i] = step_of(t, "its padding", (double)amounts[i], 0);
    if (!(amounts[0] | amounts[1] | amounts[2] | amounts[3])) return map;
    for (int64_t axis = 0; axis < 2; axis++) {
        besra_tap *taps;
        int64_t length = map->shape.dims[BESRA_AXIS_H + axis], before = amounts[2 * axis];
        tables[axis] = new_taps(t, before + length + amounts[2 * axis + 1], 1, &taps);
        for (int32_t i = 0; i < length; i++) taps[before + i] = (besra_tap){i, 1};
    }
    return BESRA_BUILD(t->b, resample, &attrs, map, tables[0], tables[1]);
}

static void pad(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    const int64_t *amounts = tf_list_input(t, 1, 2 * (int64_t)x->shape.rank).at;
    float fill = t->op->variant ? tf_number_in(t->b, tf_input(t, 2)) : 0;
    if (x->shape.rank == 4 && x->type == BESRA_F32 && fill == 0 &&
        !(amounts[0] | amounts[1] | amounts[6] | amounts[7])) {
        give_map(t, pad_map(t, map_input(t), amounts + 2));
        return;
    }
    besra_value *number =
        besra_build_rank(t->b, besra_build_scalar(t->b, x->type, fill), x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        besra_value *parts[] = {NULL, x, NULL};
        for (int side = 0; side < 2; side++) {
            besra_convert_attrs margin = {x->type, x->shape};
            margin.shape.dims[axis] = *amounts++;
            parts[side ? 2 : 0] = BESRA_BUILD(t->b, convert, &margin, number);
        }
        x = besra_build_concat(t->b, parts, 3, axis);
    }
    tf_give(t, x);
}

/* With a convolution and BatchToSpaceND after it, this is a dilated convolution. */
static void space_to_batch(tf_translator *t) {
    const int64_t *block = tf_list_input(t, 1, 2).at;
    give_map(t, pad_map(t, map_input(t), tf_list_input(t, 2, 4).at));
    for (int axis = 0; axis < 2 && (block[0] != 1 || block[1] != 1); axis++)
        dilation_of(t)[axis] = step_of(t, "its block", (double)block[axis], 1);
}

static void batch_to_space(tf_translator *t) {
    besra_value *map = map_input(t);
    int32_t *dilation = dilation_of(t);
    /* OpenCV's text graphs may leave the other inputs out. */
    const int64_t *block = t->node->input_count > 1 ? tf_list_input(t, 1, 2).at : NULL,
                  *crops = block ? tf_list_input(t, 2, 4).at : (const int64_t[4]){0};
    for (int64_t axis = 0; axis < 2; axis++) {
        TF_SUPPORT(t->b, !block || block[axis] == BESRA_MAX(dilation[axis], 1),
                   "does not undo a SpaceToBatchND with the same block");
        int32_t first = step_of(t, "its crop", (double)crops[2 * axis], 0),
                last = step_of(t, "its crop", (double)crops[2 * axis + 1], 0);
        if (last && besra_made_by(map, &besra_op_conv) && dilation[axis]) {
            besra_conv_attrs shorter = *(const besra_conv_attrs *)map->producer->attrs;
            (axis ? &shorter.window.x : &shorter.window.y)->pad_after -= last;
            map = besra_build_node(t->b, &besra_op_conv, &shorter, map->producer->inputs, 2);
            last = 0;
        }
        map = besra_build_slice(t->b, map, BESRA_AXIS_H + (int)axis, first,
                                map->shape.dims[BESRA_AXIS_H + axis] - first - last);
    }
    dilation[0] = dilation[1] = 0;
    give_map(t, map);
}

static besra_value *resize_taps(tf_translator *t, int64_t in, int64_t out) {
    bool is_linear = t->op->variant, aligns = tf_whole(t, "align_corners", 0);
    float shift = tf_whole(t, "half_pixel_centers", 0) ? 0.5f : 0, last = (float)(in - 1),
          step = aligns && out > 1 ? last / (float)(out - 1) : (float)in / (float)out;
    besra_tap *taps;
    besra_value *table = new_taps(t, out, 1 + is_linear, &taps);
    for (int64_t i = 0; i < out; i++) {
        float at = ((float)i + shift) * step - (is_linear ? shift : 0),
              below = is_linear || !aligns ? floorf(at) : roundf(at);
        for (int side = 0; side <= is_linear; side++)
            *taps++ =
                (besra_tap){(int32_t)BESRA_MIN((int64_t)fmaxf(below + (float)side, 0), in - 1),
                            is_linear ? (side ? at - below : 1 - (at - below)) : 1};
    }
    return table;
}

static besra_value *upsample(tf_translator *t, besra_value *map, besra_upsample_attrs factors) {
    if (factors.y == 1 && factors.x == 1) return map;
    if (besra_made_by(map, &besra_op_upsample)) {
        const besra_upsample_attrs *earlier = map->producer->attrs;
        factors.y *= earlier->y, factors.x *= earlier->x;
        map = map->producer->inputs[0];
    }
    return BESRA_BUILD(t->b, upsample, &factors, map);
}

static void resize(tf_translator *t) {
    besra_value *map = map_input(t);
    const int64_t *out = tf_list_input(t, 1, 2).at, *in = map->shape.dims + BESRA_AXIS_H;
    TF_REQUIRE(t->b, out[0] > 0 && out[1] > 0, "resizes to %lldx%lld", (long long)out[1],
               (long long)out[0]);
    besra_value *down = resize_taps(t, in[0], out[0]), *across = resize_taps(t, in[1], out[1]);
    bool repeats = !t->op->variant && !tf_whole(t, "align_corners", 0) && out[0] % in[0] == 0 &&
                   out[1] % in[1] == 0;
    if (repeats || (out[0] == in[0] && out[1] == in[1]))
        map = upsample(
            t, map, (besra_upsample_attrs){(int32_t)(out[0] / in[0]), (int32_t)(out[1] / in[1])});
    else
        map = BESRA_BUILD(t->b, resample, &(besra_resample_attrs){0}, map, down, across);
    give_map(t, map);
}

/* Feature pyramids spell it with stacks, tiles or a product with ones. Tracing finds them all. */
besra_value *tf_as_upsampling(tf_translator *t, besra_value *x) {
    if (x->shape.rank != 4 || x->type != BESRA_F32 || !besra_made_by(x, &besra_op_reshape) ||
        !besra_made_by(x->producer->inputs[0], &besra_op_concat))
        return x;
    besra_value *map = besra_trace((besra_place){x}).value;
    const int64_t *out = x->shape.dims, *in = map->shape.dims;
    if (map->shape.rank != 4 || map->type != BESRA_F32 || in[BESRA_AXIS_N] != out[0] ||
        in[BESRA_AXIS_C] != out[3] || out[1] % in[BESRA_AXIS_H] || out[2] % in[BESRA_AXIS_W])
        return x;
    besra_upsample_attrs factors = {(int32_t)(out[1] / in[BESRA_AXIS_H]),
                                    (int32_t)(out[2] / in[BESRA_AXIS_W])};
    int64_t cells = out[1] * out[2], tries = BESRA_MAX(cells, BESRA_MAX(out[0], out[3]));
    besra_build_spend(t->b, 1024 * tries);
    for (int64_t i = 0; i < tries; i++) {
        int64_t image = i % out[0], row = i % cells / out[2], column = i % out[2];
        besra_place from = besra_trace((besra_place){x, {image, row, column, i % out[3]}});
        const int64_t expected[] = {image, i % out[3], row / factors.y, column / factors.x};
        if (from.value != map || from.passed_sigmoid ||
            memcmp(from.at, expected, sizeof expected) != 0)
            return x;
    }
    return tf_from_map(t, upsample(t, map, factors));
}

const tf_operator tf_window_operators[] = {
    {"Conv2D", convolve, 0, true},
    {"DepthwiseConv2dNative", convolve, 1, true},
    {"MaxPool", pool, BESRA_POOL_MAX},
    {"AvgPool", pool, BESRA_POOL_AVERAGE},
    {"Pad", pad},
    {"PadV2", pad, 1},
    {"SpaceToBatchND", space_to_batch},
    {"BatchToSpaceND", batch_to_space, 0, true},
    {"ResizeNearestNeighbor", resize},
    {"ResizeBilinear", resize, 1},
    {0},
};
