/* A build without FFmpeg. */
#include "media/codec.h"
#include "media/video.h"

#ifndef MEDIA_HAS_FFMPEG

static bool refuse(besra_error *error) {
    return media_fail(error,
                      "is not a JPEG, PNG, WebP or BMP picture, and this build reads no video; "
                      "install libavformat-dev and libswscale-dev, and build again");
}

media_video *media_video_open(const media_video_source *source, media_video_info *info,
                              besra_error *error) {
    return (void)source, (void)info, refuse(error), NULL;
}

void media_video_close(media_video *video) { (void)video; }

bool media_video_read(media_video *video, media_video_frame *frame, besra_error *error) {
    return (void)video, (void)frame, refuse(error);
}

void media_video_frame_free(media_video_frame *frame) { (void)frame; }

bool media_video_convert(media_converter **converter, const media_video_frame *frame,
                         media_image *image, besra_error *error) {
    return (void)converter, (void)frame, (void)image, refuse(error);
}

void media_converter_free(media_converter *converter) { (void)converter; }

media_film *media_film_create(const char *path, const media_image *first, double rate,
                              double pixel_aspect, besra_error *error) {
    return (void)path, (void)first, (void)rate, (void)pixel_aspect, refuse(error), NULL;
}

bool media_film_add(media_film *film, const media_image *image, double time, besra_error *error) {
    return (void)film, (void)image, (void)time, refuse(error);
}

bool media_film_close(media_film *film, besra_error *error) { return !film || refuse(error); }

#endif
