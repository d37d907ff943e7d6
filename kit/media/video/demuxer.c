#include "media/video/demuxer.h"

#include <besra/kit/picture.h>
#include <libavutil/intreadwrite.h>
#include <math.h>
#include <unistd.h>

#include "base/address.h"
#include "base/array.h"

/* Protocols in which FFmpeg would not verify the server. All others with TLS go through "tls". */
#define UNVERIFIED_PROTOCOLS "tls,dtls,rtmps,rtmpts,sftp"
/* What a playlist on the web may lead to. */
#define WEB_PROTOCOLS "http,https,httpproxy,tcp,tls,udp,rtp,crypto,data"

enum { USUAL_RATE = 25, HIGHEST_RATE = 1000, CAMERA_POLL_US = 2000, MANIFEST_BYTES = 1 << 20 };

bool media_demuxer_is(const media_demuxer *demuxer, const char *name) {
    const char *names = demuxer->format->iformat->name;
    return strcspn(names, ",") == strlen(name) && strncmp(names, name, strlen(name)) == 0;
}

double media_demuxer_seconds(const media_demuxer *demuxer, int64_t timestamp) {
    if (timestamp == AV_NOPTS_VALUE) return NAN;
    return (double)timestamp * av_q2d(demuxer->stream->time_base);
}

/* FFmpeg asks this before it connects, too. It would follow an RTSP redirect out of the tunnel, and
 * take the password along. */
static int should_interrupt(void *context) {
    media_demuxer *demuxer = context;
    besra_error error;
    besra_status status = media_session_check(demuxer->session, &error);
    const AVFormatContext *format = demuxer->format;
    if (demuxer->tunnel && format && format->url && strcmp(format->url, demuxer->url) != 0)
        status = BESRA_FAIL(&error, BESRA_ERR_IO,
                            "the server redirects out of the verified connection; give the address "
                            "that it redirects to");
    media_session_note(demuxer->session, status, &error);
    return status != BESRA_OK;
}

static bool is_address(const media_demuxer *demuxer) { return kit_is_address(demuxer->source); }

/* What went wrong in a callback says more than FFmpeg's code does. */
static besra_status explain(const media_demuxer *demuxer, const char *words, int code,
                            besra_error *error) {
    besra_status status = demuxer->tunnel ? media_tunnel_check(demuxer->tunnel, error) : BESRA_OK;
    if (status == BESRA_OK && demuxer->session->status != BESRA_OK)
        status =
            BESRA_FAIL(error, demuxer->session->status, "%s", demuxer->session->failure.message);
    if (status != BESRA_OK) {
        besra_error_prefix(error, "%s", words);
        return status;
    }
    if (code == AVERROR(EINVAL) && is_address(demuxer) && !demuxer->input)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: the address is not valid, or leads to a server that Besra cannot "
                          "verify; it verifies https, rtsps, rtmps and tls addresses",
                          words);
    if (code == AVERROR(EIO) && is_address(demuxer))
        return BESRA_FAIL(error, BESRA_ERR_IO, "%s: the host is unknown, or has hung up", words);
    return media_ffmpeg_fail(error, words, code);
}

/* An AVFormatContext has no log_level_offset, so a field that only muxers use serves as one. That
 * keeps the demuxer out of the log of a host program that has its own callback. */
static void make_quiet(media_demuxer *demuxer) {
    AVFormatContext *format = demuxer->format;
    demuxer->quiet_class = *format->av_class;
    demuxer->quiet_class.log_level_offset_offset = offsetof(AVFormatContext, audio_preload);
    format->av_class = &demuxer->quiet_class;
    format->audio_preload = MEDIA_FFMPEG_QUIET;
}

/* RTMP tells the server the address of its application, by which it may choose a virtual host. */
static void set_rtmp_application(const char *address, AVDictionary **options) {
    kit_address_parts parts = kit_address_split(address);
    const char *end = memrchr(parts.path, '/', strcspn(parts.path, "?"));
    if (!end || end == parts.path) end = parts.path + strlen(parts.path);
    char url[FILENAME_MAX];
    snprintf(url, sizeof url, "rtmps://%.*s", (int)(end - parts.host), parts.host);
    ffmpeg.av_dict_set(options, "rtmp_tcurl", url, 0);
}

