/* Text files as people save them, and numbers that do not depend on the locale. */
#ifndef BESRA_BASE_TEXT_H
#define BESRA_BASE_TEXT_H

#include "base/file.h"
#include "base/region.h"

/* A writable UTF-8 string with \n line ends, from UTF-8, UTF-16 or Windows-1252 with any line
 * ends and with or without a byte-order mark. Binary data is refused. */
besra_status besra_text_decode(besra_region *region, besra_bytes bytes, const char *name,
                               char **out, besra_error *error);
besra_status besra_text_read(besra_region *region, const char *path, char **out,
                             besra_error *error);
/* Ends the line at *cursor, returns it and moves on. NULL after the last. */
char *besra_text_next_line(char **cursor);
/* Removes spaces, tabs and no-break spaces from both ends. */
char *besra_text_trim(char *text);
/* Writes a code point as UTF-8, and returns the end. */
char *besra_text_put_character(char *to, unsigned long code);
/* The place of a word among choices that are separated by |, or -1. */
int besra_text_choice(const char *word, const char *choices);
/* Reads a finite decimal number at the start of text. Returns what follows it, or NULL. */
const char *besra_text_number(const char *text, double *out);

typedef struct {
    char text[32];
} besra_number_text;

/* The fewest digits from which a finite float is read back. */
besra_number_text besra_text_of_float(float value);

#endif
