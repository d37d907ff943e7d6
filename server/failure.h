/* Why a request failed, as an HTTP status and a message. */
#ifndef SERVER_FAILURE_H
#define SERVER_FAILURE_H

#include <besra/besra.h>
#include <stdbool.h>

enum {
    STATUS_OK = 200,
    STATUS_BAD_REQUEST = 400,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_TOO_LARGE = 413,
    STATUS_TOO_MANY = 429,
    STATUS_FAILED = 500,
    STATUS_UNAVAILABLE = 503,
    STATUS_END = 600
};

typedef struct {
    unsigned status; /* 0 while nothing has failed. */
    besra_error error;
} server_failure;

void server_failure_write(server_failure *failure, unsigned status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Macros, so that static analysis sees that they are false. */
#define SERVER_FAIL(...) (server_failure_write(__VA_ARGS__), false)
#define SERVER_REFUSE(failure, ...) SERVER_FAIL(failure, STATUS_BAD_REQUEST, __VA_ARGS__)
#define SERVER_OUT_OF_MEMORY(failure) SERVER_FAIL(failure, STATUS_UNAVAILABLE, "out of memory")

/* For a library call that was given failure->error. Returns whether it succeeded. */
bool server_succeeded(server_failure *failure, besra_status status);

#endif
