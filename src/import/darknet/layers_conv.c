/* [convolutional], [connected] and [batchnorm]. */
#include "import/darknet/builder.h"

enum { MOST = BESRA_DARKNET_MAX_COUNT, MOST_WINDOW = 1024 };

static besra_status read_window(besra_darknet_builder *builder, besra_window *window) {
    const besra_cfg_section *section = builder->section;
    besra_error *error = builder->error;
    int size, stride, stride_x, stride_y, dilation, padding;
    bool pad;
    BESRA_TRY(besra_cfg_int(section, "size", 1, 1, MOST_WINDOW, &size, error));
    BESRA_TRY(besra_cfg_int(section, "stride", 1, 1, MOST_WINDOW, &stride, error));
    BESRA_TRY(besra_cfg_int(section, "stride_x", stride, 1, MOST_WINDOW, &stride_x, error));
    BESRA_TRY(besra_cfg_int(section, "stride_y", stride, 1, MOST_WINDOW, &stride_y, error));
    BESRA_TRY(besra_cfg_int(section, "dilation", 1, 1, MOST_WINDOW, &dilation, error));
    BESRA_TRY(besra_cfg_int(section, "padding", 0, 0, MOST_WINDOW, &padding, error));
    BESRA_TRY(besra_cfg_flag(section, "pad", &pad, error));
    if (size == 1) dilation = 1;
    if (pad) padding = size / 2;
    /* Darknet dilates the padding, but sizes the output as if nothing were dilated. */
    int before = padding * dilation;
    int after = 2 * padding + (size - 1) * (dilation - 1) - before;
    window->y = (besra_window_axis){size, stride_y, dilation, before, after};
    window->x = (besra_window_axis){size, stride_x, dilation, before, after};
    return BESRA_OK;
}

/* Fills in batch norm's inputs after the first, but for the bias. */
static besra_status take_statistics(besra_darknet_builder *builder, besra_shape shape,
                                    besra_value *norm[5]) {
    BESRA_TRY(besra_darknet_take(builder, BESRA_PART_SCALE, shape, &norm[1]));
    BESRA_TRY(besra_darknet_take(builder, BESRA_PART_MEAN, shape, &norm[3]));
    return besra_darknet_take(builder, BESRA_PART_VARIANCE, shape, &norm[4]);
}

static besra_status normalise(besra_darknet_builder *builder, besra_value *norm[5]) {
    norm[0] = builder->value;
    return besra_darknet_add(builder, &besra_op_batch_norm, &(besra_batch_norm_attrs){1e-5}, norm,
                             5, &builder->value);
}

static besra_status take_kernel(besra_darknet_builder *builder, besra_shape shape,
                                besra_value **kernel) {
    bool flipped;
    BESRA_TRY(besra_cfg_flag(builder->section, "flipped", &flipped, builder->error));
    BESRA_TRY(besra_darknet_take(builder, BESRA_PART_KERNEL, shape, kernel));
    if (!flipped || builder->survey) return BESRA_OK;
    const float *stored = (*kernel)->constant;
    BESRA_TRY(besra_darknet_constant(builder, shape, 0, kernel));
    float *upright = (float *)(*kernel)->constant;
    int64_t filters = shape.dims[0], length = besra_shape_count(&shape) / filters;
    for (int64_t filter = 0; filter < filters; filter++)
        for (int64_t k = 0; k < length; k++)
            upright[filter * length + k] = stored[k * filters + filter];
    return BESRA_OK;
}

