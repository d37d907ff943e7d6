/* What all of the kit's long work shares: cancelling it, and hearing from it. */
#ifndef BESRA_KIT_JOB_H
#define BESRA_KIT_JOB_H

#include <besra/besra.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A request to end work early. Work that is given one looks at it at least ten times a second,
 * and then fails with BESRA_ERR_CANCELLED. */
typedef struct besra_cancel besra_cancel;
BESRA_API besra_status besra_cancel_create(besra_cancel **out, besra_error *error);
BESRA_API void besra_cancel_destroy(besra_cancel *cancel); /* NULL is allowed. */
/* Any thread may call it, and so may a signal handler. */
BESRA_API void besra_cancel_request(besra_cancel *cancel);
BESRA_API int besra_cancel_is_requested(const besra_cancel *cancel); /* 0 for NULL. */

typedef void besra_notice_callback(void *context, const char *message);

/* How a caller follows and ends long work. Each field may be NULL, and so may a pointer to the
 * whole. The callbacks may come from the kit's own threads. This struct never changes. */
typedef struct {
    besra_notice_callback *notice; /* One line that a user should see, such as a reconnection. */
    besra_progress_callback *progress; /* Its total is 0 if that is not known. */
    void *context;
    const besra_cancel *cancel;
} besra_observer;

#ifdef __cplusplus
}
#endif
#endif
