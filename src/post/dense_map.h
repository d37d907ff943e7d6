/* The stage from a network's dense map to a frame's own array: class scores, or a map at the
 * picture's size. Shared by the CPU and the GPU.
 *
 * Frameworks resize a map to the input, cut off the letterbox, and resize again. One bilinear
 * step from the map's cells to the picture's pixels gives the same but for rounding at the cells.
 */
#ifndef BESRA_POST_DENSE_MAP_H
#define BESRA_POST_DENSE_MAP_H

#include "post/frame.h"
#include "post/level.h"

typedef int32_t besra_map_sampling;
enum {
    BESRA_MAP_HALF_PIXEL,
    BESRA_MAP_ALIGNED_CORNERS,
    BESRA_MAP_NEAREST /* As PyTorch's and OpenCV's, which round down. */
};

typedef struct {
    int32_t cells;
    int32_t input_size; /* The network's pixels that they span. */
    /* Not 0 if the network goes on to resize them to so many, which this stage does instead. */
    int32_t enlarged_cells;
    int32_t aligns_corners; /* In that resize. */
} besra_map_axis;

typedef struct {
    besra_plane plane; /* A cell's fields are the channels. */
    besra_map_axis x, y;
    int32_t channels;
    besra_map_sampling sampling;
} besra_dense_map;

enum { BESRA_MOST_MAP_CLASSES = 256 };

/* Each frame's array is written whole: [channels], or [y.inside_count, x.inside_count]. */
typedef struct {
    const besra_frame_job *frames;
    besra_dense_map map;
    besra_field field;
    float threshold; /* For a class map of one channel that is not sampled by the nearest cell. */
    /* [batch, cells]: for a class map of several channels, scratch for each cell's best class. */
    uint8_t *cell_classes;
    /* [batch], in host memory and cleared before the batch. Set if any of an image's cells is not
     * besra_map_value_is_valid. */
    int32_t *not_finite;
} besra_map_job;

BESRA_INLINE float besra_map_read(const besra_dense_map *map, int image, int32_t cell,
                                  int32_t channel) {
    const besra_plane *plane = &map->plane;
    return besra_load_real(plane->data, plane->type,
                           image * plane->image_stride + (int64_t)cell * plane->cell_stride +
                               (int64_t)channel * plane->field_stride);
}

BESRA_INLINE bool besra_map_value_is_valid(const besra_dense_map *map, float value) {
    bool holds_ids = map->sampling == BESRA_MAP_NEAREST && map->channels == 1;
    return holds_ids ? value >= 0 && value < BESRA_MOST_MAP_CLASSES : besra_is_finite(value);
}

/* Where a pixel of the source lies among the map's cells. */
BESRA_INLINE float besra_map_point(besra_map_sampling sampling, besra_map_axis axis,
                                   const besra_frame_axis *frame, int32_t pixel) {
    if (sampling == BESRA_MAP_NEAREST) {
        int64_t input = frame->start + (int64_t)pixel * frame->size / frame->source_size;
        int64_t cell = input * axis.cells / axis.input_size;
        return (float)cell;
    }
    if (sampling == BESRA_MAP_ALIGNED_CORNERS) {
        float step = (float)(frame->size - 1) / (float)BESRA_MAX(frame->source_size - 1, 1);
        float input = (float)frame->start + (float)pixel * step;
        return input * (float)(axis.cells - 1) / (float)BESRA_MAX(axis.input_size - 1, 1);
    }
    float input = ((float)pixel + 0.5f) * ((float)frame->size / (float)frame->source_size);
    input = besra_clamp(input, 0.5f, (float)frame->size - 0.5f) + (float)frame->start;
    return input * ((float)axis.cells / (float)axis.input_size) - 0.5f;
}

BESRA_INLINE float besra_map_point_before_enlarging(besra_map_axis axis, float point) {
    float last = (float)(axis.cells - 1);
    if (axis.aligns_corners)
        point *= last / (float)(axis.enlarged_cells - 1);
    else
        point = (point + 0.5f) * ((float)axis.cells / (float)axis.enlarged_cells) - 0.5f;
    return besra_clamp(point, 0, last);
}

/* The two cells that a pixel of the picture lies between. */
BESRA_INLINE besra_taps besra_map_taps(besra_map_sampling sampling, besra_map_axis axis,
                                       const besra_frame_axis *frame, int32_t pixel) {
    besra_map_axis output = axis;
    if (axis.enlarged_cells) output.cells = axis.enlarged_cells;
    float point = besra_map_point(sampling, output, frame, pixel - frame->region_start);
    if (axis.enlarged_cells) point = besra_map_point_before_enlarging(axis, point);
    return besra_taps_at(point, axis.cells);
}

