#include "http/form.h"

#include <stdio.h>
#include <string.h>

#define FORM_TYPE "multipart/form-data"
#define LINE_END "\r\n"
enum { MAX_VALUE_BYTES = 128, MAX_HEADING_BYTES = 2048 };

bool http_is_form(const char *type) {
    return type && strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) == 0;
}

/* From a header such as `form-data; filename="a;b"; name=image`, which ends with its line. */
static bool find_parameter(const char *header, const char *key, char value[MAX_VALUE_BYTES]) {
    const char *at = header + strcspn(header, ";" LINE_END);
    while (*at == ';') {
        at += strspn(at, "; \t");
        size_t key_length = strcspn(at, "=;" LINE_END);
        bool is_wanted = key_length == strlen(key) && strncasecmp(at, key, key_length) == 0;
        at += key_length;
        at += *at == '=';
        bool is_quoted = *at == '"';
        at += is_quoted;
        size_t length = strcspn(at, is_quoted ? "\"" LINE_END : "; " LINE_END);
        if (is_wanted)
            return snprintf(value, MAX_VALUE_BYTES, "%.*s", (int)length, at) < MAX_VALUE_BYTES;
        at += length;
        at += strcspn(at, ";" LINE_END);
    }
    return false;
}

static bool is_named(besra_bytes heading, const char *name) {
    char text[MAX_HEADING_BYTES], found[MAX_VALUE_BYTES];
    if (heading.size >= sizeof text) return false;
    memcpy(text, heading.data, heading.size);
    text[heading.size] = '\0';
    const char *header = strcasestr(text, LINE_END "Content-Disposition:");
    return header && find_parameter(header + strlen(LINE_END), "name", found) &&
           strcmp(found, name) == 0;
}

/* Gives what is before the separator, and leaves *rest after it. False if there is none. */
static bool split(besra_bytes *rest, const char *separator, besra_bytes *before) {
    const uint8_t *found = memmem(rest->data, rest->size, separator, strlen(separator));
    if (!found) return false;
    *before = (besra_bytes){.data = rest->data, .size = (size_t)(found - rest->data)};
    rest->data = found + strlen(separator);
    rest->size -= before->size + strlen(separator);
    return true;
}

besra_bytes http_form_field(const char *type, besra_bytes body, const char *name, size_t index) {
    char boundary[MAX_VALUE_BYTES], delimiter[MAX_VALUE_BYTES + sizeof LINE_END "--"];
    if (!http_is_form(type) || !find_parameter(type, "boundary", boundary)) return (besra_bytes){0};
    snprintf(delimiter, sizeof delimiter, LINE_END "--%s", boundary);
    besra_bytes part, heading;
    /* The first delimiter needs no line before it. */
    if (!split(&body, delimiter + strlen(LINE_END), &part)) return (besra_bytes){0};
    while (split(&body, delimiter, &part)) {
        if (!split(&part, LINE_END LINE_END, &heading) || !is_named(heading, name)) continue;
        if (index == 0) return part;
        index--;
    }
    return (besra_bytes){0};
}
