#include "media/ffmpeg.h"

#include <dlfcn.h>
#include <pthread.h>

media_ffmpeg_calls ffmpeg;
static besra_error load_problem, camera_problem;

static void *open_library(const char *name, int version, besra_error *problem) {
    char file[32];
    snprintf(file, sizeof file, "lib%s.so.%d", name, version);
    void *library = dlopen(file, RTLD_LAZY);
    if (!library)
        media_fail(problem, "needs FFmpeg's %s, which did not load (%s); install ffmpeg", file,
                   dlerror());
    return library;
}

static void load(void) {
    /* A library's handle also finds what is in those that it needs: libavcodec and libavutil. */
    void *format = open_library("avformat", LIBAVFORMAT_VERSION_MAJOR, &load_problem);
    void *scale = open_library("swscale", LIBSWSCALE_VERSION_MAJOR, &load_problem);
    if (!format || !scale) return;
#define LOAD(name)                                                                                 \
    if (!(*(void **)&ffmpeg.name = dlsym(strncmp(#name, "sws", 3) == 0 ? scale : format, #name)))  \
        media_fail(&load_problem, "needs " #name ", which the installed FFmpeg lacks");
    MEDIA_FFMPEG_CALLS(LOAD)
    if (*load_problem.message) return;
    ffmpeg.av_log_set_level(AV_LOG_QUIET); /* Its messages hold addresses, passwords and all. */
    ffmpeg.avformat_network_init();
}

/* libavdevice has always had libavformat's major version. */
static void load_cameras(void) {
    void *library = open_library("avdevice", LIBAVFORMAT_VERSION_MAJOR, &camera_problem);
    void (*register_all)(void) = NULL;
    if (library) *(void **)&register_all = dlsym(library, "avdevice_register_all");
    if (register_all) register_all();
}

bool media_load_ffmpeg(besra_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return !*load_problem.message || media_fail(error, "%s", load_problem.message);
}

bool media_load_cameras(besra_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_cameras);
    return !*camera_problem.message || media_fail(error, "%s", camera_problem.message);
}

bool media_ffmpeg_fail(besra_error *error, const char *words, int code) {
    char cause[AV_ERROR_MAX_STRING_SIZE];
    ffmpeg.av_strerror(code, cause, sizeof cause);
    return media_fail(error, "%s: %s", words, cause);
}

void media_free_avio(AVIOContext **io) {
    if (*io) ffmpeg.av_freep(&(*io)->buffer);
    ffmpeg.avio_context_free(io);
}
