#include "cpu/kernels/epilogue.h"

VEC_INLINE void epilogue_with(besra_activation f, bool has_residual, const besra_conv_shape *conv,
                              const vec *sums, output_block block) {
    const besra_activation after = conv->after_residual;
    const int64_t pitch = conv->out.pitch, residual_pitch = conv->residual.pitch;
    float *out = conv_output(conv, block.pixel, block.channel);
    const float *residual = has_residual ? (const float *)conv->residual.data +
                                               block.pixel * residual_pitch + block.channel
                                         : NULL;
    for (int64_t pixel = 0; pixel < block.pixel_count; pixel++, out += pitch) {
        for (int c = 0; c < block.channel_count; c += LANES) {
            vec value = *sums++;
            vec_activate(f, &value, 1);
            if (has_residual) {
                value += vec_load(residual + pixel * residual_pitch + c);
                vec_activate_piecewise(after, &value, 1);
            }
            vec_store_within(out + c, value, block.channel_count - c);
        }
    }
}

VEC_INLINE void epilogue_as(int32_t kind, const besra_conv_shape *conv, const vec *sums,
                            output_block block) {
    besra_activation f = {.kind = kind, .a = conv->activation.a, .b = conv->activation.b};
    if (conv->residual.data)
        epilogue_with(f, true, conv, sums, block);
    else
        epilogue_with(f, false, conv, sums, block);
}

void run_epilogue(const besra_conv_shape *conv, const vec *sums, output_block block) {
    switch (conv->activation.kind) {
    case BESRA_ACT_NONE: epilogue_as(BESRA_ACT_NONE, conv, sums, block); break;
    case BESRA_ACT_LEAKY: epilogue_as(BESRA_ACT_LEAKY, conv, sums, block); break;
    case BESRA_ACT_SWISH: epilogue_as(BESRA_ACT_SWISH, conv, sums, block); break;
    case BESRA_ACT_MISH: epilogue_as(BESRA_ACT_MISH, conv, sums, block); break;
    default: epilogue_as(conv->activation.kind, conv, sums, block);
    }
}
