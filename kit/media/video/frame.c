#include "media/video/frame.h"

#include <math.h>

#include "media/picture.h"
#include "media/video/nvdec.h"
#include "media/video/tone_map.h"

enum { TALLEST_STANDARD_DEFINITION = 576, NARROWEST_HIGH_DEFINITION = 1280 };
enum { WHITE = 255, WIDE_BITS = 16 };

typedef struct {
    int width, height, format, matrix, is_full_range;
    int shown_width, shown_height;
    int converted_format;
} frame_layout;

struct media_converter {
    struct SwsContext *scaler;
    frame_layout layout;
    media_tone_mapper *tone_mapper;
};

void media_video_frame_free(media_video_frame *frame) {
    AVFrame *planes = frame->planes;
    if (planes) ffmpeg.av_frame_free(&planes);
    besra_picture_free(&frame->picture);
    free(frame->chroma);
    frame->planes = NULL;
    frame->chroma = NULL;
}

bool media_video_frame_share(const media_video_frame *frame, media_video_frame *copy) {
    *copy = (media_video_frame){.time = frame->time,
                                .orientation = frame->orientation,
                                .pixel_aspect = frame->pixel_aspect};
    if (frame->planes) return (copy->planes = ffmpeg.av_frame_clone(frame->planes)) != NULL;
    const besra_picture *picture = &frame->picture;
    if (media_picture_allocate(&copy->picture, picture->width, picture->height, NULL) != BESRA_OK)
        return false;
    memcpy(copy->picture.pixels, picture->pixels, (size_t)picture->width * picture->height * 3);
    return true;
}

void media_converter_free(media_converter *converter) {
    if (!converter) return;
    swscale.sws_freeContext(converter->scaler);
    media_tone_mapper_free(converter->tone_mapper);
    free(converter);
}

/* The yuvj formats only say that the range is full, and libswscale warns of them. */
static int without_range(int format) {
    switch (format) {
    case AV_PIX_FMT_YUVJ411P: return AV_PIX_FMT_YUV411P;
    case AV_PIX_FMT_YUVJ420P: return AV_PIX_FMT_YUV420P;
    case AV_PIX_FMT_YUVJ422P: return AV_PIX_FMT_YUV422P;
    case AV_PIX_FMT_YUVJ440P: return AV_PIX_FMT_YUV440P;
    case AV_PIX_FMT_YUVJ444P: return AV_PIX_FMT_YUV444P;
    default: return format;
    }
}

/* As in mpv, one side grows to make the pixels square, so that no detail is lost. */
static frame_layout layout_of(const AVFrame *frame, double pixel_aspect) {
    frame_layout layout = {
        .width = frame->width,
        .height = frame->height,
        .format = without_range(frame->format),
        .matrix = frame->colorspace,
        .is_full_range = frame->color_range == AVCOL_RANGE_JPEG,
        .shown_width = (int)lround(fmin(frame->width * fmax(pixel_aspect, 1), INT_MAX)),
        .shown_height = (int)lround(fmin(frame->height / fmin(pixel_aspect, 1), INT_MAX))};
    const AVPixFmtDescriptor *format = ffmpeg.av_pix_fmt_desc_get(frame->format);
    bool is_grey = format && format->nb_components <= 2 && frame->format != AV_PIX_FMT_CUDA;
    if (frame->color_range == AVCOL_RANGE_UNSPECIFIED)
        layout.is_full_range = is_grey || layout.format != frame->format;
    /* Where a video does not say, players go by its size. */
    bool is_high_definition =
        frame->width >= NARROWEST_HIGH_DEFINITION || frame->height > TALLEST_STANDARD_DEFINITION;
    if (frame->colorspace == AVCOL_SPC_UNSPECIFIED)
        layout.matrix = is_high_definition ? AVCOL_SPC_BT709 : AVCOL_SPC_SMPTE170M;
    return layout;
}

void media_video_frame_shown_size(const media_video_frame *frame, uint32_t *width,
                                  uint32_t *height) {
    *width = frame->picture.width;
    *height = frame->picture.height;
    if (!frame->planes) return;
    frame_layout layout = layout_of(frame->planes, frame->pixel_aspect);
    bool is_transposed = frame->orientation >= MEDIA_FIRST_TRANSPOSED;
    *width = (uint32_t)(is_transposed ? layout.shown_height : layout.shown_width);
    *height = (uint32_t)(is_transposed ? layout.shown_width : layout.shown_height);
}

static void interleave(const uint8_t *restrict u, const uint8_t *restrict v, size_t count,
                       uint8_t *restrict to) {
    for (size_t i = 0; i < count; i++) {
        to[2 * i] = u[i];
        to[2 * i + 1] = v[i];
    }
}

