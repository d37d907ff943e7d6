/* The end of every convolution: activation, residual, PReLU, and a store that keeps within the map.
 */
#ifndef BESRA_CPU_KERNELS_EPILOGUE_H
#define BESRA_CPU_KERNELS_EPILOGUE_H

#include "cpu/kernels/activate.h"

enum { MOST_TILE_VECTORS = REGISTERS * 3 / 4 };

static inline element *conv_output(const besra_conv_shape *conv, int64_t pixel, int64_t channel) {
    return (element *)conv->out.data + pixel * conv->out.pitch + channel;
}

/* Consecutive pixels, and some of their channels. */
typedef struct {
    int32_t pixel, pixel_count, channel, channel_count;
} output_block;

#define EACH_PIXEL(i, pixels, block) EACH_VECTOR(i, pixels) if ((i) < (block).pixel_count)

/* Any common activation, in place. */
#define activate_vectors ISA_SYMBOL(activate_vectors)
void activate_vectors(const besra_activation *f, vec *values, int count);

/* A smooth activation needs the registers, so the sums pass through memory for it. */
VEC_INLINE void activate_tile(const besra_activation *f, vec *sums, int count) {
    if (besra_activation_is_piecewise_linear(*f)) {
        vec_activate_piecewise(*f, sums, count);
        return;
    }
    vec spilled[MOST_TILE_VECTORS];
    EACH_VECTOR(i, count) spilled[i] = sums[i];
    activate_vectors(f, spilled, count);
    EACH_VECTOR(i, count) sums[i] = spilled[i];
}

VEC_INLINE void add_residual(const besra_map *residual, vec *sums, int pixels, int vectors,
                             output_block block) {
    const int64_t pitch = residual->pitch;
    EACH_VECTOR(v, vectors) {
        int channel = block.channel + (int)v * LANES, left = residual->c - channel;
        if (left <= 0) break;
        const element *from = (const element *)residual->data + block.pixel * pitch + channel;
        if (left >= LANES) {
            EACH_PIXEL(i, pixels, block) sums[i * vectors + v] += map_load(from + i * pitch);
        } else {
            EACH_PIXEL(i, pixels, block)
            sums[i * vectors + v] += (vec)((ivec)map_load(from + i * pitch) & lanes_below(left));
        }
    }
}

VEC_INLINE void apply_slopes(const float *slopes, vec *sums, int pixels, int vectors,
                             output_block block) {
    EACH_VECTOR(v, vectors) {
        vec slope = vec_load_within(slopes + block.channel + v * LANES,
                                    v + 1 < vectors ? LANES : block.channel_count - v * LANES);
        EACH_VECTOR(i, pixels) {
            vec *sum = &sums[i * vectors + v];
            *sum = vec_fma(vec_min(vec_all(0), *sum), slope, vec_max(vec_all(0), *sum));
        }
    }
}

/* For sums in registers, as [pixels][vectors]. Both are constants. The block may have fewer pixels,
 * and ends within the last vector. */
VEC_INLINE void finish_tile(const besra_conv_shape *conv, vec *sums, int pixels, int vectors,
                            output_block block) {
    activate_tile(&conv->activation, sums, pixels * vectors);
    if (conv->residual.data) {
        add_residual(&conv->residual, sums, pixels, vectors, block);
        activate_tile(&conv->after_residual, sums, pixels * vectors);
    }
    if (conv->slopes) apply_slopes(conv->slopes, sums, pixels, vectors, block);
    element *out = conv_output(conv, block.pixel, block.channel);
    const int64_t pitch = conv->out.pitch, last = vectors - 1;
    const int last_lanes = block.channel_count - (int)last * LANES;
    if (last_lanes == LANES) {
        EACH_PIXEL(i, pixels, block) {
            EACH_VECTOR(v, vectors) map_store(out + v * LANES, sums[i * vectors + v]);
            out += pitch;
            __asm__("" : "+r"(out)); /* Or the compiler works out every address, and spills them. */
        }
        return;
    }
    EACH_PIXEL(i, pixels, block) {
        EACH_VECTOR(v, last)
        map_store(out + i * pitch + v * LANES, sums[i * vectors + v]);
        map_store_first(out + i * pitch + last * LANES, sums[i * vectors + last], last_lanes);
    }
}

/* For a block of any size. The sums are [pixel][as many vectors as the channels take]. */
#define run_epilogue ISA_SYMBOL(run_epilogue)
void run_epilogue(const besra_conv_shape *conv, const vec *sums, output_block block);

#endif
