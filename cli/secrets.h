/* The kit shows sources without their secrets. This is for an address that reaches a message in any
 * other way, as when it was typed in the wrong place. */
#ifndef CLI_SECRETS_H
#define CLI_SECRETS_H

#include <stdio.h>

/* Notes the typed words that hold secrets, which must outlive the last message. */
void cli_secrets_note(int count, char **words);
void cli_secrets_hide(const char *message, FILE *to);

#endif
