#include "media/video/session.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/observer.h"

enum { STALL_SECONDS = 10 };

void media_session_reset_timeout(media_session *session) {
    session->heard_at = besra_clock_seconds();
}

besra_status media_session_check(const media_session *session, besra_error *error) {
    BESRA_TRY(kit_check_cancelled(&(besra_observer){.cancel = session->cancel}, error));
    if (session->can_stall && besra_clock_seconds() - session->heard_at > STALL_SECONDS)
        return BESRA_FAIL(error, BESRA_ERR_IO, "nothing came for %d seconds", STALL_SECONDS);
    return BESRA_OK;
}

void media_session_note(media_session *session, besra_status status, const besra_error *error) {
    if (status == BESRA_OK || session->status != BESRA_OK) return;
    session->status = status;
    session->failure = *error;
}

bool media_session_trusts_any(const media_session *session) {
    return session->tls_trust && strcmp(session->tls_trust, "any") == 0;
}
