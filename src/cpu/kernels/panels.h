/* A convolution as a matrix product: a block of pixels by panels of filters. */
#ifndef BESRA_CPU_KERNELS_PANELS_H
#define BESRA_CPU_KERNELS_PANELS_H

#include "cpu/kernels/tile.h"

/* A panel holds the bias and then the weights of a few filters, as [tap][channel][filter]. All of a
 * group's panels are of one width, but for its last. */
typedef struct {
    const float *data;
    int64_t length;     /* Of one filter, with its bias. */
    int64_t group_size; /* In floats. */
    int vectors, last_vectors, count_in_group, count;
} conv_panels;

/* The inputs of a pixel's tap t are the `depth` floats from pixels[t * table_stride + pixel] +
 * t * tap_stride. Each tap's list goes on with MOST_ROWS more pointers to something readable. */
typedef struct {
    const float *const *pixels;
    int64_t table_stride, tap_stride;
    int taps, depth;
    int32_t first_pixel, pixel_count; /* In the output. */
    /* Whether each tile asks for the next one's inputs, of a pointwise layer; and for its outputs
     * and residuals. */
    bool prefetches_inputs, prefetches_outputs;
    const float *next_inputs; /* Optional: so many floats to fetch for the next block. */
    int64_t next_input_floats;
} pixel_block;

#define pack_panels ISA_SYMBOL(pack_panels)
#define panel_cycles ISA_SYMBOL(panel_cycles)
#define multiply_panels ISA_SYMBOL(multiply_panels)

besra_status pack_panels(besra_cpu_layer *layer, const besra_conv_shape *conv, conv_panels *panels,
                         besra_error *error);
/* For the whole convolution, if each pixel's inputs come in so many runs. */
double panel_cycles(const besra_conv_shape *conv, int runs);
void multiply_panels(const besra_conv_shape *conv, const conv_panels *panels,
                     const pixel_block *block, int first_panel, int end_panel);

#endif
