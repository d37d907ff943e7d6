/* What the INT8 convolutions share: their constants, and the way from sums to an output map. */
#ifndef BESRA_CPU_KERNELS_INT8_EPILOGUE_H
#define BESRA_CPU_KERNELS_INT8_EPILOGUE_H

#include "cpu/kernels/int8/quantise.h"

typedef struct int8_conv int8_conv;

/* Sums wait for their epilogue in blocks of at most so many pixels, and vectors for each. */
enum { MOST_BLOCK_PIXELS = 32, BLOCK_VECTORS = REGISTERS / 8 };
enum { LINE_BYTES = 64 };

/* The sums of the part's pixel i start at sums[rows[i]]. Rows go on to a whole GROUP. */
typedef struct {
    const ivec *sums;
    const uint8_t *rows;
    map_part part;
} sum_block;

/* min(max(x, slope * x + floor), ceiling) */
typedef struct {
    float slope, floor, ceiling;
} piecewise;

struct int8_conv {
    besra_conv_shape shape;
    const besra_flags *flags;
    besra_quantisation input;
    bool has_real_input, has_real_residual, has_real_output;
    int32_t writable_channels; /* More than its own, if the output is a whole buffer. */
    void (*finish)(const int8_conv *conv, const sum_block *block);
    /* For each filter, up to a whole vector. A sum starts from its bias. Its scale gives the
     * output's levels, and its inner scale what the activation needs besides. */
    const int32_t *biases;
    const float *scales, *inner_scales;
    /* In the output's levels. The activation lacks the zero point. */
    float inverse_scale, zero_point, residual_scale, residual_offset;
    piecewise activation, after_residual;
};

/* The `rows` of sums that are [pixel][BLOCK_VECTORS]. */
#define rows_in_order ISA_SYMBOL(rows_in_order)
extern const uint8_t rows_in_order[MOST_BLOCK_PIXELS];

/* `input_offset` is what the kernel adds to each level before it multiplies. */
#define int8_conv_init ISA_SYMBOL(int8_conv_init)
besra_status int8_conv_init(int8_conv *conv, const besra_cpu_layer *layer, int32_t input_offset,
                            besra_error *error);

/* A panel's part of each pixel is too short for the processor's own prefetcher to follow. */
VEC_INLINE void prefetch_reals(const besra_map *map, map_part part) {
    enum { LINE_REALS = LINE_BYTES / sizeof(float) };
    const float *first = (const float *)map->data + part.pixel * map->pitch + part.channel;
    for (int64_t c = 0; c < part.channel_count; c += LINE_REALS)
        for (int64_t i = 0; i < part.pixel_count; i++)
            __builtin_prefetch(first + i * map->pitch + c);
}

/* For the epilogue of a part that is about to be multiplied. INT8 maps gain nothing from it. */
VEC_INLINE void prefetch_maps(const int8_conv *conv, map_part part) {
    if (conv->has_real_output) prefetch_reals(&conv->shape.out, part);
    if (conv->has_real_residual) prefetch_reals(&conv->shape.residual, part);
}

/* [filter][channel of its group][tap] */
static inline const int8_t *int8_weights(const int8_conv *conv) {
    return (const int8_t *)conv->shape.weights;
}

/* Some pixels' levels, `pitch` apart. */
typedef struct {
    const int8_t *data;
    int64_t pitch;
} level_run;

/* Of a part of the input: where they lie, or quantised into scratch memory with this pitch. */
static inline level_run input_levels(const int8_conv *conv, map_part part, int8_t *scratch,
                                     int64_t pitch) {
    const besra_map *in = &conv->shape.in;
    if (!conv->has_real_input)
        return (level_run){.data = (const int8_t *)in->data + part.pixel * in->pitch + part.channel,
                           .pitch = in->pitch};
    level_buffer to = {
        .data = scratch, .pitch = pitch, .quantisation = conv->input, .is_scratch = true};
    quantise_part(conv->flags, in, part, &to);
    return (level_run){.data = scratch, .pitch = pitch};
}

#endif