static AVDictionary *options_for(const media_demuxer *demuxer) {
    AVDictionary *options = NULL;
    ffmpeg.av_dict_set(&options, "pattern_type", "none", 0);
    if (!is_address(demuxer)) {
        ffmpeg.av_dict_set(&options, "protocol_whitelist", "file", 0);
        return options;
    }
    if (demuxer->input) ffmpeg.av_dict_set(&options, "protocol_whitelist", WEB_PROTOCOLS, 0);
    if (!media_session_trusts_any(demuxer->session))
        ffmpeg.av_dict_set(&options, "protocol_blacklist", UNVERIFIED_PROTOCOLS, 0);
    /* Both need FFmpeg's own HTTP. */
    ffmpeg.av_dict_set(&options, "http_persistent", "0", 0);
    ffmpeg.av_dict_set(&options, "http_multiple", "0", 0);
    ffmpeg.av_dict_set(&options, "analyzeduration", "1000000", 0);
    ffmpeg.av_dict_set(&options, "fpsprobesize", "3", 0);
    /* UDP loses packets, and smears frames. */
    ffmpeg.av_dict_set(&options, "rtsp_flags", "prefer_tcp", 0);
    if (demuxer->tunnel) ffmpeg.av_dict_set(&options, "rtsp_transport", "tcp", 0);
    if (kit_address_has_scheme(demuxer->source, "rtmps"))
        set_rtmp_application(demuxer->source, &options);
    return options;
}

/* Whether an MP4 file's first boxes put its frames before their index, as most programs do. */
static bool has_index_last(besra_bytes start) {
    enum { BOX_HEADER = 8 };
    for (size_t at = 0; at + BOX_HEADER <= start.size;) {
        const uint8_t *box = start.data + at;
        if (memcmp(box + 4, "mdat", 4) == 0) return true;
        if (memcmp(box + 4, "moov", 4) == 0 || AV_RB32(box) < BOX_HEADER) break;
        at += AV_RB32(box);
    }
    return false;
}

/* FFmpeg seeks in these. A PNG's acTL chunk comes before its pixels, and was read to recognise it.
 */
static bool is_animated_picture(besra_bytes start) {
    if (start.size < 4) return false;
    if (memcmp(start.data, "\x89PNG", 4) == 0) return memmem(start.data, start.size, "acTL", 4);
    return memcmp(start.data, "GIF8", 4) == 0;
}

/* FFmpeg fetches DASH's segments by itself, and in most versions with no regard to a blacklist. So
 * DASH is read only where nothing suggests TLS. */
static besra_status check_dash(const media_demuxer *demuxer, besra_error *error) {
    static const char secure[] = "https://";
    media_input *input = demuxer->input;
    if (media_session_trusts_any(demuxer->session)) return BESRA_OK;
    bool is_secure = input->http && kit_address_has_scheme(input->info.location, "https");
    if (!is_secure && !memmem(input->start, input->start_size, secure, strlen(secure)))
        return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "is DASH over https, whose servers Besra cannot verify; use the stream's HLS "
                      "address, or `tls_trust=any`");
}

static besra_status refuse_unknown_format(besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "is neither a picture nor a video that FFmpeg can read; is the copy "
                      "complete?");
}

static besra_status attach_input(media_demuxer *demuxer, media_input_format **kind,
                                 besra_error *error) {
    enum { JPEG_FIRST_BYTE = 0xff, PNG_FIRST_BYTE = 0x89 };
    media_input *input = demuxer->input;
    besra_bytes start = media_input_start(input);
    if (has_index_last(start) || is_animated_picture(start))
        BESRA_TRY(media_input_make_seekable(input, error));
    if (start.size && memmem(start.data, start.size, "<MPD", strlen("<MPD")))
        BESRA_TRY(media_input_peek(input, MANIFEST_BYTES, error));
    media_continuity_start(&input->continuity, media_input_start(input));
    BESRA_TRY(media_input_create_io(input, error));
    demuxer->format->pb = input->io;
    demuxer->format->flags |= AVFMT_FLAG_CUSTOM_IO;
    media_segments_attach(&demuxer->segments, input, demuxer->format);
    start = media_input_start(input);
    /* FFmpeg takes it for a still picture if a colour profile comes before its acTL chunk. */
    if (is_animated_picture(start) && start.data[0] == PNG_FIRST_BYTE) {
        *kind = ffmpeg.av_find_input_format("apng");
        if (*kind) return BESRA_OK;
    }
    /* By a name such as a.jpg, FFmpeg would read the first frame alone. */
    const char *name = demuxer->url;
    if (besra_picture_recognise(start.data, start.size) != BESRA_CONTENT_OTHER)
        name = start.data[0] == JPEG_FIRST_BYTE ? "frames.mjpeg" : "";
    int code = ffmpeg.av_probe_input_buffer2(input->io, kind, name, demuxer->format, 0, 0);
    if (code == AVERROR_INVALIDDATA && demuxer->session->status == BESRA_OK)
        return refuse_unknown_format(error);
    if (code < 0) return explain(demuxer, "cannot be opened", code, error);
    return strcmp((*kind)->name, "dash") == 0 ? check_dash(demuxer, error) : BESRA_OK;
}

