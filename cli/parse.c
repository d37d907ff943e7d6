#include "cli/parse.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/terminal.h"

/* Each reader returns what follows its value, or NULL. */
static const char *read_count(const char *text, int least, int *out) {
    size_t digits = strspn(text, "0123456789");
    *out = (int)strtol(text, NULL, 10);
    return digits >= 1 && digits <= 9 && *out >= least ? text + digits : NULL;
}

static const char *read_number(const char *text, float *out) {
    char *end;
    *out = strtof(text, &end);
    return end != text && isfinite(*out) ? end : NULL;
}

static const char *read_size(const char *text, cli_size *size) {
    int width, height;
    text = read_count(text, 1, &width);
    height = width;
    if (text && (*text == 'x' || *text == 'X')) text = read_count(text + 1, 1, &height);
    *size = (cli_size){.width = (uint32_t)width, .height = (uint32_t)height};
    return text;
}

static const char *read_tiles(const char *text, cli_size *size) {
    *size = (cli_size){.width = BESRA_TILES_AUTO, .height = BESRA_TILES_AUTO};
    return strcmp(text, "auto") ? read_size(text, size) : "";
}

/* As many as the help's pattern shows, or with "..." any number of pairs. */
static const char *read_numbers(const char *text, const char *pattern, cli_numbers *list) {
    uint32_t expected = 1;
    for (const char *at = pattern; *at; at++) expected += *at == ',';
    text = read_number(text, &list->values[0]);
    for (list->count = 1;
         text && *text == ',' && list->count < sizeof list->values / sizeof *list->values;
         list->count++)
        text = read_number(text + 1, &list->values[list->count]);
    return (strstr(pattern, "...") ? list->count % 2 == 0 : list->count == expected) ? text : NULL;
}

/* Choices count from 1. */
static const char *read_choice(const char *text, const char *choices, int *out) {
    for (*out = 1; *choices; ++*out) {
        size_t length = strcspn(choices, "|");
        if (strlen(text) == length && strncmp(text, choices, length) == 0) return "";
        choices += length + (choices[length] == '|');
    }
    return NULL;
}

static const char *read_device(const char *text) {
    int number;
    return strncmp(text, "cuda:", 5) == 0 ? read_count(text + 5, 0, &number)
                                          : read_choice(text, "auto|cpu|cuda", &number);
}

/* All GPUs, or all the CPU, since they would differ in precision and the slowest sets the pace. */
static const char *read_devices(const char *text) {
    if (!strchr(text, ',')) return read_device(text);
    const char *kind = strncmp(text, "cpu", 3) == 0 ? "cpu" : "cuda";
    for (int number; strncmp(text, kind, strlen(kind)) == 0; text++) {
        text += strlen(kind);
        if (*text == ':' && strcmp(kind, "cuda") == 0) text = read_count(text + 1, 0, &number);
        if (!text || *text != ',') return text;
    }
    return NULL;
}

static const char *read_number_within(const char *text, float low, float high, float *out) {
    text = read_number(text, out);
    return *out >= low && *out <= high ? text : NULL;
}

/* The list is the parser's own. */
static const char *add_words(const char *text, const char **list) {
    char *joined;
    if (!*text || asprintf(&joined, "%s%s%s", *list ? *list : "", *list ? "," : "", text) < 0)
        return NULL;
    free((char *)*list);
    *list = joined;
    return "";
}

static const char *read_value(const cli_option *o, const char *text, void *field) {
    if (o->kind == TEXT || o->kind == DEVICE || o->kind == DEVICES) *(const char **)field = text;
    cli_list *list = field;
    switch (o->kind) {
    case FLAG: *(bool *)field = true; break;
    case LIST: list->items[list->count++] = text; break;
    case TEXT: return *text ? "" : NULL;
    case WORDS: return add_words(text, field);
    case DEVICE: return read_device(text);
    case DEVICES: return read_devices(text);
    case CHOICE: return read_choice(text, o->value, field);
    case COUNT: return read_count(text, 0, field);
    case POSITIVE: return read_count(text, 1, field);
    case NUMBER: return read_number(text, field);
    case AMOUNT: return read_number_within(text, 0, INFINITY, field);
    case FRACTION: return read_number_within(text, 0, 1, field);
    case SIZE: return read_size(text, field);
    case TILES: return read_tiles(text, field);
    case NUMBERS: return read_numbers(text, o->value, field);
    }
    return "";
}

static const char *expectation(const cli_option *o) {
    switch (o->kind) {
    case DEVICES: return "auto, cpu, cuda[:N], or a list of GPUs such as cuda:0,cuda:1";
    case COUNT: return "a whole number";
    case POSITIVE: return "a whole number from 1 up";
    case NUMBER: return "a number";
    case AMOUNT: return "a number from 0 up";
    case FRACTION: return "a number from 0 to 1, such as 0.25";
    case SIZE: return "a size such as 608x352";
    case TILES: return "auto, or a size such as 640x640";
    default: return o->value;
    }
}

static bool shapes_results(const cli_option *o) {
    static const size_t others[] = {
        AT(device),       AT(threads),    AT(batch),      AT(jpeg_decoder), AT(output),
        AT(resume),       AT(quiet),      AT(preview),    AT(overwrite),    AT(tls_trust),
        AT(api_key_file), AT(no_api_key), AT(allow_host), AT(tls_cert),     AT(tls_key)};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (o->offset == others[i]) return false;
    return true;
}

