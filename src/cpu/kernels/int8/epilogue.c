/* With fast multiplies, this is most of a small network's time. It works on GROUP pixels at once,
 * whose long chains of dependent instructions then overlap, and which narrow to bytes together.
 *
 * Everything is computed in the output's levels, so that requantising costs nothing: its scale is
 * folded into each filter's multipliers, and its zero point and the residual are the addend of the
 * activation's last multiply. A real output is one with a scale of 1. */
#include "cpu/kernels/int8/epilogue.h"

#define LOG2_E 1.44269504f
/* From this scale on, the quick activations' error of 0.001 is an eighth of a level at most. */
#define LEAST_QUICK_SCALE 0.008f

typedef enum { PIECEWISE, QUICK_SWISH, QUICK_MISH, EXACT } activation_form;

#define ROWS_FROM(row)                                                                             \
    (row) * BLOCK_VECTORS, ((row) + 1) * BLOCK_VECTORS, ((row) + 2) * BLOCK_VECTORS,               \
        ((row) + 3) * BLOCK_VECTORS
const uint8_t rows_in_order[MOST_BLOCK_PIXELS] = {ROWS_FROM(0),  ROWS_FROM(4),  ROWS_FROM(8),
                                                  ROWS_FROM(12), ROWS_FROM(16), ROWS_FROM(20),
                                                  ROWS_FROM(24), ROWS_FROM(28)};

/* A vector of filters. */
typedef struct {
    vec scale, inner_scale;
    vec floor, ceiling;
} filter_constants;

/* activation(sum * scale) in levels, plus the addend. */
VEC_INLINE vec activate_sum(activation_form form, const int8_conv *conv, const filter_constants *k,
                            vec sum, vec addend) {
    if (form == PIECEWISE) {
        vec lower = vec_fma(sum, k->inner_scale, addend + k->floor);
        return vec_max(vec_fma(sum, k->scale, addend), lower);
    }
    vec inner = sum * k->inner_scale;
    if (form == QUICK_SWISH)
        return vec_fma(sum * k->scale, quick_inverse(quick_exp2(inner) + 1), addend);
    if (form == QUICK_MISH) {
        /* As in vec_mish, the gate is 1 - 1 / (1 + e + e^2 / 2). */
        vec e = quick_exp2(inner);
        vec divisor = vec_fma(e, vec_fma(e, vec_all(0.5f), vec_all(1)), vec_all(1));
        return vec_fma(sum * k->scale, 1 - quick_inverse(divisor), addend);
    }
    vec_activate(conv->shape.activation, &inner, 1);
    return vec_fma(inner, vec_all(conv->inverse_scale), addend);
}

/* The residual in the output's levels, with the zero point. */
VEC_INLINE vec residual_at(const int8_conv *conv, int64_t at, vec *seen) {
    const void *data = conv->shape.residual.data;
    vec value;
    if (conv->has_real_residual) {
        value = vec_load((const float *)data + at);
        *seen = watch_finite(*seen, value);
    } else {
        value = vec_of_ints(levels_load((const int8_t *)data + at));
    }
    return vec_fma(value, vec_all(conv->residual_scale), vec_all(conv->residual_offset));
}

VEC_INLINE void add_residuals(activation_form form, const int8_conv *conv,
                              const filter_constants *k, const int64_t *at, vec *values,
                              vec *seen) {
    UNROLLED for (int i = 0; i < GROUP; i++) {
        vec addend = residual_at(conv, at[i], seen);
        values[i] = activate_sum(form, conv, k, values[i], addend);
        if (form == PIECEWISE) values[i] = vec_min(addend + k->ceiling, values[i]);
    }
    if (conv->shape.after_residual.kind == BESRA_ACT_NONE) return;
    const piecewise after = conv->after_residual;
    UNROLLED for (int i = 0; i < GROUP; i++) {
        vec lower = vec_fma(values[i], vec_all(after.slope), vec_all(after.floor));
        values[i] = vec_min(vec_all(after.ceiling), vec_max(lower, values[i]));
    }
}

/* One vector of channels. A plain layer writes INT8 and has no residual. In a last group, what lies
 * past the last pixel is stored in that pixel's place, and then overwritten. */
