/* A frame's way into the network and its boxes' way back, shared by the CPU and the GPU. */
#ifndef BESRA_BACKEND_FRAME_H
#define BESRA_BACKEND_FRAME_H

#include "post/nms.h"

typedef struct {
    int32_t source_size;
    int32_t start, size; /* Where the picture lies in the network's input. */
    float step, origin;  /* The picture's pixel i lies at i * step + origin in the source. */
    /* From the units of the model's boxes to fractions of the source. */
    float box_offset, box_scale;
} besra_frame_axis;

/* All that kernels need to know of one frame. It changes from frame to frame, so on a GPU it is
 * read from memory and not built into the graph. */
typedef struct __attribute__((aligned(16))) {
    const uint8_t *data; /* NULL for the unused places of a partial batch. */
    const uint8_t *chroma;
    int64_t stride, chroma_stride;
    besra_frame_axis x, y;
    besra_pixel_format format;
    int32_t pixel_size;
    int32_t compares_in_source; /* NMS runs on fractions of the source, not on the model's boxes. */
    float luma_offset, luma_scale, red_v, green_u, green_v, blue_u;
} besra_frame_job;

/* From 0..255 in RGB to the network's channels: value * scale + offset. */
typedef struct {
    float scale[3], offset[3];
    float pad[3]; /* Red, green, blue. */
    int32_t swap_red_blue, grey;
    int32_t rounds;   /* The resized picture has 8 bits. */
    int32_t averages; /* Shrinking weighs every pixel under a triangle, as Pillow does. */
} besra_normaliser;

typedef struct {
    float r, g, b;
} besra_colour;

/* The two source pixels that a network pixel lies between, and the weight of the second. */
typedef struct {
    int32_t first, second;
    float weight;
} besra_taps;

BESRA_INLINE bool besra_frame_covers(const besra_frame_axis *axis, int32_t position) {
    return position >= axis->start && position < axis->start + axis->size;
}

BESRA_INLINE besra_taps besra_frame_taps(const besra_frame_axis *axis, int32_t position) {
    float source = (float)(position - axis->start) * axis->step + axis->origin;
    source = BESRA_MAX(source, 0);
    int32_t last = axis->source_size - 1, first = BESRA_MIN((int32_t)source, last);
    besra_taps taps = {first, BESRA_MIN(first + 1, last), source - (float)first};
    return taps;
}

BESRA_INLINE besra_colour besra_frame_pixel(const besra_frame_job *frame, int32_t x, int32_t y) {
    const uint8_t *at = frame->data + y * frame->stride + (int64_t)x * frame->pixel_size;
    besra_colour colour = {(float)at[0], (float)at[0], (float)at[0]};
    if (frame->format == BESRA_PIXELS_NV12) {
        const uint8_t *pair = frame->chroma + (y >> 1) * frame->chroma_stride + (x & ~1);
        float luma = (colour.r - frame->luma_offset) * frame->luma_scale;
        float u = (float)pair[0] - 128, v = (float)pair[1] - 128;
        colour.r = besra_clamp(luma + frame->red_v * v, 0, 255);
        colour.g = besra_clamp(luma + frame->green_u * u + frame->green_v * v, 0, 255);
        colour.b = besra_clamp(luma + frame->blue_u * u, 0, 255);
    } else if (frame->format != BESRA_PIXELS_GREY) {
        colour.g = (float)at[1];
        if (frame->format == BESRA_PIXELS_BGR || frame->format == BESRA_PIXELS_BGRA)
            colour.r = (float)at[2];
        else
            colour.b = (float)at[2];
    }
    return colour;
}

BESRA_INLINE besra_colour besra_colour_mix(besra_colour a, besra_colour b, float weight) {
    besra_colour mixed = {a.r + (b.r - a.r) * weight, a.g + (b.g - a.g) * weight,
                          a.b + (b.b - a.b) * weight};
    return mixed;
}

BESRA_INLINE besra_colour besra_frame_sample_row(const besra_frame_job *frame, besra_taps x,
                                                 int32_t y) {
    besra_colour colour = besra_frame_pixel(frame, x.first, y);
    return x.weight == 0
               ? colour
               : besra_colour_mix(colour, besra_frame_pixel(frame, x.second, y), x.weight);
}

BESRA_INLINE float besra_nearest_level(float x) { return (float)(int32_t)(x + 0.5f); }

BESRA_INLINE besra_colour besra_colour_rounded(besra_colour c) {
    besra_colour rounded = {besra_nearest_level(c.r), besra_nearest_level(c.g),
                            besra_nearest_level(c.b)};
    return rounded;
}

/* The source pixels under the triangle that averages them into one network pixel. */
typedef struct {
    int32_t first, end;
    float centre, slope;
} besra_triangle;

BESRA_INLINE besra_triangle besra_frame_triangle(const besra_frame_axis *axis, int32_t position) {
    float centre = (float)(position - axis->start) * axis->step + axis->origin;
    float reach = BESRA_MAX(axis->step, 1);
    besra_triangle triangle = {BESRA_MAX((int32_t)(centre - reach + 1), 0),
                               BESRA_MIN((int32_t)(centre + reach + 1), axis->source_size), centre,
                               1 / reach};
    return triangle;
}

