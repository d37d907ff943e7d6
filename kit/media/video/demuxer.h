/* From a source to the packets of its streams. */
#ifndef MEDIA_DEMUXER_H
#define MEDIA_DEMUXER_H

#include <besra/kit/video.h>

#include "media/video/segments.h"
#include "media/video/tunnel.h"

/* Start from zeros, and set the first five fields. It must not be moved once it is open. */
typedef struct {
    media_session *session;
    const char *source;
    bool is_camera;
    bool was_live;      /* It is being opened again. */
    media_input *input; /* NULL where FFmpeg reads the source itself. It stays the caller's. */

    AVFormatContext *format;
    AVStream *stream; /* The video. */
    besra_video_info info;
    /* Of the first packets of an HTTP body that was judged by its pace; otherwise 0. */
    uint32_t fingerprint;

    AVClass quiet_class;
    media_segments segments;
    media_tunnel *tunnel;
    const char *url; /* What FFmpeg was given. */
    char file_url[sizeof "file:" + FILENAME_MAX];
    AVPacket **ahead; /* Packets that were read to tell a file from a live stream. */
    size_t ahead_count, ahead_taken;
    int end; /* FFmpeg's code for what ended the packets; 0 while they last. */
} media_demuxer;

/* Close it either way. */
besra_status media_demuxer_open(media_demuxer *demuxer, besra_error *error);
void media_demuxer_close(media_demuxer *demuxer);
/* False at the end. */
bool media_demuxer_read(media_demuxer *demuxer, AVPacket *packet);
/* Why the packets ended, or what was passed over on the way. BESRA_OK if the source just ended. */
besra_status media_demuxer_check(const media_demuxer *demuxer, const char *words,
                                 besra_error *error);

/* By a name of FFmpeg's, such as "mpegts" or "matroska". */
bool media_demuxer_is(const media_demuxer *demuxer, const char *name);
/* A timestamp of the video stream in seconds; NaN for none. */
double media_demuxer_seconds(const media_demuxer *demuxer, int64_t timestamp);

#endif
