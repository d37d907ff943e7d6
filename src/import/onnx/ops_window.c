/* Convolutions, pools and matrix products. A tensor with one spatial axis is a map of one row. */
#include "graph/recipes_layers.h"
#include "import/onnx/ops.h"

enum { PAD_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID, MOST_NUMBER = 1 << 16 };

static besra_value *as_map(onnx_translator *t, besra_value *x) {
    const int64_t *dims = x->shape.dims;
    BESRA_SUPPORT(t->b,
                  (x->shape.rank == 3 || x->shape.rank == 4) && besra_shape_count(&x->shape) > 0,
                  "has a tensor of %s; expected one or two spatial axes, none of them empty",
                  besra_shape_format(&x->shape).text);
    return x->shape.rank == 4
               ? x
               : besra_build_reshape(t->b, x, (besra_shape){4, {dims[0], dims[1], 1, dims[2]}});
}

static besra_value *with_rank(onnx_translator *t, besra_value *map, int rank) {
    const int64_t *dims = map->shape.dims;
    return rank == 4
               ? map
               : besra_build_reshape(t->b, map, (besra_shape){3, {dims[0], dims[1], dims[3]}});
}

/* The attribute's entry for the map's axis 0 or 1, from its first or second half if it has two. */
static int32_t entry(onnx_translator *t, const char *name, int rank, int axis, int half, int halves,
                     int32_t fallback) {
    besra_ints list = onnx_ints(t, -1, name);
    int spatial = rank - 2;
    if (halves == 2 && !list.at) {
        list = onnx_ints(t, -1, "padding"); /* MMCV's name, with one number for both ends. */
        halves = 1;
        half = 0;
    }
    if (!list.at) return fallback;
    BESRA_EXPECT(t->b, list.count == (int64_t)spatial * halves,
                 "`%s` has %lld numbers; expected %d", name, (long long)list.count,
                 spatial * halves);
    if (spatial == 1 && axis == 0) return fallback;
    int64_t value = list.at[half * spatial + (spatial == 2 ? axis : 0)];
    BESRA_SUPPORT(t->b, value >= 0 && value <= MOST_NUMBER, "`%s` has %lld; expected 0 to %d", name,
                  (long long)value, MOST_NUMBER);
    return (int32_t)value;
}

static besra_window_axis *axis_of(besra_window *window, int axis) {
    return axis ? &window->x : &window->y;
}

/* `weights`, if there are any, are a map, and give the window's size. */
static besra_window read_window(onnx_translator *t, int rank, const besra_value *weights) {
    besra_window window;
    for (int i = 0; i < 2; i++) {
        besra_window_axis *axis = axis_of(&window, i);
        axis->size = entry(t, "kernel_shape", rank, i, 0, 1,
                           weights ? (int32_t)weights->shape.dims[2 + i] : 1);
        axis->stride = entry(t, "strides", rank, i, 0, 1, entry(t, "stride", rank, i, 0, 1, 1));
        axis->dilation =
            entry(t, "dilations", rank, i, 0, 1, entry(t, "dilation", rank, i, 0, 1, 1));
        axis->pad_before = entry(t, "pads", rank, i, 0, 2, 0);
        axis->pad_after = entry(t, "pads", rank, i, 1, 2, 0);
        BESRA_EXPECT(t->b,
                     axis->size && axis->stride && axis->dilation &&
                         (int64_t)axis->size * axis->dilation <= MOST_NUMBER,
                     "has size %d, stride %d and dilation %d; expected each from 1, and a span of "
                     "at most %d",
                     axis->size, axis->stride, axis->dilation, MOST_NUMBER);
    }
    return window;
}

static int read_auto_pad(onnx_translator *t) {
    return besra_attr_choice(&t->attrs, "auto_pad", "NOTSET|SAME_UPPER|SAME_LOWER|VALID|") % 4;
}

static besra_window padded_window(onnx_translator *t, const besra_value *map, int rank,
                                  const besra_value *weights) {
    besra_window window = read_window(t, rank, weights);
    int mode = read_auto_pad(t);
    for (int i = 0; i < 2 && mode != PAD_GIVEN; i++) {
        besra_window_axis *axis = axis_of(&window, i);
        if (mode == PAD_VALID)
            besra_split_padding(axis, 0, false);
        else
            besra_same_padding(t->b, axis, map->shape.dims[BESRA_AXIS_H + i],
                               mode == PAD_SAME_UPPER);
    }
    return window;
}

