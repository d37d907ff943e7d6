#include "cuda/tensor_map.h"

#include <stdlib.h>

/* Where the last window's corner may lie, counted from the map's last cell. */
static int far_corner(const besra_window_axis *axis) {
    return axis->pad_after - besra_window_reach(axis);
}

static bool takes_axis(const besra_window_axis *axis) {
    return axis->stride <= 8 && abs(axis->pad_before) < 128 && abs(far_corner(axis)) < 128 &&
           besra_window_reach(axis) < 256;
}

bool besra_tensor_map_takes_window(const besra_window *window) {
    return takes_axis(&window->y) && takes_axis(&window->x);
}

#if CUDA_VERSION >= 12030
typedef struct {
    cuuint64_t dims[4], strides[3];
    CUtensorMapSwizzle swizzle;
    CUtensorMapL2promotion promotion;
} geometry;

static geometry geometry_of(besra_map map, int channels) {
    cuuint64_t pixel = (cuuint64_t)map.pitch * 2, w = (cuuint64_t)map.w, h = (cuuint64_t)map.h;
    return (geometry){.dims = {(cuuint64_t)map.c, w, h, (cuuint64_t)map.n},
                      .strides = {pixel, pixel * w, pixel * w * h},
                      .swizzle =
                          channels == 64 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
                      .promotion = map.c > 32 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B
                                              : CU_TENSOR_MAP_L2_PROMOTION_L2_64B};
}

/* Drivers up to 13.1 set a bit that CUTLASS, in copy_traits_sm90_im2col.hpp, clears for maps under
 * 128 KiB. */
static void store(besra_tensor_map *out, const CUtensorMap *encoded, const geometry *shape) {
    memcpy(out, encoded, sizeof *out);
    cuuint64_t span = shape->dims[0] * 2;
    for (int axis = 1; axis < 4; axis++) span += (shape->dims[axis] - 1) * shape->strides[axis - 1];
    if (besra_driver.version <= 13010 && span < 128 << 10) out->words[1] &= ~((uint64_t)1 << 21);
}

static CUresult describe_boxes(besra_tensor_map *out, void *data, geometry shape, int channels,
                               int width, int height) {
    CUtensorMap encoded = {.opaque = {0}};
    cuuint32_t box[] = {(cuuint32_t)channels, (cuuint32_t)width, (cuuint32_t)height, 1};
    CUresult result = besra_driver.cuTensorMapEncodeTiled(
        &encoded, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 4, data, shape.dims, shape.strides, box,
        (cuuint32_t[]){1, 1, 1, 1}, CU_TENSOR_MAP_INTERLEAVE_NONE, shape.swizzle, shape.promotion,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    store(out, &encoded, &shape);
    return result;
}

CUresult besra_tensor_map_of_boxes(besra_tensor_map *out, besra_map map, int channels, int width,
                                   int height) {
    return describe_boxes(out, map.data, geometry_of(map, channels), channels, width, height);
}

/* Tokens take the place of a map's columns, and heads that of its lines. */
CUresult besra_tensor_map_of_tokens(besra_tensor_map *out, const besra_token_tensor *tensor,
                                    const int64_t *dims, int channels, int count) {
    enum { IMAGE, TOKEN, HEAD, DEPTH, LEAST_STRIDE_BYTES = 16 };
    const int axes[] = {TOKEN, HEAD, IMAGE};
    besra_map sizes = {.n = (int32_t)dims[IMAGE],
                       .h = (int32_t)dims[HEAD],
                       .w = (int32_t)dims[TOKEN],
                       .c = (int32_t)dims[DEPTH]};
    geometry shape = geometry_of(sizes, channels);
    for (size_t i = 0; i < BESRA_COUNT(axes); i++)
        shape.strides[i] = BESRA_MAX((cuuint64_t)tensor->strides[axes[i]] * 2, LEAST_STRIDE_BYTES);
    return describe_boxes(out, tensor->data, shape, channels, count, 1);
}

CUresult besra_tensor_map_of_taps(besra_tensor_map *out, besra_map map, int channels,
                                  const besra_window *window, int count) {
    CUtensorMap encoded = {.opaque = {0}};
    geometry shape = geometry_of(map, channels);
    int near[] = {-window->x.pad_before, -window->y.pad_before};
    int far[] = {far_corner(&window->x), far_corner(&window->y)};
    cuuint32_t steps[] = {1, (cuuint32_t)window->x.stride, (cuuint32_t)window->y.stride, 1};
    CUresult result = besra_driver.cuTensorMapEncodeIm2col(
        &encoded, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 4, map.data, shape.dims, shape.strides, near,
        far, (cuuint32_t)channels, (cuuint32_t)count, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
        shape.swizzle, shape.promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    store(out, &encoded, &shape);
    return result;
}
#endif
