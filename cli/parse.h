/* From the words of the command line to options. */
#ifndef CLI_PARSE_H
#define CLI_PARSE_H

#include "cli/options.h"

/* The first word is the command. Prints what is wrong, and returns an exit status. Free the options
 * either way. */
int cli_parse(int command, int count, char **words, cli_options *options);
void cli_options_free(cli_options *options);

#endif
