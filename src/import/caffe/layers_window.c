/* Convolutions, pools and inner products. */
#include <stdio.h>

#include "import/caffe/layer.h"

enum { MAX_SIZE = 1 << 16 };
enum { PLAIN, DEPTHWISE, TRANSPOSED };

/* From `name`, with one number or one for each axis; or else from `prefix`_h and `prefix`_w. */
static int32_t along(caffe_translator *t, const char *name, const char *prefix, int axis,
                     int32_t fallback) {
    char own_name[32];
    snprintf(own_name, sizeof own_name, "%s_%c", prefix, "hw"[axis]);
    besra_ints both = caffe_ints(t, name);
    besra_ints own = caffe_ints(t, own_name);
    BESRA_EXPECT(t->b, own.count ? own.count == 1 && !both.count : both.count <= 2,
                 "expected one or two numbers in `%s`, or else one in `%s`", name, own_name);
    int64_t value = fallback;
    if (both.count) value = both.at[axis % both.count];
    if (own.count) value = own.at[0];
    int32_t least = strcmp(name, "pad") != 0;
    BESRA_EXPECT(t->b, value >= least && value <= MAX_SIZE, "`%s` is %lld; expected %d to %d", name,
                 (long long)value, least, MAX_SIZE);
    return (int32_t)value;
}

static besra_window_axis window_axis(caffe_translator *t, int axis) {
    besra_window_axis window = {.size = along(t, "kernel_size", "kernel", axis, 0)};
    window.stride = along(t, "stride", "stride", axis, 1);
    window.dilation = along(t, "dilation", "dilation", axis, 1);
    window.pad_before = window.pad_after = along(t, "pad", "pad", axis, 0);
    BESRA_SUPPORT(t->b, (int64_t)window.size * window.dilation <= MAX_SIZE,
                  "its window spans more than the limit of %d", MAX_SIZE);
    return window;
}

static besra_window read_window(caffe_translator *t) {
    besra_window window = {.y = window_axis(t, 0)};
    window.x = window_axis(t, 1);
    return window;
}

static int32_t count_named(caffe_translator *t, const char *name, int32_t fallback) {
    int32_t count = besra_attr_int32(&t->attrs, name, fallback);
    BESRA_EXPECT(t->b, count >= 1, "`%s` is %d; expected at least 1", name, count);
    return count;
}

static besra_value *optional_bias(caffe_translator *t, int64_t filters) {
    if (!besra_attr_int(&t->attrs, "bias_term", 1)) return NULL;
    return caffe_next_blob(t, (besra_shape){1, {filters}});
}

static void convolution(caffe_translator *t) {
    besra_value *map = caffe_map_bottom(t, 0);
    BESRA_SUPPORT(t->b, caffe_axis(t, map, "axis", 1) == 1, "expected an `axis` of 1");
    int32_t channels = (int32_t)map->shape.dims[BESRA_AXIS_C];
    int32_t filters = count_named(t, "num_output", 0);
    besra_conv_attrs attrs = {.window = read_window(t)};
    attrs.groups = count_named(t, "group", t->type->variant == DEPTHWISE ? channels : 1);
    BESRA_EXPECT(t->b, channels % attrs.groups == 0 && filters % attrs.groups == 0,
                 "its `group` of %d does not divide its %d inputs and %d outputs", attrs.groups,
                 channels, filters);
    bool is_transposed = t->type->variant == TRANSPOSED;
    besra_shape shape = {4,
                         {is_transposed ? channels : filters,
                          (is_transposed ? filters : channels) / attrs.groups, attrs.window.y.size,
                          attrs.window.x.size}};
    besra_value *weights = caffe_next_blob(t, shape);
    besra_value *bias = optional_bias(t, filters);
    caffe_give(t, 0,
               is_transposed ? besra_build_conv_transpose(t->b, map, weights, bias, attrs)
                             : BESRA_BUILD(t->b, conv, &attrs, map, weights, bias));
}

