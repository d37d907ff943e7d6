/* Shapes, element types, and strided views of memory. */
#ifndef BESRA_GRAPH_TENSOR_H
#define BESRA_GRAPH_TENSOR_H

#include <besra/post.h>

#include "base/portable.h"

/* Kernels index a tensor with 32 bits. */
#define BESRA_MAX_ELEMENTS INT32_MAX

/* Feature maps have these logical axes, whatever their order in memory. */
enum { BESRA_AXIS_N, BESRA_AXIS_C, BESRA_AXIS_H, BESRA_AXIS_W };

typedef struct {
    int rank;
    int64_t dims[BESRA_MAX_RANK];
} besra_shape;

typedef struct {
    void *data;
    besra_type type;
    besra_shape shape;
    int64_t strides[BESRA_MAX_RANK]; /* In elements. */
} besra_view;

typedef struct {
    char text[BESRA_MAX_RANK * 21 + 1];
} besra_shape_text;

/* One term of a resampling along an axis. */
typedef struct {
    int32_t position;
    float weight;
} besra_tap;

size_t besra_type_size(besra_type type);
const char *besra_type_name(besra_type type);
/* INT64_MAX if the count overflows. */
int64_t besra_shape_count(const besra_shape *shape);
bool besra_shape_equal(const besra_shape *a, const besra_shape *b);
besra_shape_text besra_shape_format(const besra_shape *shape); /* "1x3x416x416" */
void besra_dense_strides(const besra_shape *shape, int64_t *strides);
besra_view besra_dense_view(void *data, besra_type type, const besra_shape *shape);

/* The strides with which `to` views the same elements in the same order, if there are any. */
bool besra_reshaped_strides(const besra_shape *from, const int64_t *strides, const besra_shape *to,
                            int64_t *out);

/* Steps a row-major index, which starts as zeros. False after the last element. */
bool besra_index_next(const besra_shape *shape, int64_t *index);
/* Axes of length 1 are broadcast. */
double besra_view_get(const besra_view *view, const int64_t *index);
void besra_view_set(const besra_view *view, const int64_t *index, double value);

/* A feature map in NHWC order: each pixel's channels lie together, `pitch` elements from the
 * next pixel's. Kernels may read between one pixel's channels and the next's, but never depend
 * on what they read. They write there only in a map that is a whole buffer. */
typedef struct {
    void *data;
    int32_t n, h, w, c, pitch;
} besra_map;

bool besra_strides_are_map(const besra_shape *shape, const int64_t *strides);
besra_map besra_view_map(const besra_view *view);

#endif
