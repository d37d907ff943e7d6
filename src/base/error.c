#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void besra_error_write(besra_error *error, const char *format, ...) {
    if (!error) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void besra_error_prefix(besra_error *error, const char *format, ...) {
    if (!error) return;
    besra_error place, cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place.message, sizeof place.message, format, arguments);
    va_end(arguments);
    besra_error_write(error, "%s: %s", place.message, cause.message);
}