BESRA_INLINE float besra_mix(float first, float second, float weight) {
    return first + (second - first) * weight;
}

/* A channel's values in the four cells around a pixel. */
typedef struct {
    float upper_left, upper_right, lower_left, lower_right;
} besra_map_corners;

BESRA_INLINE besra_map_corners besra_map_read_corners(const besra_dense_map *map, int image,
                                                      besra_taps x, besra_taps y, int32_t channel) {
    int32_t upper = y.first * map->x.cells, lower = y.second * map->x.cells;
    besra_map_corners corners = {
        .upper_left = besra_map_read(map, image, upper + x.first, channel),
        .upper_right = besra_map_read(map, image, upper + x.second, channel),
        .lower_left = besra_map_read(map, image, lower + x.first, channel),
        .lower_right = besra_map_read(map, image, lower + x.second, channel)};
    return corners;
}

/* For a map of one channel. Down first, and then across. */
BESRA_INLINE float besra_map_sample(const besra_dense_map *map, int image, besra_taps x,
                                    besra_taps y) {
    besra_map_corners corners = besra_map_read_corners(map, image, x, y, 0);
    return besra_mix(besra_mix(corners.upper_left, corners.lower_left, y.weight),
                     besra_mix(corners.upper_right, corners.lower_right, y.weight), x.weight);
}

/* Across first, and then down, since a GPU's thread goes down a column of a class map. */
BESRA_INLINE float besra_map_class_score(besra_map_corners corners, float across, float down) {
    return besra_mix(besra_mix(corners.upper_left, corners.upper_right, across),
                     besra_mix(corners.lower_left, corners.lower_right, across), down);
}

/* Checks one cell, and notes its best class if the job has a place for that. Of equal scores the
 * first class wins, here and below. */
BESRA_INLINE void besra_map_scan_cell(const besra_map_job *job, int image, int32_t cell) {
    const besra_dense_map *map = &job->map;
    float best = -INFINITY;
    int32_t best_class = 0;
    bool is_valid = true;
    for (int32_t channel = 0; channel < map->channels; channel++) {
        float value = besra_map_read(map, image, cell, channel);
        is_valid &= besra_map_value_is_valid(map, value);
        best_class = value > best ? channel : best_class;
        best = BESRA_MAX(value, best);
    }
    if (!is_valid) job->not_finite[image] = 1;
    if (job->cell_classes)
        job->cell_classes[(int64_t)image * map->x.cells * map->y.cells + cell] =
            (uint8_t)best_class;
}

/* A class that is best in all four cells is best between them, so only the pixels at the borders
 * of classes read the scores. */
BESRA_INLINE uint8_t besra_map_best_class(const besra_map_job *job, int image, besra_taps x,
                                          besra_taps y) {
    const besra_dense_map *map = &job->map;
    const uint8_t *cells = job->cell_classes + (int64_t)image * map->x.cells * map->y.cells;
    const uint8_t *upper = cells + (int64_t)y.first * map->x.cells;
    const uint8_t *lower = cells + (int64_t)y.second * map->x.cells;
    uint8_t best_class = upper[x.first];
    if (upper[x.second] == best_class && lower[x.first] == best_class &&
        lower[x.second] == best_class)
        return best_class;
    float best = -INFINITY;
    for (int32_t channel = 0; channel < map->channels; channel++) {
        besra_map_corners corners = besra_map_read_corners(map, image, x, y, channel);
        float value = besra_map_class_score(corners, x.weight, y.weight);
        best_class = value > best ? (uint8_t)channel : best_class;
        best = BESRA_MAX(value, best);
    }
    return best_class;
}

BESRA_INLINE uint8_t besra_map_nearest_byte(float value) {
    return (uint8_t)(int32_t)(BESRA_MIN(BESRA_MAX(value, 0), UINT8_MAX) + 0.5f);
}

BESRA_INLINE uint8_t besra_map_alpha_of(float value) {
    return besra_map_nearest_byte(value * UINT8_MAX);
}

/* A pixel of BESRA_FIELD_CLASS_MAP, from a map of one channel. */
BESRA_INLINE uint8_t besra_map_id_of(const besra_map_job *job, float value) {
    if (job->map.sampling == BESRA_MAP_NEAREST) return besra_map_nearest_byte(value);
    return value > job->threshold;
}

#endif
