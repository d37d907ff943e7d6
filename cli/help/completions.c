/* besra completions: scripts for bash, zsh and fish, from the tables that the parser reads. */
#include <besra/kit/hub.h>
#include <ctype.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/terminal.h"

/* What can follow an option that takes a value. */
typedef struct {
    const char *choices; /* As in the help: "a|b|c[:N]". */
    bool models, files;
} candidates;

static candidates candidates_for(const char *name, const char *value) {
    bool is_model = strcmp(value, "MODEL") == 0;
    return (candidates){.choices = strchr(value, '|') ? value : "",
                        .models = is_model || strcmp(name, "--download") == 0,
                        .files = is_model || strstr(value, "FILE") || strstr(value, "DIR")};
}

static candidates arguments_of(const cli_command *command) {
    candidates c = candidates_for("", command->most_arguments ? command->usage : "");
    c.files = command->most_arguments && !*c.choices;
    return c;
}

static void print_words(candidates c) {
    besra_hub_model model;
    for (size_t i = 0; c.models && i < besra_hub_model_count(); i++)
        if (besra_hub_get_model(i, &model, sizeof model, NULL) == BESRA_OK)
            printf("%s ", model.name);
    const char *at = c.choices;
    if (isupper((unsigned char)*at)) at = strchr(at, '|') + 1; /* A placeholder, as in FILE|any. */
    for (; *at && *at != '['; at++) putchar(*at == '|' ? ' ' : *at);
}

/* The short form that the option's help names, as in "Also -m."; or 0. */
static char letter_of(const cli_option_help *option) {
    return (char)(strncmp(option->help, "Also -", 6) == 0 ? option->help[6] : 0);
}

/* In single quotes, as all three shells read them. */
static void print_quoted(const char *text) {
    putchar('\'');
    for (; *text; text++) printf(*text == '\'' ? "'\\''" : "%c", *text);
    putchar('\'');
}

static void print_arm_end(candidates c) {
    printf(") offered='");
    print_words(c);
    printf("' files=%s ;;\n", c.files ? "yes" : "");
}

/* For bash and zsh: from $command, $previous and $current, sets $offered and $files. */
static void print_cases(void) {
    puts("    local offered files\n    case $command,$previous,$current in");
    printf("    ,*) offered='--help --version");
    for (const cli_command *c = cli_commands; c->name; c++) printf(" %s", c->name);
    puts("' ;;");
    for (const cli_command *c = cli_commands; c->name; c++) {
        cli_option_help o;
        for (size_t place = 0; cli_next_option(c->bit, &place, &o);) {
            if (!o.value) continue;
            printf("    %s,%s,*", c->name, o.name);
            if (letter_of(&o)) printf("|%s,-%c,*", c->name, letter_of(&o));
            print_arm_end(candidates_for(o.name, o.value));
        }
        printf("    %s,*,-*) offered='", c->name);
        for (size_t place = 0; cli_next_option(c->bit, &place, &o);) printf("%s ", o.name);
        printf("' ;;\n    %s,*", c->name);
        print_arm_end(arguments_of(c));
    }
    puts("    esac");
}

static void print_bash(void) {
    puts("_besra() {\n"
         "    local command= current=$2 previous=$3\n"
         "    ((COMP_CWORD < 2)) || command=${COMP_WORDS[1]}");
    print_cases();
    puts("    mapfile -t COMPREPLY < <(compgen -W \"$offered\" -- \"$current\"\n"
         "        [[ -z $files ]] || compgen -f -- \"$current\")\n"
         "}\ncomplete -o filenames -F _besra besra");
}

static void print_zsh(void) {
    puts("#compdef besra\n_besra() {\n"
         "    local command= current=$words[CURRENT] previous=$words[CURRENT-1]\n"
         "    ((CURRENT < 3)) || command=$words[2]");
    print_cases();
    puts("    local result=1\n"
         "    compadd -- ${=offered} && result=0\n"
         "    [[ -n $files ]] && _files && result=0\n"
         "    return result\n}\n"
         "if [[ $funcstack[1] == _besra ]]; then _besra \"$@\"; else compdef _besra besra; fi");
}

static void print_fish_end(candidates c) {
    printf(" %s -a '", c.files ? "-F" : "-f");
    print_words(c);
    puts("'");
}

static void print_fish(void) {
    for (const cli_command *c = cli_commands; c->name; c++) {
        printf("complete -c besra -n __fish_use_subcommand -f -a %s -d ", c->name);
        print_quoted(c->summary);
        printf("\ncomplete -c besra -n '__fish_seen_subcommand_from %s'", c->name);
        print_fish_end(arguments_of(c));
        cli_option_help o;
        for (size_t place = 0; cli_next_option(c->bit, &place, &o);) {
            printf("complete -c besra -n '__fish_seen_subcommand_from %s' -l %s -d ", c->name,
                   o.name + 2);
            print_quoted(o.help);
            if (letter_of(&o)) printf(" -s %c", letter_of(&o));
            if (o.value) {
                printf(" -r");
                print_fish_end(candidates_for(o.name, o.value));
            } else {
                putchar('\n');
            }
        }
    }
}

int cli_completions(const cli_options *options) {
    const char *shell = options->arguments.items[0];
    if (strcmp(shell, "bash") == 0)
        print_bash();
    else if (strcmp(shell, "zsh") == 0)
        print_zsh();
    else if (strcmp(shell, "fish") == 0)
        print_fish();
    else
        return cli_say(EXIT_USAGE, "the shell is `%s`; expected bash, zsh or fish", shell);
    return EXIT_DONE;
}