/* The luma plane is used where it lies. */
static bool view_chroma(media_video_frame *frame, besra_frame *view) {
    const AVFrame *planes = frame->planes;
    size_t width = (view->width + 1) / 2;
    size_t height = (view->height + 1) / 2;
    bool is_interleaved = planes->format == AV_PIX_FMT_NV12 || planes->format == AV_PIX_FMT_CUDA;
    view->chroma_stride = is_interleaved ? (size_t)planes->linesize[1] : 2 * width;
    view->chroma_size = view->chroma_stride * height;
    if (!is_interleaved && !frame->chroma) {
        if (!(frame->chroma = malloc(view->chroma_size))) return false;
        for (size_t y = 0; y < height; y++)
            interleave(planes->data[1] + y * (size_t)planes->linesize[1],
                       planes->data[2] + y * (size_t)planes->linesize[2], width,
                       frame->chroma + y * view->chroma_stride);
    }
    view->chroma = is_interleaved ? planes->data[1] : frame->chroma;
    return true;
}

bool media_video_frame_as_nv12(media_video_frame *frame, besra_frame *view) {
    const AVFrame *planes = frame->planes;
    if (!planes) return false;
    frame_layout layout = layout_of(planes, frame->pixel_aspect);
    bool is_bt709 = layout.matrix == AVCOL_SPC_BT709;
    bool is_bt601 = layout.matrix == AVCOL_SPC_BT470BG || layout.matrix == AVCOL_SPC_SMPTE170M;
    bool is_on_gpu = layout.format == AV_PIX_FMT_CUDA;
    bool is_420 =
        layout.format == AV_PIX_FMT_YUV420P || layout.format == AV_PIX_FMT_NV12 || is_on_gpu;
    bool is_square = layout.shown_width == layout.width && layout.shown_height == layout.height;
    if (!is_420 || !(is_bt709 || is_bt601) || !is_square || media_is_hdr(planes) ||
        planes->linesize[0] < 0)
        return false;
    *view = (besra_frame){.struct_size = sizeof *view,
                          .format = BESRA_PIXELS_NV12,
                          .width = (uint32_t)planes->width,
                          .height = (uint32_t)planes->height,
                          .memory = is_on_gpu ? BESRA_MEMORY_DEVICE : BESRA_MEMORY_HOST,
                          .data = planes->data[0],
                          .stride = (size_t)planes->linesize[0],
                          .size = (size_t)planes->linesize[0] * (size_t)planes->height,
                          .yuv = is_bt709 ? BESRA_YUV_BT709 : BESRA_YUV_BT601,
                          .orientation = (uint32_t)frame->orientation};
    if (is_on_gpu) view->stream = media_nvdec_stream(planes);
    if (layout.is_full_range) view->yuv = is_bt709 ? BESRA_YUV_BT709_FULL : BESRA_YUV_BT601_FULL;
    return view_chroma(frame, view);
}

static bool has_alpha(int format) {
    const AVPixFmtDescriptor *descriptor = ffmpeg.av_pix_fmt_desc_get(format);
    return descriptor && (descriptor->flags & (AV_PIX_FMT_FLAG_ALPHA | AV_PIX_FMT_FLAG_PAL));
}

static bool prepare(media_converter *converter, frame_layout layout) {
    if (converter->scaler && memcmp(&converter->layout, &layout, sizeof layout) == 0) return true;
    swscale.sws_freeContext(converter->scaler);
    converter->layout = layout;
    /* The quick paths are darker by up to three levels, which moves scores. */
    bool is_stretched = layout.shown_width != layout.width || layout.shown_height != layout.height;
    converter->scaler = swscale.sws_getContext(
        layout.width, layout.height, layout.format, layout.shown_width, layout.shown_height,
        layout.converted_format,
        (is_stretched ? SWS_BICUBIC : SWS_BILINEAR) | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT, NULL,
        NULL, NULL);
    if (!converter->scaler) return false;
    const int *matrix = swscale.sws_getCoefficients(layout.matrix);
    swscale.sws_setColorspaceDetails(converter->scaler, matrix, layout.is_full_range, matrix, 1, 0,
                                     MEDIA_SWS_UNCHANGED, MEDIA_SWS_UNCHANGED);
    return true;
}

static void lay_over_white(const uint8_t *rgba, size_t count, uint8_t *rgb) {
    for (size_t i = 0; i < count; i++, rgba += 4)
        for (size_t channel = 0; channel < 3; channel++)
            *rgb++ = (uint8_t)(WHITE - ((WHITE - rgba[channel]) * rgba[3] + WHITE / 2) / WHITE);
}

static besra_status scale(media_converter *converter, const AVFrame *planes, frame_layout layout,
                          uint8_t *pixels, size_t stride, besra_error *error) {
    uint8_t *to[4] = {pixels};
    int strides[4] = {(int)stride};
    if (prepare(converter, layout) &&
        swscale.sws_scale(converter->scaler, (const uint8_t *const *)planes->data, planes->linesize,
                          0, planes->height, to, strides) > 0)
        return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "its pixel format cannot be converted to RGB");
}

