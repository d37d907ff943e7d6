#include <errno.h>
#include <signal.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/load.h"
#include "cli/parse.h"

static void print_overview(FILE *to) {
    fputs("Besra runs detectors and other vision models from their stock model files.\n\nusage: "
          "besra COMMAND "
          "[OPTION]...\n\n",
          to);
    for (const cli_command *c = cli_commands; c->name; c++)
        fprintf(to, "  %-13s%s\n", c->name, c->summary);
    fputs(
        "\nStart with:  besra detect photo.jpg --save out/\n"
        "`besra COMMAND --help` has its options and examples, and `besra --version` the version.\n"
        "Exit status: 0 all done; 1 a model, input or device failed; 2 wrong usage.\n",
        to);
}

static int run(int command, const cli_options *options) {
    switch (command) {
    case FOR_DETECT: return cli_detect(options);
    case FOR_TRACK: return cli_track(options);
    case FOR_EVAL: return cli_eval(options);
    case FOR_COMPARE: return cli_compare(options);
    case FOR_CALIBRATE: return cli_calibrate(options);
    case FOR_PROBE: return cli_probe(options);
    case FOR_SERVE: return cli_serve(options);
    case FOR_RUN: return cli_run(options);
    case FOR_NMS: return cli_nms(options);
    case FOR_BENCH: return cli_bench(options);
    case FOR_INSPECT: return cli_inspect(options);
    case FOR_DOCTOR: return cli_doctor(options);
    case FOR_MODELS: return cli_models(options);
    case FOR_COMPLETIONS: return cli_completions(options);
    default: return cli_manual(options);
    }
}

static int run_command(const cli_command *c, const cli_options *options) {
    if (options->help) {
        printf("%s.\n\nusage: besra %s %s [OPTION]...\n\n%s", c->summary, c->name, c->usage,
               c->details);
        cli_print_options(c->bit);
        return EXIT_DONE;
    }
    besra_picture_options picture = cli_picture_options(options);
    besra_error error;
    if (besra_picture_options_check(&picture, &error) != BESRA_OK)
        return cli_relay(EXIT_USAGE, error.message);
    size_t count = options->arguments.count;
    if (count > c->most_arguments)
        return cli_say(EXIT_USAGE, "did not expect `%s`; usage: besra %s %s",
                       options->arguments.items[c->most_arguments], c->name, c->usage);
    if (count < c->least_arguments)
        return cli_say(EXIT_USAGE, "%s is missing; usage: besra %s %s",
                       c->bit == FOR_COMPLETIONS ? "the shell" : "an input file", c->name,
                       c->usage);
    return run(c->bit, options);
}

static int dispatch(int count, char **words) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(words[1], "--help") || !strcmp(words[1], "-h") || !strcmp(words[1], "help")) {
        print_overview(stdout);
        return EXIT_DONE;
    }
    if (!strcmp(words[1], "--version")) {
        printf("besra %s\n", besra_version());
        return EXIT_DONE;
    }
    for (const cli_command *c = cli_commands; c->name; c++) {
        if (strcmp(c->name, words[1]) != 0) continue;
        cli_options options;
        int status = cli_parse(c->bit, count - 1, words + 1, &options);
        if (status == EXIT_DONE) status = run_command(c, &options);
        cli_options_free(&options);
        return status;
    }
    return cli_say(EXIT_USAGE, "there is no command `%s`; `besra --help` lists them", words[1]);
}

int main(int count, char **words) {
    signal(SIGXFSZ, SIG_IGN); /* A file size limit is then an error, as a full disk is. */
    cli_note_typed_words(count, words);
    int status = dispatch(count, words);
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_say(EXIT_FAILED, "the results could not be written: %s", strerror(errno));
    return status;
}
