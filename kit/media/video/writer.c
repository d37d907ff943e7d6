/* MP4 files: H.264 if FFmpeg has an encoder for it, otherwise MPEG-4. */
#include <besra/kit/video.h>
#include <libavutil/intreadwrite.h>
#include <math.h>
#include <unistd.h>

#include "base/sized.h"
#include "media/picture.h"
#include "media/video/sound_track.h"

enum { BUFFER_BYTES = 1 << 16, TICKS_A_SECOND = 60000, BOX_HEADER = 8 };
enum { KEY_FRAME_SECONDS = 2, MPEG4_QUANTISER = 3 };

struct besra_video_writer {
    int file;
    double frame_rate;
    int fault; /* FFmpeg's code for the first failure. */
    AVFormatContext *format;
    AVCodecContext *codec;
    AVFrame *frame;
    AVPacket *packet;
    struct SwsContext *scaler;
    uint32_t scaled_width, scaled_height;
    int64_t last_tick;
    bool has_header;
    media_sound_track sound;
};

#if LIBAVFORMAT_VERSION_MAJOR >= 61
typedef const uint8_t written_byte;
#else
typedef uint8_t written_byte;
#endif

besra_status besra_video_writer_create(int file, double frame_rate, besra_video_writer **out,
                                       besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE(error, frame_rate * TICKS_A_SECOND >= 1 && frame_rate <= TICKS_A_SECOND,
                  "%s: frame_rate is not a positive number of frames a second", __func__);
    BESRA_TRY(media_ffmpeg_load(error));
    if (!(*out = malloc(sizeof **out))) return BESRA_OUT_OF_MEMORY(error);
    **out = (besra_video_writer){.file = file, .frame_rate = frame_rate, .last_tick = -1};
    return BESRA_OK;
}

static int write_bytes(void *context, written_byte *data, int size) {
    besra_video_writer *writer = context;
    for (ssize_t done = 0; done < size && !writer->fault;) {
        ssize_t more = write(writer->file, data + done, (size_t)(size - done));
        if (more < 0 && errno != EINTR) writer->fault = AVERROR(errno);
        if (more > 0) done += more;
    }
    return writer->fault ? writer->fault : size;
}

static int open_encoder(besra_video_writer *writer, const besra_frame *first) {
    const AVCodec *x264 = ffmpeg.avcodec_find_encoder_by_name("libx264");
    const AVCodec *encoder = x264 ? x264 : ffmpeg.avcodec_find_encoder_by_name("mpeg4");
    if (!encoder) return AVERROR_ENCODER_NOT_FOUND;
    AVCodecContext *codec = writer->codec = ffmpeg.avcodec_alloc_context3(encoder);
    if (!codec) return AVERROR(ENOMEM);
    codec->log_level_offset = MEDIA_FFMPEG_QUIET;
    codec->width = FFALIGN((int)first->width, 2);
    codec->height = FFALIGN((int)first->height, 2);
    codec->sample_aspect_ratio = av_make_q(1, 1);
    codec->pix_fmt = AV_PIX_FMT_YUV420P;
    codec->colorspace = AVCOL_SPC_BT709;
    codec->color_range = AVCOL_RANGE_MPEG;
    codec->time_base = av_make_q(1, TICKS_A_SECOND);
    codec->framerate = ffmpeg.av_d2q(writer->frame_rate, TICKS_A_SECOND);
    codec->gop_size = (int)ceil(KEY_FRAME_SECONDS * writer->frame_rate);
    codec->max_b_frames = 0;
    codec->thread_count = 0;
    codec->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    if (!x264) {
        codec->flags |= AV_CODEC_FLAG_QSCALE;
        codec->global_quality = MPEG4_QUANTISER * FF_QP2LAMBDA;
    }
    AVDictionary *options = NULL;
    ffmpeg.av_dict_set(&options, "preset", "veryfast", 0);
    ffmpeg.av_dict_set(&options, "crf", "20", 0);
    int code = ffmpeg.avcodec_open2(codec, encoder, &options);
    ffmpeg.av_dict_free(&options);
    return code;
}

