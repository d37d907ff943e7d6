/* The ops that read a map between its cells. */
#include "graph/ops.h"

static besra_status resample_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    (void)error;
    *shape = node->inputs[0]->shape;
    shape->dims[BESRA_AXIS_H] = node->inputs[1]->shape.dims[0];
    shape->dims[BESRA_AXIS_W] = node->inputs[2]->shape.dims[0];
    return BESRA_OK;
}

/* The input's rows and columns are the item's own business. */
static void sample_map(besra_walk *walk, const besra_view *map) {
    for (int i = 0; i < 2; i++) walk->cell_strides[i] = (int32_t)map->strides[BESRA_AXIS_H + i];
}

static void resample_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                          besra_walk *walk) {
    (void)node;
    besra_walk_begin(walk, BESRA_WALK_resample, &out->shape, out, in, 1);
    sample_map(walk, in);
    for (int i = 0; i < 2; i++) {
        walk->sizes[i] = (int32_t)in[1 + i].shape.dims[1];
        walk->operands[1].strides[BESRA_AXIS_H + i] = 0;
        walk->operands[2 + i].data = in[1 + i].data;
        walk->operands[2 + i].strides[BESRA_AXIS_H + i] = 2 * walk->sizes[i];
    }
    besra_walk_end(walk);
}

static uint64_t resample_flops(const besra_node *node) {
    return 2 * (uint64_t)besra_shape_count(&node->output->shape) *
           (uint64_t)(node->inputs[1]->shape.dims[1] * node->inputs[2]->shape.dims[1]);
}

const besra_op besra_op_resample = {
    .name = "resample",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs_size = sizeof(besra_resample_attrs),
    .infer = resample_infer,
    .walk = resample_walk,
    .flops = resample_flops,
};

static besra_status deform_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    const besra_deform_attrs *deform = node->attrs;
    BESRA_TRY(besra_infer_window(&deform->window, &node->inputs[0]->shape, shape, error));
    int64_t taps = (int64_t)deform->window.y.size * deform->window.x.size;
    if (deform->groups < 1 || shape->dims[BESRA_AXIS_C] % deform->groups != 0 || taps > INT16_MAX)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "has %d groups of offsets for %lld taps; expected a number that divides "
                          "its %lld channels",
                          deform->groups, (long long)taps, (long long)shape->dims[BESRA_AXIS_C]);
    for (int i = 1; i < 3 && node->inputs[i]; i++) {
        besra_shape expected = *shape;
        expected.dims[BESRA_AXIS_C] = deform->groups * taps * (3 - i);
        if (!besra_shape_equal(&node->inputs[i]->shape, &expected))
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "its %s %s; expected %s",
                              i == 1 ? "offsets are" : "mask is",
                              besra_shape_format(&node->inputs[i]->shape).text,
                              besra_shape_format(&expected).text);
    }
    shape->dims[BESRA_AXIS_C] *= taps;
    return BESRA_OK;
}

static void deform_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                        besra_walk *walk) {
    const besra_deform_attrs *deform = node->attrs;
    const besra_window *window = &deform->window;
    const int64_t *dims = out->shape.dims;
    int64_t channels = in->shape.dims[BESRA_AXIS_C], each = channels / deform->groups;
    int64_t width = window->x.size, taps = window->y.size * width;
    /* Image, row, column; then group, channel, tap row and tap column, as strides in channels. */
    besra_shape shape = {
        .rank = 7,
        .dims = {dims[0], dims[2], dims[3], deform->groups, each, window->y.size, width}};
    const int64_t in_channels[4][4] = {{each, 1, width * channels, channels},
                                       {each, 1, 0, 0},
                                       {2 * taps, 0, 2 * width, 2},
                                       {taps, 0, width, 1}};
    besra_view views[4] = {*out, in[0], in[1], in[2]};
    for (int i = 0; i < 4; i++) {
        const int64_t *strides = i ? in[i - 1].strides : out->strides;
        views[i].shape = shape;
        views[i].strides[1] = i == 1 ? 0 : strides[BESRA_AXIS_H];
        views[i].strides[2] = i == 1 ? 0 : strides[BESRA_AXIS_W];
        for (int k = 0; k < 4; k++)
            views[i].strides[3 + k] = in_channels[i][k] * strides[BESRA_AXIS_C];
    }
    besra_walk_begin(walk, BESRA_WALK_deform, &shape, views, views + 1, 3);
    sample_map(walk, in);
    walk->operands[2].inner_stride = (int32_t)in[1].strides[BESRA_AXIS_C];
    for (int i = 0; i < 2; i++) {
        const besra_window_axis *axis = i ? &window->x : &window->y;
        besra_operand *position = &walk->operands[4 + i];
        position->inner_stride = -axis->pad_before;
        position->strides[1 + i] = axis->stride;
        position->strides[5 + i] = axis->dilation;
        walk->sizes[i] = (int32_t)in->shape.dims[BESRA_AXIS_H + i];
    }
    besra_walk_end(walk);
}

const besra_op besra_op_deform = {
    .name = "deform",
    .min_inputs = 2,
    .max_inputs = 3,
    .attrs_size = sizeof(besra_deform_attrs),
    .infer = deform_infer,
    .type = besra_real_type,
    .walk = deform_walk,
};

static besra_status sample_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    const besra_shape *places = &node->inputs[1]->shape;
    *shape = node->inputs[0]->shape;
    if (shape->rank != 4 || places->rank != 4 || places->dims[0] != shape->dims[0] ||
        places->dims[3] != 2)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "samples %s at %s; expected NxCxHxW at NxHxWx2",
                          besra_shape_format(shape).text, besra_shape_format(places).text);
    shape->dims[BESRA_AXIS_H] = places->dims[1];
    shape->dims[BESRA_AXIS_W] = places->dims[2];
    return BESRA_OK;
}

static void sample_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                        besra_walk *walk) {
    const int64_t *strides = in[1].strides;
    besra_view views[] = {in[0],
                          {.data = in[1].data,
                           .type = in[1].type,
                           .shape = out->shape,
                           .strides = {strides[0], 0, strides[1], strides[2]}}};
    views[0].strides[BESRA_AXIS_H] = views[0].strides[BESRA_AXIS_W] = 0;
    besra_walk_begin(walk, BESRA_WALK_sample, &out->shape, out, views, 2);
    sample_map(walk, in);
    walk->variant = *(const int32_t *)node->attrs;
    walk->operands[2].inner_stride = (int32_t)strides[3];
    for (int i = 0; i < 2; i++) walk->sizes[i] = (int32_t)in->shape.dims[BESRA_AXIS_H + i];
    besra_walk_end(walk);
}

const besra_op besra_op_sample = {
    .name = "sample",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(int32_t),
    .infer = sample_infer,
    .type = besra_real_type,
    .walk = sample_walk,
};