besra_status besra_darknet_convolutional(besra_darknet_builder *builder) {
    const besra_cfg_section *section = builder->section;
    besra_error *error = builder->error;
    besra_conv_attrs conv = {0};
    int filters;
    bool has_norm, has_cross_batch_norm;
    BESRA_TRY(besra_cfg_int(section, "filters", 1, 1, MOST, &filters, error));
    BESRA_TRY(besra_cfg_int(section, "groups", 1, 1, MOST, &conv.groups, error));
    BESRA_TRY(besra_cfg_flag(section, "batch_normalize", &has_norm, error));
    BESRA_TRY(besra_cfg_flag(section, "cbn", &has_cross_batch_norm, error));
    BESRA_TRY(read_window(builder, &conv.window));
    has_norm |= has_cross_batch_norm;
    int64_t channels = builder->value->shape.dims[BESRA_AXIS_C], size = conv.window.x.size;
    if (channels % conv.groups != 0 || filters % conv.groups != 0)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "groups=%d; expected a number that divides both its %lld input channels "
                          "and its %d filters",
                          conv.groups, (long long)channels, filters);

    besra_shape per_filter = {1, {filters}};
    besra_value *bias, *kernel, *norm[5] = {0};
    BESRA_TRY(besra_darknet_take(builder, BESRA_PART_BIAS, per_filter, &bias));
    if (has_norm) BESRA_TRY(take_statistics(builder, per_filter, norm));
    BESRA_TRY(take_kernel(builder, (besra_shape){4, {filters, channels / conv.groups, size, size}},
                          &kernel));
    BESRA_TRY(besra_darknet_add(builder, &besra_op_conv, &conv,
                                (besra_value *[]){builder->value, kernel, has_norm ? NULL : bias},
                                3, &builder->value));
    norm[2] = bias;
    if (has_norm) BESRA_TRY(normalise(builder, norm));
    return besra_darknet_activate(builder, "logistic");
}

/* Its weights are for the input's size in the survey. */
static besra_status check_input_count(const besra_darknet_builder *builder, int64_t count) {
    const besra_weight_part *part = builder->survey ? NULL : builder->darknet->parts;
    while (part && (part->layer != builder->layer || part->role != BESRA_PART_KERNEL))
        part = part->next;
    if (!part || part->count == part->rows * count) return BESRA_OK;
    return BESRA_FAIL(builder->error, BESRA_ERR_UNSUPPORTED,
                      "has weights for %lld inputs, and gets %lld; use the cfg's own input size",
                      (long long)(part->count / part->rows), (long long)count);
}

/* Unlike a convolution's, its weights come before the statistics in the file. */
besra_status besra_darknet_connected(besra_darknet_builder *builder) {
    int outputs;
    bool has_norm;
    BESRA_TRY(besra_cfg_int(builder->section, "output", 1, 1, MOST, &outputs, builder->error));
    BESRA_TRY(besra_cfg_flag(builder->section, "batch_normalize", &has_norm, builder->error));
    int64_t batch = builder->value->shape.dims[BESRA_AXIS_N];
    int64_t inputs = besra_shape_count(&builder->value->shape) / batch;
    BESRA_TRY(check_input_count(builder, inputs));
    BESRA_TRY(
        besra_darknet_apply(builder, &besra_op_reshape, &(besra_shape){4, {batch, inputs, 1, 1}}));

    besra_shape per_output = {1, {outputs}};
    besra_value *kernel, *norm[5] = {0};
    BESRA_TRY(besra_darknet_take(builder, BESRA_PART_BIAS, per_output, &norm[2]));
    BESRA_TRY(besra_darknet_take(builder, BESRA_PART_KERNEL,
                                 (besra_shape){4, {outputs, inputs, 1, 1}}, &kernel));
    if (has_norm) BESRA_TRY(take_statistics(builder, per_output, norm));
    const besra_window_axis point = {.size = 1, .stride = 1, .dilation = 1};
    besra_conv_attrs conv = {.window = {point, point}, .groups = 1};
    besra_value *operands[] = {builder->value, kernel, has_norm ? NULL : norm[2]};
    BESRA_TRY(besra_darknet_add(builder, &besra_op_conv, &conv, operands, 3, &builder->value));
    if (has_norm) BESRA_TRY(normalise(builder, norm));
    return besra_darknet_activate(builder, "logistic");
}

besra_status besra_darknet_batchnorm(besra_darknet_builder *builder) {
    besra_shape per_channel = {1, {builder->value->shape.dims[BESRA_AXIS_C]}};
    besra_value *norm[5] = {0};
    BESRA_TRY(besra_darknet_take(builder, BESRA_PART_BIAS, per_channel, &norm[2]));
    BESRA_TRY(take_statistics(builder, per_channel, norm));
    return normalise(builder, norm);
}
