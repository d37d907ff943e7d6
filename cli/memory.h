/* Memory for the program's own bookkeeping. If it runs out, the program ends with a message. */
#ifndef CLI_MEMORY_H
#define CLI_MEMORY_H

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define CLI_COUNT(array) (sizeof(array) / sizeof *(array))
#define CLI_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CLI_MAX(a, b) ((a) > (b) ? (a) : (b))

void *cli_allocate(size_t count, size_t size) __attribute__((returns_nonnull)); /* Zeroed. */
char *cli_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Makes room for one more item in an array that has only ever grown through this. */
void *cli_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));
#define CLI_PUSH(items, count, ...)                                                                \
    ((items) = cli_grow((items), (count), sizeof *(items)), (items)[(count)] = (__VA_ARGS__),      \
     (void)(count)++)

/* Bytes that grow. Start from zeros, and free `data`, which ends with a NUL once it is added to. */
typedef struct {
    char *data;
    size_t size, capacity;
} cli_text;

/* Room for `size` more bytes and a NUL, which the caller may fill and add to text->size. */
char *cli_text_reserve(cli_text *text, size_t size) __attribute__((returns_nonnull));
void cli_text_printf(cli_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline void cli_text_append(cli_text *text, const void *data, size_t size) {
    char *end =
        text->capacity - text->size > size ? text->data + text->size : cli_text_reserve(text, size);
    if (size) memcpy(end, data, size);
    end[size] = '\0';
    text->size += size;
}

static inline void cli_text_add(cli_text *text, const char *string) {
    cli_text_append(text, string, strlen(string));
}

#endif