static int32_t read_groups(onnx_translator *t, const char *name, int64_t fallback) {
    int64_t groups = besra_attr_int(&t->attrs, name, fallback);
    BESRA_EXPECT(t->b, groups >= 1 && groups <= INT32_MAX, "`%s` is %lld; expected at least 1",
                 name, (long long)groups);
    return (int32_t)groups;
}

static besra_value *conv_node(onnx_translator *t, besra_value *map, besra_value *weights,
                              besra_value *bias, besra_conv_attrs attrs) {
    if (bias)
        bias = besra_build_reshape(t->b, besra_build_cast(t->b, bias, BESRA_F32),
                                   (besra_shape){1, {weights->shape.dims[0]}});
    return BESRA_BUILD(t->b, conv, &attrs, map, weights, bias);
}

besra_value *onnx_convolve(onnx_translator *t, besra_value *x, besra_value *weights,
                           besra_value *bias) {
    besra_value *map = as_map(t, x);
    weights = as_map(t, weights);
    besra_conv_attrs attrs = {padded_window(t, map, x->shape.rank, weights),
                              read_groups(t, "group", 1)};
    return with_rank(t, conv_node(t, map, weights, bias, attrs), x->shape.rank);
}

static void conv(onnx_translator *t) {
    onnx_give(
        t, 0,
        onnx_convolve(t, onnx_real_input(t, 0, 0), onnx_real_input(t, 1, 0), onnx_optional(t, 2)));
}

/* Makes the padding what is cut off the full result. */
static void crop_transposed(onnx_translator *t, besra_window_axis *window, int rank, int axis,
                            int64_t in) {
    int32_t extra = entry(t, "output_padding", rank, axis, 0, 1, 0);
    int64_t full = (in - 1) * window->stride + besra_window_reach(window) + 1 + extra;
    int mode = read_auto_pad(t);
    int64_t wanted = entry(t, "output_shape", rank, axis, 0, 1, -1);
    if (wanted < 0 && mode != PAD_GIVEN) wanted = mode == PAD_VALID ? full : in * window->stride;
    BESRA_SUPPORT(t->b, full <= INT32_MAX / 2, "gives a side of %lld, which is over the limit",
                  (long long)full);
    if (wanted >= 0) besra_split_padding(window, full - wanted, mode == PAD_SAME_UPPER);
    window->pad_after -= extra;
}

static void conv_transpose(onnx_translator *t) {
    int rank = onnx_real_input(t, 0, 0)->shape.rank;
    besra_value *map = as_map(t, onnx_input(t, 0));
    besra_value *weights = as_map(t, onnx_real_input(t, 1, 0));
    besra_conv_attrs attrs = {read_window(t, rank, weights), read_groups(t, "group", 1)};
    for (int i = 0; i < 2; i++)
        crop_transposed(t, axis_of(&attrs.window, i), rank, i, map->shape.dims[BESRA_AXIS_H + i]);
    map = besra_build_conv_transpose(t->b, map, weights, onnx_optional(t, 2), attrs);
    onnx_give(t, 0, with_rank(t, map, rank));
}

/* The variant gives the places of the weights, the offsets, the mask and the bias, a digit each. */
static void deform_conv(onnx_translator *t) {
    int places = t->op->variant;
    besra_value *map = as_map(t, onnx_real_input(t, 0, 4)),
                *weights = as_map(t, onnx_real_input(t, places / 1000, 4));
    besra_value *offsets = onnx_real_input(t, places / 100 % 10, 4),
                *mask = onnx_optional(t, places / 10 % 10);
    int32_t groups = read_groups(t, "group", read_groups(t, "groups", 1));
    besra_deform_attrs attrs = {
        read_window(t, 4, weights),
        read_groups(t, "offset_group",
                    read_groups(t, "deform_groups", read_groups(t, "deformable_group", 1)))};
    besra_value *columns = BESRA_BUILD(t->b, deform, &attrs, map, offsets, mask);
    besra_shape shape = columns->shape;
    int64_t taps = besra_span(weights, 2, 4), channels = weights->shape.dims[1];
    if (groups > 1) {
        columns = besra_build_reshape(
            t->b, columns,
            (besra_shape){6,
                          {shape.dims[0], taps, groups, channels, shape.dims[2], shape.dims[3]}});
        columns = besra_build_reshape(t->b, besra_build_move_axis(t->b, columns, 2, 1), shape);
    }
    weights =
        besra_build_reshape(t->b, besra_build_move_axis(t->b, weights, 1, 3),
                            (besra_shape){4, {weights->shape.dims[0], taps * channels, 1, 1}});
    onnx_give(t, 0,
              conv_node(t, columns, weights, onnx_optional(t, places % 10),
                        (besra_conv_attrs){{{1, 1, 1}, {1, 1, 1}}, groups}));
}

