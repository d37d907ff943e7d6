/* The public interface to video. */
#include "media/video.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/address.h"
#include "base/sized.h"

struct besra_video {
    media_video_source source;
    media_video *video;
    media_video_info info;
    media_converter *converter;
    media_image image;
    besra_frame frame;
};

void besra_video_options_init(besra_video_options *options, size_t size) {
    besra_video_options defaults = {0};
    besra_sized_init(options, size, &defaults, sizeof defaults);
}

besra_status media_video_reconnect(besra_video *video, besra_error *error) {
    media_video_close(video->video);
    video->video = media_video_open(&video->source, &video->info, error);
    return video->video ? BESRA_OK : BESRA_ERR_IO;
}

static besra_status open_source(media_video_source source, const besra_video_options *options,
                                besra_video **out, besra_error *error) {
    besra_video *video = *out = calloc(1, sizeof *video);
    if (!video) return BESRA_OUT_OF_MEMORY(error);
    video->source = source;
    video->source.path = strdup(source.path);
    if (options && options->observer) video->source.cancel = options->observer->cancel;
    besra_status status =
        video->source.path ? media_video_reconnect(video, error) : BESRA_OUT_OF_MEMORY(error);
    if (status == BESRA_OK) return status;
    besra_video_close(video);
    *out = NULL;
    return status;
}

besra_status besra_video_open(const char *path, const besra_video_options *options,
                              besra_video **out, besra_error *error) {
    media_video_source source = {.kind = MEDIA_FROM_FILE, .path = path};
    struct stat found;
    if (kit_is_address(path)) source.kind = MEDIA_FROM_ADDRESS;
    if (stat(path, &found) == 0 && S_ISCHR(found.st_mode)) source.kind = MEDIA_FROM_CAMERA;
    return open_source(source, options, out, error);
}

besra_status media_video_open_pipe(int pipe, media_bytes start, const besra_video_options *options,
                                   besra_video **out, besra_error *error) {
    media_video_source source = {
        .kind = MEDIA_FROM_PIPE, .path = "", .pipe = pipe, .pipe_start = start};
    return open_source(source, options, out, error);
}

void besra_video_close(besra_video *video) {
    if (!video) return;
    media_video_close(video->video);
    media_converter_free(video->converter);
    media_image_free(&video->image);
    free((char *)video->source.path);
    free(video);
}

void besra_video_get_info(const besra_video *video, besra_video_info *info, size_t size) {
    besra_video_info ours = {.frame_rate = video->info.rate,
                             .duration = video->info.duration,
                             .is_live = video->info.is_live,
                             .is_playlist = video->info.is_playlist};
    besra_sized_write(info, size, &ours, sizeof ours);
}

bool media_video_take_picture(besra_video *video, uint8_t **data, size_t *size) {
    (void)video;
    *data = NULL;
    *size = 0;
    return false;
}

bool media_is_video_file(const char *path) {
    besra_video *video;
    besra_error error;
    bool is_video = besra_video_open(path, NULL, &video, &error) == BESRA_OK;
    besra_video_close(video);
    return is_video;
}

besra_status media_video_decode(besra_video *video, media_video_frame *frame, besra_error *error) {
    *frame = (media_video_frame){0};
    if (media_video_read(video->video, frame, error) || !*error->message) return BESRA_OK;
    return besra_cancel_is_requested(video->source.cancel) ? BESRA_ERR_CANCELLED
                                                           : BESRA_ERR_MALFORMED;
}

besra_status besra_video_read(besra_video *video, const besra_frame **frame, double *time,
                              besra_error *error) {
    media_video_frame decoded;
    *frame = NULL;
    BESRA_TRY(media_video_decode(video, &decoded, error));
    if (!decoded.planes) return BESRA_OK;
    media_image_free(&video->image);
    bool is_converted = media_video_convert(&video->converter, &decoded, &video->image, error);
    media_video_frame_free(&decoded);
    if (!is_converted) return BESRA_ERR_UNSUPPORTED;
    video->frame = media_image_frame(&video->image);
    *frame = &video->frame;
    if (time) *time = decoded.time;
    return BESRA_OK;
}

struct besra_video_writer {
    char path[32];
    double rate;
    media_film *film;
};

besra_status besra_video_writer_create(int file, double frame_rate, besra_video_writer **out,
                                       besra_error *error) {
    if (!(*out = calloc(1, sizeof **out))) return BESRA_OUT_OF_MEMORY(error);
    snprintf((*out)->path, sizeof(*out)->path, "/proc/self/fd/%d", file);
    (*out)->rate = frame_rate;
    return BESRA_OK;
}

besra_status besra_video_writer_add(besra_video_writer *writer, const besra_frame *frame,
                                    double time, besra_error *error) {
    media_image image = {
        .pixels = (uint8_t *)frame->data, .width = frame->width, .height = frame->height};
    if (!writer->film)
        writer->film = media_film_create(writer->path, &image, writer->rate, 1, error);
    return writer->film && media_film_add(writer->film, &image, time, error) ? BESRA_OK
                                                                             : BESRA_ERR_IO;
}

besra_status besra_video_writer_close(besra_video_writer *writer, besra_error *error) {
    bool is_whole = !writer || media_film_close(writer->film, error);
    free(writer);
    return is_whole ? BESRA_OK : BESRA_ERR_IO;
}
