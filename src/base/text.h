/* Text files as people save them, and numbers that do not depend on the locale. */
#ifndef BESRA_BASE_TEXT_H
#define BESRA_BASE_TEXT_H

#include <locale.h>

#include "base/file.h"
#include "base/region.h"

/* How many of the first bytes are whole UTF-8 characters. */
size_t besra_utf8_valid_length(const char *text, size_t size);
/* Refuses what is not UTF-8 text, and says where. */
besra_status besra_text_check(besra_bytes bytes, const char *name, besra_error *error);
/* Skips a byte-order mark and makes every line end \n, in place. */
char *besra_text_tidy(char *text);
/* A checked and tidy copy, of at most 16 MiB. */
besra_status besra_text_decode(besra_region *region, besra_bytes bytes, const char *name,
                               char **out, besra_error *error);
besra_status besra_text_read(besra_region *region, const char *path, char **out,
                             besra_error *error);
/* Ends the line at *cursor, returns it and moves on. NULL after the last. */
char *besra_text_next_line(char **cursor);
/* Removes spaces, tabs, no-break spaces and byte-order marks from both ends. */
char *besra_text_trim(char *text);
/* Writes a code point as UTF-8, and returns the end. */
char *besra_text_put_character(char *to, unsigned long code);
/* The place of a word among choices that are separated by |, or -1. */
int besra_text_choice(const char *word, const char *choices);
/* For uselocale, around anything that prints or reads a decimal point. */
locale_t besra_c_locale(void);
/* Reads a finite decimal number at the start of text. Returns what follows it, or NULL. */
const char *besra_text_number(const char *text, double *out);

typedef struct {
    char text[32];
} besra_number_text;

/* The fewest digits from which a finite float is read back. */
besra_number_text besra_text_of_float(float value);

#endif
