/* Class names from a model's metadata. */
#include <stdlib.h>

#include "import/onnx/source.h"

/* Reads a quoted string into *room, and moves both on. NULL if it does not end. */
static const char *read_string(const char **at, char **room) {
    const char *text = *at, *result = *room;
    char quote = *text++, *to = *room;
    for (; *text != quote; text++) {
        if (!*text || (*text == '\\' && !text[1])) return NULL;
        bool is_escaped = *text == '\\';
        text += is_escaped;
        size_t digits = !is_escaped    ? 0
                        : *text == 'x' ? 2
                        : *text == 'u' ? 4
                        : *text == 'U' ? 8
                                       : 0;
        if (digits && strspn(text + 1, "0123456789abcdefABCDEF") >= digits) {
            char number[9] = "";
            to = besra_text_put_character(to, strtoul(memcpy(number, text + 1, digits), NULL, 16) %
                                                  0x110000);
            text += digits;
        } else {
            *to++ = (char)(is_escaped && strchr("ntr", *text) ? ' ' : *text);
        }
    }
    *at = text + 1;
    *room = to + 1;
    return result;
}

int onnx_read_names(besra_builder *b, const char *literal, const char ***names) {
    int64_t length = (int64_t)strlen(literal), most = BESRA_MIN(length / 2, 1 << 20), count = 0;
    char *room = BESRA_BUILD_NEW(b, char, length + 1);
    *names = BESRA_BUILD_NEW(b, const char *, most);
    bool has_keys = *literal == '{';
    if (!has_keys && *literal != '[') return 0;
    for (const char *at = literal + 1; *(at += strspn(at, ", \n")) != (has_keys ? '}' : ']');) {
        int64_t id = count;
        if (has_keys) {
            char *end;
            id = strtoll(at + strspn(at, "\"'"), &end, 10);
            at = end + strspn(end, "\"'");
            if (*at != ':') return 0;
            at += 1 + strspn(at + 1, " ");
        }
        if (id < 0 || id >= most || (*at != '\'' && *at != '"') ||
            !((*names)[id] = read_string(&at, &room)))
            return 0;
        count = BESRA_MAX(count, id + 1);
    }
    return (int)count;
}
