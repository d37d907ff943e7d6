/* A build without libcurl. */
#include "base/error.h"
#include "media/video/http.h"
#include "media/video/tunnel.h"

#ifndef KIT_HAS_CURL
// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter)
#pragma GCC diagnostic ignored "-Wunused-parameter"

static besra_status refuse(besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "this build has no HTTP or TLS; install libcurl4-openssl-dev, and build "
                      "again");
}

besra_status media_http_open(media_session *session, const char *address, int64_t first,
                             int64_t end, media_http **out, media_http_info *info,
                             besra_error *error) {
    *out = NULL;
    return refuse(error);
}

besra_status media_http_read(media_http *http, int64_t position, uint8_t *to, size_t *size,
                             besra_error *error) {
    return refuse(error);
}

bool media_http_was_cut_off(const media_http *http) { return false; }
void media_http_close(media_http *http) {}
void media_http_end_session(media_session *session) {}

besra_status media_tunnel_open(const media_session *session, const char *address,
                               media_tunnel **out, const char **plain_address, besra_error *error) {
    *out = NULL;
    return refuse(error);
}

besra_status media_tunnel_check(media_tunnel *tunnel, besra_error *error) { return refuse(error); }
void media_tunnel_close(media_tunnel *tunnel) {}

// NOLINTEND(misc-unused-parameters,readability-non-const-parameter)
#endif
