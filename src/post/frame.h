/* A frame's way into the network and its results' way back, shared by the CPU and the GPU.
 *
 * The network sees the "source": the frame's region of the upright picture. Orientation costs no
 * work, since it only swaps and negates the strides by which the source's pixels are addressed. */
#ifndef BESRA_POST_FRAME_H
#define BESRA_POST_FRAME_H

#include "post/nms.h"

typedef struct {
    int32_t source_size;
    int32_t start, size; /* Where the resized source lies in the network's input. */
    float ratio, origin; /* Its pixel i samples the source at i * ratio + origin. */
    /* From the units of the model's boxes to fractions of the source. */
    float box_offset, box_scale;
    int32_t region_start; /* Of the source, in the picture. */
    int32_t picture_size;
    /* The source's pixels that lie inside the picture. The others are padding. */
    int32_t first_inside, inside_count;
    /* In bytes, and negative along a mirrored axis. Two pixels share a chroma sample; the phase is
     * 1 if the first pixel inside is the second of its pair. */
    int32_t stride, chroma_stride, chroma_phase;
} besra_frame_axis;

/* The matrix of ITU-R BT.601 or BT.709, with the range's scales multiplied in. */
typedef struct {
    float luma_offset, luma_scale, red_v, green_u, green_v, blue_u;
} besra_yuv_matrix;

typedef struct {
    float score;
    float least_logit; /* A little under the score's own. */
    float iou;
} besra_frame_thresholds;

/* All that kernels need to know of one frame. It changes from frame to frame, so on a GPU it is
 * read from memory and not built into the graph. */
typedef struct __attribute__((aligned(16))) {
    /* Of the first pixel inside. `data` is NULL for the unused places of a partial batch. */
    const uint8_t *data, *chroma;
    void *array;        /* Where its map or its masks go, on the device. */
    int64_t array_size; /* In bytes. */
    besra_frame_axis x, y;
    besra_pixel_format format;
    int32_t passes_edge;        /* Some of the source lies outside the picture. */
    int32_t compares_in_source; /* NMS runs on fractions of the source, not on the model's boxes. */
    besra_frame_thresholds thresholds;
    besra_yuv_matrix yuv;
} besra_frame_job;

/* How a network pixel weighs the source's. All but the first take in every pixel as they shrink. */
typedef int32_t besra_filter;
enum {
    BESRA_FILTER_BILINEAR,
    BESRA_FILTER_TRIANGLE, /* Pillow's bilinear. */
    BESRA_FILTER_AREA,     /* By how much of a pixel is covered, as OpenCV's INTER_AREA. */
    BESRA_FILTER_CUBIC     /* Pillow's bicubic. */
};

/* From 0..255 in RGB to the network's channels: value * scale + offset. */
typedef struct {
    float scale[3], offset[3];
    float pad[3]; /* Red, green, blue. */
    int32_t swap_red_blue, grey;
    int32_t rounds;   /* The resized picture has 8 bits. */
    int32_t averages; /* The filter is not BESRA_FILTER_BILINEAR. */
    besra_filter filter;
} besra_normaliser;

typedef struct {
    float r, g, b;
} besra_colour;

BESRA_INLINE besra_colour besra_colour_of(float r, float g, float b) {
    besra_colour colour = {.r = r, .g = g, .b = b};
    return colour;
}

BESRA_INLINE besra_colour besra_colour_mix(besra_colour a, besra_colour b, float weight) {
    return besra_colour_of(a.r + (b.r - a.r) * weight, a.g + (b.g - a.g) * weight,
                           a.b + (b.b - a.b) * weight);
}

BESRA_INLINE float besra_nearest_level(float x) { return (float)(int32_t)(x + 0.5f); }

BESRA_INLINE besra_colour besra_colour_rounded(besra_colour c) {
    return besra_colour_of(besra_nearest_level(c.r), besra_nearest_level(c.g),
                           besra_nearest_level(c.b));
}

BESRA_INLINE besra_colour besra_pad_colour(const besra_normaliser *normaliser) {
    return besra_colour_of(normaliser->pad[0], normaliser->pad[1], normaliser->pad[2]);
}

