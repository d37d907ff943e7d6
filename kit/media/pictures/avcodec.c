/* BMP, Netpbm and GIFs of one frame, through libavcodec, which is loaded on first use. */
#include <libavcodec/avcodec.h>
#include <libavutil/pixdesc.h>
#include <stdlib.h>

#include "base/library.h"
#include "media/pictures/containers.h"

#define AVCODEC_CALLS(X)                                                                           \
    X(av_frame_alloc)                                                                              \
    X(av_frame_free)                                                                               \
    X(av_new_packet)                                                                               \
    X(av_packet_alloc)                                                                             \
    X(av_packet_free)                                                                              \
    X(av_pix_fmt_desc_get)                                                                         \
    X(av_read_image_line2)                                                                         \
    X(avcodec_alloc_context3)                                                                      \
    X(avcodec_find_decoder)                                                                        \
    X(avcodec_free_context)                                                                        \
    X(avcodec_open2)                                                                               \
    X(avcodec_receive_frame)                                                                       \
    X(avcodec_send_packet)
KIT_LIBRARY(av, AVCODEC_CALLS, "libavcodec.so." AV_STRINGIFY(LIBAVCODEC_VERSION_MAJOR), "ffmpeg")

/* Added to the level of each of a codec's log lines, so that none is printed. */
enum { QUIET = 128 };

/* A file, and what its header says. */
typedef struct {
    besra_bytes file;
    const char *format;
    enum AVCodecID codec;
    uint32_t width, height;
    uint32_t maxval; /* Netpbm's white; otherwise 0. */
} coded_picture;

static int decode_packet(const AVCodec *codec, besra_bytes file, AVFrame *frame) {
    AVCodecContext *context = av.avcodec_alloc_context3(codec);
    AVPacket *packet = av.av_packet_alloc();
    int code = context && packet ? av.av_new_packet(packet, (int)file.size) : AVERROR(ENOMEM);
    if (code >= 0) {
        memcpy(packet->data, file.data, file.size);
        context->log_level_offset = QUIET;
        context->err_recognition = AV_EF_EXPLODE;
        code = av.avcodec_open2(context, codec, NULL);
    }
    if (code >= 0) code = av.avcodec_send_packet(context, packet);
    if (code >= 0) code = av.avcodec_receive_frame(context, frame);
    av.av_packet_free(&packet);
    av.avcodec_free_context(&context);
    return code;
}

static void look_up_colours(const AVFrame *frame, uint8_t *rgba) {
    const uint32_t *palette = (const uint32_t *)frame->data[1];
    for (ptrdiff_t y = 0; y < frame->height; y++) {
        for (ptrdiff_t x = 0; x < frame->width; x++) {
            uint32_t argb = palette[frame->data[0][y * frame->linesize[0] + x]];
            *rgba++ = (uint8_t)(argb >> 16);
            *rgba++ = (uint8_t)(argb >> 8);
            *rgba++ = (uint8_t)argb;
            *rgba++ = (uint8_t)(argb >> 24);
        }
    }
}

/* Channels of fewer than 8 bits are scaled to 8. `line` has space for one channel of a row. */
static void copy_row(const AVFrame *frame, const AVPixFmtDescriptor *format, int y, uint16_t *line,
                     besra_samples layout, void *row) {
    for (size_t c = 0; c < layout.channels; c++) {
        av.av_read_image_line2(line, (const uint8_t **)frame->data, frame->linesize, format, 0, y,
                               (int)c, frame->width, 0, sizeof *line);
        unsigned greatest = (1u << format->comp[c].depth) - 1;
        for (size_t x = 0; x < layout.width; x++) {
            unsigned value = frame->format == AV_PIX_FMT_MONOWHITE ? !line[x] : line[x];
            if (greatest < UINT8_MAX) value = (value * UINT8_MAX + greatest / 2) / greatest;
            size_t place = x * layout.channels + c;
            if (layout.type == BESRA_SAMPLE_U16)
                ((uint16_t *)row)[place] = (uint16_t)value;
            else
                ((uint8_t *)row)[place] = (uint8_t)value;
        }
    }
}

static besra_status take_samples(const AVFrame *frame, besra_samples *layout, uint8_t **memory,
                                 besra_error *error) {
    const AVPixFmtDescriptor *format = av.av_pix_fmt_desc_get(frame->format);
    bool has_palette = frame->format == AV_PIX_FMT_PAL8;
    *layout =
        (besra_samples){.type = format->comp[0].depth > 8 ? BESRA_SAMPLE_U16 : BESRA_SAMPLE_U8,
                        .width = (uint32_t)frame->width,
                        .height = (uint32_t)frame->height,
                        .channels = has_palette ? MEDIA_RGBA_BYTES : format->nb_components};
    BESRA_TRY(media_allocate_samples(layout, memory, error));
    if (has_palette) {
        look_up_colours(frame, *memory);
        return BESRA_OK;
    }
    uint16_t *line = calloc(layout->width, sizeof *line);
    if (!line) return BESRA_OUT_OF_MEMORY(error);
    for (int y = 0; y < frame->height; y++)
        copy_row(frame, format, y, line, *layout, *memory + (size_t)y * layout->stride);
    free(line);
    return BESRA_OK;
}