VEC_INLINE vec finish_channels(activation_form form, bool is_plain, const int8_conv *conv,
                               const sum_block *block, int64_t vector, vec seen) {
    const int64_t channel = block->part.channel + vector * LANES;
    const filter_constants k = {.scale = vec_load(conv->scales + channel),
                                .inner_scale = vec_load(conv->inner_scales + channel),
                                .floor = vec_all(conv->activation.floor),
                                .ceiling = vec_all(conv->activation.ceiling)};
    const bool has_residual = !is_plain && conv->shape.residual.data;
    const bool is_real = !is_plain && conv->has_real_output;
    const vec zero_point = vec_all(conv->zero_point);
    const vec top = has_residual ? vec_all(INFINITY) : k.ceiling + zero_point;
    const vec top_level = vec_min(top, vec_all(INT8_MAX));
    const int64_t pitch = conv->shape.out.pitch;
    const int writable = conv->writable_channels - (int)channel;
    void *out = conv->shape.out.data;
    const ivec *sums = block->sums + vector;
    const uint8_t *rows = block->rows;
    int64_t pixel = block->part.pixel;
    int64_t steps[GROUP] = {0, pitch, 2 * pitch, 3 * pitch};
    for (int64_t left = block->part.pixel_count; left > 0;
         left -= GROUP, pixel += GROUP, rows += GROUP) {
        if (__builtin_expect(left < GROUP, 0)) {
            UNROLLED for (int i = 1; i < GROUP; i++) steps[i] = BESRA_MIN(i, left - 1) * pitch;
        }
        vec values[GROUP];
        UNROLLED for (int i = 0; i < GROUP; i++) values[i] = vec_of_ints(sums[rows[i]]);
        if (has_residual) {
            int64_t at[GROUP];
            UNROLLED for (int i = 0; i < GROUP; i++) at[i] =
                (pixel + BESRA_MIN(i, left - 1)) * conv->shape.residual.pitch + channel;
            add_residuals(form, conv, &k, at, values, &seen);
        } else {
            UNROLLED for (int i = 0; i < GROUP; i++) values[i] =
                activate_sum(form, conv, &k, values[i], zero_point);
        }
        if (is_real) {
            float *to = (float *)out + pixel * pitch + channel;
            UNROLLED for (int i = GROUP - 1; i >= 0; i--)
                vec_store_within(to + steps[i], vec_min(top, values[i]), writable);
        } else {
            UNROLLED for (int i = 0; i < GROUP; i++) values[i] = vec_min(values[i], top_level);
            levels_store((int8_t *)out + pixel * pitch + channel, steps, values, writable);
        }
    }
    return seen;
}

VEC_INLINE void finish_as(activation_form form, bool is_plain, const int8_conv *conv,
                          const sum_block *block) {
    vec seen = vec_all(0);
    for (int64_t vector = 0; vector * LANES < block->part.channel_count; vector++)
        seen = finish_channels(form, is_plain, conv, block, vector, seen);
    if (!is_plain && conv->has_real_residual && !conv->has_real_output)
        flag_not_finite(conv->flags, &conv->shape.residual, block->part, seen);
}

#define FINISH(name, form, is_plain)                                                               \
    static void finish_##name(const int8_conv *conv, const sum_block *block) {                     \
        finish_as(form, is_plain, conv, block);                                                    \
    }
FINISH(plain_piecewise, PIECEWISE, true)
FINISH(plain_swish, QUICK_SWISH, true)
FINISH(piecewise, PIECEWISE, false)
FINISH(swish, QUICK_SWISH, false)
FINISH(mish, QUICK_MISH, false)
FINISH(exact, EXACT, false)

/* For numbers that are multiplied by the factor, and then have the offset added. */
static piecewise piecewise_of(besra_activation f, float factor, float offset) {
    if (f.kind == BESRA_ACT_CLAMP)
        return (piecewise){.floor = f.a * factor + offset, .ceiling = f.b * factor + offset};
    float slope = f.kind == BESRA_ACT_LEAKY ? f.a : 1;
    return (piecewise){.slope = slope, .floor = offset * (1 - slope), .ceiling = INFINITY};
}

