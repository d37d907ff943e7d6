/* A reply without an end, for the preview. */
#ifndef KIT_HTTP_STREAM_H
#define KIT_HTTP_STREAM_H

#include <besra/kit/http.h>
#include <sys/types.h>

enum { HTTP_STREAM_END = -1 };

/* It may block. It returns how many bytes it wrote, or HTTP_STREAM_END. */
typedef ssize_t http_stream_reader(void *context, uint64_t position, char *buffer, size_t capacity);

/* The request stays valid for `read`. `release` is called once, whatever happens. */
void http_reply_stream(besra_http_request *request, const char *type, http_stream_reader *read,
                       void (*release)(void *context), void *context);

#endif