static besra_status open_format(media_demuxer *demuxer, besra_error *error) {
    if (!(demuxer->format = ffmpeg.avformat_alloc_context())) return BESRA_OUT_OF_MEMORY(error);
    make_quiet(demuxer);
    demuxer->format->interrupt_callback =
        (AVIOInterruptCB){.callback = should_interrupt, .opaque = demuxer};
    media_input_format *kind = NULL;
    if (demuxer->is_camera) {
        BESRA_TRY(media_ffmpeg_load_cameras(error));
        demuxer->format->flags |= AVFMT_FLAG_NONBLOCK;
        kind = ffmpeg.av_find_input_format("v4l2");
    }
    if (demuxer->input) BESRA_TRY(attach_input(demuxer, &kind, error));
    AVDictionary *options = options_for(demuxer);
    int code = ffmpeg.avformat_open_input(&demuxer->format, demuxer->url, kind, &options);
    ffmpeg.av_dict_free(&options);
    if (code == AVERROR_INVALIDDATA && demuxer->input && demuxer->session->status == BESRA_OK)
        return refuse_unknown_format(error);
    return code < 0 ? explain(demuxer, "cannot be opened", code, error) : BESRA_OK;
}

/* FFmpeg decodes a few frames to describe the streams, with codecs that must be quiet too. */
static int describe_streams(AVFormatContext *format) {
    unsigned count = format->nb_streams;
    AVDictionary **options = calloc(count + 1, sizeof(AVDictionary *));
    if (!options) return AVERROR(ENOMEM);
    for (unsigned i = 0; i < count; i++)
        ffmpeg.av_dict_set_int(&options[i], "log_level_offset", MEDIA_FFMPEG_QUIET, 0);
    int code = ffmpeg.avformat_find_stream_info(format, options);
    for (unsigned i = 0; i < count; i++) ffmpeg.av_dict_free(&options[i]);
    free(options);
    return code;
}

static besra_status find_video(media_demuxer *demuxer, besra_error *error) {
    AVFormatContext *format = demuxer->format;
    media_session_reset_timeout(demuxer->session);
    int code = describe_streams(format);
    int index = ffmpeg.av_find_best_stream(format, AVMEDIA_TYPE_VIDEO, -1, -1, NULL, 0);
    if (code < 0 || (index < 0 && demuxer->session->status != BESRA_OK))
        return explain(demuxer, "cannot be read", code, error);
    /* FFmpeg would draw a text file as a video of a terminal. */
    if (index < 0 || media_demuxer_is(demuxer, "tty") ||
        format->streams[index]->disposition & AV_DISPOSITION_ATTACHED_PIC)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "holds no video; expected a picture or a video");
    demuxer->stream = format->streams[index];
    double rate = av_q2d(ffmpeg.av_guess_frame_rate(format, demuxer->stream, NULL));
    demuxer->info = (besra_video_info){
        .frame_rate = rate > 0 && rate <= HIGHEST_RATE ? rate : USUAL_RATE,
        .duration = format->duration > 0 ? (double)format->duration / AV_TIME_BASE : 0,
        .is_playlist = media_demuxer_is(demuxer, "hls") || media_demuxer_is(demuxer, "dash")};
    return BESRA_OK;
}

static bool read_from_source(media_demuxer *demuxer, AVPacket *packet) {
    if (demuxer->end) return false;
    media_session_reset_timeout(demuxer->session);
    int code;
    while ((code = ffmpeg.av_read_frame(demuxer->format, packet)) == AVERROR(EAGAIN) &&
           !should_interrupt(demuxer))
        usleep(CAMERA_POLL_US);
    if (code < 0) demuxer->end = code;
    return code >= 0;
}

/* An HTTP body without a length may be a file or a live stream, and only its pace tells: a stream
 * comes as fast as it plays, once the server has sent what it had in store. */
#define PACE_SECONDS 1.0      /* The pace is measured over this much waiting, */
#define PAUSE_SECONDS 0.005   /* in a few pauses at least this long. */
#define FASTEST_LIVE_PACE 1.5 /* Seconds of video a second. */
#define LONGEST_STORE_SECONDS 30.0
enum { FEWEST_PAUSES = 3, MOST_BYTES_AHEAD = 1 << 27, FINGERPRINT_PACKETS = 3 };

typedef struct {
    double played, waited;
    int pauses;
} pace_window;

