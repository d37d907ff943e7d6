/* Numbers and strings as the result formats write them. */
#ifndef CLI_OUTPUT_VALUES_H
#define CLI_OUTPUT_VALUES_H

#include "cli/memory.h"

/* Each adds `before` first. A float gets the fewest digits, from seven, that give it back. */
void cli_add_float(cli_text *text, const char *before, float value);
void cli_add_integer(cli_text *text, const char *before, long long value);
void cli_add_json_string(cli_text *text, const char *before, const char *string);
/* Quoted, and led by an apostrophe where a spreadsheet would take it for a formula. */
void cli_add_csv_string(cli_text *text, const char *before, const char *string);

#endif
