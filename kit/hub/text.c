#include "hub/text.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/fingerprint.h"

hub_text hub_format(const char *format, ...) {
    hub_text result;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof result.text) result.text[0] = '\0';
    return result;
}

hub_text hub_short_hash(const char *text) {
    return hub_format("%016" PRIx64, besra_fingerprint_text(text).high);
}

bool hub_ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

bool hub_is_hex(const char *text, size_t digits) {
    return strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

const char *hub_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

hub_text hub_user_cache(const char *name) {
    const char *caches = hub_environment("XDG_CACHE_HOME");
    if (caches) return hub_format("%s/%s", caches, name);
    const char *home = hub_environment("HOME");
    return home ? hub_format("%s/.cache/%s", home, name) : (hub_text){""};
}
