/* A band of a convolution's input, packed so that the convolution is a plain matrix product.
 *
 * Rows are copied as dot_inputs, without gaps, and padded with the zero point. One line's left
 * padding is also the right padding of the line before. With a stride, each phase of the rows has a
 * plane of its own. The window of output pixel (y, x) then starts at *position* y * line_positions
 * + x, positions are evenly spaced, and a window is a few *segments* at fixed offsets from there.
 * Positions between one row's end and the next one's start belong to no pixel. */
#ifndef BESRA_CPU_KERNELS_INT8_BAND_H
#define BESRA_CPU_KERNELS_INT8_BAND_H

#include "cpu/kernels/int8/epilogue.h"

/* Lengths and strides count dot_inputs. */
typedef struct {
    int64_t pixel_stride, position_stride;
    /* A pointwise layer's pixels are all one line, and its `rows` are runs of `width` pixels. */
    bool is_pointwise;
    int64_t width, line_positions;
    int64_t planes, halo_lines; /* A plane has so many more lines than the band has rows. */
    int64_t plane_lines;
    int64_t segment_count, segment_taps;
    const int64_t *segment_offsets;
} band_layout;

/* All but `plane_lines` and the offsets, which depend on the most rows that a band will have. */
#define band_layout_of ISA_SYMBOL(band_layout_of)
band_layout band_layout_of(const besra_conv_shape *conv, int64_t pixel_stride, int64_t run);
#define band_set_rows ISA_SYMBOL(band_set_rows)
besra_status band_set_rows(band_layout *layout, const besra_cpu_layer *layer, int64_t rows,
                           besra_error *error);

static inline int64_t band_line_length(const band_layout *layout) {
    return layout->line_positions * layout->position_stride;
}

/* Whole vectors' bytes of scratch memory for the levels of a real input, on their way into a band.
 */
#define band_level_bytes ISA_SYMBOL(band_level_bytes)
size_t band_level_bytes(const band_layout *layout, const int8_conv *conv);

/* For these output pixels, which are whole rows of one image unless the layer is pointwise. It may
 * write a vector past the planes. */
#define band_pack ISA_SYMBOL(band_pack)
void band_pack(const band_layout *layout, const int8_conv *conv, int64_t first_pixel,
               int64_t pixel_count, dot_input *band, int8_t *levels);

#endif