static besra_status judge_by_pace(media_demuxer *demuxer, besra_error *error) {
    const media_session *session = demuxer->session;
    pace_window window = {0};
    double first = NAN, played = 0, waited = session->waited;
    uint32_t fingerprint = 1;
    for (size_t count = 0; demuxer->input->position < MOST_BYTES_AHEAD &&
                           played < session->waited + LONGEST_STORE_SECONDS;) {
        AVPacket *packet = ffmpeg.av_packet_alloc();
        // NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers.
        if (!packet || KIT_APPEND(demuxer->ahead, demuxer->ahead_count, packet, error)) {
            ffmpeg.av_packet_free(&packet);
            return BESRA_OUT_OF_MEMORY(error);
        }
        if (!read_from_source(demuxer, packet)) {
            ffmpeg.av_packet_free(&demuxer->ahead[--demuxer->ahead_count]);
            demuxer->info.is_live = played < FASTEST_LIVE_PACE * session->waited;
            break;
        }
        if (packet->stream_index != demuxer->stream->index) continue;
        if (count++ < FINGERPRINT_PACKETS)
            fingerprint = (uint32_t)ffmpeg.av_adler32_update(fingerprint, packet->data,
                                                             (unsigned)packet->size);
        double time = media_demuxer_seconds(demuxer, packet->dts);
        if (isnan(first)) first = time;
        played = fmax(isnan(time) ? played + 1 / demuxer->info.frame_rate : time - first, played);
        if (count == 1) played = 1 / demuxer->info.frame_rate;
        window.pauses += session->waited - waited > PAUSE_SECONDS;
        waited = session->waited;
        if (window.pauses < FEWEST_PAUSES || waited - window.waited < PACE_SECONDS) continue;
        demuxer->info.is_live =
            played - window.played < FASTEST_LIVE_PACE * (waited - window.waited);
        if (demuxer->info.is_live) break;
        window = (pace_window){.played = played, .waited = waited};
    }
    demuxer->info.is_live |= demuxer->was_live;
    demuxer->fingerprint = fingerprint;
    return BESRA_OK;
}

static besra_status judge_liveness(media_demuxer *demuxer, besra_error *error) {
    const media_input *input = demuxer->input;
    besra_video_info *info = &demuxer->info;
    if (!is_address(demuxer) || info->duration > 0) {
        info->is_live = demuxer->is_camera;
    } else if (!input) {
        info->is_live = !demuxer->format->pb || ffmpeg.avio_size(demuxer->format->pb) <= 0;
    } else if (info->is_playlist) {
        info->is_live = true;
    } else if (input->info.size < 0 && input->file < 0) {
        info->is_live = media_demuxer_is(demuxer, "mpjpeg");
        if (!info->is_live) return judge_by_pace(demuxer, error);
    }
    return BESRA_OK;
}

besra_status media_demuxer_open(media_demuxer *demuxer, besra_error *error) {
    BESRA_TRY(media_ffmpeg_load(error));
    /* The prefix keeps a colon in a file's name from being read as a protocol's. */
    bool is_file = !is_address(demuxer) && !demuxer->is_camera;
    snprintf(demuxer->file_url, sizeof demuxer->file_url, "file:%s", demuxer->source);
    demuxer->url = is_file ? demuxer->file_url : demuxer->source;
    if (kit_address_has_scheme(demuxer->source, MEDIA_TUNNEL_SCHEMES))
        BESRA_TRY(media_tunnel_open(demuxer->session, demuxer->source, &demuxer->tunnel,
                                    &demuxer->url, error));
    media_session_reset_timeout(demuxer->session);
    BESRA_TRY(open_format(demuxer, error));
    BESRA_TRY(find_video(demuxer, error));
    return judge_liveness(demuxer, error);
}

void media_demuxer_close(media_demuxer *demuxer) {
    for (size_t i = demuxer->ahead_taken; i < demuxer->ahead_count; i++)
        ffmpeg.av_packet_free(&demuxer->ahead[i]);
    free(demuxer->ahead);
    if (demuxer->format) ffmpeg.avformat_close_input(&demuxer->format);
    media_tunnel_close(demuxer->tunnel);
    *demuxer = (media_demuxer){0};
}

bool media_demuxer_read(media_demuxer *demuxer, AVPacket *packet) {
    if (demuxer->ahead_taken == demuxer->ahead_count) return read_from_source(demuxer, packet);
    AVPacket **next = &demuxer->ahead[demuxer->ahead_taken++];
    ffmpeg.av_packet_move_ref(packet, *next);
    ffmpeg.av_packet_free(next);
    return true;
}

besra_status media_demuxer_check(const media_demuxer *demuxer, const char *words,
                                 besra_error *error) {
    const AVIOContext *io = demuxer->format->pb;
    int code = demuxer->end == AVERROR_EOF && io && io->error ? io->error : demuxer->end;
    /* A live stream has no length, so hanging up is the only way that it can end. */
    bool has_hung_up =
        demuxer->info.is_live && io &&
        (demuxer->input ? media_http_was_cut_off(demuxer->input->http) : code == AVERROR(EIO));
    if (has_hung_up || (code == AVERROR_EOF && demuxer->session->status == BESRA_OK))
        return BESRA_OK;
    return explain(demuxer, words, code, error);
}
