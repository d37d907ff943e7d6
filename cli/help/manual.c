/* besra manual: the help of every command, in roff or in Markdown. */
#include <string.h>

#include "cli/commands.h"
#include "cli/help/markdown.h"
#include "cli/terminal.h"

static void print_line(const char *text, size_t length) {
    fputs("\\&", stdout); /* A leading dot would be a request. */
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '`')
            fputs("\\(ga", stdout);
        else if (text[i] == '-' || text[i] == '\\')
            fputs(text[i] == '-' ? "\\-" : "\\e", stdout);
        else
            putchar(text[i]);
    }
    putchar('\n');
}

static void print_text(const char *text) { print_line(text, strlen(text)); }

static void print_details(const char *text) {
    while (*text) {
        size_t length = strcspn(text, "\n");
        bool is_example = *text == ' ';
        if (is_example) puts(".EX");
        if (length)
            print_line(text, length);
        else
            puts(".PP");
        if (is_example) puts(".EE");
        text += length + (text[length] == '\n');
    }
}

static void print_command(const cli_command *command) {
    printf(".SS besra %s\n", command->name);
    print_text(command->usage);
    printf(".PP\n%s.\n", command->summary);
    print_details(command->details);
    cli_option_help option;
    for (size_t place = 0; cli_next_option(command->bit, &place, &option);) {
        if (option.topic) printf(".PP\n.I %s\n", option.topic);
        char tag[128];
        snprintf(tag, sizeof tag, "%s %s", option.name, option.value ? option.value : "");
        puts(".TP\n.B");
        print_text(tag);
        print_text(option.help);
    }
}

int cli_manual(const cli_options *options) {
    enum { MAN = 1, MARKDOWN };
    if (options->format == MARKDOWN) {
        cli_print_markdown();
        return EXIT_DONE;
    }
    printf(".TH BESRA 1 \"\" \"besra %s\"\n.ad l\n.nh\n", besra_version());
    puts(".SH NAME\nbesra \\- run object detectors from their stock model files\n"
         ".SH SYNOPSIS\n.B besra\nCOMMAND [OPTION]...\n"
         ".SH DESCRIPTION\nBesra runs detectors and other vision models on the "
         "CPU or an NVIDIA GPU.\nResults go to standard output; progress and messages to standard "
         "error.\n"
         ".SH COMMANDS");
    for (const cli_command *command = cli_commands; command->name; command++)
        print_command(command);
    puts(".SH ENVIRONMENT\n"
         ".TP\n.B BESRA_CACHE\nWhere downloaded models and the outcomes of tuning are kept.\n"
         ".TP\n.B HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE\nAs for Hugging Face's own clients.\n"
         ".SH EXIT STATUS\n0 all done; 1 a model, input or device failed; 2 wrong usage.");
    return EXIT_DONE;
}
