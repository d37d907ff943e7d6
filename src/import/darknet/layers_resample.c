/* The layers without weights that read only the previous one: pools, crop, upsample, reorg,
 * softmax. */
#include "import/darknet/builder.h"

enum { MOST_WINDOW = 1024 };

static besra_status reshape(besra_darknet_builder *builder, besra_shape shape) {
    return besra_darknet_apply(builder, &besra_op_reshape, &shape);
}

static besra_status pool_blocks(besra_darknet_builder *builder, int kind, int64_t height,
                                int64_t width) {
    besra_window window = {{(int32_t)height, (int32_t)height, 1, 0, 0},
                           {(int32_t)width, (int32_t)width, 1, 0, 0}};
    return besra_darknet_apply(builder, &besra_op_pool, &(besra_pool_attrs){window, kind});
}

static besra_status sliding_pool(besra_darknet_builder *builder, int kind) {
    const besra_cfg_section *section = builder->section;
    besra_error *error = builder->error;
    int stride, stride_x, stride_y, size, padding;
    BESRA_TRY(besra_cfg_int(section, "stride", 1, 1, MOST_WINDOW, &stride, error));
    BESRA_TRY(besra_cfg_int(section, "stride_x", stride, 1, MOST_WINDOW, &stride_x, error));
    BESRA_TRY(besra_cfg_int(section, "stride_y", stride, 1, MOST_WINDOW, &stride_y, error));
    BESRA_TRY(besra_cfg_int(section, "size", stride, 1, MOST_WINDOW, &size, error));
    BESRA_TRY(besra_cfg_int(section, "padding", size - 1, 0, 2 * MOST_WINDOW, &padding, error));
    int before = padding / 2, after = padding - before;
    besra_window window = {{size, stride_y, 1, before, after}, {size, stride_x, 1, before, after}};
    return besra_darknet_apply(builder, &besra_op_pool, &(besra_pool_attrs){window, kind});
}

besra_status besra_darknet_local_avgpool(besra_darknet_builder *builder) {
    return sliding_pool(builder, BESRA_POOL_AVERAGE);
}

besra_status besra_darknet_maxpool(besra_darknet_builder *builder) {
    bool over_channels;
    int kept;
    BESRA_TRY(besra_cfg_flag(builder->section, "maxpool_depth", &over_channels, builder->error));
    if (!over_channels) return sliding_pool(builder, BESRA_POOL_MAX);

    besra_shape shape = builder->value->shape;
    int channels = (int)shape.dims[BESRA_AXIS_C];
    BESRA_TRY(
        besra_cfg_int(builder->section, "out_channels", 1, 1, channels, &kept, builder->error));
    if (channels % kept != 0)
        return BESRA_FAIL(builder->error, BESRA_ERR_UNSUPPORTED,
                          "out_channels=%d; expected a number that divides its %d input channels",
                          kept, channels);
    shape.dims[BESRA_AXIS_C] = kept;
    int64_t batch = shape.dims[BESRA_AXIS_N], blocks = channels / kept;
    BESRA_TRY(
        reshape(builder, (besra_shape){4, {batch, 1, blocks, besra_shape_count(&shape) / batch}}));
    BESRA_TRY(pool_blocks(builder, BESRA_POOL_MAX, blocks, 1));
    return reshape(builder, shape);
}

besra_status besra_darknet_avgpool(besra_darknet_builder *builder) {
    const int64_t *dims = builder->value->shape.dims;
    return pool_blocks(builder, BESRA_POOL_AVERAGE, dims[BESRA_AXIS_H], dims[BESRA_AXIS_W]);
}

static besra_status keep_middle(besra_darknet_builder *builder, int axis, const char *key) {
    int side = (int)builder->value->shape.dims[axis];
    int kept;
    BESRA_TRY(besra_cfg_int(builder->section, key, 1, 1, side, &kept, builder->error));
    besra_slice_attrs middle = {
        .axis = axis, .start = (side - kept) / 2, .length = kept, .step = 1};
    return besra_darknet_apply(builder, &besra_op_slice, &middle);
}

