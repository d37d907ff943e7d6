#include "cli/memory.h"

#include <unistd.h>

#include "cli/options.h"

static void *required(void *memory) {
    if (memory) return memory;
    fputs("besra: out of memory\n", stderr);
    _exit(EXIT_FAILED);
}

void *cli_allocate(size_t count, size_t size) { return required(calloc(CLI_MAX(count, 1), size)); }

char *cli_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return required(length < 0 ? NULL : text);
}

void *cli_grow(void *items, size_t count, size_t size) {
    if (count & (count - 1)) return required(items);
    return required(reallocarray(items, count ? 2 * count : 1, size));
}

char *cli_text_reserve(cli_text *text, size_t size) {
    if (!text->data || text->capacity - text->size <= size) {
        text->capacity = CLI_MAX(text->size + size + 1, text->capacity * 3 / 2);
        text->data = required(realloc(text->data, text->capacity));
    }
    return text->data + text->size;
}

void cli_text_printf(cli_text *text, const char *format, ...) {
    for (size_t room = 256;;) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(cli_text_reserve(text, room), room + 1, format, arguments);
        va_end(arguments);
        if (length < 0) return;
        if ((size_t)length <= room) {
            text->size += (size_t)length;
            return;
        }
        room = (size_t)length;
    }
}
