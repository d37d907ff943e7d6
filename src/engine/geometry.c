#include "engine/geometry.h"

#include <float.h>

#include "engine/frames.h"
#include "post/crop.h"

/* A class's logit is tested before its sigmoid is computed, with a margin for that one's rounding.
 */
#define LOGIT_MARGIN 0.01f
#define LARGEST_TESTED_LOGIT 10

static besra_filter filter_of(besra_sampling sampling) {
    switch (sampling) {
    case BESRA_SAMPLE_AS_PILLOW: return BESRA_FILTER_TRIANGLE;
    case BESRA_SAMPLE_BY_AREA: return BESRA_FILTER_AREA;
    case BESRA_SAMPLE_BICUBIC: return BESRA_FILTER_CUBIC;
    default: return BESRA_FILTER_BILINEAR;
    }
}

besra_normaliser besra_normaliser_of(const besra_model *model) {
    const besra_preprocess *rule = &model->preprocess;
    besra_filter filter = filter_of(rule->sampling);
    bool averages = filter != BESRA_FILTER_BILINEAR;
    besra_normaliser normaliser = {.swap_red_blue = rule->channel_order == BESRA_CHANNELS_BGR,
                                   .grey = model->channels == 1,
                                   .rounds = rule->sampling == BESRA_SAMPLE_AS_OPENCV || averages,
                                   .averages = averages,
                                   .filter = filter};
    for (int c = 0; c < 3; c++) {
        normaliser.scale[c] = 1 / rule->std[c];
        normaliser.offset[c] = -rule->mean[c] / rule->std[c];
        normaliser.pad[normaliser.swap_red_blue ? 2 - c : c] =
            rule->pad_value < 0 ? rule->mean[c] : rule->pad_value;
    }
    return normaliser;
}

static besra_yuv_matrix yuv_matrix_of(besra_yuv yuv) {
    bool is_709 = yuv == BESRA_YUV_BT709 || yuv == BESRA_YUV_BT709_FULL;
    bool is_full = yuv == BESRA_YUV_BT601_FULL || yuv == BESRA_YUV_BT709_FULL;
    float red = is_709 ? 0.2126f : 0.299f;
    float blue = is_709 ? 0.0722f : 0.114f;
    float green = 1 - red - blue;
    float chroma_scale = is_full ? 1 : 255.0f / 224;
    besra_yuv_matrix matrix = {.luma_offset = is_full ? 0 : 16,
                               .luma_scale = is_full ? 1 : 255.0f / 219,
                               .red_v = 2 * (1 - red) * chroma_scale,
                               .blue_u = 2 * (1 - blue) * chroma_scale};
    matrix.green_v = -matrix.red_v * red / green;
    matrix.green_u = -matrix.blue_u * blue / green;
    return matrix;
}

/* The source is pasted at an integer position. Darknet brings boxes back by the exact half of the
 * margin all the same. `unit` is the network's side in the units of its boxes. */
static besra_frame_axis fit_axis(const besra_preprocess *rule, int64_t source, int64_t size,
                                 int64_t network, float unit) {
    bool as_darknet = rule->sampling == BESRA_SAMPLE_AS_DARKNET;
    bool is_cropped = rule->resize == BESRA_RESIZE_CENTRE_CROP;
    int64_t margin = rule->resize == BESRA_RESIZE_LETTERBOX || is_cropped ? network - size : 0;
    int64_t start = margin / 2;
    /* torchvision's CenterCrop rounds a half to the even number. */
    if (is_cropped && !as_darknet && !rule->floors_crop)
        start = (int64_t)nearbyint((double)margin / 2);
    besra_frame_axis axis = {
        .source_size = (int32_t)source,
        .start = (int32_t)start,
        .size = (int32_t)size,
        .ratio = (float)source / (float)size,
        .box_offset = (float)(as_darknet ? margin : 2 * start) / (float)(2 * network) * unit,
        .box_scale = (float)network / (float)size / unit,
    };
    if (as_darknet)
        axis.ratio = size > 1 ? (float)(source - 1) / (float)(size - 1) : 0;
    else if (rule->sampling != BESRA_SAMPLE_AS_TENSORFLOW)
        axis.origin = (axis.ratio - 1) / 2;
    return axis;
}

/* One side of a letterbox, where the other is scaled from `source` to `network`. */
static int64_t scaled_side(const besra_preprocess *rule, int64_t side, int64_t source,
                           int64_t network) {
    if (!rule->rounds_size) return side * network / source;
    /* As Python's round(side * ratio): halves go to the even number. */
    return (int64_t)nearbyint((double)side * ((double)network / (double)source));
}

/* The resized source, of which a centre crop keeps the input's size. */
static besra_input_size cover_input(const besra_preprocess *rule, int64_t width, int64_t height,
                                    besra_input_size input) {
    const double slack = 1e-3; /* So that 224 / (224 / 232.0f) is not cut down to 231. */
    double fraction = rule->crop_fraction > 0 ? rule->crop_fraction : 1;
    int64_t least_width = (int64_t)(input.width / fraction + slack);
    int64_t least_height = (int64_t)(input.height / fraction + slack);
    int64_t wide = BESRA_MAX(least_width, scaled_side(rule, width, height, least_height));
    int64_t tall = BESRA_MAX(least_height, scaled_side(rule, height, width, least_width));
    return (besra_input_size){.width = (int)BESRA_MIN(wide, INT32_MAX / 2),
                              .height = (int)BESRA_MIN(tall, INT32_MAX / 2)};
}