static int allocate_frame(besra_video_writer *writer) {
    writer->packet = ffmpeg.av_packet_alloc();
    AVFrame *frame = writer->frame = ffmpeg.av_frame_alloc();
    if (!writer->packet || !frame) return AVERROR(ENOMEM);
    frame->format = writer->codec->pix_fmt;
    frame->width = writer->codec->width;
    frame->height = writer->codec->height;
    frame->quality = writer->codec->global_quality;
    return ffmpeg.av_frame_get_buffer(frame, 0);
}

static int open_container(besra_video_writer *writer) {
    int code = ffmpeg.avformat_alloc_output_context2(&writer->format, NULL, "mp4", NULL);
    if (code < 0) return code;
    AVStream *stream = ffmpeg.avformat_new_stream(writer->format, NULL);
    uint8_t *buffer = stream ? ffmpeg.av_malloc(BUFFER_BYTES) : NULL;
    if (buffer)
        writer->format->pb =
            ffmpeg.avio_alloc_context(buffer, BUFFER_BYTES, 1, writer, NULL, write_bytes, NULL);
    if (!writer->format->pb) {
        ffmpeg.av_freep(&buffer);
        return AVERROR(ENOMEM);
    }
    stream->time_base = writer->codec->time_base;
    stream->sample_aspect_ratio = writer->codec->sample_aspect_ratio;
    code = ffmpeg.avcodec_parameters_from_context(stream->codecpar, writer->codec);
    if (code >= 0) code = media_sound_track_start(&writer->sound, writer->format);
    if (code < 0) return code;
    AVDictionary *options = NULL;
    ffmpeg.av_dict_set(&options, "movflags", "empty_moov+default_base_moof+skip_trailer", 0);
    ffmpeg.av_dict_set(&options, "frag_duration", "1000000", 0);
    ffmpeg.av_dict_set(&options, "flush_packets", "1", 0);
    code = ffmpeg.avformat_write_header(writer->format, &options);
    ffmpeg.av_dict_free(&options);
    writer->has_header = code >= 0;
    return code;
}

static int start(besra_video_writer *writer, const besra_frame *first) {
    int code = open_encoder(writer, first);
    if (code >= 0) code = allocate_frame(writer);
    return code < 0 ? code : open_container(writer);
}

/* NULL drains the encoder. */
static int encode(besra_video_writer *writer, const AVFrame *frame) {
    AVPacket *packet = writer->packet;
    int code = ffmpeg.avcodec_send_frame(writer->codec, frame);
    while (code >= 0 && (code = ffmpeg.avcodec_receive_packet(writer->codec, packet)) >= 0) {
        packet->duration = llround(TICKS_A_SECOND / writer->frame_rate);
        ffmpeg.av_packet_rescale_ts(packet, writer->codec->time_base,
                                    writer->format->streams[0]->time_base);
        code = ffmpeg.av_interleaved_write_frame(writer->format, packet);
    }
    return code == AVERROR(EAGAIN) || code == AVERROR_EOF ? 0 : code;
}

/* A source may change its size on the way. */
static int prepare_scaler(besra_video_writer *writer, const besra_frame *rgb) {
    if (writer->scaler && writer->scaled_width == rgb->width &&
        writer->scaled_height == rgb->height)
        return 0;
    writer->scaled_width = rgb->width;
    writer->scaled_height = rgb->height;
    swscale.sws_freeContext(writer->scaler);
    writer->scaler = swscale.sws_getContext((int)rgb->width, (int)rgb->height, AV_PIX_FMT_RGB24,
                                            writer->codec->width, writer->codec->height,
                                            AV_PIX_FMT_YUV420P, SWS_BILINEAR, NULL, NULL, NULL);
    if (!writer->scaler) return AVERROR(ENOMEM);
    const int *matrix = swscale.sws_getCoefficients(SWS_CS_ITU709);
    swscale.sws_setColorspaceDetails(writer->scaler, matrix, 1, matrix, 0, 0, MEDIA_SWS_UNCHANGED,
                                     MEDIA_SWS_UNCHANGED);
    return 0;
}

