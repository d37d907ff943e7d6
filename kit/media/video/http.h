/* The body of an http or https address, read as it is asked for. */
#ifndef MEDIA_HTTP_H
#define MEDIA_HTTP_H

#include "media/video/session.h"

typedef struct media_http media_http;

/* Its strings last as long as the body is open. */
typedef struct {
    char *location;  /* The address after any redirects. */
    char *mime_type; /* May be NULL. */
    int64_t size;    /* -1 if unknown. */
    bool can_seek;
} media_http_info;

/* The bytes from `first` up to `end`, which may be 0 for all the rest, count as the whole body. */
besra_status media_http_open(media_session *session, const char *address, int64_t first,
                             int64_t end, media_http **out, media_http_info *info,
                             besra_error *error);
void media_http_close(media_http *http); /* NULL is allowed. */
/* *size is the capacity, and then the number of bytes read: 0 at the end. */
besra_status media_http_read(media_http *http, int64_t position, uint8_t *to, size_t *size,
                             besra_error *error);
/* Whether the connection broke inside the body. */
bool media_http_was_cut_off(const media_http *http);
/* Frees the session's cookies, once all of its bodies are closed. */
void media_http_end_session(media_session *session);

#endif
