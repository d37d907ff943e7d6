/* Failing with a message, and passing a failure up. */
#ifndef BESRA_BASE_ERROR_H
#define BESRA_BASE_ERROR_H

#include <besra/besra.h>

void besra_error_write(besra_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Puts where it happened in front of the message that is already there. */
void besra_error_prefix(besra_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A macro, so that static analysis sees that the result is never BESRA_OK. */
#define BESRA_FAIL(error, status, ...)                                                             \
    (besra_error_write(error, __VA_ARGS__), (besra_status)(status))
#define BESRA_OUT_OF_MEMORY(error)                                                                 \
    BESRA_FAIL(error, BESRA_ERR_MEMORY, "out of host memory; try a smaller batch or input size")

/* Fails with a message that names the function and what it expects. */
#define BESRA_REQUIRE(error, condition, ...)                                                       \
    do {                                                                                           \
        if (!(condition)) return BESRA_FAIL(error, BESRA_ERR_ARGUMENT, __VA_ARGS__);               \
    } while (0)
#define BESRA_REQUIRE_POINTER(error, pointer)                                                      \
    BESRA_REQUIRE(error, pointer, "%s: %s is NULL", __func__, #pointer)

#define BESRA_TRY(call)                                                                            \
    do {                                                                                           \
        besra_status tried = (call);                                                               \
        if (tried != BESRA_OK) return tried;                                                       \
    } while (0)

#endif
