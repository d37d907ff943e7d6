/* Libraries that are loaded on first use, because linking them would slow every start. */
#ifndef KIT_BASE_LIBRARY_H
#define KIT_BASE_LIBRARY_H

#include <pthread.h>

#include "base/error.h"

/* `calls` gets the address of each of the names, which end with NULL. A failure is described in
 * `problem`, which is otherwise left alone. */
void kit_library_load(const char *file, const char *package, const char *const *names, void *calls,
                      besra_error *problem);

#define KIT_LIBRARY_POINTER(call) __typeof__(call) *(call);
#define KIT_LIBRARY_NAME(call) #call,

/* Defines `name`, a struct with a pointer to each function that CALLS(X) lists, and
 * load_name(error), which must succeed before they are used. They are written once, and the library
 * stays loaded. */
#define KIT_LIBRARY(name, CALLS, file, package)                                                    \
    static struct { CALLS(KIT_LIBRARY_POINTER) }(name);                                            \
    static besra_error name##_problem;                                                             \
    static void open_##name(void) {                                                                \
        static const char *const names[] = {CALLS(KIT_LIBRARY_NAME) NULL};                         \
        kit_library_load(file, package, names, &(name), &name##_problem);                          \
    }                                                                                              \
    static besra_status load_##name(besra_error *error) {                                          \
        static pthread_once_t once = PTHREAD_ONCE_INIT;                                            \
        pthread_once(&once, open_##name);                                                          \
        if (!*name##_problem.message) return BESRA_OK;                                             \
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s", name##_problem.message);             \
    }

#endif
