#include "base/observer.h"

#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"

struct besra_cancel {
    atomic_bool is_requested;
};

besra_status besra_cancel_create(besra_cancel **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = calloc(1, sizeof **out);
    return *out ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

void besra_cancel_destroy(besra_cancel *cancel) { free(cancel); }

void besra_cancel_request(besra_cancel *cancel) {
    if (cancel) cancel->is_requested = true;
}

int besra_cancel_is_requested(const besra_cancel *cancel) { return cancel && cancel->is_requested; }

void kit_notice(const besra_observer *observer, const char *format, ...) {
    if (!observer || !observer->notice) return;
    char message[2 * sizeof(besra_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    observer->notice(observer->context, message);
}

void kit_progress(const besra_observer *observer, const char *stage, size_t done, size_t total) {
    if (observer && observer->progress) observer->progress(observer->context, stage, done, total);
}

bool kit_is_cancelled(const besra_observer *observer) {
    return observer && besra_cancel_is_requested(observer->cancel);
}

besra_status kit_check_cancelled(const besra_observer *observer, besra_error *error) {
    if (!kit_is_cancelled(observer)) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_CANCELLED, "the work was cancelled");
}

besra_status kit_pause(const besra_observer *observer, double seconds, besra_error *error) {
    double end_ms = besra_clock_ms() + seconds * 1e3;
    for (;;) {
        BESRA_TRY(kit_check_cancelled(observer, error));
        double left_ms = end_ms - besra_clock_ms();
        if (left_ms <= 0) return BESRA_OK;
        poll(NULL, 0, left_ms < KIT_CANCEL_POLL_MS ? (int)left_ms + 1 : KIT_CANCEL_POLL_MS);
    }
}
