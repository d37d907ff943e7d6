/* What an HLS playlist refers to: further playlists, keys and segments (RFC 8216). They are fetched
 * as the playlist itself was, with the same checks of certificates. */
#ifndef MEDIA_SEGMENTS_H
#define MEDIA_SEGMENTS_H

#include "media/video/input.h"

typedef struct {
    media_session *session;
    bool is_on_web; /* A playlist in a file leads only to files. */
    /* FFmpeg's own callback, for whatever is not HTTP. */
    int (*open)(AVFormatContext *, AVIOContext **, const char *, int, AVDictionary **);
} media_segments;

/* Takes over the format's callbacks and its `opaque`. */
void media_segments_attach(media_segments *segments, const media_input *playlist,
                           AVFormatContext *format);

#endif
