/* The layers that read earlier ones: [route], [shortcut], [scale_channels] and [sam]. */
#include "import/darknet/builder.h"

static int64_t channels_of(const besra_value *value) { return value->shape.dims[BESRA_AXIS_C]; }

static besra_status require_same_size(besra_darknet_builder *builder, const besra_value *a,
                                      const besra_value *b) {
    const int64_t *first = a->shape.dims, *second = b->shape.dims;
    if (first[BESRA_AXIS_H] == second[BESRA_AXIS_H] && first[BESRA_AXIS_W] == second[BESRA_AXIS_W])
        return BESRA_OK;
    builder->joins_unequal_maps = true;
    return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED,
                      "%s is %s but %s is %s; expected equal heights and widths", a->name,
                      besra_shape_format(&a->shape).text, b->name,
                      besra_shape_format(&b->shape).text);
}

static besra_status take_channels(besra_darknet_builder *builder, besra_value *from, int64_t start,
                                  int64_t length, besra_value **out) {
    *out = from;
    if (length == channels_of(from)) return BESRA_OK;
    return besra_darknet_add(builder, &besra_op_slice,
                             &(besra_slice_attrs){BESRA_AXIS_C, start, length, 1}, &from, 1, out);
}

static besra_status join(besra_darknet_builder *builder, besra_value *const *parts, int count) {
    builder->value = parts[0];
    if (count == 1) return BESRA_OK;
    return besra_darknet_add(builder, &besra_op_concat, &(besra_concat_attrs){BESRA_AXIS_C}, parts,
                             count, &builder->value);
}

besra_status besra_darknet_route(besra_darknet_builder *builder) {
    besra_value **parts;
    int count, groups, group;
    BESRA_TRY(besra_darknet_sources(builder, "layers", &parts, &count));
    BESRA_TRY(besra_cfg_int(builder->section, "groups", 1, 1, BESRA_DARKNET_MAX_COUNT, &groups,
                            builder->error));
    BESRA_TRY(
        besra_cfg_int(builder->section, "group_id", 0, 0, groups - 1, &group, builder->error));
    for (int i = 1; i < count; i++) BESRA_TRY(require_same_size(builder, parts[0], parts[i]));
    for (int i = 0; i < count; i++) {
        int64_t length = channels_of(parts[i]) / groups;
        if (length * groups != channels_of(parts[i]))
            return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED,
                              "groups=%d; expected a number that divides the %lld channels of %s",
                              groups, (long long)channels_of(parts[i]), parts[i]->name);
        BESRA_TRY(take_channels(builder, parts[i], group * length, length, &parts[i]));
    }
    return join(builder, parts, count);
}

typedef struct {
    const float *stored;     /* [operands, width]; NULL in the survey. */
    int64_t operands, width; /* The width is 0 for a shortcut without weights. */
    bool relu, softmax;
} shortcut_weights;

static besra_status read_shortcut_weights(besra_darknet_builder *builder, int operands,
                                          shortcut_weights *out) {
    const char *type = besra_cfg_string(builder->section, "weights_type", "none");
    const char *rule = besra_cfg_string(builder->section, "weights_normalization", "none");
    *out = (shortcut_weights){.operands = operands,
                              .relu = !strcmp(rule, "relu") || !strcmp(rule, "avg_relu"),
                              .softmax = !strcmp(rule, "softmax")};
    if (!strcmp(type, "per_feature") || !strcmp(type, "per_layer")) out->width = 1;
    if (!strcmp(type, "per_channel")) out->width = channels_of(builder->value);
    if ((!out->width && strcmp(type, "none") != 0) ||
        (!out->relu && !out->softmax && strcmp(rule, "none") != 0))
        return BESRA_FAIL(builder->error, BESRA_ERR_UNSUPPORTED,
                          "weights_type=%.40s, weights_normalization=%.40s; expected none, "
                          "per_feature or per_channel, and none, relu or softmax",
                          type, rule);
    if (!out->width) return BESRA_OK;
    besra_value *stored;
    BESRA_TRY(besra_darknet_take(builder, BESRA_PART_SHORTCUT,
                                 (besra_shape){2, {operands, out->width}}, &stored));
    if (!builder->survey) out->stored = stored->constant;
    return BESRA_OK;
}

