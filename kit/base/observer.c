#include "base/observer.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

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
