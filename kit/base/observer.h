/* Telling a caller's observer, which may be NULL. */
#ifndef KIT_BASE_OBSERVER_H
#define KIT_BASE_OBSERVER_H

#include <besra/kit/job.h>
#include <stdbool.h>

/* Every wait in the kit looks for a cancellation at least this often. */
enum { KIT_CANCEL_POLL_MS = 100 };

void kit_notice(const besra_observer *observer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void kit_progress(const besra_observer *observer, const char *stage, size_t done, size_t total);
bool kit_is_cancelled(const besra_observer *observer);
/* BESRA_ERR_CANCELLED once that was requested. */
besra_status kit_check_cancelled(const besra_observer *observer, besra_error *error);
/* Waits, unless a cancellation ends that. */
besra_status kit_pause(const besra_observer *observer, double seconds, besra_error *error);

#endif