besra_input_size besra_fit_source(const besra_preprocess *rule, int64_t width, int64_t height,
                                  besra_input_size input) {
    besra_input_size size = input;
    if (rule->resize == BESRA_RESIZE_STRETCH) return size;
    if (rule->resize == BESRA_RESIZE_CENTRE_CROP) return cover_input(rule, width, height, input);
    if (input.width * height < input.height * width)
        size.height = (int)BESRA_MAX(scaled_side(rule, height, width, input.width), 1);
    else
        size.width = (int)BESRA_MAX(scaled_side(rule, width, height, input.height), 1);
    return size;
}

static void fit_region(const besra_network *network, const besra_frame *frame,
                       besra_frame_job *job) {
    const besra_model *model = network->model;
    const besra_preprocess *rule = &model->preprocess;
    besra_input_size input = {.width = network->width, .height = network->height};
    /* The smallest rectangle is cut from the full one, which sets the scale. */
    if (rule->rectangle_stride && network->compiler->follows_pictures)
        input = (besra_input_size){.width = model->width, .height = model->height};
    besra_input_size size =
        besra_fit_source(rule, frame->region_width, frame->region_height, input);
    if (rule->padded_divisor && network->compiler->follows_pictures)
        besra_preprocess_unpadded_size(rule, frame->region_width, frame->region_height, &size.width,
                                       &size.height);
    const float *unit = network->instance.layout.unit;
    job->x = fit_axis(rule, frame->region_width, size.width, network->width, unit[0]);
    job->y = fit_axis(rule, frame->region_height, size.height, network->height, unit[1]);
    job->compares_in_source = rule->sampling == BESRA_SAMPLE_AS_DARKNET;
}

/* An axis of the stored pixels. */
typedef struct {
    int32_t size, stride, chroma_stride;
} stored_axis;

/* Lays an axis of the region along one of the stored pixels, and moves the job to its first pixel.
 */
static void address_axis(besra_frame_job *job, besra_frame_axis *axis, int32_t region_start,
                         stored_axis stored, bool is_mirrored) {
    int32_t first_stored = is_mirrored ? stored.size - 1 : 0;
    axis->picture_size = stored.size;
    axis->stride = is_mirrored ? -stored.stride : stored.stride;
    job->data += (int64_t)first_stored * stored.stride;
    if (job->format == BESRA_PIXELS_NV12) {
        axis->chroma_stride = is_mirrored ? -stored.chroma_stride : stored.chroma_stride;
        axis->chroma_phase = is_mirrored ? stored.size % 2 : 0;
        job->chroma += (int64_t)(first_stored / 2) * stored.chroma_stride;
    }
    besra_frame_start_at(job, axis, region_start);
}

static void address_pixels(const besra_frame *frame, besra_frame_job *job) {
    /* By EXIF's orientation: whether an upright axis runs against the stored one that it follows.
     */
    static const bool mirrors_x[9] = {[2] = true, [3] = true, [6] = true, [7] = true};
    static const bool mirrors_y[9] = {[3] = true, [4] = true, [7] = true, [8] = true};
    stored_axis across = {.size = (int32_t)frame->width,
                          .stride = besra_pixel_size(frame->format),
                          .chroma_stride = 2};
    stored_axis down = {.size = (int32_t)frame->height,
                        .stride = (int32_t)frame->stride,
                        .chroma_stride = (int32_t)frame->chroma_stride};
    bool is_transposed = besra_frame_is_transposed(frame);
    job->format = frame->format;
    job->data = frame->data;
    if (frame->format == BESRA_PIXELS_NV12) {
        job->chroma = frame->chroma;
        job->yuv = yuv_matrix_of(frame->yuv);
    }
    address_axis(job, &job->x, frame->region_x, is_transposed ? down : across,
                 mirrors_x[frame->orientation]);
    address_axis(job, &job->y, frame->region_y, is_transposed ? across : down,
                 mirrors_y[frame->orientation]);
}

static float threshold_of(float frames_own, float engines) {
    if (frames_own == 0) return engines;
    return frames_own <= FLT_MIN ? 0 : frames_own;
}

void besra_frame_describe(const besra_network *network, const besra_frame *frame,
                          const besra_detect_options *options, besra_frame_job *job) {
    memset(job, 0, sizeof *job); /* With its padding, since a backend compares the bytes. */
    fit_region(network, frame, job);
    address_pixels(frame, job);
    job->thresholds.iou = threshold_of(frame->iou_threshold, options->iou_threshold);
    job->thresholds.score = threshold_of(frame->score_threshold, options->score_threshold);
    double score = job->thresholds.score;
    double logit = fmin(log(score / (1 - score)), LARGEST_TESTED_LOGIT);
    job->thresholds.least_logit = (float)logit - LOGIT_MARGIN;
}
