/* From real numbers to levels. INT8 would hide an infinity or a NaN, so its image is flagged. */
#ifndef BESRA_CPU_KERNELS_INT8_QUANTISE_H
#define BESRA_CPU_KERNELS_INT8_QUANTISE_H

#include "cpu/kernels/int8/dot.h"

/* Consecutive pixels of a map, counted over the whole batch, and some of their channels. */
typedef struct {
    int64_t pixel, pixel_count;
    int32_t channel, channel_count;
} map_part;

/* Where levels go. */
typedef struct {
    int8_t *data;
    int64_t pitch;
    besra_quantisation quantisation;
    bool
        is_scratch; /* So anything may be written between its pixels, and a vector past the last. */
} level_buffer;

#define quantise_part ISA_SYMBOL(quantise_part)
void quantise_part(const besra_flags *flags, const besra_map *reals, map_part part,
                   const level_buffer *to);

/* A sum that starts as zeros, and turns to NaN once it has seen an infinity or a NaN. */
VEC_INLINE vec watch_finite(vec seen, vec value) { return vec_fma(value, vec_all(0), seen); }

/* Flags the images of the part's numbers that are not finite, if `seen` says that there may be
 * any. It may have seen lanes beyond the part. */
#define flag_not_finite ISA_SYMBOL(flag_not_finite)
void flag_not_finite(const besra_flags *flags, const besra_map *reals, map_part part, vec seen);

#endif
