/* The bytes of a file, a pipe or an HTTP body, which can be looked at before FFmpeg reads them. */
#ifndef MEDIA_INPUT_H
#define MEDIA_INPUT_H

#include "media/video/continuity.h"
#include "media/video/ffmpeg.h"
#include "media/video/http.h"

typedef struct {
    const AVClass *av_class; /* By it, FFmpeg finds the location and the MIME type. */
    media_http_info info;    /* Without HTTP, only can_seek is set. */
    media_session *session;
    media_http *http;
    int file; /* -1 while HTTP is read. */
    bool owns_file;
    uint8_t *start; /* The first bytes. */
    size_t start_size, start_capacity;
    bool start_is_all, is_playlist;
    int64_t position;
    media_continuity continuity;
    AVIOContext *io;
} media_input;

/* Each leaves *out to be closed, even if it fails. */
besra_status media_input_open_file(media_session *session, const char *path, media_input **out,
                                   besra_error *error);
/* `start` has been read from the pipe already. */
besra_status media_input_open_pipe(media_session *session, int pipe, besra_bytes start,
                                   media_input **out, besra_error *error);
/* The range is media_http_open's. */
besra_status media_input_open_http(media_session *session, const char *address, int64_t first,
                                   int64_t end, media_input **out, besra_error *error);
void media_input_close(media_input *input); /* NULL is allowed. */

/* Reads on until `start` has that many bytes, or all. */
besra_status media_input_peek(media_input *input, size_t size, besra_error *error);
besra_bytes media_input_start(const media_input *input);
/* Copies it all to a temporary file, if it cannot seek. */
besra_status media_input_make_seekable(media_input *input, besra_error *error);
/* Makes `io`, whose failures are noted in the session. FFmpeg must be loaded. */
besra_status media_input_create_io(media_input *input, besra_error *error);
/* The input of such an `io`; NULL for one of FFmpeg's own. */
media_input *media_input_of_io(const AVIOContext *io);

#endif
