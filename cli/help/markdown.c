#include "cli/help/markdown.h"

#include <string.h>

#include "cli/commands.h"

enum { EVERY_COMMAND = ~0 };

static void print_command(const cli_command *command) {
    printf("\n### besra %s\n\n    besra %s%s%s [OPTION]...\n\n%s.\n", command->name, command->name,
           *command->usage ? " " : "", command->usage, command->summary);
    for (const char *line = command->details; *line;) {
        int length = (int)strcspn(line, "\n");
        bool is_example = *line == ' '; /* By two spaces; Markdown needs four. */
        printf("%s%.*s\n", is_example ? "  " : "", length, line);
        line += length + (line[length] == '\n');
    }
}

static void print_in_cell(const char *text) {
    for (; *text; text++) {
        if (*text == '|') putchar('\\');
        putchar(*text);
    }
}

static void print_option(const cli_option_help *option) {
    if (option->topic)
        printf("\n### %s\n\n| Option | Meaning | Commands |\n|---|---|---|\n", option->topic);
    printf("| `%s%s", option->name, option->value ? " " : "");
    print_in_cell(option->value ? option->value : "");
    fputs("` | ", stdout);
    print_in_cell(option->help);
    const char *separator = " | ";
    for (const cli_command *command = cli_commands; command->name; command++) {
        if (!(option->commands & command->bit)) continue;
        printf("%s%s", separator, command->name);
        separator = ", ";
    }
    puts(" |");
}

void cli_print_markdown(void) {
    puts(
        "# The command line\n\n"
        "`besra manual --format markdown` writes this page, and `besra COMMAND --help` gives one\n"
        "command's part. The exit status is 0 if all was done, 1 if a model, an input or a device\n"
        "failed, and 2 for wrong usage.\n\n"
        "## Commands");
    for (const cli_command *command = cli_commands; command->name; command++)
        print_command(command);
    puts("\n## Options");
    cli_option_help option;
    for (size_t place = 0; cli_next_option(EVERY_COMMAND, &place, &option);) print_option(&option);
}
