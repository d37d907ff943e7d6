/* WebP, through libwebp; and its animations through libwebpdemux, which is loaded on first use. */
#include <stdlib.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include "base/library.h"
#include "media/pictures/containers.h"

#define DEMUX_CALLS(X)                                                                             \
    X(WebPAnimDecoderNewInternal)                                                                  \
    X(WebPAnimDecoderGetInfo)                                                                      \
    X(WebPAnimDecoderGetNext)                                                                      \
    X(WebPAnimDecoderDelete)
KIT_LIBRARY(demux, DEMUX_CALLS, "libwebpdemux.so.2", "libwebpdemux2")

static besra_status damaged(besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "the WebP data is damaged; get a new copy");
}

/* All but the data. */
static besra_status describe(besra_bytes file, media_samples *samples, int *orientation,
                             besra_error *error) {
    enum { RIFF_SIZE = 4, RIFF_BODY = 8 };
    if (media_little_endian_at(file, RIFF_SIZE, 4) > file.size - RIFF_BODY)
        return media_cut_short("WebP", file, error);
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(file.data, file.size, &features) != VP8_STATUS_OK) return damaged(error);
    *samples = (media_samples){.layout.width = (uint32_t)features.width,
                               .layout.height = (uint32_t)features.height,
                               .layout.channels = features.has_alpha || features.has_animation
                                                      ? MEDIA_RGBA_BYTES
                                                      : MEDIA_RGB_BYTES,
                               .transfer = media_transfer_of_icc(media_webp_chunk(file, "ICCP"))};
    samples->layout.stride = (size_t)features.width * samples->layout.channels;
    samples->layout.size = samples->layout.stride * samples->layout.height;
    BESRA_TRY(media_picture_check_size(samples->layout.width, samples->layout.height, error));
    return media_exif_orientation(media_webp_chunk(file, "EXIF"), orientation, error);
}

static besra_status decode_opaque(besra_bytes file, const media_samples *samples,
                                  besra_picture *picture, besra_error *error) {
    const besra_samples *layout = &samples->layout;
    BESRA_TRY(media_picture_allocate(picture, layout->width, layout->height, error));
    if (!WebPDecodeRGBInto(file.data, file.size, picture->pixels, layout->size,
                           (int)layout->stride))
        return damaged(error);
    return media_apply_transfer(picture, samples->transfer, error);
}

besra_status media_decode_webp(besra_bytes file, const media_range *range, besra_picture *picture,
                               besra_error *error) {
    media_samples samples;
    int orientation;
    BESRA_TRY(describe(file, &samples, &orientation, error));
    BESRA_TRY(media_check_max_pixels(range, samples.layout.width, samples.layout.height, error));
    if (samples.layout.channels == MEDIA_RGBA_BYTES) {
        uint8_t *rgba = WebPDecodeRGBA(file.data, file.size, NULL, NULL);
        if (!rgba) return damaged(error);
        samples.layout.data = rgba;
        besra_status status = media_convert_samples(&samples, range, picture, error);
        WebPFree(rgba);
        BESRA_TRY(status);
    } else {
        BESRA_TRY(decode_opaque(file, &samples, picture, error));
    }
    return media_turn_upright(picture, orientation, error);
}

typedef struct {
    WebPAnimDecoder *decoder;
    media_samples canvas;
    int orientation;
    int end_ms; /* Of the frame before. */
} animation;

static besra_status open_frames(besra_bytes file, void **state, size_t *count, besra_error *error) {
    BESRA_TRY(load_demux(error));
    animation *a = *state = calloc(1, sizeof *a);
    if (!a) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(describe(file, &a->canvas, &a->orientation, error));
    WebPData data = {.bytes = file.data, .size = file.size};
    a->decoder = demux.WebPAnimDecoderNewInternal(&data, NULL, WEBP_DEMUX_ABI_VERSION);
    WebPAnimInfo info;
    if (!a->decoder || !demux.WebPAnimDecoderGetInfo(a->decoder, &info)) return damaged(error);
    a->canvas.layout.channels = MEDIA_RGBA_BYTES;
    a->canvas.layout.width = info.canvas_width;
    a->canvas.layout.height = info.canvas_height;
    a->canvas.layout.stride = (size_t)info.canvas_width * MEDIA_RGBA_BYTES;
    *count = info.frame_count;
    return BESRA_OK;
}

static besra_status next_frame(void *state, const media_range *range, besra_picture *picture,
                               double *seconds, besra_error *error) {
    animation *a = state;
    *seconds = a->end_ms * 1e-3;
    uint8_t *rgba;
    if (!demux.WebPAnimDecoderGetNext(a->decoder, &rgba, &a->end_ms)) return damaged(error);
    a->canvas.layout.data = rgba;
    BESRA_TRY(media_convert_samples(&a->canvas, range, picture, error));
    return media_turn_upright(picture, a->orientation, error);
}

static void close_frames(void *state) {
    animation *a = state;
    if (a) demux.WebPAnimDecoderDelete(a->decoder);
    free(a);
}

const media_page_reader media_webp_frames = {
    .open = open_frames, .next = next_frame, .close = close_frames};