static int set_value(const cli_option *o, const char *text, cli_options *options) {
    if (shapes_results(o)) {
        options->shaping.items[options->shaping.count++] = o->name;
        options->shaping.items[options->shaping.count++] = text;
    }
    const char *rest = read_value(o, text, (char *)options + o->offset);
    if (rest && !*rest) return EXIT_DONE;
    return cli_say(EXIT_USAGE, "%s is `%s`; expected %s%s", o->name, text,
                   o->kind == NUMBERS ? "numbers as in " : "", expectation(o));
}

/* getopt_long's code for a word that is no option, and for the table's first row. */
enum { ARGUMENT_CODE = 1, FIRST_ROW_CODE = 256 };

/* A command's options as getopt_long takes them. */
typedef struct {
    struct option words[CLI_MAX_OPTIONS];
    char letters[sizeof "-:m:o:h"];
} grammar;

static char letter_of(const cli_option *o) {
    if (o->offset == AT(model) || o->offset == AT(models)) return 'm';
    if (o->offset == AT(output)) return 'o';
    return o->offset == AT(help) ? 'h' : '\0';
}

static void make_grammar(int command, grammar *g) {
    /* Arguments come in their order among the options, and getopt_long prints nothing. */
    *g = (grammar){.letters = "-:"};
    struct option *word = g->words;
    char *letter = g->letters + strlen(g->letters);
    for (const cli_option *o = cli_option_table; o->name; o++) {
        if (!(o->commands & command)) continue;
        *word++ = (struct option){.name = o->name + strlen("--"),
                                  .has_arg = o->kind == FLAG ? no_argument : required_argument,
                                  .val = FIRST_ROW_CODE + (int)(o - cli_option_table)};
        if (!letter_of(o)) continue;
        *letter++ = letter_of(o);
        if (o->kind != FLAG) *letter++ = ':';
    }
}

/* NULL for an abbreviation too, whose meaning a later release could change. */
static const cli_option *find_option(int command, int code, const char *word) {
    if (code >= FIRST_ROW_CODE) {
        const cli_option *o = &cli_option_table[code - FIRST_ROW_CODE];
        return strcspn(word, "=") == strlen(o->name) ? o : NULL;
    }
    for (const cli_option *o = cli_option_table; code && o->name; o++)
        if ((o->commands & command) && letter_of(o) == code) return strlen(word) == 2 ? o : NULL;
    return NULL;
}

static int take_option(int command, int code, const char *word, cli_options *options) {
    bool is_wrong = code == '?' || code == ':';
    const cli_option *o = find_option(command, is_wrong ? optopt : code, word);
    if (!o)
        return cli_say(EXIT_USAGE, "this command has no option %.*s; --help lists its options",
                       (int)strcspn(word, "="), word);
    if (code == '?') return cli_say(EXIT_USAGE, "%s takes no value", o->name);
    if (code == ':') return cli_say(EXIT_USAGE, "%s needs a value: %s", word, o->value);
    return set_value(o, o->kind == FLAG ? "" : optarg, options);
}

/* Gives each option of the table its value for "not given". One block holds all lists. */
static bool start_options(size_t word_count, cli_options *options) {
    *options = (cli_options){
        .device = "auto", .max_det = -1, .port = -1, .top_k = -1, .top_k_per_class = -1};
    size_t list_count = 3; /* The arguments, and two entries for each option that shapes results. */
    for (const cli_option *o = cli_option_table; o->name; o++) list_count += o->kind == LIST;
    const char **block = calloc(list_count * word_count, sizeof *block);
    if (!block) return false;
    options->arguments.items = block;
    options->shaping.items = block + word_count;
    block += 3 * word_count;
    for (const cli_option *o = cli_option_table; o->name; o++) {
        void *field = (char *)options + o->offset;
        if (o->kind == NUMBER || o->kind == AMOUNT || o->kind == FRACTION) *(float *)field = NAN;
        if (o->kind != LIST) continue;
        ((cli_list *)field)->items = block;
        block += word_count;
    }
    return true;
}

int cli_parse(int command, int count, char **words, cli_options *options) {
    if (!start_options((size_t)count, options)) return cli_say(EXIT_FAILED, "out of memory");
    const char **arguments = options->arguments.items;
    grammar g;
    make_grammar(command, &g);
    for (;;) {
        const char *word = words[optind];
        int code = getopt_long(count, words, g.letters, g.words, NULL);
        if (code == -1) break;
        int status = EXIT_DONE;
        if (code == ARGUMENT_CODE)
            arguments[options->arguments.count++] = optarg;
        else
            status = take_option(command, code, word, options);
        if (status != EXIT_DONE) return status;
    }
    while (optind < count)
        arguments[options->arguments.count++] = words[optind++]; /* After "--". */
    return EXIT_DONE;
}

void cli_options_free(cli_options *options) {
    for (const cli_option *o = cli_option_table; o->name; o++)
        if (o->kind == WORDS) free(*(char **)((char *)options + o->offset));
    free(options->arguments.items);
}
