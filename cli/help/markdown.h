/* The reference of the command line, which is docs/commands.md. */
#ifndef CLI_HELP_MARKDOWN_H
#define CLI_HELP_MARKDOWN_H

void cli_print_markdown(void);

#endif
