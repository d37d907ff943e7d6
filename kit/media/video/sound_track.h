/* The sound of a video that is being written, as AAC. Functions return FFmpeg's codes. */
#ifndef MEDIA_VIDEO_SOUND_TRACK_H
#define MEDIA_VIDEO_SOUND_TRACK_H

#include "media/video/ffmpeg.h"
#include "media/video/samples.h"

/* Start from zeros. */
typedef struct {
    AVStream *stream;
    AVCodecContext *codec;
    AVFrame *frame;
    AVPacket *packet;
    media_samples waiting;
    int64_t position; /* Of the first that waits, in samples. */
} media_sound_track;

/* Puts the samples at their time: a gap is filled with silence, and an overlap is cut. */
int media_sound_track_add(media_sound_track *track, const besra_sound *sound);
/* Before the header is written. It adds a stream only if sound was added. */
int media_sound_track_start(media_sound_track *track, AVFormatContext *format);
/* After the header is written. It writes whole blocks of what waits, or at the end all of it. */
int media_sound_track_write(media_sound_track *track, AVFormatContext *format, bool is_end);
void media_sound_track_free(media_sound_track *track);

#endif
