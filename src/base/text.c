#include "base/text.h"

#include <float.h>
#include <iconv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/portable.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define DOS_END_OF_FILE '\x1a'

enum { MAX_TEXT_BYTES = 16 << 20 };

size_t besra_utf8_valid_length(const char *text, size_t size) {
    iconv_t converter = iconv_open("WCHAR_T", "UTF-8");
    if (converter == (iconv_t)-1) return 0;
    char *from = (char *)text;
    size_t unread = size;
    size_t unread_before;
    do {
        char discarded[4096];
        char *to = discarded;
        size_t capacity = sizeof discarded;
        unread_before = unread;
        iconv(converter, &from, &unread, &to, &capacity);
    } while (unread > 0 && unread < unread_before);
    iconv_close(converter);
    return size - unread;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* CRLF, a lone CR, and the CRCRLF that converting twice leaves, all become LF. */
static void unify_line_ends(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from == '\r') {
            size_t returns = strspn(from, "\r");
            if (from[returns] == '\n') from += returns;
            *to++ = '\n';
        } else if (*from != DOS_END_OF_FILE) {
            *to++ = *from;
        }
    }
    *to = '\0';
}

besra_status besra_text_check(besra_bytes bytes, const char *name, besra_error *error) {
    const char *text = (const char *)bytes.data;
    size_t valid = besra_utf8_valid_length(text, strnlen(text, bytes.size));
    if (valid == bytes.size) return BESRA_OK;
    size_t line = 1;
    for (size_t at = 0; at < valid; at++) line += text[at] == '\n';
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s, line %zu: has the byte 0x%02x at offset %zu; expected UTF-8 text. Save "
                      "the file as UTF-8",
                      name, line, bytes.data[valid], valid);
}

besra_status besra_text_decode(besra_region *region, besra_bytes bytes, const char *name,
                               char **out, besra_error *error) {
    if (bytes.size > MAX_TEXT_BYTES)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: has over %d bytes; expected a smaller text file", name,
                          MAX_TEXT_BYTES);
    BESRA_TRY(besra_text_check(bytes, name, error));
    char *text = besra_region_copy(region, bytes.data, bytes.size);
    if (!text) return BESRA_OUT_OF_MEMORY(error);
    *out = besra_text_tidy(text);
    return BESRA_OK;
}

char *besra_text_tidy(char *text) {
    while (starts_with(text, BYTE_ORDER_MARK)) text += strlen(BYTE_ORDER_MARK);
    unify_line_ends(text);
    return text;
}

besra_status besra_text_read(besra_region *region, const char *path, char **out,
                             besra_error *error) {
    besra_bytes file;
    BESRA_TRY(besra_file_load_start(path, MAX_TEXT_BYTES + 1, &file, error));
    besra_status status = besra_text_decode(region, file, path, out, error);
    besra_file_unload(&file);
    return status;
}

char *besra_text_next_line(char **cursor) {
    char *line = *cursor;
    if (!*line) return NULL;
    *cursor += strcspn(line, "\n");
    if (**cursor) *(*cursor)++ = '\0';
    return line;
}

/* A byte-order mark is left in the middle when files are joined. */
static size_t blank_length(const char *text) {
    static const char *const blanks[] = {" ", "\t", NO_BREAK_SPACE, BYTE_ORDER_MARK};
    for (size_t i = 0; i < BESRA_COUNT(blanks); i++)
        if (*text == *blanks[i] && starts_with(text, blanks[i])) return strlen(blanks[i]);
    return 0;
}

char *besra_text_trim(char *text) {
    while (blank_length(text)) text += blank_length(text);
    char *end = text;
    for (char *at = text; *at;) {
        size_t blank = blank_length(at);
        at += blank ? blank : 1;
        if (!blank) end = at;
    }
    *end = '\0';
    return text;
}

static locale_t c_locale;

/* glibc and musl return a built-in object for "C", so this neither allocates nor fails. */
static void create_c_locale(void) { c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); }

locale_t besra_c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_c_locale);
    return c_locale;
}

const char *besra_text_number(const char *text, double *out) {
    char *end;
    *out = strtod_l(text, &end, besra_c_locale());
    /* strtod also takes leading spaces, hexadecimal, `inf` and `nan`. */
    for (const char *at = text; at < end; at++)
        if (!strchr("0123456789+-.eE", *at)) return NULL;
    return end > text && isfinite(*out) ? end : NULL;
}

int besra_text_choice(const char *word, const char *choices) {
    for (int index = 0;; index++) {
        size_t length = strcspn(choices, "|");
        if (strlen(word) == length && strncmp(word, choices, length) == 0) return index;
        if (!choices[length]) return -1;
        choices += length + 1;
    }
}

char *besra_text_put_character(char *to, unsigned long code) {
    static const uint8_t lead_bits[] = {0x00, 0xc0, 0xe0, 0xf0};
    int continuations = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(lead_bits[continuations] | code >> (6 * continuations));
    while (continuations--) *to++ = (char)(0x80 | ((code >> (6 * continuations)) & 0x3f));
    return to;
}

besra_number_text besra_text_of_float(float value) {
    besra_number_text number;
    locale_t callers = uselocale(besra_c_locale());
    for (int digits = FLT_DIG; digits <= FLT_DECIMAL_DIG; digits++) {
        snprintf(number.text, sizeof number.text, "%.*g", digits, value);
        if (strtof(number.text, NULL) == value) break;
    }
    uselocale(callers);
    return number;
}
