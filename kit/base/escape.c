#include "base/escape.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MAX_UTF8_BYTES = 4, BYTE_ESCAPE_SIZE = 4, JSON_ESCAPE_SIZE = 6 };

typedef struct {
    size_t size; /* 0 if the first byte begins no character. */
    uint32_t code;
} character;

static character first_character(const char *text) {
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80) return (character){.size = 1, .code = bytes[0]};
    size_t size = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    if (besra_utf8_valid_length(text, strnlen(text, MAX_UTF8_BYTES)) < size) return (character){0};
    uint32_t code = bytes[0] & (0x7fu >> size);
    for (size_t i = 1; i < size; i++) code = code << 6 | (bytes[i] & 0x3fu);
    return (character){.size = size, .code = code};
}

/* C0, DEL and C1; Unicode's line and paragraph separators; and the embeddings, overrides and
 * isolates of its bidirectional algorithm (UAX #9), which reorder what follows them. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static bool reads_as_escape(const char *text) {
    return text[0] == '\\' && text[1] == 'x' && isxdigit((uint8_t)text[2]) &&
           isxdigit((uint8_t)text[3]);
}

static bool needs_escape(const char *text, character first, besra_escape_style style) {
    if (!first.size) return true;
    if (style == BESRA_ESCAPE_NAME) return reads_as_escape(text);
    if (style == BESRA_ESCAPE_LINES && (first.code == '\n' || first.code == '\t')) return false;
    return is_control(first.code);
}

/* Once a character's first byte is escaped, its other bytes begin none, and are escaped too. */
static char *escape_bytes(const char *text, besra_escape_style style) {
    char *escaped = malloc(strlen(text) * BYTE_ESCAPE_SIZE + 1);
    if (!escaped) return NULL;
    char *end = escaped;
    while (*text) {
        character first = first_character(text);
        if (needs_escape(text, first, style)) {
            end += snprintf(end, BYTE_ESCAPE_SIZE + 1, "\\x%02x", (uint8_t)*text++);
        } else {
            end = mempcpy(end, text, first.size);
            text += first.size;
        }
    }
    *end = '\0';
    return escaped;
}

char *besra_unescape_name(char *text) {
    char *end = text;
    for (const char *at = text; *at;) {
        if (reads_as_escape(at)) {
            *end++ = (char)strtoul((char[]){at[2], at[3], '\0'}, NULL, 16);
            at += BYTE_ESCAPE_SIZE;
        } else {
            *end++ = *at++;
        }
    }
    *end = '\0';
    return text;
}

json_t *besra_json_name(const char *text) {
    char *name = escape_bytes(text, BESRA_ESCAPE_NAME);
    json_t *string = name ? json_string(name) : NULL;
    free(name);
    return string;
}

/* Jansson has escaped C0 in strings. What is left of it is the layout. */
static char *escape_json_controls(const char *json) {
    char *escaped = malloc(strlen(json) * JSON_ESCAPE_SIZE + 1);
    if (!escaped) return NULL;
    char *end = escaped;
    while (*json) {
        character first = first_character(json);
        if (first.code >= ' ' && is_control(first.code))
            end += snprintf(end, JSON_ESCAPE_SIZE + 1, "\\u%04x", (uint16_t)first.code);
        else
            end = mempcpy(end, json, first.size);
        json += first.size ? first.size : 1;
    }
    *end = '\0';
    return escaped;
}

char *besra_json_dump(const json_t *value, size_t flags) {
    locale_t previous = uselocale(besra_c_locale());
    char *json = json_dumps(value, flags | JSON_ENCODE_ANY);
    uselocale(previous);
    char *escaped = json ? escape_json_controls(json) : NULL;
    free(json);
    return escaped;
}

char *besra_escape(const char *text, besra_escape_style style) {
    if (!text) return NULL;
    if (style != BESRA_ESCAPE_JSON) return escape_bytes(text, style);
    json_t *string = besra_json_name(text);
    char *json = besra_json_dump(string, 0);
    json_decref(string);
    return json;
}
