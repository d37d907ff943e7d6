#include "hub/common.h"

#include <stdarg.h>

hub_text hub_format(const char *format, ...) {
    hub_text result;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof result.text) result.text[0] = '\0';
    return result;
}

bool hub_fail(besra_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

void hub_notice(const hub_listener *listener, const char *message) {
    if (listener->notice) listener->notice(listener->context, message);
}

const char *hub_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool hub_ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

bool hub_is_hex(const char *text, size_t digits) {
    return strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}
