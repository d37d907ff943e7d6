/* What all reading of one source shares: how it is cancelled, when it has stalled, whom it trusts,
 * and what went wrong inside FFmpeg's callbacks, which can only return a number. */
#ifndef MEDIA_SESSION_H
#define MEDIA_SESSION_H

#include <besra/kit/job.h>
#include <stdbool.h>

typedef struct {
    const besra_cancel *cancel;
    const char *tls_trust;
    bool can_stall;  /* A file or a pipe may take as long as it likes. */
    double heard_at; /* When the present wait for the source began. */
    double waited;   /* Seconds spent waiting for the bodies of HTTP responses. */
    void *cookies;   /* And connections to use again; see http.h. */
    besra_status status;
    besra_error failure;
} media_session;

/* The source has given something, or is about to be asked for it. */
void media_session_reset_timeout(media_session *session);
/* Fails once the work is cancelled, or the source has stalled. */
besra_status media_session_check(const media_session *session, besra_error *error);
/* Keeps the first failure. */
void media_session_note(media_session *session, besra_status status, const besra_error *error);
bool media_session_trusts_any(const media_session *session);

#endif