BESRA_INLINE besra_colour besra_yuv_to_rgb(const besra_yuv_matrix *matrix, float y,
                                           const uint8_t *chroma) {
    float luma = (y - matrix->luma_offset) * matrix->luma_scale;
    float u = (float)chroma[0] - 128;
    float v = (float)chroma[1] - 128;
    return besra_colour_of(besra_clamp(luma + matrix->red_v * v, 0, 255),
                           besra_clamp(luma + matrix->green_u * u + matrix->green_v * v, 0, 255),
                           besra_clamp(luma + matrix->blue_u * u, 0, 255));
}

BESRA_INLINE int64_t besra_chroma_offset(const besra_frame_axis *axis, int32_t pixel) {
    return (int64_t)((pixel + axis->chroma_phase) >> 1) * axis->chroma_stride;
}

BESRA_INLINE besra_colour besra_frame_pixel(const besra_frame_job *frame,
                                            const besra_normaliser *normaliser, int32_t x,
                                            int32_t y) {
    if (frame->passes_edge) {
        x -= frame->x.first_inside;
        y -= frame->y.first_inside;
        if (x < 0 || x >= frame->x.inside_count || y < 0 || y >= frame->y.inside_count)
            return besra_pad_colour(normaliser);
    }
    const uint8_t *at = frame->data + ((int64_t)y * frame->y.stride + (int64_t)x * frame->x.stride);
    besra_colour colour = besra_colour_of((float)at[0], (float)at[0], (float)at[0]);
    if (frame->format == BESRA_PIXELS_NV12) {
        int64_t offset = besra_chroma_offset(&frame->y, y) + besra_chroma_offset(&frame->x, x);
        colour = besra_yuv_to_rgb(&frame->yuv, colour.r, frame->chroma + offset);
    } else if (frame->format != BESRA_PIXELS_GREY) {
        colour.g = (float)at[1];
        if (frame->format == BESRA_PIXELS_BGR || frame->format == BESRA_PIXELS_BGRA)
            colour.r = (float)at[2];
        else
            colour.b = (float)at[2];
    }
    return colour;
}

/* Whether a position of the network's input shows the source, and not the letterbox. */
BESRA_INLINE bool besra_frame_covers(const besra_frame_axis *axis, int32_t position) {
    return position >= axis->start && position < axis->start + axis->size;
}

BESRA_INLINE float besra_frame_sample_point(const besra_frame_axis *axis, int32_t position) {
    return (float)(position - axis->start) * axis->ratio + axis->origin;
}

/* The two source pixels that a network pixel lies between, and the weight of the second. */
typedef struct {
    int32_t first, second;
    float weight;
} besra_taps;

BESRA_INLINE besra_taps besra_taps_at(float point, int32_t size) {
    point = BESRA_MAX(point, 0);
    int32_t last = size - 1;
    int32_t first = BESRA_MIN((int32_t)point, last);
    besra_taps taps = {
        .first = first, .second = BESRA_MIN(first + 1, last), .weight = point - (float)first};
    return taps;
}

BESRA_INLINE besra_taps besra_frame_taps(const besra_frame_axis *axis, int32_t position) {
    return besra_taps_at(besra_frame_sample_point(axis, position), axis->source_size);
}

BESRA_INLINE besra_colour besra_frame_linear(const besra_frame_job *frame,
                                             const besra_normaliser *normaliser, besra_taps x,
                                             int32_t y) {
    besra_colour colour = besra_frame_pixel(frame, normaliser, x.first, y);
    if (x.weight == 0) return colour;
    return besra_colour_mix(colour, besra_frame_pixel(frame, normaliser, x.second, y), x.weight);
}

/* The source pixels that a filter averages into one network pixel. */
typedef struct {
    int32_t first, end;
    float centre, height, slope; /* A triangle's; what is above 1 is cut off. */
    bool is_cubic;
} besra_footprint;

