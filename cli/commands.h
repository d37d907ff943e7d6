/* The program's commands, for running and for describing them. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "cli/options.h"

typedef struct {
    const char *name;
    int bit;
    int (*run)(const cli_options *options);
    size_t least_arguments, most_arguments;
    const char *usage, *summary, *details;
} cli_command;

/* Ends with a NULL name. Examples in the details are indented by two spaces. */
extern const cli_command cli_commands[];

#endif
