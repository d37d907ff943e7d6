/* Video in and out, through FFmpeg's libraries. They are loaded on first use, since linking them
 * would slow every start of the program. No message here holds a path or an address. */
#ifndef MEDIA_VIDEO_H
#define MEDIA_VIDEO_H

#include <besra/kit/video.h>

#include "media/image.h"

typedef struct {
    enum { MEDIA_FROM_FILE, MEDIA_FROM_ADDRESS, MEDIA_FROM_CAMERA, MEDIA_FROM_PIPE } kind;
    const char *path;
    int pipe;
    media_bytes pipe_start;    /* What has been read from the pipe already. */
    bool (*should_stop)(void); /* Asked during every wait. */
    const besra_cancel *cancel;
} media_video_source;

typedef struct media_video media_video;

typedef struct {
    bool is_live;     /* It goes on whether it is read or not. */
    bool is_playlist; /* Its frames come seconds at a time, as with HLS. */
    double rate;      /* Frames a second, as declared or guessed. */
    double duration;  /* In seconds; 0 if unknown. */
} media_video_info;

/* A decoded frame, still in its own colours. */
typedef struct {
    void *planes;
    double time; /* Seconds from the first frame. */
    int orientation;
    double pixel_aspect; /* Width over height, once it is upright. */
} media_video_frame;

/* NULL on failure. The source must outlive the video. */
media_video *media_video_open(const media_video_source *source, media_video_info *info,
                              besra_error *error);
void media_video_close(media_video *video); /* NULL is allowed. */
/* False at the end. The message is then empty, unless the video was damaged, cut short or lost. */
bool media_video_read(media_video *video, media_video_frame *frame, besra_error *error);
void media_video_frame_free(media_video_frame *frame);

/* To upright RGB. Each thread has a converter of its own, which starts as NULL. */
typedef struct media_converter media_converter;
bool media_video_convert(media_converter **converter, const media_video_frame *frame,
                         media_image *image, besra_error *error);
void media_converter_free(media_converter *converter);

/* An MP4 file in fragments, so that it plays however it was ended. Its first picture sets its size.
 */
typedef struct media_film media_film;
media_film *media_film_create(const char *path, const media_image *first, double rate,
                              double pixel_aspect, besra_error *error);
bool media_film_add(media_film *film, const media_image *image, double time, besra_error *error);
/* After a failed write, it keeps the whole fragments. NULL is allowed. */
bool media_film_close(media_film *film, besra_error *error);

/* ---- What the pipeline needs beyond <besra/kit/video.h> -------------------------------------- */

/* Whether FFmpeg finds video in a file, going by its content alone. Text is ruled out quickly. */
bool media_is_video_file(const char *path);

/* `start` has been read from the pipe already. Both must outlive the video. */
besra_status media_video_open_pipe(int pipe, media_bytes start, const besra_video_options *options,
                                   besra_video **out, besra_error *error);
/* True if the address that was opened holds one still picture. *data is then the caller's to
 * decode and free, and the video has no frames. */
bool media_video_take_picture(besra_video *video, uint8_t **data, size_t *size);
/* Opens a live source again, and may be repeated after a failure. Its times start anew. If it is
 * then no longer live, it has proved to be a file, which was read to its end already. */
besra_status media_video_reconnect(besra_video *video, besra_error *error);

/* As besra_video_read, but unconverted. At the end frame->planes is NULL. The frame may go to
 * another thread, and outlive the video. */
besra_status media_video_decode(besra_video *video, media_video_frame *frame, besra_error *error);

#endif
