/* A build without FFmpeg. */
#include "base/error.h"
#include "base/sized.h"
#include "media/video/video.h"

#ifndef MEDIA_HAS_FFMPEG
// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter)
#pragma GCC diagnostic ignored "-Wunused-parameter"

static besra_status refuse(besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "is not a picture, and this build reads no video; install libavformat-dev "
                      "and libswscale-dev, and build again");
}

void besra_video_options_init(besra_video_options *options, size_t size) {
    besra_video_options defaults = {0};
    besra_sized_init(options, size, &defaults, sizeof defaults);
}

besra_status besra_video_open(const char *source, const besra_video_options *options,
                              besra_video **out, besra_error *error) {
    if (out) *out = NULL;
    return refuse(error);
}

besra_status media_video_open_pipe(int pipe, besra_bytes start, const besra_video_options *options,
                                   besra_video **out, besra_error *error) {
    return besra_video_open("", options, out, error);
}

besra_status besra_video_writer_create(int file, double frame_rate, besra_video_writer **out,
                                       besra_error *error) {
    if (out) *out = NULL;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "this build writes no video; install libavformat-dev and libswscale-dev, and "
                      "build again");
}

/* No video or writer exists for the rest to be called with. */

besra_status besra_video_read(besra_video *video, const besra_frame **frame, double *time,
                              besra_error *error) {
    return refuse(error);
}

besra_status media_video_decode(besra_video *video, media_video_frame *frame, besra_error *error) {
    return refuse(error);
}

besra_status media_video_frame_to_rgb(media_converter **converter, media_video_frame *frame,
                                      const besra_picture_options *options, besra_picture *picture,
                                      besra_error *error) {
    return refuse(error);
}

besra_status besra_video_writer_add(besra_video_writer *writer, const besra_frame *frame,
                                    double time, besra_error *error) {
    return refuse(error);
}

besra_status besra_video_writer_add_sound(besra_video_writer *writer, const besra_sound *sound,
                                          besra_error *error) {
    return refuse(error);
}

besra_status media_video_set_extras(besra_video *video, media_video_extras extras,
                                    besra_error *error) {
    return refuse(error);
}

besra_status besra_video_writer_close(besra_video_writer *writer, besra_error *error) {
    return BESRA_OK;
}

besra_status media_video_reconnect(besra_video *video, besra_error *error) { return refuse(error); }
besra_status media_video_check_so_far(const besra_video *video, besra_error *error) {
    return BESRA_OK;
}
media_samples media_video_take_sound(besra_video *video, double end) { return (media_samples){0}; }
int media_video_count_gpu_decoders(int device) { return 0; }
bool media_is_video_file(const char *path) { return false; }
bool media_video_is_picture(const besra_video *video) { return false; }
bool media_video_take_picture(besra_video *video, uint8_t **data, size_t *size) { return false; }
bool media_video_frame_share(const media_video_frame *frame, media_video_frame *copy) {
    return false;
}
bool media_video_frame_as_nv12(media_video_frame *frame, besra_frame *view) { return false; }
void besra_video_get_info(const besra_video *video, besra_video_info *info, size_t size) {}
void besra_video_close(besra_video *video) {}
void media_video_frame_shown_size(const media_video_frame *frame, uint32_t *width,
                                  uint32_t *height) {
    *width = *height = 0;
}
void media_video_frame_free(media_video_frame *frame) {}
void media_converter_free(media_converter *converter) {}

// NOLINTEND(misc-unused-parameters,readability-non-const-parameter)
#endif
