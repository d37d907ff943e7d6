/* Text files as people save them. */
#ifndef CLI_INPUT_TEXT_FILE_H
#define CLI_INPUT_TEXT_FILE_H

#include <besra/besra.h>
#include <stdbool.h>

#include "cli/memory.h"

/* Makes UTF-16 into UTF-8, and drops any byte-order mark. False for binary data. */
bool cli_text_decode(cli_text *text);
/* Reads and decodes. Free text->data either way. The message does not hold the path. */
bool cli_text_read(const char *path, cli_text *text, besra_error *error);
/* Takes text that is not UTF-8 to be Windows-1252. Not for paths, which may hold any bytes. */
void cli_text_make_utf8(cli_text *text);

/* Ends the line at *cursor, returns it and moves on; NULL after the last. Any line end will do. */
char *cli_next_line(char **cursor);
/* Removes spaces, tabs, no-break spaces and byte-order marks from both ends. */
char *cli_trim(char *text);

#endif
