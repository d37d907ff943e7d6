#include "base/text.h"

#include <stdio.h>

#include "base/portable.h"

enum { MAX_TEXT_BYTES = 16 << 20 };

static char *put_utf8(char *to, uint32_t code) {
    static const uint8_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(lead[tail] | code >> (6 * tail));
    while (tail--) *to++ = (char)(0x80 | ((code >> (6 * tail)) & 0x3f));
    return to;
}

static char *from_utf16(besra_bytes bytes, char *to) {
    size_t high = bytes.data[0] == 0xff ? 1 : 0;
    uint32_t surrogate = 0;
    for (size_t at = 2; at + 1 < bytes.size; at += 2) {
        uint32_t unit = (uint32_t)bytes.data[at + high] << 8 | bytes.data[at + 1 - high];
        if ((unit & 0xfc00) == 0xd800)
            surrogate = unit;
        else if ((unit & 0xfc00) == 0xdc00)
            to = put_utf8(to, 0x10000 + ((surrogate & 0x3ff) << 10) + (unit & 0x3ff));
        else
            to = put_utf8(to, unit);
    }
    return to;
}

static char *from_windows_1252(besra_bytes bytes, char *to) {
    /* The codes from 0x80 to 0x9f; all others equal Unicode's. */
    static const uint16_t moved[32] = {
        0x20ac, 0xfffd, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xfffd, 0x017d, 0xfffd, 0xfffd, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0xfffd, 0x017e, 0x0178};
    for (size_t at = 0; at < bytes.size; at++) {
        uint8_t byte = bytes.data[at];
        to = put_utf8(to, (byte & 0xe0) == 0x80 ? moved[byte & 0x1f] : byte);
    }
    return to;
}

static bool is_utf8(besra_bytes bytes) {
    int owed = 0;
    for (size_t at = 0; at < bytes.size; at++) {
        uint8_t byte = bytes.data[at];
        if (((byte & 0xc0) == 0x80) != (owed > 0) || byte > 0xf4) return false;
        owed = owed ? owed - 1 : (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
    }
    return owed == 0;
}

static bool starts_with(besra_bytes bytes, const char *start) {
    return bytes.size >= strlen(start) && memcmp(bytes.data, start, strlen(start)) == 0;
}

static void unify_line_ends(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from != '\r') {
            if (*from != '\x1a') *to++ = *from; /* DOS ends a file with Ctrl-Z. */
            continue;
        }
        from += strspn(from + 1, "\r") * (from[strspn(from, "\r")] == '\n');
        if (from[1] != '\n') *to++ = '\n';
    }
    *to = 0;
}

besra_status besra_text_decode(besra_region *region, besra_bytes bytes, const char *name,
                               char **out, besra_error *error) {
    if (bytes.size > MAX_TEXT_BYTES)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: has %zu bytes; expected a text file of at most %d", name, bytes.size,
                          MAX_TEXT_BYTES);
    char *text = besra_region_alloc(region, bytes.size + 1, 3), *end;
    if (!text) return BESRA_OUT_OF_MEMORY(error);
    if (starts_with(bytes, "\xef\xbb\xbf")) bytes = (besra_bytes){bytes.data + 3, bytes.size - 3};
    if (starts_with(bytes, "\xff\xfe") || starts_with(bytes, "\xfe\xff"))
        end = from_utf16(bytes, text);
    else if (is_utf8(bytes))
        end = (char *)memcpy(text, bytes.data, bytes.size) + bytes.size;
    else
        end = from_windows_1252(bytes, text);
    if (text + strlen(text) != end)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: holds binary data; expected a text file (save it as UTF-8)", name);
    unify_line_ends(text);
    *out = text;
    return BESRA_OK;
}

besra_status besra_text_read(besra_region *region, const char *path, char **out,
                             besra_error *error) {
    besra_bytes file;
    BESRA_TRY(besra_file_map(path, &file, error));
    besra_status status = besra_text_decode(region, file, path, out, error);
    besra_file_unmap(&file);
    return status;
}

char *besra_text_next_line(char **cursor) {
    char *line = *cursor;
    if (!*line) return NULL;
    *cursor += strcspn(line, "\n");
    if (**cursor) *(*cursor)++ = 0;
    return line;
}

static size_t space_length(const char *text) {
    if (*text == ' ' || *text == '\t') return 1;
    return strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

char *besra_text_trim(char *text) {
    while (space_length(text)) text += space_length(text);
    char *end = text;
    for (char *at = text; *at;) {
        size_t space = space_length(at);
        at += space ? space : 1;
        if (!space) end = at;
    }
    *end = 0;
    return text;
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* strtod would follow the caller's locale. This is exact to float precision, which is enough. */
const char *besra_text_number(const char *text, double *out) {
    double sign = *text == '-' ? -1 : 1, digits = 0, exponent = 0;
    text += *text == '-' || *text == '+';
    if (!is_digit(text[*text == '.'])) return NULL;
    for (; is_digit(*text); text++) digits = digits * 10 + (*text - '0');
    if (*text == '.')
        for (text++; is_digit(*text); text++) digits = digits * 10 + (*text - '0'), exponent--;
    if ((*text == 'e' || *text == 'E') && is_digit(text[1 + (text[1] == '-' || text[1] == '+')])) {
        double direction = text[1] == '-' ? -1 : 1, written = 0;
        for (text += 1 + !is_digit(text[1]); is_digit(*text); text++)
            written = written * 10 + (*text - '0');
        exponent += direction * written;
    }
    *out = sign * (exponent < 0 ? digits / pow(10, -exponent) : digits * pow(10, exponent));
    return isfinite(*out) ? text : NULL;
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
    int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    *to++ = (char)(more ? 0xff80u >> more | code >> 6 * more : code);
    while (more--) *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

besra_number_text besra_text_of_float(float value) {
    besra_number_text number;
    double back = 0;
    for (int digits = 6; digits == 6 || (digits <= 9 && (float)back != value); digits++) {
        char local[sizeof number.text], *to = number.text;
        snprintf(local, sizeof local, "%.*g", digits, value);
        /* All else is the locale's decimal mark. */
        for (const char *at = local; *at; at++)
            if (strchr("0123456789e+-", *at))
                *to++ = *at;
            else if (to > number.text && to[-1] != '.')
                *to++ = '.';
        *to = '\0';
        besra_text_number(number.text, &back);
    }
    return number;
}
