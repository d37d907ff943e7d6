#include "cpu/kernels/epilogue.h"

VEC_INLINE void activate_as(int32_t kind, vec *values, int count) {
    const besra_activation f = {.kind = kind};
    for (; count >= INTERLEAVED; count -= INTERLEAVED, values += INTERLEAVED)
        vec_activate(f, values, INTERLEAVED);
    for (; count > 0; count--, values++) vec_activate(f, values, 1);
}

void activate_vectors(const besra_activation *f, vec *values, int count) {
    switch (f->kind) {
    case BESRA_ACT_SWISH: activate_as(BESRA_ACT_SWISH, values, count); break;
    case BESRA_ACT_SIGMOID: activate_as(BESRA_ACT_SIGMOID, values, count); break;
    case BESRA_ACT_MISH: activate_as(BESRA_ACT_MISH, values, count); break;
    case BESRA_ACT_HARD_SWISH: activate_as(BESRA_ACT_HARD_SWISH, values, count); break;
    default:
        for (int i = 0; i < count; i++) vec_activate_piecewise(*f, values + i, 1);
    }
}

/* One vector of channels, of so many of the block's pixels from `first` on. */
VEC_INLINE void finish_column(const besra_conv_shape *conv, const vec *sums, output_block block,
                              int v, int first, int pixels) {
    const int vectors = (block.channel_count + LANES - 1) / LANES;
    vec column[INTERLEAVED];
    EACH_VECTOR(i, pixels) column[i] = sums[(first + i) * vectors + v];
    finish_tile(conv, column, pixels, 1,
                (output_block){.pixel = block.pixel + first,
                               .pixel_count = pixels,
                               .channel = block.channel + v * LANES,
                               .channel_count = BESRA_MIN(LANES, block.channel_count - v * LANES)});
}

void run_epilogue(const besra_conv_shape *conv, const vec *sums, output_block block) {
    int first = 0;
    for (; first + INTERLEAVED <= block.pixel_count; first += INTERLEAVED)
        for (int v = 0; v * LANES < block.channel_count; v++)
            finish_column(conv, sums, block, v, first, INTERLEAVED);
    for (; first < block.pixel_count; first++)
        for (int v = 0; v * LANES < block.channel_count; v++)
            finish_column(conv, sums, block, v, first, 1);
}
