/* The libraries name a setting as their API does; the program's users know it by its flag. */
#ifndef CLI_SETTINGS_H
#define CLI_SETTINGS_H

#include <stdio.h>

#include "cli/options.h"

/* The words that the user typed, which a message may quote. They must outlive the last message. */
void cli_settings_note_typed(int count, char **words);
/* Writes a library's message, with `precision=fp32` as --precision fp32. */
void cli_settings_translate(const char *message, FILE *to);

#endif
