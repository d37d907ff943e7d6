/* A libcurl transfer that is driven step by step, so that it can be cancelled, and whose server is
 * verified before anything is sent to it.
 *
 * All of video's TLS is done here. FFmpeg's own cannot be relied on: before version 8 it verifies
 * nothing by default, it does not pass tls_verify on to RTSP's connection or a playlist's segments,
 * and it skips the host's name with OpenSSL or for a numeric address. */
#ifndef MEDIA_REQUEST_H
#define MEDIA_REQUEST_H

#include "base/curl.h"
#include "media/video/session.h"

typedef struct {
    media_session *session;
    CURL *curl; /* For the caller's options. */
    CURLM *multi;
    char *pins; /* The public keys of the session's tls_trust, in libcurl's form. */
    /* With pins, a server has three ways to be trusted, which are tried in turn. */
    enum { TRUST_PINNED_KEY, TRUST_AUTHORITIES, TRUST_GIVEN_AUTHORITY } trust;
    bool is_done;
    CURLcode result;
} media_request;

/* Close it either way. */
besra_status media_request_open(media_request *request, media_session *session, besra_error *error);
void media_request_close(media_request *request); /* A zeroed one is allowed. */
/* Ends what it was doing, and begins anew with its present options. */
void media_request_start(media_request *request);
/* Does what can be done, after waiting a moment for the server if need be. */
besra_status media_request_step(media_request *request, besra_error *error);
/* The outcome of one that is done. The message holds no part of the address. */
besra_status media_request_result(const media_request *request, besra_error *error);

#endif