/* On a map it is a convolution with the whole map as its window, so that nothing is flattened. */
static void inner_product(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    int axis = caffe_axis(t, x, "axis", 1);
    int64_t filters = count_named(t, "num_output", 0);
    int64_t depth = besra_span(x, axis, x->shape.rank);
    bool is_transposed = besra_attr_int(&t->attrs, "transpose", 0);
    besra_value *weights = caffe_next_blob(t, is_transposed ? (besra_shape){2, {depth, filters}}
                                                            : (besra_shape){2, {filters, depth}});
    if (is_transposed) weights = besra_build_move_axis(t->b, weights, 1, 0);
    besra_value *bias = optional_bias(t, filters);
    besra_shape result = x->shape;
    result.rank = axis + 1;
    result.dims[axis] = filters;

    const int64_t *dims = x->shape.dims;
    if (x->shape.rank == 4 && axis == 1) {
        besra_conv_attrs whole = {{{(int32_t)dims[2], 1, 1}, {(int32_t)dims[3], 1, 1}},
                                  .groups = 1};
        weights = besra_build_reshape(t->b, weights,
                                      (besra_shape){4, {filters, dims[1], dims[2], dims[3]}});
        x = BESRA_BUILD(t->b, conv, &whole, x, weights, bias);
    } else {
        x = besra_build_linear(t->b, besra_build_flatten(t->b, x, axis), weights, bias);
    }
    caffe_give(t, 0, besra_build_reshape(t->b, x, result));
}

/* Without padding, Caffe keeps even a last window that has nothing in it. */
static bool has_empty_window(const besra_window_axis *axis, int64_t length) {
    return !axis->pad_before && length > axis->size &&
           besra_round_up(length - axis->size, axis->stride) >= length;
}

static void pooling(caffe_translator *t) {
    besra_value *map = caffe_map_bottom(t, 0);
    const besra_attribute *given = besra_attr(&t->attrs, "pool");
    int kind = given && given->count ? besra_attr_choice(&t->attrs, "pool", "0|1")
                                     : besra_attr_choice(&t->attrs, "pool", "MAX|AVE");
    besra_pool_layer layer = {.pool.kind = kind, .counts_padding = kind == BESRA_POOL_AVERAGE};
    layer.rounds_up = besra_attr_choice(&t->attrs, "round_mode", "CEIL|FLOOR") == 0;
    layer.rounds_up &= besra_attr_int(&t->attrs, "ceil_mode", 1) != 0; /* Forks have this one. */
    if (besra_attr_int(&t->attrs, "global_pooling", 0)) {
        static const char *const strides[] = {"stride", "stride_h", "stride_w"};
        static const char *const pads[] = {"pad", "pad_h", "pad_w"};
        for (size_t i = 0; i < BESRA_COUNT(pads); i++)
            BESRA_EXPECT(t->b,
                         besra_attr_int(&t->attrs, strides[i], 1) == 1 &&
                             besra_attr_int(&t->attrs, pads[i], 0) == 0,
                         "is global; expected a `stride` of 1 and no `pad`");
        caffe_give(t, 0, besra_build_global_pool(t->b, map, kind));
        return;
    }
    besra_window window = layer.pool.window = read_window(t);
    BESRA_SUPPORT(t->b,
                  !layer.rounds_up ||
                      (!has_empty_window(&window.y, map->shape.dims[BESRA_AXIS_H]) &&
                       !has_empty_window(&window.x, map->shape.dims[BESRA_AXIS_W])),
                  "its last window lies outside its bottom of %s; try another input size",
                  besra_shape_format(&map->shape).text);
    caffe_give(t, 0, besra_build_pool(t->b, map, layer));
}

const caffe_layer_type caffe_window_layers[] = {
    {"Convolution", convolution, PLAIN},
    {"DepthwiseConvolution", convolution, PLAIN},
    {"ConvolutionDepthwise", convolution, DEPTHWISE},
    {"Deconvolution", convolution, TRANSPOSED},
    {"InnerProduct", inner_product},
    {"Pooling", pooling},
    {0},
};