/* Returns the activation's inner scale, for a filter whose scale is 1. */
static float choose_finish(int8_conv *conv) {
    besra_activation f = conv->shape.activation;
    bool is_plain = !conv->has_real_output && !conv->shape.residual.data;
    bool may_be_quick = conv->shape.out_scale >= LEAST_QUICK_SCALE;
    if (besra_activation_is_piecewise_linear(f)) {
        conv->finish = is_plain ? finish_plain_piecewise : finish_piecewise;
        return conv->activation.slope * conv->inverse_scale;
    }
    if (f.kind == BESRA_ACT_SWISH && may_be_quick) {
        conv->finish = is_plain ? finish_plain_swish : finish_swish;
        return -LOG2_E;
    }
    bool is_quick_mish = f.kind == BESRA_ACT_MISH && may_be_quick;
    conv->finish = is_quick_mish ? finish_mish : finish_exact;
    return is_quick_mish ? LOG2_E : 1;
}

/* Padding is read as the zero point, so its share of a sum is the same for every pixel. The parts
 * of a sum may wrap around, though the whole does not. */
static int32_t first_sum(const int8_conv *conv, int64_t filter, int32_t input_offset) {
    int64_t depth = (int64_t)conv->shape.group_channels * conv->shape.taps;
    const int8_t *weights = int8_weights(conv) + filter * depth;
    int32_t total = 0;
    for (int64_t i = 0; i < depth; i++) total += weights[i];
    int64_t bias = ((const int32_t *)conv->shape.bias)[filter];
    return (int32_t)(uint32_t)(bias - (int64_t)total * (conv->input.zero_point + input_offset));
}

static void describe_maps(int8_conv *conv, const besra_node *node) {
    const besra_conv_shape *shape = &conv->shape;
    const besra_value *residual = node->inputs[BESRA_CONV_RESIDUAL];
    bool owns_padding = shape->out_scale && !node->output->base;
    conv->input =
        (besra_quantisation){.scale = shape->in_scale, .zero_point = shape->in_zero_point};
    conv->has_real_input = !node->inputs[BESRA_CONV_INPUT]->scale;
    conv->has_real_output = !shape->out_scale;
    conv->writable_channels = owns_padding ? shape->out.pitch : shape->out.c;
    conv->inverse_scale = shape->out_scale ? 1 / shape->out_scale : 1;
    conv->zero_point = (float)node->output->zero_point;
    conv->activation = piecewise_of(shape->activation, conv->inverse_scale, 0);
    conv->after_residual =
        piecewise_of(shape->after_residual, conv->inverse_scale, conv->zero_point);
    if (!residual) return;
    conv->has_real_residual = !residual->scale;
    conv->residual_scale = (residual->scale ? residual->scale : 1) * conv->inverse_scale;
    conv->residual_offset = conv->zero_point - (float)residual->zero_point * conv->residual_scale;
}

besra_status int8_conv_init(int8_conv *conv, const besra_cpu_layer *layer, int32_t input_offset,
                            besra_error *error) {
    besra_conv_shape shape = besra_conv_shape_of(layer->node, layer->program->arena);
    size_t filters = (size_t)besra_round_up(shape.out.c, LANES);
    int32_t *biases = BESRA_NEW(&layer->program->region, int32_t, filters);
    float *scales =
        besra_region_alloc_aligned(&layer->program->region, 2 * filters, sizeof *scales);
    if (!biases || !scales) return BESRA_OUT_OF_MEMORY(error);
    *conv = (int8_conv){.shape = shape,
                        .flags = &layer->program->not_finite,
                        .biases = biases,
                        .scales = scales,
                        .inner_scales = scales + filters};
    describe_maps(conv, layer->node);
    float inner_scale = choose_finish(conv);
    for (int f = 0; f < shape.out.c; f++) {
        biases[f] = first_sum(conv, f, input_offset);
        scales[f] = shape.scale[f] * conv->inverse_scale;
        scales[filters + (size_t)f] = shape.scale[f] * inner_scale;
    }
    return BESRA_OK;
}