static besra_status scale_to_rgb(media_converter *converter, const AVFrame *planes,
                                 frame_layout layout, besra_picture *picture, besra_error *error) {
    BESRA_TRY(media_picture_allocate(picture, (uint32_t)layout.shown_width,
                                     (uint32_t)layout.shown_height, error));
    size_t count = (size_t)picture->width * picture->height;
    uint8_t *rgba = NULL;
    if (has_alpha(layout.format) && !(rgba = malloc(4 * count + MEDIA_SPARE_BYTES)))
        return BESRA_OUT_OF_MEMORY(error);
    layout.converted_format = rgba ? AV_PIX_FMT_RGBA : AV_PIX_FMT_RGB24;
    besra_status status = scale(converter, planes, layout, rgba ? rgba : picture->pixels,
                                (size_t)picture->width * (rgba ? 4 : 3), error);
    if (status == BESRA_OK && rgba) lay_over_white(rgba, count, picture->pixels);
    free(rgba);
    return status;
}

/* Grey and RGB of 16 bits come from sensors that seldom fill them, so their range is found as a
 * picture's is. Fewer bits declare their range, which only an option overrides. */
static bool has_sensors_samples(int format, const besra_picture_options *options) {
    const AVPixFmtDescriptor *descriptor = ffmpeg.av_pix_fmt_desc_get(format);
    if (!descriptor || (descriptor->flags & AV_PIX_FMT_FLAG_FLOAT)) return false;
    bool is_yuv = descriptor->nb_components > 2 && !(descriptor->flags & AV_PIX_FMT_FLAG_RGB);
    int depth = descriptor->comp[0].depth;
    return !is_yuv &&
           (depth == WIDE_BITS || (depth > 8 && depth < WIDE_BITS && options->sample_range));
}

static besra_status scale_samples(media_converter *converter, const AVFrame *planes,
                                  frame_layout layout, const besra_picture_options *options,
                                  besra_picture *picture, besra_error *error) {
    static const int formats[] = {
        [1] = AV_PIX_FMT_GRAY16, [3] = AV_PIX_FMT_RGB48, [4] = AV_PIX_FMT_RGBA64};
    const AVPixFmtDescriptor *descriptor = ffmpeg.av_pix_fmt_desc_get(layout.format);
    besra_samples samples = {.struct_size = sizeof samples,
                             .type = BESRA_SAMPLE_U16,
                             .width = (uint32_t)layout.shown_width,
                             .height = (uint32_t)layout.shown_height,
                             .channels = has_alpha(layout.format) ? 4 : descriptor->nb_components,
                             .bits = (uint32_t)descriptor->comp[0].depth};
    BESRA_TRY(media_picture_check_size(samples.width, samples.height, error));
    samples.stride = (size_t)samples.width * samples.channels * sizeof(uint16_t);
    samples.size = samples.stride * samples.height;
    uint16_t *levels = calloc(samples.size + MEDIA_SPARE_BYTES, 1);
    if (!levels) return BESRA_OUT_OF_MEMORY(error);
    samples.data = levels;
    layout.converted_format = formats[samples.channels];
    besra_status status =
        scale(converter, planes, layout, (uint8_t *)levels, samples.stride, error);
    /* Back to the file's own numbers, which are those of `sample_range`. */
    for (size_t i = 0; i < samples.size / sizeof *levels; i++)
        levels[i] >>= WIDE_BITS - samples.bits;
    if (status == BESRA_OK) status = besra_picture_from_samples(&samples, options, picture, error);
    free(levels);
    return status;
}

static besra_status convert(media_converter *converter, const media_video_frame *frame,
                            const AVFrame *planes, const besra_picture_options *options,
                            besra_picture *picture, besra_error *error) {
    bool is_hdr = media_is_hdr(planes);
    if (is_hdr) BESRA_TRY(media_tone_map(&converter->tone_mapper, planes, &planes, error));
    frame_layout layout = layout_of(planes, frame->pixel_aspect);
    if (!is_hdr && has_sensors_samples(layout.format, options))
        BESRA_TRY(scale_samples(converter, planes, layout, options, picture, error));
    else
        BESRA_TRY(scale_to_rgb(converter, planes, layout, picture, error));
    return media_turn_upright(picture, frame->orientation, error);
}

besra_status media_video_frame_to_rgb(media_converter **converter, media_video_frame *frame,
                                      const besra_picture_options *options, besra_picture *picture,
                                      besra_error *error) {
    besra_picture_free(picture);
    if (!frame->planes) {
        *picture = frame->picture;
        frame->picture = (besra_picture){0};
        return BESRA_OK;
    }
    if (!*converter && !(*converter = calloc(1, sizeof **converter)))
        return BESRA_OUT_OF_MEMORY(error);
    AVFrame *planes = frame->planes, *downloaded = NULL;
    int code = planes->format == AV_PIX_FMT_CUDA ? media_nvdec_download(planes, &downloaded) : 0;
    if (code < 0) return media_ffmpeg_fail(error, "cannot be copied from the GPU", code);
    besra_status status =
        convert(*converter, frame, downloaded ? downloaded : planes, options, picture, error);
    ffmpeg.av_frame_free(&downloaded);
    if (status != BESRA_OK) besra_picture_free(picture);
    return status;
}