static void pool(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0), *map = besra_build_cast(t->b, as_map(t, x), BESRA_F32);
    besra_pool_layer layer = {.pool = {padded_window(t, map, x->shape.rank, NULL), t->op->variant}};
    layer.rounds_up = besra_attr_int(&t->attrs, "ceil_mode", 0);
    layer.counts_padding = besra_attr_int(&t->attrs, "count_include_pad", 0);
    besra_attr(&t->attrs, "storage_order"); /* It concerns only the indices. */
    besra_value *pooled = besra_build_pool(t->b, map, layer);
    onnx_give(t, 0, with_rank(t, besra_build_cast(t->b, pooled, x->type), x->shape.rank));
}

static void global_pool(onnx_translator *t) {
    onnx_give(t, 0, besra_build_global_pool(t->b, onnx_real_input(t, 0, 3), t->op->variant));
}

static void matmul(onnx_translator *t) {
    onnx_give(t, 0,
              besra_build_matmul(t->b, onnx_real_input(t, 0, 0), onnx_real_input(t, 1, 0), NULL));
}

static void gemm(onnx_translator *t) {
    besra_value *x = onnx_real_input(t, 0, 1), *y = onnx_real_input(t, 1, 2),
                *bias = onnx_optional(t, 2);
    float alpha = besra_attr_real(&t->attrs, "alpha", 1),
          beta = besra_attr_real(&t->attrs, "beta", 1);
    int x_last = x->shape.rank - 1, y_last = y->shape.rank - 1;
    if (besra_attr_int(&t->attrs, "transA", 0) && x_last)
        x = besra_build_move_axis(t->b, x, x_last, x_last - 1);
    bool transposes = besra_attr_int(&t->attrs, "transB", 0);
    if (transposes && alpha == 1 && beta == 1 && bias && x->constant && y->constant &&
        x_last == 1 && y_last == 1 && x->shape.dims[1] == y->shape.dims[1]) {
        onnx_give(t, 0,
                  besra_build_binary(t->b, BESRA_BINARY_ADD, onnx_multiply_rows(t->b, x, y), bias));
        return;
    }
    if (transposes) y = besra_build_move_axis(t->b, y, y_last, y_last - 1);

    if (alpha != 1) y = besra_build_with(t->b, BESRA_BINARY_MULTIPLY, y, alpha);
    if (bias && beta != 1) bias = besra_build_with(t->b, BESRA_BINARY_MULTIPLY, bias, beta);
    onnx_give(t, 0, besra_build_matmul(t->b, x, y, bias));
}

const onnx_operator onnx_window_operators[] = {
    {"Conv", conv, .constant_inputs = ONNX_INPUTS(1, 2), .limits = "One or two spatial axes"},
    {"ConvTranspose", conv_transpose, .constant_inputs = ONNX_INPUTS(1, 2),
     .limits = "One or two spatial axes"},
    {"DeformConv", deform_conv, 1243, .constant_inputs = ONNX_INPUT(1) | ONNX_INPUT(3),
     .limits = "Two spatial axes"},
    {"MMCVModulatedDeformConv2d", deform_conv, 3124,
     .constant_inputs = ONNX_INPUT(3) | ONNX_INPUT(4), .is_plugin = true},
    {"ModulatedDeformConv2d", deform_conv, 3124, .constant_inputs = ONNX_INPUT(3) | ONNX_INPUT(4),
     .is_plugin = true},
    {"MaxPool", pool, BESRA_POOL_MAX, .limits = "One or two spatial axes; no dilation; no indices"},
    {"AveragePool", pool, BESRA_POOL_AVERAGE, .limits = "One or two spatial axes; no dilation"},
    {"GlobalMaxPool", global_pool, BESRA_POOL_MAX},
    {"GlobalAveragePool", global_pool, BESRA_POOL_AVERAGE},
    {"MatMul", matmul, .limits = "Real numbers"},
    {"Gemm", gemm, .limits = "Real numbers"},
    {0},
};
