#include "server/failure.h"

#include <stdarg.h>
#include <stdio.h>

void server_failure_write(server_failure *failure, unsigned status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(failure->error.message, sizeof failure->error.message, format, values);
    va_end(values);
    failure->status = status;
}

bool server_succeeded(server_failure *failure, besra_status status) {
    switch (status) {
    case BESRA_OK: return true;
    case BESRA_ERR_MEMORY: failure->status = STATUS_TOO_LARGE; break;
    case BESRA_ERR_NUMERIC: failure->status = STATUS_FAILED; break;
    case BESRA_ERR_DEVICE:
    case BESRA_ERR_CANCELLED: failure->status = STATUS_UNAVAILABLE; break;
    default: failure->status = STATUS_BAD_REQUEST; break;
    }
    return false;
}
