/* From a video's own colours to RGB. */
#include "media/ffmpeg.h"

enum { TALLEST_STANDARD_DEFINITION = 576, NARROWEST_HIGH_DEFINITION = 1280, UNCHANGED = 1 << 16 };

typedef struct {
    int width, height, format, matrix, is_full_range;
} colour_layout;

struct media_converter {
    struct SwsContext *scaler;
    colour_layout layout;
};

static colour_layout layout_of(const AVFrame *frame) {
    const AVPixFmtDescriptor *format = ffmpeg.av_pix_fmt_desc_get(frame->format);
    bool is_jpeg = format && strncmp(format->name, "yuvj", 4) == 0,
         is_grey = format && format->nb_components <= 2;
    colour_layout layout = {frame->width, frame->height, frame->format, frame->colorspace,
                            frame->color_range == AVCOL_RANGE_UNSPECIFIED
                                ? is_jpeg || is_grey
                                : frame->color_range == AVCOL_RANGE_JPEG};
    /* Where a video does not say, players go by its size. */
    if (frame->colorspace == AVCOL_SPC_UNSPECIFIED)
        layout.matrix =
            frame->width >= NARROWEST_HIGH_DEFINITION || frame->height > TALLEST_STANDARD_DEFINITION
                ? SWS_CS_ITU709
                : SWS_CS_ITU601;
    return layout;
}

static bool prepare(media_converter *converter, colour_layout layout) {
    if (converter->scaler && memcmp(&converter->layout, &layout, sizeof layout) == 0) return true;
    ffmpeg.sws_freeContext(converter->scaler);
    converter->layout = layout;
    /* The quick paths are darker by up to three levels, which moves scores. */
    converter->scaler = ffmpeg.sws_getContext(
        layout.width, layout.height, layout.format, layout.width, layout.height, AV_PIX_FMT_RGB24,
        SWS_BILINEAR | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT, NULL, NULL, NULL);
    const int *matrix = ffmpeg.sws_getCoefficients(layout.matrix);
    if (converter->scaler)
        ffmpeg.sws_setColorspaceDetails(converter->scaler, matrix, layout.is_full_range, matrix, 1,
                                        0, UNCHANGED, UNCHANGED);
    return converter->scaler != NULL;
}

bool media_video_convert(media_converter **converter, const media_video_frame *frame,
                         media_image *image, besra_error *error) {
    const AVFrame *planes = frame->planes;
    if (!*converter && !(*converter = calloc(1, sizeof **converter)))
        return media_fail(error, "out of memory");
    if (!media_image_allocate(image, (uint32_t)planes->width, (uint32_t)planes->height, error))
        return false;
    bool done =
        prepare(*converter, layout_of(planes)) &&
                ffmpeg.sws_scale((*converter)->scaler, (const uint8_t *const *)planes->data,
                                 planes->linesize, 0, planes->height, (uint8_t *[4]){image->pixels},
                                 (int[4]){planes->width * 3}) > 0
            ? media_turn_upright(image, frame->orientation, error) == BESRA_OK
            : media_fail(error, "its pixel format cannot be converted to RGB");
    if (!done) media_image_free(image);
    return done;
}

void media_converter_free(media_converter *converter) {
    if (converter) ffmpeg.sws_freeContext(converter->scaler);
    free(converter);
}
