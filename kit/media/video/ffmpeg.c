#include "media/video/ffmpeg.h"

#include <dlfcn.h>
#include <pthread.h>

#define FORMAT_LIBRARY "libavformat.so." AV_STRINGIFY(LIBAVFORMAT_VERSION_MAJOR)
#define SCALE_LIBRARY "libswscale.so." AV_STRINGIFY(LIBSWSCALE_VERSION_MAJOR)
/* libavdevice has always had libavformat's major version. */
#define DEVICE_LIBRARY "libavdevice.so." AV_STRINGIFY(LIBAVFORMAT_VERSION_MAJOR)

/* These are written once, by load. */
media_ffmpeg_calls ffmpeg;
media_swscale_calls swscale;
static besra_error load_problem;
static besra_error camera_problem; /* By load_cameras. */

static void load(void) {
    /* libavformat's handle also finds what is in those that it needs: libavcodec and libavutil. */
    static const char *const format_names[] = {MEDIA_FFMPEG_CALLS(KIT_LIBRARY_NAME) NULL};
    static const char *const scale_names[] = {MEDIA_SWSCALE_CALLS(KIT_LIBRARY_NAME) NULL};
    bool host_uses_ffmpeg =
        dlsym(RTLD_DEFAULT, "av_log") || dlopen(FORMAT_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    kit_library_load(SCALE_LIBRARY, "ffmpeg", scale_names, &swscale, &load_problem);
    kit_library_load(FORMAT_LIBRARY, "ffmpeg", format_names, &ffmpeg, &load_problem);
    if (*load_problem.message) return;
    if (!host_uses_ffmpeg) ffmpeg.av_log_set_level(AV_LOG_QUIET);
    ffmpeg.avformat_network_init();
}

static void load_cameras(void) {
    static const char *const names[] = {"avdevice_register_all", NULL};
    void (*register_all)(void) = NULL;
    kit_library_load(DEVICE_LIBRARY, "ffmpeg", names, (void *)&register_all, &camera_problem);
    if (register_all) register_all();
}

besra_status media_ffmpeg_load(besra_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!*load_problem.message) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s", load_problem.message);
}

besra_status media_ffmpeg_load_cameras(besra_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_cameras);
    if (!*camera_problem.message) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s", camera_problem.message);
}

/* In place of FFmpeg's words, where those speak of its insides. */
static const char *cause_of(int code) {
    switch (code) {
    case AVERROR_EOF: return "it ends too soon; is the copy complete?";
    case AVERROR_INVALIDDATA: return "its data is damaged, or of another format than it says";
    case AVERROR_PATCHWELCOME: return "it uses a feature that the installed FFmpeg lacks";
    case AVERROR_PROTOCOL_NOT_FOUND:
        return "the installed FFmpeg does not know its scheme; expected one such as rtsp or https";
    case AVERROR_ENCODER_NOT_FOUND: return "the installed FFmpeg has no H.264 or MPEG-4 encoder";
    case AVERROR_EXTERNAL:
    case AVERROR_UNKNOWN: return "FFmpeg failed without giving a reason";
    case AVERROR_HTTP_BAD_REQUEST: return "the server answered 400; check the address";
    case AVERROR_HTTP_UNAUTHORIZED: return "the server answered 401; check the user and password";
    case AVERROR_HTTP_FORBIDDEN: return "the server answered 403; check the user and password";
    case AVERROR_HTTP_NOT_FOUND: return "the server answered 404; check the address";
    case AVERROR_HTTP_OTHER_4XX: return "the server refused the request";
    case AVERROR_HTTP_SERVER_ERROR: return "the server has a fault of its own";
    case AVERROR(ECONNREFUSED): return "nothing listens there; check the host and port";
    case AVERROR(ECONNRESET):
    case AVERROR(EPIPE): return "the server hung up";
    case AVERROR(ETIMEDOUT): return "the server does not answer";
    default: return NULL;
    }
}

besra_status media_ffmpeg_fail(besra_error *error, const char *words, int code) {
    if (code == AVERROR(ENOMEM)) return BESRA_OUT_OF_MEMORY(error);
    char own_cause[AV_ERROR_MAX_STRING_SIZE];
    ffmpeg.av_strerror(code, own_cause, sizeof own_cause);
    const char *cause = cause_of(code);
    bool is_malformed = code == AVERROR_INVALIDDATA || code == AVERROR_EOF;
    return BESRA_FAIL(error, is_malformed ? BESRA_ERR_MALFORMED : BESRA_ERR_IO, "%s: %s", words,
                      cause ? cause : own_cause);
}

void media_ffmpeg_free_io(AVIOContext **io) {
    if (!*io) return;
    ffmpeg.av_freep(&(*io)->buffer);
    ffmpeg.avio_context_free(io);
}