BESRA_INLINE besra_footprint besra_frame_footprint(const besra_frame_axis *axis, int32_t position,
                                                   besra_filter filter) {
    float centre = besra_frame_sample_point(axis, position);
    float scale = BESRA_MAX(axis->ratio, 1);
    float support = filter == BESRA_FILTER_CUBIC ? 2 * scale : scale;
    if (filter == BESRA_FILTER_AREA) support = (scale + 1) * 0.5f;
    besra_footprint footprint = {.first = BESRA_MAX((int32_t)(centre - support + 1), 0),
                                 .end =
                                     BESRA_MIN((int32_t)(centre + support + 1), axis->source_size),
                                 .centre = centre,
                                 .height = filter == BESRA_FILTER_AREA ? support : 1,
                                 .slope = filter == BESRA_FILTER_AREA ? 1 : 1 / scale,
                                 .is_cubic = filter == BESRA_FILTER_CUBIC};
    return footprint;
}

/* Keys' cubic convolution, with a = -0.5. */
BESRA_INLINE float besra_cubic_weight(float distance) {
    if (distance < 1) return (1.5f * distance - 2.5f) * distance * distance + 1;
    return distance < 2 ? ((2.5f - 0.5f * distance) * distance - 4) * distance + 2 : 0;
}

BESRA_INLINE float besra_footprint_weight(besra_footprint footprint, int32_t at) {
    float distance = fabsf((float)at - footprint.centre) * footprint.slope;
    if (footprint.is_cubic) return besra_cubic_weight(distance);
    return besra_clamp(footprint.height - distance, 0, 1);
}

typedef struct {
    besra_colour sum;
    float weight;
} besra_average;

BESRA_INLINE void besra_average_add(besra_average *average, float weight, besra_colour c) {
    average->sum.r += c.r * weight;
    average->sum.g += c.g * weight;
    average->sum.b += c.b * weight;
    average->weight += weight;
}

/* A cubic's negative weights can leave 0..255. */
BESRA_INLINE besra_colour besra_average_rounded(besra_average average) {
    float scale = 1 / average.weight;
    return besra_colour_rounded(besra_colour_of(besra_clamp(average.sum.r * scale, 0, 255),
                                                besra_clamp(average.sum.g * scale, 0, 255),
                                                besra_clamp(average.sum.b * scale, 0, 255)));
}

/* Across and then down, with 8 bits after each, as Pillow does. */
BESRA_INLINE besra_colour besra_frame_average(const besra_frame_job *frame,
                                              const besra_normaliser *normaliser, int32_t x,
                                              int32_t y) {
    besra_footprint across = besra_frame_footprint(&frame->x, x, normaliser->filter);
    besra_footprint down = besra_frame_footprint(&frame->y, y, normaliser->filter);
    besra_average rows = {.weight = 0};
    for (int32_t row = down.first; row < down.end; row++) {
        besra_average pixels = {.weight = 0};
        for (int32_t column = across.first; column < across.end; column++)
            besra_average_add(&pixels, besra_footprint_weight(across, column),
                              besra_frame_pixel(frame, normaliser, column, row));
        besra_average_add(&rows, besra_footprint_weight(down, row), besra_average_rounded(pixels));
    }
    return besra_average_rounded(rows);
}

BESRA_INLINE bool besra_frame_is_averaged(const besra_frame_job *frame,
                                          const besra_normaliser *normaliser) {
    return normaliser->averages && (frame->x.ratio != 1 || frame->y.ratio != 1);
}

BESRA_INLINE besra_colour besra_frame_sample(const besra_frame_job *frame,
                                             const besra_normaliser *normaliser, int32_t x,
                                             int32_t y) {
    if (besra_frame_is_averaged(frame, normaliser))
        return besra_frame_average(frame, normaliser, x, y);
    besra_taps across = besra_frame_taps(&frame->x, x);
    besra_taps down = besra_frame_taps(&frame->y, y);
    besra_colour c = besra_frame_linear(frame, normaliser, across, down.first);
    if (down.weight != 0)
        c = besra_colour_mix(c, besra_frame_linear(frame, normaliser, across, down.second),
                             down.weight);
    return normaliser->rounds ? besra_colour_rounded(c) : c;
}