static int add(besra_video_writer *writer, const besra_frame *rgb, double time) {
    int code = writer->codec ? 0 : start(writer, rgb);
    if (code >= 0) code = prepare_scaler(writer, rgb);
    if (code >= 0) code = ffmpeg.av_frame_make_writable(writer->frame);
    if (code < 0) return code;
    const uint8_t *planes[4] = {rgb->data};
    int strides[4] = {(int)rgb->stride};
    code = swscale.sws_scale(writer->scaler, planes, strides, 0, (int)rgb->height,
                             writer->frame->data, writer->frame->linesize);
    if (code < 0) return code;
    writer->last_tick = FFMAX(llround(time * TICKS_A_SECOND), writer->last_tick + 1);
    writer->frame->pts = writer->last_tick;
    code = encode(writer, writer->frame);
    return code < 0 ? code : media_sound_track_write(&writer->sound, writer->format, false);
}

static void note(besra_video_writer *writer, int code) {
    if (code < 0 && !writer->fault) writer->fault = code;
}

static besra_status outcome(const besra_video_writer *writer, besra_error *error) {
    return writer->fault ? media_ffmpeg_fail(error, "cannot be written", writer->fault) : BESRA_OK;
}

besra_status besra_video_writer_add(besra_video_writer *writer, const besra_frame *frame,
                                    double time, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, writer);
    besra_frame rgb = {0};
    BESRA_TRY(besra_sized_read(&rgb, sizeof rgb, frame, "frame", error));
    BESRA_TRY(media_picture_check_size(rgb.width, rgb.height, error));
    size_t row = 3 * (size_t)rgb.width;
    if (!rgb.stride) rgb.stride = row;
    BESRA_REQUIRE(error,
                  rgb.data && rgb.format == BESRA_PIXELS_RGB && rgb.memory == BESRA_MEMORY_HOST &&
                      rgb.orientation <= 1,
                  "%s: expected an upright RGB frame in host memory", __func__);
    BESRA_REQUIRE(error,
                  rgb.stride >= row && rgb.stride <= INT_MAX &&
                      rgb.size >= rgb.stride * (rgb.height - 1) + row,
                  "%s: the frame's size or stride is too small for its pixels", __func__);
    BESRA_REQUIRE(error, fabs(time) <= INT_MAX, "%s: time is not a number of seconds", __func__);
    if (!writer->fault) note(writer, add(writer, &rgb, time));
    return outcome(writer, error);
}

besra_status besra_video_writer_add_sound(besra_video_writer *writer, const besra_sound *sound,
                                          besra_error *error) {
    BESRA_REQUIRE_POINTER(error, writer);
    if (!sound || (writer->has_header && !writer->sound.stream)) return BESRA_OK;
    BESRA_REQUIRE(error, (sound->samples || !sound->count) && fabs(sound->time) <= INT_MAX,
                  "%s: expected samples, and a time in seconds", __func__);
    if (!writer->fault) note(writer, media_sound_track_add(&writer->sound, sound));
    return outcome(writer, error);
}

/* A fragment is whole once its mdat box is. */
static void keep_whole_fragments(besra_video_writer *writer) {
    off_t size = lseek(writer->file, 0, SEEK_END);
    off_t kept = 0;
    uint8_t box[BOX_HEADER];
    for (off_t at = 0; pread(writer->file, box, sizeof box, at) == sizeof box;) {
        off_t length = AV_RB32(box);
        at += length;
        if (length < BOX_HEADER || at > size) break;
        if (memcmp(box + 4, "mdat", 4) == 0) kept = at;
    }
    if (ftruncate(writer->file, kept) != 0) note(writer, AVERROR(errno));
}

besra_status besra_video_writer_close(besra_video_writer *writer, besra_error *error) {
    if (!writer) return BESRA_OK;
    if (writer->has_header && !writer->fault) note(writer, encode(writer, NULL));
    if (writer->has_header && !writer->fault)
        note(writer, media_sound_track_write(&writer->sound, writer->format, true));
    if (writer->has_header && !writer->fault) note(writer, ffmpeg.av_write_trailer(writer->format));
    if (writer->fault) keep_whole_fragments(writer);
    if (writer->format) media_ffmpeg_free_io(&writer->format->pb);
    ffmpeg.avformat_free_context(writer->format);
    ffmpeg.avcodec_free_context(&writer->codec);
    ffmpeg.av_frame_free(&writer->frame);
    ffmpeg.av_packet_free(&writer->packet);
    swscale.sws_freeContext(writer->scaler);
    media_sound_track_free(&writer->sound);
    besra_status status = outcome(writer, error);
    free(writer);
    return status;
}
