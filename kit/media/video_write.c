/* MP4 files: H.264 if FFmpeg has an encoder for it, otherwise MPEG-4. */
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "media/ffmpeg.h"

enum { WRITE_BUFFER = 1 << 16, TICKS = 60000, BOX_HEADER = 8, UNCHANGED = 1 << 16 };

struct media_film {
    char *path;
    int file, fault; /* The first error in writing the file. */
    AVFormatContext *format;
    AVCodecContext *codec;
    AVFrame *frame;
    AVPacket *packet;
    struct SwsContext *scaler;
    uint32_t scaled_width, scaled_height;
    int64_t last_tick, frame_ticks;
    bool has_header;
};

#if LIBAVFORMAT_VERSION_MAJOR >= 61
typedef const uint8_t written_byte;
#else
typedef uint8_t written_byte;
#endif

static int write_bytes(void *context, written_byte *data, int size) {
    media_film *film = context;
    for (ssize_t done = 0; done < size && !film->fault;) {
        ssize_t more = write(film->file, data + done, (size_t)(size - done));
        if (more < 0 && errno != EINTR) film->fault = AVERROR(errno);
        if (more > 0) done += more;
    }
    return film->fault ? film->fault : size;
}

static int open_encoder(media_film *film, const media_image *first, double rate,
                        double pixel_aspect) {
    const AVCodec *encoder = ffmpeg.avcodec_find_encoder_by_name("libx264");
    bool is_x264 = encoder != NULL;
    if (!encoder && !(encoder = ffmpeg.avcodec_find_encoder_by_name("mpeg4")))
        return AVERROR_ENCODER_NOT_FOUND;
    AVCodecContext *c = film->codec = ffmpeg.avcodec_alloc_context3(encoder);
    if (!c) return AVERROR(ENOMEM);
    c->width = (int)(first->width + first->width % 2),
    c->height = (int)(first->height + first->height % 2);
    c->pix_fmt = AV_PIX_FMT_YUV420P, c->colorspace = AVCOL_SPC_BT709,
    c->color_range = AVCOL_RANGE_MPEG;
    c->time_base = (AVRational){1, TICKS}, c->framerate = ffmpeg.av_d2q(rate, TICKS);
    c->sample_aspect_ratio = ffmpeg.av_d2q(pixel_aspect, 255);
    c->gop_size = (int)ceil(2 * rate), c->max_b_frames = 0, c->thread_count = 0;
    c->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    if (!is_x264) c->flags |= AV_CODEC_FLAG_QSCALE, c->global_quality = 3 * FF_QP2LAMBDA;
    AVDictionary *options = NULL;
    ffmpeg.av_dict_set(&options, "preset", "veryfast", 0);
    ffmpeg.av_dict_set(&options, "crf", "20", 0);
    int code = ffmpeg.avcodec_open2(c, encoder, &options);
    ffmpeg.av_dict_free(&options);
    if (code < 0) return code;
    if (!(film->frame = ffmpeg.av_frame_alloc()) || !(film->packet = ffmpeg.av_packet_alloc()))
        return AVERROR(ENOMEM);
    film->frame->format = c->pix_fmt, film->frame->width = c->width,
    film->frame->height = c->height;
    film->frame->quality = c->global_quality;
    return ffmpeg.av_frame_get_buffer(film->frame, 0);
}