typedef struct {
    besra_colour sum;
    float weight;
} besra_average;

BESRA_INLINE void besra_average_add(besra_average *average, besra_triangle triangle, int32_t at,
                                    besra_colour c) {
    float weight = BESRA_MAX(1 - fabsf((float)at - triangle.centre) * triangle.slope, 0);
    average->sum.r += c.r * weight, average->sum.g += c.g * weight, average->sum.b += c.b * weight;
    average->weight += weight;
}

BESRA_INLINE besra_colour besra_average_level(besra_average average) {
    float scale = 1 / average.weight;
    besra_colour mean = {average.sum.r * scale, average.sum.g * scale, average.sum.b * scale};
    return besra_colour_rounded(mean);
}

/* Across and then down, with 8 bits after each, as Pillow does. */
BESRA_INLINE besra_colour besra_frame_average(const besra_frame_job *frame, int32_t x, int32_t y) {
    besra_triangle across = besra_frame_triangle(&frame->x, x),
                   down = besra_frame_triangle(&frame->y, y);
    besra_average rows = {{0, 0, 0}, 0};
    for (int32_t row = down.first; row < down.end; row++) {
        besra_average pixels = {{0, 0, 0}, 0};
        for (int32_t column = across.first; column < across.end; column++)
            besra_average_add(&pixels, across, column, besra_frame_pixel(frame, column, row));
        besra_average_add(&rows, down, row, besra_average_level(pixels));
    }
    return besra_average_level(rows);
}

BESRA_INLINE besra_colour besra_frame_sample(const besra_frame_job *frame,
                                             const besra_normaliser *normaliser, int32_t x,
                                             int32_t y) {
    if (normaliser->averages && (frame->x.step != 1 || frame->y.step != 1))
        return besra_frame_average(frame, x, y);
    besra_taps across = besra_frame_taps(&frame->x, x), down = besra_frame_taps(&frame->y, y);
    besra_colour c = besra_frame_sample_row(frame, across, down.first);
    if (down.weight != 0)
        c = besra_colour_mix(c, besra_frame_sample_row(frame, across, down.second), down.weight);
    return normaliser->rounds ? besra_colour_rounded(c) : c;
}

/* The network's channels for one of its pixels. */
BESRA_INLINE besra_colour besra_frame_input(const besra_frame_job *frame,
                                            const besra_normaliser *normaliser, int32_t x,
                                            int32_t y) {
    besra_colour c = {normaliser->pad[0], normaliser->pad[1], normaliser->pad[2]};
    if (frame->data && besra_frame_covers(&frame->x, x) && besra_frame_covers(&frame->y, y))
        c = besra_frame_sample(frame, normaliser, x, y);
    float first = normaliser->grey            ? 0.299f * c.r + 0.587f * c.g + 0.114f * c.b
                  : normaliser->swap_red_blue ? c.b
                                              : c.r;
    float third = normaliser->swap_red_blue ? c.r : c.b;
    besra_colour input = {first * normaliser->scale[0] + normaliser->offset[0],
                          c.g * normaliser->scale[1] + normaliser->offset[1],
                          third * normaliser->scale[2] + normaliser->offset[2]};
    return input;
}

BESRA_INLINE besra_box besra_frame_box(const besra_frame_job *frame, besra_box box) {
    besra_box mapped = {(box.x1 - frame->x.box_offset) * frame->x.box_scale,
                        (box.y1 - frame->y.box_offset) * frame->y.box_scale,
                        (box.x2 - frame->x.box_offset) * frame->x.box_scale,
                        (box.y2 - frame->y.box_offset) * frame->y.box_scale};
    return mapped;
}

/* The box as NMS compares it. */
BESRA_INLINE besra_box besra_frame_candidate(const besra_frame_job *frame, besra_box box) {
    return frame->compares_in_source ? besra_frame_box(frame, box) : box;
}

/* From a candidate's box to the source's pixels. */
BESRA_INLINE besra_detection besra_frame_place(const besra_frame_job *frame, besra_box box) {
    float width = (float)frame->x.source_size, height = (float)frame->y.source_size;
    box = besra_box_clipped(
        frame->compares_in_source ? box : besra_frame_box(frame, besra_box_sorted(box)), 1, 1);
    besra_detection detection = {
        box.x1 * width, box.y1 * height, box.x2 * width, box.y2 * height, 0, 0, 0};
    return detection;
}

BESRA_INLINE besra_detection besra_frame_detection(const besra_frame_job *frame,
                                                   const besra_nms_job *job, int image,
                                                   uint64_t key) {
    besra_detection detection = besra_frame_place(frame, besra_key_corners(job, image, key));
    detection.score = besra_key_score(key);
    detection.class_id = besra_key_class(job, image, key);
    detection.index = besra_key_box(job, key);
    return detection;
}

#endif
