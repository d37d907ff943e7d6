/* From a file, an address, a camera or a pipe to decoded frames. */
#include <math.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "media/ffmpeg.h"

enum { PIPE_BUFFER = 1 << 16, POLL_MS = 100, SILENCE_SECONDS = 10, USUAL_RATE = 25 };

struct media_video {
    const media_video_source *source;
    media_video_info info;
    media_bytes unread; /* Of the pipe's start. */
    AVIOContext *pipe;
    AVFormatContext *format;
    AVStream *stream;
    AVCodecContext *codec;
    AVPacket *packet;
    double heard_at; /* When the present wait for the source began. */
    int end;         /* What ended the packets; 0 while they last. */
    double reached;  /* The latest end of any stream's packet, in seconds. */
    uint64_t packets, frames, damaged;
    double origin, time, first_damage;
    bool has_own_clock;
};

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool is_stopped(const media_video *v) {
    return (v->source->should_stop && v->source->should_stop()) ||
           besra_cancel_is_requested(v->source->cancel);
}

static bool has_gone_silent(const media_video *v) {
    return (v->source->kind == MEDIA_FROM_ADDRESS || v->source->kind == MEDIA_FROM_CAMERA) &&
           seconds() - v->heard_at > SILENCE_SECONDS;
}

static int should_interrupt(void *context) {
    const media_video *v = context;
    return is_stopped(v) || has_gone_silent(v);
}

static bool fail_to_read(const media_video *v, const char *words, int code, besra_error *error) {
    return has_gone_silent(v)
               ? media_fail(error, "%s: nothing came for %d seconds", words, SILENCE_SECONDS)
               : media_ffmpeg_fail(error, words, code);
}

static int read_pipe(void *context, uint8_t *to, int room) {
    media_video *v = context;
    if (v->unread.size) {
        size_t size = FFMIN(v->unread.size, (size_t)room);
        memcpy(to, v->unread.data, size);
        v->unread = (media_bytes){v->unread.data + size, v->unread.size - size};
        return (int)size;
    }
    while (poll(&(struct pollfd){v->source->pipe, POLLIN}, 1, POLL_MS) <= 0)
        if (is_stopped(v)) return AVERROR_EXIT;
    ssize_t size = read(v->source->pipe, to, (size_t)room);
    return size > 0 ? (int)size : size == 0 ? AVERROR_EOF : AVERROR(errno);
}

static int open_input(media_video *v) {
    const media_video_source *source = v->source;
    if (!(v->format = ffmpeg.avformat_alloc_context())) return AVERROR(ENOMEM);
    v->format->interrupt_callback = (AVIOInterruptCB){should_interrupt, v};
    if (source->kind == MEDIA_FROM_CAMERA) v->format->flags |= AVFMT_FLAG_NONBLOCK;
    if (source->kind == MEDIA_FROM_PIPE) {
        uint8_t *buffer = ffmpeg.av_malloc(PIPE_BUFFER);
        if (buffer)
            v->pipe = ffmpeg.avio_alloc_context(buffer, PIPE_BUFFER, 0, v, read_pipe, NULL, NULL);
        if (!(v->format->pb = v->pipe)) return ffmpeg.av_freep(&buffer), AVERROR(ENOMEM);
    }
    char *url; /* The prefix keeps a colon in a file's name from being read as a protocol's. */
    if (asprintf(&url, "%s%s", source->kind == MEDIA_FROM_FILE ? "file:" : "", source->path) < 0)
        return AVERROR(ENOMEM);
    AVDictionary *options = NULL;
    ffmpeg.av_dict_set(&options, "pattern_type", "none", 0);
    ffmpeg.av_dict_set(&options, "rtsp_flags", "prefer_tcp",
                       0); /* UDP loses packets, and smears frames. */
    if (source->kind == MEDIA_FROM_ADDRESS)
        ffmpeg.av_dict_set(&options, "analyzeduration", "1000000", 0);
    if (source->kind == MEDIA_FROM_ADDRESS) ffmpeg.av_dict_set(&options, "fpsprobesize", "3", 0);
    if (source->kind != MEDIA_FROM_ADDRESS)
        ffmpeg.av_dict_set(&options, "protocol_whitelist", "file", 0);
    int code = ffmpeg.avformat_open_input(
        &v->format, url,
        source->kind == MEDIA_FROM_CAMERA ? ffmpeg.av_find_input_format("v4l2") : NULL, &options);
    ffmpeg.av_dict_free(&options);
    free(url);
    return code;
}

static bool is_format(const media_video *v, const char *name) {
    return strcmp(v->format->iformat->name, name) == 0;
}

static bool is_live(const media_video *v) {
    if (v->source->kind != MEDIA_FROM_ADDRESS) return v->source->kind == MEDIA_FROM_CAMERA;
    return v->format->duration <= 0 &&
           (v->info.is_playlist || !v->format->pb || ffmpeg.avio_size(v->format->pb) <= 0);
}

