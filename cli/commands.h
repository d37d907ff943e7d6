/* The program's commands, as the help describes them. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "cli/options.h"

typedef struct {
    const char *name;
    int bit;
    size_t least_arguments, most_arguments;
    const char *usage, *summary, *details;
} cli_command;

/* Ends with a NULL name. Examples in the details are indented by two spaces. */
extern const cli_command cli_commands[];

#endif