static besra_status decode_frame(const coded_picture *coded, AVFrame *frame, besra_error *error) {
    const AVCodec *codec = av.avcodec_find_decoder(coded->codec);
    if (!codec)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "the installed FFmpeg has no %s decoder; convert it to PNG",
                          coded->format);
    int code = decode_packet(codec, coded->file, frame);
    if (code == AVERROR(ENOMEM)) return BESRA_OUT_OF_MEMORY(error);
    if (code >= 0) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "the %s data is damaged, or of a kind that is not read; get a new copy, or "
                      "convert it to PNG",
                      coded->format);
}

static besra_status decode(const coded_picture *coded, const media_range *range,
                           besra_picture *picture, besra_error *error) {
    BESRA_TRY(media_check_max_pixels(range, coded->width, coded->height, error));
    BESRA_REQUIRE(error, coded->file.size < MEDIA_MAX_FILE_BYTES, "is over the limit of %zu bytes",
                  MEDIA_MAX_FILE_BYTES);
    BESRA_TRY(load_av(error));
    AVFrame *frame = av.av_frame_alloc();
    if (!frame) return BESRA_OUT_OF_MEMORY(error);
    media_samples samples = {.scaled_from = coded->maxval};
    uint8_t *memory = NULL;
    besra_status status = decode_frame(coded, frame, error);
    if (status == BESRA_OK) status = take_samples(frame, &samples.layout, &memory, error);
    av.av_frame_free(&frame);
    if (status == BESRA_OK) status = media_convert_samples(&samples, range, picture, error);
    free(memory);
    return status;
}

besra_status media_decode_bmp(besra_bytes file, const media_range *range, besra_picture *picture,
                              besra_error *error) {
    enum { FILE_SIZE = 2, HEADER_SIZE = 14, WIDTH = 18, OS2_HEADER = 12 };
    /* Some writers count two bytes of padding that they leave out. */
    enum { SLACK = 2 };
    /* libavcodec would decode what there is. */
    if (media_little_endian_at(file, FILE_SIZE, 4) > file.size + SLACK)
        return media_cut_short("BMP", file, error);
    size_t field = media_little_endian_at(file, HEADER_SIZE, 4) == OS2_HEADER ? 2 : 4;
    /* A negative height means that the top row comes first. */
    int64_t height = (int32_t)media_little_endian_at(file, WIDTH + field, field);
    coded_picture coded = {.file = file,
                           .format = "BMP",
                           .codec = AV_CODEC_ID_BMP,
                           .width = media_little_endian_at(file, WIDTH, field),
                           .height = (uint32_t)llabs(height)};
    return decode(&coded, range, picture, error);
}

besra_status media_decode_gif(besra_bytes file, const media_range *range, besra_picture *picture,
                              besra_error *error) {
    enum { WIDTH = 6, HEIGHT = 8 };
    if (media_gif_frame_count(file) == 0) return media_cut_short("GIF", file, error);
    coded_picture coded = {.file = file,
                           .format = "GIF",
                           .codec = AV_CODEC_ID_GIF,
                           .width = media_little_endian_at(file, WIDTH, 2),
                           .height = media_little_endian_at(file, HEIGHT, 2)};
    return decode(&coded, range, picture, error);
}

besra_status media_decode_netpbm(besra_bytes file, const media_range *range, besra_picture *picture,
                                 besra_error *error) {
    media_netpbm_header header;
    if (!media_read_netpbm_header(file, &header))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "the Netpbm header is damaged; get a new copy");
    BESRA_TRY(media_check_max_pixels(range, header.width, header.height, error));
    if (header.end > file.size) return media_cut_short("Netpbm", file, error);
    /* libavcodec scales every other kind to the full range. */
    if (header.channels % 2 == 0 && header.maxval != UINT8_MAX && header.maxval != UINT16_MAX)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "has alpha and a MAXVAL of %u, which is not read; convert it to PNG",
                          header.maxval);
    /* One decoder lies behind all of libavcodec's names for the family. */
    coded_picture coded = {.file = file,
                           .format = "Netpbm",
                           .codec = AV_CODEC_ID_PAM,
                           .width = header.width,
                           .height = header.height,
                           .maxval = header.maxval};
    return decode(&coded, range, picture, error);
}
