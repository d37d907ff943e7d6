/* A decoded frame of a video, and its conversion to what an engine or a painter takes. */
#ifndef MEDIA_VIDEO_FRAME_H
#define MEDIA_VIDEO_FRAME_H

#include <besra/kit/picture.h>
#include <stdbool.h>

/* Still in its own colours and shape. It may go to another thread, and outlive its video. */
typedef struct {
    void *planes;          /* An AVFrame. */
    besra_picture picture; /* In its place, what the picture decoder gave. */
    double time;           /* Seconds from the video's start. */
    int orientation;       /* As EXIF numbers it. */
    double pixel_aspect;   /* A stored pixel's width over its height. */
    uint8_t *chroma;       /* Interleaved, once the frame was viewed as NV12. */
} media_video_frame;

static inline bool media_video_frame_is_empty(const media_video_frame *frame) {
    return !frame->planes && !frame->picture.pixels;
}

void media_video_frame_free(media_video_frame *frame); /* A zeroed one is allowed. */
/* Another frame with the same pixels, before any is taken from it. False if memory ran out. */
bool media_video_frame_share(const media_video_frame *frame, media_video_frame *copy);

/* Upright, with square pixels. */
void media_video_frame_shown_size(const media_video_frame *frame, uint32_t *width,
                                  uint32_t *height);

/* Describes the frame for an engine, with its orientation, if it needs no conversion of colours
 * or shape. The view lasts as long as the frame. */
bool media_video_frame_as_nv12(media_video_frame *frame, besra_frame *view);

/* Each thread has a converter of its own, which starts as NULL. */
typedef struct media_converter media_converter;
void media_converter_free(media_converter *converter);
/* As a player shows it: upright, with square pixels, in SDR, and over white. Once a frame. */
besra_status media_video_frame_to_rgb(media_converter **converter, media_video_frame *frame,
                                      const besra_picture_options *options, besra_picture *picture,
                                      besra_error *error);

#endif