static int open_container(media_film *film) {
    int code = ffmpeg.avformat_alloc_output_context2(&film->format, NULL, "mp4", NULL);
    if (code < 0) return code;
    AVStream *stream = ffmpeg.avformat_new_stream(film->format, NULL);
    uint8_t *buffer = stream ? ffmpeg.av_malloc(WRITE_BUFFER) : NULL;
    if (buffer)
        film->format->pb =
            ffmpeg.avio_alloc_context(buffer, WRITE_BUFFER, 1, film, NULL, write_bytes, NULL);
    if (!film->format->pb) return ffmpeg.av_freep(&buffer), AVERROR(ENOMEM);
    stream->time_base = film->codec->time_base,
    stream->sample_aspect_ratio = film->codec->sample_aspect_ratio;
    if ((code = ffmpeg.avcodec_parameters_from_context(stream->codecpar, film->codec)) < 0)
        return code;
    if ((film->file = open(film->path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) < 0)
        return AVERROR(errno);
    AVDictionary *options = NULL;
    ffmpeg.av_dict_set(&options, "movflags", "empty_moov+default_base_moof+skip_trailer", 0);
    ffmpeg.av_dict_set(&options, "frag_duration", "1000000", 0);
    ffmpeg.av_dict_set(&options, "flush_packets", "1", 0);
    code = ffmpeg.avformat_write_header(film->format, &options);
    ffmpeg.av_dict_free(&options);
    film->has_header = code >= 0;
    return code;
}

media_film *media_film_create(const char *path, const media_image *first, double rate,
                              double pixel_aspect, besra_error *error) {
    if (!media_load_ffmpeg(error)) return NULL;
    media_film *film = malloc(sizeof *film);
    if (!film) return media_fail(error, "out of memory"), NULL;
    *film = (media_film){
        .path = strdup(path), .file = -1, .last_tick = -1, .frame_ticks = llround(TICKS / rate)};
    int code = film->path ? open_encoder(film, first, rate, pixel_aspect) : AVERROR(ENOMEM);
    if (code >= 0) code = open_container(film);
    if (code >= 0) return film;
    media_film_close(film, error);
    media_ffmpeg_fail(error, "cannot be written", code);
    return NULL;
}

/* NULL drains the encoder. */
static int encode(media_film *film, const AVFrame *frame) {
    int code = ffmpeg.avcodec_send_frame(film->codec, frame);
    while (code >= 0 && (code = ffmpeg.avcodec_receive_packet(film->codec, film->packet)) >= 0) {
        film->packet->duration = film->frame_ticks;
        ffmpeg.av_packet_rescale_ts(film->packet, film->codec->time_base,
                                    film->format->streams[0]->time_base);
        code = ffmpeg.av_write_frame(film->format, film->packet);
        ffmpeg.av_packet_unref(film->packet);
    }
    return film->fault ? film->fault : code == AVERROR(EAGAIN) || code == AVERROR_EOF ? 0 : code;
}

/* A source may change its size on the way. */
static bool prepare_scaler(media_film *film, const media_image *image) {
    if (film->scaler && film->scaled_width == image->width && film->scaled_height == image->height)
        return true;
    film->scaled_width = image->width, film->scaled_height = image->height;
    ffmpeg.sws_freeContext(film->scaler);
    film->scaler = ffmpeg.sws_getContext((int)image->width, (int)image->height, AV_PIX_FMT_RGB24,
                                         film->codec->width, film->codec->height,
                                         AV_PIX_FMT_YUV420P, SWS_BILINEAR, NULL, NULL, NULL);
    const int *matrix = ffmpeg.sws_getCoefficients(SWS_CS_ITU709);
    if (film->scaler)
        ffmpeg.sws_setColorspaceDetails(film->scaler, matrix, 1, matrix, 0, 0, UNCHANGED,
                                        UNCHANGED);
    return film->scaler != NULL;
}

bool media_film_add(media_film *film, const media_image *image, double time, besra_error *error) {
    int code =
        prepare_scaler(film, image) ? ffmpeg.av_frame_make_writable(film->frame) : AVERROR(ENOMEM);
    if (code >= 0)
        code = ffmpeg.sws_scale(film->scaler, (const uint8_t *[4]){image->pixels},
                                (int[4]){(int)image->width * 3}, 0, (int)image->height,
                                film->frame->data, film->frame->linesize);
    int64_t tick = llround(time * TICKS);
    film->frame->pts = film->last_tick = FFMAX(tick, film->last_tick + 1);
    if (code >= 0) code = encode(film, film->frame);
    return code >= 0 || media_ffmpeg_fail(error, "cannot be written", code);
}

static void keep_whole_fragments(const media_film *film) {
    off_t size = lseek(film->file, 0, SEEK_END), whole = 0;
    uint8_t box[BOX_HEADER];
    for (off_t at = 0; pread(film->file, box, sizeof box, at) == sizeof box;) {
        off_t length = (off_t)box[0] << 24 | box[1] << 16 | box[2] << 8 | box[3];
        if (length < BOX_HEADER || (at += length) > size) break;
        if (memcmp(box + 4, "mdat", 4) == 0) whole = at;
    }
    if (!whole || ftruncate(film->file, whole) != 0) unlink(film->path);
}

bool media_film_close(media_film *film, besra_error *error) {
    if (!film) return true;
    int code = film->has_header && !film->fault ? encode(film, NULL) : 0;
    if (film->has_header && code >= 0) code = ffmpeg.av_write_trailer(film->format);
    if (film->fault) code = film->fault, keep_whole_fragments(film);
    if (film->file >= 0 && close(film->file) != 0 && code >= 0) code = AVERROR(errno);
    if (film->format) media_free_avio(&film->format->pb);
    ffmpeg.avformat_free_context(film->format);
    ffmpeg.avcodec_free_context(&film->codec);
    ffmpeg.av_frame_free(&film->frame);
    ffmpeg.av_packet_free(&film->packet);
    ffmpeg.sws_freeContext(film->scaler);
    free(film->path);
    free(film);
    return code >= 0 || media_ffmpeg_fail(error, "cannot be written", code);
}
