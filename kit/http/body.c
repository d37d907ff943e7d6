#include "http/body.h"

#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/portable.h"

#define SHARED_BYTES ((size_t)1 << 30)
/* So much of each body is outside the shared budget, so that large ones never shut out small. */
#define OWN_BYTES ((size_t)1 << 20)
enum { CHUNK_BYTES = 1 << 16, GZIP_OR_ZLIB_WINDOW = MAX_WBITS + 32 };

static size_t shared_part(size_t size) { return size > OWN_BYTES ? size - OWN_BYTES : 0; }

static bool reserve(http_body *body, size_t size, size_t most) {
    if (size <= body->capacity) return true;
    size_t capacity = BESRA_MIN(2 * size, most);
    uint8_t *larger = realloc(body->data, capacity);
    if (!larger) return false;
    body->data = larger;
    body->capacity = capacity;
    return true;
}

http_body_status http_body_append(http_budget *budget, http_body *body, const void *data,
                                  size_t size) {
    if (size == 0) return HTTP_BODY_OK;
    if (size > budget->max_body - body->size) return HTTP_BODY_TOO_LARGE;
    size_t total = body->size + size;
    size_t charge = shared_part(total) - shared_part(body->size);
    size_t held = atomic_fetch_add(&budget->held, charge) + charge;
    bool is_over_budget = charge && held > BESRA_MAX(SHARED_BYTES, 2 * budget->max_body);
    if (is_over_budget || !reserve(body, total, budget->max_body)) {
        atomic_fetch_sub(&budget->held, charge);
        return HTTP_BODY_NO_MEMORY;
    }
    memcpy(body->data + body->size, data, size);
    body->size = total;
    return HTTP_BODY_OK;
}

http_body_status http_body_inflate(http_budget *budget, http_body *body) {
    if (body->size > UINT_MAX) return HTTP_BODY_TOO_LARGE;
    z_stream stream = {.next_in = body->data, .avail_in = (uInt)body->size};
    if (inflateInit2(&stream, GZIP_OR_ZLIB_WINDOW) != Z_OK) return HTTP_BODY_NO_MEMORY;
    http_body plain = {0};
    http_body_status status = HTTP_BODY_OK;
    int code = Z_OK;
    while (status == HTTP_BODY_OK && code == Z_OK) {
        uint8_t chunk[CHUNK_BYTES];
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        code = inflate(&stream, Z_NO_FLUSH);
        status = http_body_append(budget, &plain, chunk, sizeof chunk - stream.avail_out);
    }
    bool is_whole = code == Z_STREAM_END && stream.avail_in == 0;
    inflateEnd(&stream);
    http_body_free(budget, body);
    *body = plain;
    return status == HTTP_BODY_OK && !is_whole ? HTTP_BODY_DAMAGED : status;
}

void http_body_free(http_budget *budget, http_body *body) {
    atomic_fetch_sub(&budget->held, shared_part(body->size));
    free(body->data);
    *body = (http_body){0};
}

bool http_reply_reserve(http_budget *budget, size_t size) {
    size_t charge = shared_part(size);
    size_t others = atomic_fetch_add(&budget->held_by_replies, charge);
    if (!charge || !others || others + charge <= SHARED_BYTES) return true;
    http_reply_release(budget, size);
    return false;
}

void http_reply_release(http_budget *budget, size_t size) {
    atomic_fetch_sub(&budget->held_by_replies, shared_part(size));
}