static bool open_decoder(media_video *v, besra_error *error) {
    int index = ffmpeg.av_find_best_stream(v->format, AVMEDIA_TYPE_VIDEO, -1, -1, NULL, 0);
    /* FFmpeg would draw a text file as a film of a terminal. */
    if (index < 0 || is_format(v, "tty") ||
        v->format->streams[index]->disposition & AV_DISPOSITION_ATTACHED_PIC)
        return media_fail(error, "holds no video; expected a picture or a video");
    v->stream = v->format->streams[index];
    const AVCodecParameters *about = v->stream->codecpar;
    if (about->width && !media_check_size((uint32_t)about->width, (uint32_t)about->height, error))
        return false;
    const AVCodec *decoder = ffmpeg.avcodec_find_decoder(about->codec_id);
    if (!decoder)
        return media_fail(error, "is coded as %s, which this FFmpeg cannot decode",
                          ffmpeg.avcodec_get_name(about->codec_id));
    if (!(v->codec = ffmpeg.avcodec_alloc_context3(decoder)) ||
        !(v->packet = ffmpeg.av_packet_alloc()))
        return media_fail(error, "out of memory");
    int code = ffmpeg.avcodec_parameters_to_context(v->codec, about);
    v->codec->pkt_timebase = v->stream->time_base;
    v->codec->max_pixels = MEDIA_MAX_PIXELS;
    v->codec->thread_count = 0;
    if (v->info.is_live)
        v->codec->thread_type = FF_THREAD_SLICE; /* Frame threads hold frames back. */
    if (code >= 0) code = ffmpeg.avcodec_open2(v->codec, decoder, NULL);
    return code >= 0 || media_ffmpeg_fail(error, "its decoder did not start", code);
}

static bool start(media_video *v, besra_error *error) {
    if (v->source->kind == MEDIA_FROM_CAMERA && !media_load_cameras(error)) return false;
    int code = open_input(v);
    if (code == AVERROR_INVALIDDATA && v->source->kind != MEDIA_FROM_CAMERA)
        return media_fail(error,
                          "is neither a JPEG, PNG, WebP or BMP picture, nor a video that FFmpeg "
                          "can read; is the copy complete?");
    if (code < 0) return fail_to_read(v, "cannot be opened", code, error);
    v->heard_at = seconds();
    if ((code = ffmpeg.avformat_find_stream_info(v->format, NULL)) < 0)
        return fail_to_read(v, "cannot be read", code, error);
    v->info.is_playlist = is_format(v, "hls") || is_format(v, "dash");
    v->info.is_live = is_live(v);
    if (!open_decoder(v, error)) return false;
    double rate = av_q2d(ffmpeg.av_guess_frame_rate(v->format, v->stream, NULL));
    v->info.rate = rate > 0 && rate <= 1000 ? rate : USUAL_RATE;
    v->info.duration = v->format->duration > 0 ? (double)v->format->duration / AV_TIME_BASE : 0;
    /* A webcam's JPEGs carry no times, and FFmpeg makes some up. */
    v->has_own_clock = !(v->info.is_live && (is_format(v, "mpjpeg") || is_format(v, "mjpeg") ||
                                             is_format(v, "jpeg_pipe")));
    return true;
}

media_video *media_video_open(const media_video_source *source, media_video_info *info,
                              besra_error *error) {
    if (!media_load_ffmpeg(error)) return NULL;
    media_video *v = malloc(sizeof *v);
    if (!v) return media_fail(error, "out of memory"), NULL;
    *v = (media_video){.source = source, .unread = source->pipe_start, .heard_at = seconds()};
    if (!start(v, error)) return media_video_close(v), NULL;
    *info = v->info;
    return v;
}

void media_video_close(media_video *v) {
    if (!v) return;
    ffmpeg.av_packet_free(&v->packet);
    ffmpeg.avcodec_free_context(&v->codec);
    ffmpeg.avformat_close_input(&v->format);
    media_free_avio(&v->pipe);
    free(v);
}

/* A recording may begin between key frames, which is no damage. */
static void note_damage(media_video *v) {
    if (v->frames && !v->damaged++) v->first_damage = v->time;
}

static void send_packet(media_video *v) {
    v->heard_at = seconds();
    int code;
    while ((code = ffmpeg.av_read_frame(v->format, v->packet)) == AVERROR(EAGAIN) &&
           !should_interrupt(v))
        usleep(2000);
    if (code < 0) {
        if (code == AVERROR_EOF && v->format->pb && v->format->pb->error)
            code = v->format->pb->error;
        /* A live HTTP source has no length, so hanging up is the only way that it can end. */
        v->end = v->info.is_live && v->format->pb && code == AVERROR(EIO) ? AVERROR_EOF : code;
        ffmpeg.avcodec_send_packet(v->codec, NULL);
        return;
    }
    const AVPacket *p = v->packet;
    int64_t at = p->pts != AV_NOPTS_VALUE ? p->pts : p->dts;
    if (at != AV_NOPTS_VALUE)
        v->reached = fmax(v->reached, ((double)at + (double)p->duration) *
                                          av_q2d(v->format->streams[p->stream_index]->time_base));
    v->packets += p->stream_index == v->stream->index;
    if (p->stream_index == v->stream->index && ffmpeg.avcodec_send_packet(v->codec, p) < 0)
        note_damage(v);
    ffmpeg.av_packet_unref(v->packet);
}