/* Outside training it keeps the middle, and takes 0..1 to -1..1 unless it is told not to. */
besra_status besra_darknet_crop(besra_darknet_builder *builder) {
    bool keeps_values;
    besra_value *one;
    BESRA_TRY(besra_cfg_flag(builder->section, "noadjust", &keeps_values, builder->error));
    BESRA_TRY(keep_middle(builder, BESRA_AXIS_H, "crop_height"));
    BESRA_TRY(keep_middle(builder, BESRA_AXIS_W, "crop_width"));
    if (keeps_values) return BESRA_OK;
    BESRA_TRY(besra_darknet_multiply_by(builder, 2));
    BESRA_TRY(besra_darknet_constant(builder, (besra_shape){4, {1, 1, 1, 1}}, 1, &one));
    return besra_darknet_combine(builder, BESRA_BINARY_SUBTRACT, builder->value, one,
                                 &builder->value);
}

besra_status besra_darknet_upsample(besra_darknet_builder *builder) {
    int stride;
    float scale;
    BESRA_TRY(besra_cfg_int(builder->section, "stride", 2, -MOST_WINDOW, MOST_WINDOW, &stride,
                            builder->error));
    BESRA_TRY(besra_cfg_float(builder->section, "scale", 1, &scale, builder->error));
    if (stride < 0) { /* Sums blocks. */
        BESRA_TRY(pool_blocks(builder, BESRA_POOL_AVERAGE, -stride, -stride));
        return besra_darknet_multiply_by(builder, scale * (float)(stride * stride));
    }
    BESRA_TRY(besra_darknet_multiply_by(builder, scale));
    return besra_darknet_apply(builder, &besra_op_upsample,
                               &(besra_upsample_attrs){stride, stride});
}

/* Space to depth. YOLOv2's form first reads the same memory as fewer, larger planes. */
static besra_status space_to_depth(besra_darknet_builder *builder, bool as_larger_planes) {
    int s;
    BESRA_TRY(besra_cfg_int(builder->section, "stride", 1, 1, MOST_WINDOW, &s, builder->error));
    const besra_shape *in = &builder->value->shape;
    int64_t n = in->dims[0], c = in->dims[1], h = in->dims[2], w = in->dims[3],
            block = (int64_t)s * s;
    if (h % s != 0 || w % s != 0 || (as_larger_planes && c % block != 0))
        return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED,
                          "stride=%d does not divide its input of %s. Are the input's sides "
                          "multiples of the network's stride, usually 32?",
                          s, besra_shape_format(in).text);
    BESRA_TRY(reshape(builder, as_larger_planes ? (besra_shape){6, {n, c / block, h, s, w, s}}
                                                : (besra_shape){6, {n, c, h / s, s, w / s, s}}));
    BESRA_TRY(besra_darknet_apply(builder, &besra_op_transpose,
                                  &(besra_transpose_attrs){{0, 3, 5, 1, 2, 4}}));
    return reshape(builder, (besra_shape){4, {n, c * block, h / s, w / s}});
}

besra_status besra_darknet_reorg(besra_darknet_builder *builder) {
    return space_to_depth(builder, true);
}

besra_status besra_darknet_reorg3d(besra_darknet_builder *builder) {
    return space_to_depth(builder, false);
}

besra_status besra_darknet_softmax(besra_darknet_builder *builder) {
    besra_shape shape = builder->value->shape;
    int64_t batch = shape.dims[BESRA_AXIS_N], length = besra_shape_count(&shape) / batch;
    int groups;
    float temperature;
    BESRA_TRY(
        besra_cfg_int(builder->section, "groups", 1, 1, (int)length, &groups, builder->error));
    BESRA_TRY(besra_cfg_float(builder->section, "temperature", 1, &temperature, builder->error));
    if (length % groups != 0 || temperature <= 0)
        return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED,
                          "expected groups that divide its %lld inputs, and a temperature above 0",
                          (long long)length);
    BESRA_TRY(besra_darknet_multiply_by(builder, 1 / temperature));
    BESRA_TRY(reshape(builder, (besra_shape){3, {batch, groups, length / groups}}));
    BESRA_TRY(besra_darknet_apply(builder, &besra_op_softmax,
                                  &(besra_along_attrs){builder->value->shape.rank - 1}));
    return reshape(builder, shape);
}
