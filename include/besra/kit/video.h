/* Reading and writing video, through FFmpeg's libraries, which are loaded on first use.
 * Messages do not name the source: put besra_address_show's text in front of them.
 * FFmpeg has one log for the whole process. It is turned off, unless your program has loaded
 * FFmpeg itself; the log may then hear from the connections that are made here. */
#ifndef BESRA_KIT_VIDEO_H
#define BESRA_KIT_VIDEO_H

#include <besra/kit/job.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes a source as it may be shown, and returns its whole length, as snprintf does. An address's
 * user information and the values of its parameters become ***, with or without a scheme. The path
 * of a file stays as it is. */
BESRA_API size_t besra_address_show(const char *source, char *shown, size_t size);

/* ---- Reading --------------------------------------------------------------------------------- */

typedef struct besra_video besra_video; /* One thread at a time. */

typedef struct {
    uint32_t struct_size;
    /* Default NULL: a server's certificate must be for its name, and from one of the system's
     * authorities. Or a PEM file with a certificate to trust, such as a camera's own; or "any". */
    const char *tls_trust;
    const besra_observer *observer; /* It is copied. Only its `cancel` is used. */
    const char *sample_range; /* For pages, and deep grey or RGB, as in besra_picture_options. */
} besra_video_options;

BESRA_API void besra_video_options_init(besra_video_options *options, size_t size);
/* source is a file, a camera such as /dev/video0, or an address. options may be NULL. On failure
 * *out is NULL. */
BESRA_API besra_status besra_video_open(const char *source, const besra_video_options *options,
                                        besra_video **out, besra_error *error);
BESRA_API void besra_video_close(besra_video *video); /* NULL is allowed. */

typedef struct {
    double frame_rate;    /* Frames a second, as declared or estimated. */
    double duration;      /* In seconds; 0 if unknown. */
    uint32_t is_live;     /* It goes on whether it is read or not. */
    uint32_t is_playlist; /* Its frames come seconds at a time, as with HLS. */
} besra_video_info;

BESRA_API void besra_video_get_info(const besra_video *video, besra_video_info *info, size_t size);

/* Gives the next frame as a player shows it: upright, with square pixels, in 8-bit SDR RGB. It
 * lasts until the next call. *time is in seconds from the start; time may be NULL.
 * At the end *frame is NULL. A video that is damaged or cut short first gives the frames that it
 * has, and then fails. */
BESRA_API besra_status besra_video_read(besra_video *video, const besra_frame **frame, double *time,
                                        besra_error *error);

/* ---- Writing --------------------------------------------------------------------------------- */

/* Writes MP4 in fragments, so that the file plays however the work was ended. */
typedef struct besra_video_writer besra_video_writer;

/* file is the descriptor of an empty file, open for reading and writing. It stays the caller's. */
BESRA_API besra_status besra_video_writer_create(int file, double frame_rate,
                                                 besra_video_writer **out, besra_error *error);
/* The frame is RGB in host memory. The first sets the video's size, and others are scaled to it. */
BESRA_API besra_status besra_video_writer_add(besra_video_writer *writer, const besra_frame *frame,
                                              double time, besra_error *error);
/* Sound is stereo, at this many samples a second. */
#define BESRA_SOUND_RATE 48000

/* This struct never changes. */
typedef struct {
    const int16_t *samples; /* Left and right in turn. */
    size_t count;           /* Of such pairs. It may be 0. */
    double time;            /* Of the first, in seconds. */
} besra_sound;

/* The video has sound only if this is called before its first frame. NULL adds nothing. */
BESRA_API besra_status besra_video_writer_add_sound(besra_video_writer *writer,
                                                    const besra_sound *sound, besra_error *error);
/* Ends the video and frees the writer; NULL is allowed. If any write failed, so does this, and the
 * file is cut to the part that plays, which may be nothing. */
BESRA_API besra_status besra_video_writer_close(besra_video_writer *writer, besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
