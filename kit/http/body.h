/* The bodies in hand: a request's is gathered and inflated within the limits, and a reply's is
 * counted until it has been sent. */
#ifndef KIT_HTTP_BODY_H
#define KIT_HTTP_BODY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One for all of a server's bodies. */
typedef struct {
    size_t max_body;
    atomic_size_t held, held_by_replies;
} http_budget;

/* Start from zeros. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
} http_body;

typedef enum {
    HTTP_BODY_OK,
    HTTP_BODY_TOO_LARGE,
    HTTP_BODY_NO_MEMORY, /* The bodies in hand take too much together. */
    HTTP_BODY_DAMAGED
} http_body_status;

http_body_status http_body_append(http_budget *budget, http_body *body, const void *data,
                                  size_t size);
/* From gzip or zlib's format. */
http_body_status http_body_inflate(http_budget *budget, http_body *body);
void http_body_free(http_budget *budget, http_body *body);

/* False if the replies would take too much together. A lone one may have any size. */
bool http_reply_reserve(http_budget *budget, size_t size);
void http_reply_release(http_budget *budget, size_t size);

#endif
