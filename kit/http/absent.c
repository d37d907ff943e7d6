/* The server in a build without libmicrohttpd. It never opens, so no request exists. */
#include "base/error.h"
#include "http/stream.h"

#ifndef KIT_HAS_MICROHTTPD
#pragma GCC diagnostic ignored "-Wunused-parameter"

static besra_status refuse(besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "this build has no HTTP server; install libmicrohttpd-dev and zlib1g-dev, "
                      "and build again");
}

besra_status besra_http_open(const besra_http_options *options, besra_http **out,
                             besra_error *error) {
    if (out) *out = NULL;
    return refuse(error);
}

besra_status besra_http_start(besra_http *http, besra_error *error) { return refuse(error); }

const char *besra_http_url(const besra_http *http) { return NULL; }

void besra_http_close(besra_http *http) {}

const char *besra_http_header(const besra_http_request *request, const char *name) { return NULL; }

const char *besra_http_field(const besra_http_request *request, const char *name, size_t *size) {
    return NULL;
}

int besra_http_repeats_field(const besra_http_request *request, const char *name) { return 0; }

int besra_http_has_left(const besra_http_request *request) { return 1; }

int besra_http_reply(besra_http_request *request, unsigned status, const char *type,
                     const besra_http_pair *header, const void *body, size_t size) {
    return 0;
}

void http_reply_stream(besra_http_request *request, const char *type, http_stream_reader *read,
                       void (*release)(void *context), void *context) {}
#endif
