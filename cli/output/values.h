/* Numbers and strings as the result formats write them. */
#ifndef CLI_OUTPUT_VALUES_H
#define CLI_OUTPUT_VALUES_H

#include "cli/memory.h"

/* With the fewest digits, from seven, that give it back. */
void cli_text_float(cli_text *text, float value);
void cli_text_integer(cli_text *text, long long value);
void cli_text_json_string(cli_text *text, const char *string);
/* Quoted, and led by an apostrophe where a spreadsheet would take it for a formula. */
void cli_text_csv_string(cli_text *text, const char *string);

/* The same after a key or a comma, whose length is then known when compiling. */
#define cli_add_float(text, before, value) (cli_text_add(text, before), cli_text_float(text, value))
#define cli_add_integer(text, before, value)                                                       \
    (cli_text_add(text, before), cli_text_integer(text, value))
#define cli_add_json_string(text, before, value)                                                   \
    (cli_text_add(text, before), cli_text_json_string(text, value))
#define cli_add_csv_string(text, before, value)                                                    \
    (cli_text_add(text, before), cli_text_csv_string(text, value))

#endif
