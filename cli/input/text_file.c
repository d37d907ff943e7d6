#include "cli/input/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>

#include "media/utf8.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool convert(cli_text *text, const char *encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1) return false;
    cli_text result = {0};
    size_t left = text->size, room = 3 * left;
    char *from = text->data, *to = cli_text_reserve(&result, room);
    bool done = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    *to = '\0';
    result.size = (size_t)(to - result.data);
    free(done ? text->data : result.data);
    if (done) *text = result;
    return done;
}

bool cli_text_decode(cli_text *text) {
    cli_text_add(text, "");
    if ((strncmp(text->data, "\xff\xfe", 2) == 0 || strncmp(text->data, "\xfe\xff", 2) == 0) &&
        !convert(text, "UTF-16"))
        return false;
    while (strncmp(text->data, BYTE_ORDER_MARK, 3) == 0)
        memmove(text->data, text->data + 3, (text->size -= 3) + 1);
    if (text->size && text->data[text->size - 1] == '\x1a')
        text->data[--text->size] = '\0'; /* DOS's end. */
    return strlen(text->data) == text->size;
}

bool cli_text_read(const char *path, cli_text *text, besra_error *error) {
    enum { BLOCK = 1 << 16 };
    FILE *file = fopen(path, "rbe");
    while (file && !feof(file) && !ferror(file)) {
        char *end = cli_text_reserve(text, BLOCK);
        text->size += fread(end, 1, BLOCK, file);
    }
    bool is_read = file && !ferror(file);
    if (!is_read)
        snprintf(error->message, sizeof error->message, "cannot be read: %s", strerror(errno));
    if (file) fclose(file);
    if (!is_read || cli_text_decode(text)) return is_read;
    snprintf(error->message, sizeof error->message,
             "holds binary data; expected a text file (save it as UTF-8)");
    return false;
}

void cli_text_make_utf8(cli_text *text) {
    for (const char *at = text->data; *at;) {
        const char *start = at;
        if (media_utf8_next(&at) != MEDIA_REPLACEMENT_CHARACTER || at > start + 1) continue;
        convert(text, "WINDOWS-1252");
        return;
    }
}

char *cli_next_line(char **cursor) {
    char *line = *cursor, *end = line + strcspn(line, "\r\n");
    if (!*line) return NULL;
    size_t returns = strspn(end, "\r");
    *cursor = end[returns] == '\n' ? end + returns + 1 : end + (returns > 0);
    *end = '\0';
    return line;
}

char *cli_trim(char *text) {
    static const char *const blanks[] = {" ", "\t", "\xc2\xa0", BYTE_ORDER_MARK};
    for (size_t length = strlen(text), before = 0; length != before;) {
        before = length;
        for (size_t i = 0; i < CLI_COUNT(blanks); i++) {
            size_t size = strlen(blanks[i]);
            if (length >= size && memcmp(text, blanks[i], size) == 0) text += size, length -= size;
            if (length >= size && memcmp(text + length - size, blanks[i], size) == 0)
                text[length -= size] = '\0';
        }
    }
    return text;
}
