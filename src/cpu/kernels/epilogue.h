/* The end of every convolution: activation, residual, and a store that keeps within the map. */
#ifndef BESRA_CPU_KERNELS_EPILOGUE_H
#define BESRA_CPU_KERNELS_EPILOGUE_H

#include "cpu/kernels/activate.h"

/* Whether a kernel can store whole vectors itself, after vec_activate_piecewise. */
static inline bool has_simple_epilogue(const besra_conv_shape *conv) {
    return besra_activation_is_piecewise_linear(conv->activation) && !conv->residual.data;
}

static inline float *conv_output(const besra_conv_shape *conv, int64_t pixel, int64_t channel) {
    return (float *)conv->out.data + pixel * conv->out.pitch + channel;
}

/* Consecutive pixels, and some of their channels. */
typedef struct {
    int32_t pixel, pixel_count, channel, channel_count;
} output_block;

/* For all other cases. The sums are [pixel][as many vectors as the channels take]. */
#define run_epilogue ISA_SYMBOL(run_epilogue)
void run_epilogue(const besra_conv_shape *conv, const vec *sums, output_block block);

#endif
