/* What is known of each output's columns, in words. */
#ifndef BESRA_HEADS_DESCRIBE_H
#define BESRA_HEADS_DESCRIBE_H

#include "heads/table.h"

/* Text that is cut short when it is full. */
typedef struct {
    char text[4096];
    size_t length;
} besra_phrase;

/* The separator goes first, unless the phrase is empty. */
void besra_phrase_add(besra_phrase *phrase, const char *separator, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* A copy that lasts as long as the graph. */
const char *besra_phrase_keep(besra_builder *b, const besra_phrase *phrase);
/* For each output: "`output0` 1x84x8400: 0 centre x, ..., 4-83 class score". */
void besra_describe_columns(const besra_hints *hints, besra_tables tables, const char *separator,
                            besra_phrase *phrase);

#endif