static float operand_weight(const shortcut_weights *weights, int64_t operand, int64_t column) {
    const float *stored = weights->stored + column;
    if (!weights->relu && !weights->softmax) return stored[operand * weights->width];
    float largest = -INFINITY, sum = 1e-4f, own = 0;
    for (int64_t i = 0; i < weights->operands; i++)
        largest = fmaxf(largest, stored[i * weights->width]);
    for (int64_t i = 0; i < weights->operands; i++) {
        float raw = stored[i * weights->width];
        float share = weights->relu ? fmaxf(raw, 0.001f) : expf(raw - largest);
        sum += share;
        if (i == operand) own = share;
    }
    return own / sum;
}

static besra_status weigh(besra_darknet_builder *builder, const shortcut_weights *weights,
                          int operand, besra_value **value) {
    if (!weights->width) return BESRA_OK;
    int64_t width = BESRA_MIN(weights->width, channels_of(*value));
    besra_value *factors;
    BESRA_TRY(besra_darknet_constant(builder, (besra_shape){4, {1, width, 1, 1}}, 0, &factors));
    for (int64_t c = 0; weights->stored && c < width; c++)
        ((float *)factors->constant)[c] = operand_weight(weights, operand, c);
    return besra_darknet_combine(builder, BESRA_BINARY_MULTIPLY, *value, factors, value);
}

/* Where channel counts differ, only the channels that both have are added. */
besra_status besra_darknet_shortcut(besra_darknet_builder *builder) {
    besra_value **addends;
    int count;
    shortcut_weights weights;
    BESRA_TRY(besra_darknet_sources(builder, "from", &addends, &count));
    for (int i = 0; i < count; i++)
        BESRA_TRY(require_same_size(builder, builder->value, addends[i]));
    BESRA_TRY(read_shortcut_weights(builder, count + 1, &weights));
    BESRA_TRY(weigh(builder, &weights, 0, &builder->value));
    int64_t channels = channels_of(builder->value);
    for (int i = 0; i < count; i++) {
        int64_t shared = BESRA_MIN(channels, channels_of(addends[i]));
        besra_value *parts[2], *addend;
        BESRA_TRY(take_channels(builder, addends[i], 0, shared, &addend));
        BESRA_TRY(weigh(builder, &weights, i + 1, &addend));
        BESRA_TRY(take_channels(builder, builder->value, 0, shared, &parts[0]));
        BESRA_TRY(besra_darknet_combine(builder, BESRA_BINARY_ADD, parts[0], addend, &parts[0]));
        if (shared < channels)
            BESRA_TRY(take_channels(builder, builder->value, shared, channels - shared, &parts[1]));
        BESRA_TRY(join(builder, parts, shared < channels ? 2 : 1));
    }
    return besra_darknet_activate(builder, "linear");
}

/* Multiplies `from` by the previous layer, which has length 1 along the axes in the mask. */
static besra_status multiply(besra_darknet_builder *builder, unsigned broadcast_axes) {
    besra_value **sources;
    int count;
    BESRA_TRY(besra_darknet_sources(builder, "from", &sources, &count));
    besra_shape expected = sources[0]->shape;
    for (int axis = 0; axis < expected.rank; axis++)
        if (broadcast_axes >> axis & 1) expected.dims[axis] = 1;
    if (count != 1 || !besra_shape_equal(&builder->value->shape, &expected))
        return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED,
                          "follows a layer of %s; expected %s, and one layer in `from`",
                          besra_shape_format(&builder->value->shape).text,
                          besra_shape_format(&expected).text);
    const char *activation = besra_cfg_string(builder->section, "activation", "linear");
    if (strstr(activation, "mish") || strcmp(activation, "swish") == 0)
        return BESRA_FAIL(builder->error, BESRA_ERR_UNSUPPORTED,
                          "activation=%s, which Darknet does not apply in this layer; write "
                          "activation=linear for what it computes",
                          activation);
    BESRA_TRY(besra_darknet_combine(builder, BESRA_BINARY_MULTIPLY, sources[0], builder->value,
                                    &builder->value));
    return besra_darknet_activate(builder, "linear");
}

besra_status besra_darknet_scale_channels(besra_darknet_builder *builder) {
    bool by_position;
    BESRA_TRY(besra_cfg_flag(builder->section, "scale_wh", &by_position, builder->error));
    return multiply(builder,
                    by_position ? 1u << BESRA_AXIS_C : 1u << BESRA_AXIS_H | 1u << BESRA_AXIS_W);
}

besra_status besra_darknet_sam(besra_darknet_builder *builder) { return multiply(builder, 0); }
