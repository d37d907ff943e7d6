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
        expected.dims[BESRA_AXIS_C] = deform->groups * taps * (i == 1 ? 2 : 1);
        if (!besra_shape_equal(&node->inputs[i]->shape, &expected))
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "its %s %s; expected %s",
                              i == 1 ? "offsets are" : "mask is",
                              besra_shape_format(&node->inputs[i]->shape).text,
                              besra_shape_format(&expected).text);
    }
    shape->dims[BESRA_AXIS_C] *= taps;
    return BESRA_OK;
}

/* The axes of a deform's walk. The last four lie within the channels of its operands. */
enum { IMAGE, ROW, COLUMN, GROUP, CHANNEL, TAP_ROW, TAP_COLUMN, DEFORM_RANK };

/* How many of an operand's channels each of those four axes moves by. */
typedef struct {
    int64_t group, channel, tap_row, tap_column;
} channel_strides;

static besra_view deform_operand(const besra_view *map, besra_shape shape, channel_strides by) {
    const int64_t channel = map->strides[BESRA_AXIS_C];
    besra_view view = *map;
    view.shape = shape;
    view.strides[ROW] = map->strides[BESRA_AXIS_H];
    view.strides[COLUMN] = map->strides[BESRA_AXIS_W];
    view.strides[GROUP] = by.group * channel;
    view.strides[CHANNEL] = by.channel * channel;
    view.strides[TAP_ROW] = by.tap_row * channel;
    view.strides[TAP_COLUMN] = by.tap_column * channel;
    return view;
}

static void deform_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                        besra_walk *walk) {
    const besra_deform_attrs *deform = node->attrs;
    const besra_window *window = &deform->window;
    int64_t channels = in->shape.dims[BESRA_AXIS_C];
    int64_t group_channels = channels / deform->groups;
    int64_t width = window->x.size;
    int64_t taps = window->y.size * width;
    besra_shape shape = {.rank = DEFORM_RANK,
                         .dims = {[IMAGE] = out->shape.dims[BESRA_AXIS_N],
                                  [ROW] = out->shape.dims[BESRA_AXIS_H],
                                  [COLUMN] = out->shape.dims[BESRA_AXIS_W],
                                  [GROUP] = deform->groups,
                                  [CHANNEL] = group_channels,
                                  [TAP_ROW] = window->y.size,
                                  [TAP_COLUMN] = width}};
    channel_strides of_output = {
        .group = group_channels, .channel = 1, .tap_row = width * channels, .tap_column = channels};
    channel_strides of_map = {.group = group_channels, .channel = 1};
    channel_strides of_offsets = {.group = 2 * taps, .tap_row = 2 * width, .tap_column = 2};
    channel_strides of_mask = {.group = taps, .tap_row = width, .tap_column = 1};
    besra_view output = deform_operand(out, shape, of_output);
    besra_view inputs[] = {deform_operand(&in[0], shape, of_map),
                           deform_operand(&in[1], shape, of_offsets),
                           deform_operand(&in[2], shape, of_mask)};
    /* Each item finds its own cells of the map. */
    inputs[0].strides[ROW] = 0;
    inputs[0].strides[COLUMN] = 0;
    besra_walk_begin(walk, BESRA_WALK_deform, &shape, &output, inputs, BESRA_COUNT(inputs));
    sample_map(walk, in);
    walk->operands[2].inner_stride = (int32_t)in[1].strides[BESRA_AXIS_C];
    for (int i = 0; i < 2; i++) {
        const besra_window_axis *axis = i ? &window->x : &window->y;
        besra_operand *position = &walk->operands[4 + i];
        position->inner_stride = -axis->pad_before;
        position->strides[ROW + i] = axis->stride;
        position->strides[TAP_ROW + i] = axis->dilation;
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
