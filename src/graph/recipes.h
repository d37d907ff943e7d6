/* Layers that several formats have, built from the graph's ops. They follow ONNX's definitions,
 * and check what a file may get wrong. */
#ifndef BESRA_GRAPH_RECIPES_H
#define BESRA_GRAPH_RECIPES_H

#include "graph/build.h"

typedef struct {
    const int64_t *at;
    int64_t count;
} besra_ints;

/* A negative axis counts from the end. A set of axes has a bit for each. */
int besra_checked_axis(besra_builder *b, int64_t axis, int rank);
unsigned besra_checked_axes(besra_builder *b, besra_ints axes, int rank);
besra_shape besra_checked_shape(besra_builder *b, besra_ints dims);
/* A negative index counts from the end. */
int64_t besra_checked_index(besra_builder *b, int64_t index, int64_t length);
float besra_constant_number(besra_builder *b, const besra_value *value);
/* The product of the axes from `first` up to `end`. */
int64_t besra_span(const besra_value *x, int first, int end);
/* A reshape's target: -1 takes what is left, and with `copies_zeros` 0 keeps the input's axis. */
besra_shape besra_resolved_shape(besra_builder *b, const besra_value *x, besra_shape target,
                                 bool copies_zeros);
unsigned besra_unit_axes(const besra_value *x); /* Those of length 1. */

besra_value *besra_build_squeeze(besra_builder *b, besra_value *x, unsigned axes);
besra_value *besra_build_unsqueeze(besra_builder *b, besra_value *x, besra_ints axes);
/* To two axes, of which the second starts at `axis`. */
besra_value *besra_build_flatten(besra_builder *b, besra_value *x, int axis);
besra_value *besra_build_fill(besra_builder *b, besra_value *number, besra_shape shape);
besra_value *besra_build_range(besra_builder *b, besra_type type, double start, double limit,
                               double delta);
besra_value *besra_build_select(besra_builder *b, besra_value *condition, besra_value *x,
                                besra_value *y);
besra_value *besra_build_gather_elements(besra_builder *b, besra_value *x, int axis,
                                         besra_value *indices);
/* The axis becomes as long as the list of indices. */
besra_value *besra_build_take(besra_builder *b, besra_value *x, int axis, besra_value *indices);
besra_value *besra_build_tile(besra_builder *b, besra_value *x, int axis, int64_t times);
/* The axes are kept, with a length of 1. */
besra_value *besra_build_reduce_axes(besra_builder *b, besra_value *x, int32_t kind, unsigned axes);

/* ---- Padding */

/* Shares the total between the two ends. */
void besra_split_padding(besra_window_axis *axis, int64_t total, bool more_after);
/* SAME: the padding with which the output has ceil(length / stride) cells. */
void besra_same_padding(besra_builder *b, besra_window_axis *axis, int64_t length, bool more_after);

enum { BESRA_MAX_PADDING = 1 << 24 };

typedef struct {
    int64_t before, after;
} besra_padding;

typedef enum {
    BESRA_PAD_CONSTANT,
    BESRA_PAD_REFLECT,
    BESRA_PAD_EDGE,
    BESRA_PAD_WRAP
} besra_pad_mode;

besra_value *besra_build_pad_axis(besra_builder *b, besra_value *x, int axis, besra_padding padding,
                                  besra_pad_mode mode, besra_value *fill);
/* Zeros around the last two of at most four axes. A convolution after it absorbs it. */
besra_value *besra_build_pad_map(besra_builder *b, besra_value *x, besra_padding rows,
                                 besra_padding columns);

/* ---- Resizing */

typedef struct {
    enum { BESRA_INTERPOLATE_NEAREST, BESRA_INTERPOLATE_LINEAR, BESRA_INTERPOLATE_CUBIC } mode;
    enum {
        BESRA_HALF_PIXEL,
        BESRA_HALF_PIXEL_SYMMETRIC,
        BESRA_PYTORCH_HALF_PIXEL,
        BESRA_ALIGN_CORNERS,
        BESRA_ASYMMETRIC,
        BESRA_TF_HALF_PIXEL
    } coordinates;
    enum { BESRA_ROUND_HALF_DOWN, BESRA_ROUND_HALF_UP, BESRA_ROUND_DOWN, BESRA_ROUND_UP } rounding;
    bool antialiases, excludes_outside;
    bool in_fp32; /* Coordinates are rounded as in TensorFlow's kernels, which can move a cell. */
    double cubic_coefficient;
} besra_resize_rule;

/* The scale is the quotient, kept apart so that integer positions come out exact. */
typedef struct {
    int64_t in, out;
    double numerator, denominator;
} besra_resize_axis;

/* What each output cell of an axis is made of. */
besra_value *besra_build_resize_table(besra_builder *b, const besra_resize_rule *rule,
                                      besra_resize_axis axis);
/* Of an NCHW map, and of any tensor with a table for each axis. */
besra_value *besra_build_resize_map(besra_builder *b, besra_value *map, besra_value *rows,
                                    besra_value *columns);
besra_value *besra_build_resize(besra_builder *b, besra_value *x, besra_value *const *tables);
besra_value *besra_build_upsample(besra_builder *b, besra_value *map, besra_upsample_attrs factors);

#endif