/* To FFmpeg, a file that was cut has simply ended. Its header knows better. */
static double missing_seconds(const media_video *v) {
    if (is_format(v, "avi") && v->packets < (uint64_t)v->stream->nb_frames && v->pipe == NULL)
        return (double)v->stream->nb_frames * av_q2d(v->stream->time_base) - v->reached;
    return v->format->duration_estimation_method == AVFMT_DURATION_FROM_STREAM
               ? v->info.duration - v->reached
               : 0;
}

static void explain_end(const media_video *v, besra_error *error) {
    *error->message = '\0';
    if (v->end != AVERROR_EOF) {
        char words[64];
        snprintf(words, sizeof words, "broke off after %llu frames", (unsigned long long)v->frames);
        fail_to_read(v, words, v->end, error);
    } else if (!v->frames) {
        media_fail(error, "has no frame that can be decoded");
    } else if (missing_seconds(v) >
               fmax(0.25,
                    2 * (v->frames > 1 ? v->time / (double)(v->frames - 1) : 1 / v->info.rate))) {
        media_fail(error,
                   "ends after %llu frames, %.1f s before its header says; is the copy complete?",
                   (unsigned long long)v->frames, missing_seconds(v));
    } else if (v->damaged) {
        media_fail(
            error,
            "is damaged in %llu places, first near %.2f s; frames there are missing or wrong",
            (unsigned long long)v->damaged, v->first_damage);
    }
}

static const int32_t *display_matrix(const media_video *v, const AVFrame *frame) {
    const AVFrameSideData *own = ffmpeg.av_frame_get_side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX);
    if (own && (size_t)own->size >= 9 * sizeof(int32_t)) return (const int32_t *)own->data;
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVPacketSideData *items = v->stream->codecpar->coded_side_data;
    int count = v->stream->codecpar->nb_coded_side_data;
#else
    const AVPacketSideData *items = v->stream->side_data;
    int count = v->stream->nb_side_data;
#endif
    for (int i = 0; i < count; i++)
        if (items[i].type == AV_PKT_DATA_DISPLAYMATRIX &&
            (size_t)items[i].size >= 9 * sizeof(int32_t))
            return (const int32_t *)items[i].data;
    return NULL;
}

/* As EXIF numbers them. The matrix takes (x, y) to (m[0] x + m[3] y, m[1] x + m[4] y). */
static int orientation_of(const int32_t *m) {
    if (!m) return 1;
    if (llabs(m[0]) >= llabs(m[1])) return m[0] >= 0 ? (m[4] >= 0 ? 1 : 4) : (m[4] >= 0 ? 2 : 3);
    return m[1] > 0 ? (m[3] > 0 ? 5 : 6) : (m[3] > 0 ? 8 : 7);
}

static void advance_clock(media_video *v, const AVFrame *frame) {
    double now = !v->has_own_clock ? seconds()
                 : frame->best_effort_timestamp != AV_NOPTS_VALUE
                     ? (double)frame->best_effort_timestamp * av_q2d(v->stream->time_base)
                     : v->origin + v->time + 1 / v->info.rate;
    if (!v->frames++) v->origin = now;
    /* Joined recordings and cameras that restart make the clock jump back. */
    if (now - v->origin < v->time) v->origin = now - v->time - 1 / v->info.rate;
    v->time = now - v->origin;
}

bool media_video_read(media_video *v, media_video_frame *out, besra_error *error) {
    enum { MOST_FAULTS_AT_END = 64 }; /* A decoder's threads may each have one to report. */
    AVFrame *frame = ffmpeg.av_frame_alloc();
    if (!frame) return media_fail(error, "out of memory");
    for (int code, faults = 0; (code = ffmpeg.avcodec_receive_frame(v->codec, frame)) < 0;) {
        if (code != AVERROR(EAGAIN) && code != AVERROR_EOF) note_damage(v);
        if (code == AVERROR_EOF || (v->end && ++faults > MOST_FAULTS_AT_END)) {
            ffmpeg.av_frame_free(&frame);
            explain_end(v, error);
            return false;
        }
        if (!v->end) send_packet(v);
    }
    advance_clock(v, frame);
    if (frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT) note_damage(v);
    int orientation = orientation_of(display_matrix(v, frame));
    double aspect = av_q2d(ffmpeg.av_guess_sample_aspect_ratio(v->format, v->stream, frame));
    *out = (media_video_frame){frame, v->time, orientation,
                               !(aspect > 0)      ? 1
                               : orientation >= 5 ? 1 / aspect
                                                  : aspect};
    return true;
}

void media_video_frame_free(media_video_frame *frame) {
    AVFrame *planes = frame->planes;
    if (planes) ffmpeg.av_frame_free(&planes);
    frame->planes = NULL;
}