BESRA_INLINE besra_colour besra_normalise(const besra_normaliser *normaliser, besra_colour c) {
    float first = normaliser->swap_red_blue ? c.b : c.r;
    float third = normaliser->swap_red_blue ? c.r : c.b;
    if (normaliser->grey) first = 0.299f * c.r + 0.587f * c.g + 0.114f * c.b; /* BT.601's luma */
    return besra_colour_of(first * normaliser->scale[0] + normaliser->offset[0],
                           c.g * normaliser->scale[1] + normaliser->offset[1],
                           third * normaliser->scale[2] + normaliser->offset[2]);
}

/* The network's channels for one of its pixels. */
BESRA_INLINE besra_colour besra_frame_input(const besra_frame_job *frame,
                                            const besra_normaliser *normaliser, int32_t x,
                                            int32_t y) {
    besra_colour c = besra_pad_colour(normaliser);
    if (frame->data && besra_frame_covers(&frame->x, x) && besra_frame_covers(&frame->y, y))
        c = besra_frame_sample(frame, normaliser, x, y);
    return besra_normalise(normaliser, c);
}

/* From the units of the model's boxes to a fraction of the source. */
BESRA_INLINE float besra_frame_fraction(const besra_frame_axis *axis, float coordinate) {
    return (coordinate - axis->box_offset) * axis->box_scale;
}

/* From a fraction of the source to the picture's pixels. */
BESRA_INLINE float besra_frame_in_picture(const besra_frame_axis *axis, float fraction) {
    return fraction * (float)axis->source_size + (float)axis->region_start;
}

/* From the units of the model's boxes to the picture's pixels. */
BESRA_INLINE float besra_frame_point(const besra_frame_axis *axis, float coordinate) {
    return besra_frame_in_picture(axis, besra_frame_fraction(axis, coordinate));
}

/* The picture's first pixel that the source shows. */
BESRA_INLINE int32_t besra_frame_first_pixel(const besra_frame_axis *axis) {
    return axis->region_start + axis->first_inside;
}

BESRA_INLINE float besra_frame_clip(const besra_frame_axis *axis, float pixels) {
    int32_t first = besra_frame_first_pixel(axis);
    return besra_clamp(pixels, (float)first, (float)(first + axis->inside_count));
}

BESRA_INLINE float besra_frame_clipped_in_picture(const besra_frame_axis *axis, float fraction) {
    return besra_frame_clip(axis, besra_frame_in_picture(axis, fraction));
}

BESRA_INLINE besra_box besra_frame_box(const besra_frame_job *frame, besra_box box) {
    return besra_box_of(
        besra_frame_fraction(&frame->x, box.x1), besra_frame_fraction(&frame->y, box.y1),
        besra_frame_fraction(&frame->x, box.x2), besra_frame_fraction(&frame->y, box.y2));
}

/* The box as NMS compares it. */
BESRA_INLINE besra_box besra_frame_candidate(const besra_frame_job *frame, besra_box box) {
    return frame->compares_in_source ? besra_frame_box(frame, box) : box;
}

/* From a candidate's box to the picture's pixels. */
BESRA_INLINE besra_detection besra_frame_place(const besra_frame_job *frame, besra_box box) {
    if (!frame->compares_in_source) box = besra_frame_box(frame, besra_box_sorted(box));
    besra_detection detection = {.x1 = besra_frame_clipped_in_picture(&frame->x, box.x1),
                                 .y1 = besra_frame_clipped_in_picture(&frame->y, box.y1),
                                 .x2 = besra_frame_clipped_in_picture(&frame->x, box.x2),
                                 .y2 = besra_frame_clipped_in_picture(&frame->y, box.y2)};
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

/* Gives a rule the frame's threshold. At 0, an inclusive one would suppress boxes far apart. */
BESRA_INLINE void besra_frame_set_overlap(const besra_frame_job *frame, besra_overlap_rule *rule) {
    rule->threshold = frame->thresholds.iou;
    rule->inclusive = rule->inclusive && rule->threshold > 0;
}

#endif
