#include "cli/options.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
    FLAG,
    TEXT,
    LIST,
    CHOICE,
    COUNT,
    POSITIVE,
    NUMBER,
    AMOUNT,
    FRACTION,
    SIZE,
    NUMBERS,
    DEVICE,
    DEVICES
} value_kind;

typedef struct {
    const char *name;
    const char *value; /* As the help shows it; for a choice, the choices. */
    int commands;
    value_kind kind;
    size_t offset;
    const char *help;
} option;

enum {
    WITH_PICTURES = FOR_DETECT | FOR_EVAL | FOR_COMPARE,
    WITH_MODEL = WITH_PICTURES | FOR_RUN | FOR_BENCH | FOR_INSPECT | FOR_CALIBRATE | FOR_PROBE,
    WITH_ENGINE = WITH_MODEL & ~(FOR_CALIBRATE | FOR_PROBE),
    WITH_FRAMES = WITH_PICTURES | FOR_BENCH | FOR_INSPECT | FOR_CALIBRATE | FOR_PROBE,
    WITH_BOXES = WITH_PICTURES | FOR_BENCH | FOR_NMS,
    WRITES_FILES = FOR_DETECT | FOR_EVAL | FOR_RUN | FOR_CALIBRATE | FOR_PROBE,
    ON_DEVICE = WITH_MODEL | FOR_NMS | FOR_DOCTOR,
    ANY = ON_DEVICE | FOR_MODELS | FOR_HELP,
};

#define AT(field) offsetof(cli_options, field)
static const option table[] = {
    {"--model", "MODEL", WITH_MODEL, TEXT, AT(model),
     "Also -m. A file, a name from `besra models`, or hf:OWNER/REPO[@REV][/FILE]"},
    {"--weights", "FILE", WITH_MODEL, TEXT, AT(weights),
     "Default: the .weights file beside the .cfg"},
    {"--random-weights", NULL, WITH_MODEL, FLAG, AT(random_weights),
     "Make up weights, to time a model without them"},
    {"--names", "FILE", WITH_MODEL | FOR_NMS, TEXT, AT(names),
     "Class names, one a line; a Darknet .data file; or coco or voc. Default: look beside the "
     "model"},
    {"--device", "auto|cpu|cuda[:N][,...]", FOR_DETECT | FOR_EVAL, DEVICES, AT(device),
     "Only auto, the default, falls back to the CPU. cuda:0,cuda:1 shares the work"},
    {"--device", "auto|cpu|cuda[:N]", ON_DEVICE & ~(FOR_DETECT | FOR_EVAL), DEVICE, AT(device),
     "Only auto, the default, falls back to the CPU, and says so"},
    {"--precision", "fp32|fp16|int8", WITH_ENGINE, CHOICE, AT(precision),
     "Default: fp16 on GPUs that are faster in it. int8 needs --calibration or a QDQ file"},
    {"--precision", "fp32|fp16", FOR_NMS, CHOICE, AT(precision), "Default: the files' own"},
    {"--calibration", "FILE", WITH_ENGINE, TEXT, AT(calibration),
     "For --precision int8: what `besra calibrate` wrote"},
    {"--threads", "N", ON_DEVICE, COUNT, AT(threads),
     "On the CPU. Default: every core that the process may use; nms uses one"},
    {"--batch", "N", WITH_PICTURES, POSITIVE, AT(batch),
     "Frames at a time. Default 1; on a GPU, up to 32 for many pictures or streams"},
    {"--batch", "N", WITH_ENGINE & ~WITH_PICTURES, POSITIVE, AT(batch),
     "Frames at a time. Default 1"},
    {"--size", "WxH", WITH_MODEL, SIZE, AT(size), "The network's input. Default: the model's own"},
    {"--tune", NULL, WITH_ENGINE, FLAG, AT(tune),
     "On a GPU, choose kernels by timing them. The outcome is cached"},
    {"--conf", "X", FOR_EVAL, FRACTION, AT(conf), "Keep scores above X. Default 0.001"},
    {"--conf", "X", FOR_DETECT | FOR_COMPARE | FOR_BENCH, FRACTION, AT(conf),
     "Keep scores above X. Default: the model's, 0.25 for Darknet"},
    {"--conf", "X", FOR_NMS, NUMBER, AT(conf), "Keep scores above X. Default 0.25"},
    {"--iou", "X", WITH_BOXES, FRACTION, AT(iou),
     "Overlaps above X suppress. Default 0.45, or the model's"},
    {"--max-det", "N", WITH_BOXES, COUNT, AT(max_det),
     "The most boxes for a frame. Default: the model's, or 300; 0 is no limit"},
    {"--classes", "LIST", WITH_BOXES, TEXT, AT(classes),
     "Only these ids or names, such as 0,2,dog"},
    {"--agnostic", NULL, WITH_BOXES, FLAG, AT(agnostic),
     "Boxes of different classes suppress each other too"},
    {"--no-nms", NULL, WITH_BOXES, FLAG, AT(no_nms),
     "Give the decoded candidates; add --max-det 0 for all of them"},
    {"--resize", "stretch|letterbox|letterbox-top-left", WITH_FRAMES, CHOICE, AT(resize),
     "How a frame is fitted to the input. Default: as in training"},
    {"--channels", "rgb|bgr", WITH_FRAMES, CHOICE, AT(channels),
     "The order in which the network takes colours"},
    {"--mean", "A,B,C", WITH_FRAMES, NUMBERS, AT(mean),
     "The network is given (pixel in 0..255 - mean) / std"},
    {"--std", "A,B,C", WITH_FRAMES, NUMBERS, AT(std), "See --mean"},
    {"--pad", "X", WITH_FRAMES, NUMBERS, AT(pad), "The letterbox's fill, from 0 to 255"},
    {"--head", "KIND", WITH_FRAMES, TEXT, AT(head),
     "An ONNX model's head, such as yolov8 or ssd. Default: recognise it"},
    {"--priors", "FILE.npy", WITH_FRAMES, TEXT, AT(priors),
     "An SSD's priors: [N,4] centres and sizes in 0..1"},
    {"--variances", "A,B,C,D", WITH_FRAMES, NUMBERS, AT(variances),
     "With the priors. Default 0.1,0.1,0.2,0.2"},
    {"--anchors", "W,H,...", WITH_FRAMES, NUMBERS, AT(anchors),
     "For a YOLOv5 or v7 that was exported without them"},
    {"--settings", "FILE", WITH_MODEL, TEXT, AT(settings),
     "These options, stored. Default: the .besra file beside the model"},
    {"--format", "text|jsonl", FOR_NMS, CHOICE, AT(format), "Default jsonl"},
    {"--format", "text|jsonl|csv|coco|darknet", FOR_DETECT, CHOICE, AT(format),
     "Default: text, or as --output ends in .jsonl or .csv"},
    {"--output", "FILE", FOR_DETECT, TEXT, AT(output),
     "Also -o. Write the results there, not to standard output"},
    {"--resume", NULL, FOR_DETECT, FLAG, AT(resume),
     "Go on with the job that was writing --output"},
    {"--labels", "FILE.json", FOR_DETECT, TEXT, AT(labels),
     "For --format coco: take the ids from these annotations"},
    {"--save", "DIR", FOR_DETECT, TEXT, AT(save),
     "Write each picture or video there, with its boxes drawn"},
    {"--save-labels", "DIR", FOR_DETECT, TEXT, AT(save_labels),
     "Write a YOLO label file for each picture or frame"},
    {"--save-crops", "DIR", FOR_DETECT, TEXT, AT(save_crops),
     "Write each object as a JPEG, in a folder for its class"},
    {"--preview", "[HOST:]PORT", FOR_DETECT, TEXT, AT(preview),
     "Show the frames to a browser. Default host 127.0.0.1"},
    {"--max-frames", "N", FOR_DETECT | FOR_COMPARE, POSITIVE, AT(max_frames),
     "End each video or stream after N frames"},
    {"--keep-yuv", NULL, FOR_DETECT, FLAG, AT(keep_yuv),
     "Give video to the engine without making RGB. Faster; scores move slightly"},
    {"--reconnect", "SECONDS", FOR_DETECT, AMOUNT, AT(reconnect),
     "How long to wait for a live source that is lost. Default: for ever"},
    {"--jpeg-decoder", "auto|cpu|nvjpeg", WITH_PICTURES, CHOICE, AT(jpeg_decoder),
     "auto takes nvJPEG on a GPU, if it is installed, from 256 pictures a core"},
    {"--sample-range", "LOW,HIGH|auto", WITH_PICTURES | FOR_CALIBRATE | FOR_PROBE, TEXT,
     AT(sample_range), "For pictures of more than 8 bits: the samples that become black and white"},
    {"--tls-trust", "FILE.pem|any", FOR_DETECT | FOR_COMPARE, TEXT, AT(tls_trust),
     "Trust this certificate, such as a camera's own; or any, unchecked"},
    {"--quiet", NULL, WITH_PICTURES, FLAG, AT(quiet), "No progress bar and no summary"},
    {"--images", "DIR", FOR_EVAL | FOR_CALIBRATE, TEXT, AT(images),
     "The pictures: a folder, or a list file"},
    {"--output", "FILE", FOR_CALIBRATE, TEXT, AT(output), "Also -o. Where the calibration goes"},
    {"--agreement", "X", FOR_CALIBRATE, FRACTION, AT(agreement),
     "Keep layers out of INT8 until the boxes agree this well with FP32's. Default 0.88"},
    {"--max-images", "N", FOR_CALIBRATE, POSITIVE, AT(max_images),
     "Take no more pictures, evenly from all. Default 500"},
    {"--max-images", "N", FOR_PROBE, POSITIVE, AT(max_images),
     "Take no more pictures, evenly from all. Default 64"},
    {"--save", "DIR", FOR_PROBE, TEXT, AT(save),
     "Where the contact sheets go. Default besra-probe"},
    {"--write", NULL, FOR_PROBE, FLAG, AT(write),
     "Store the outcome in the .besra file beside the model, if there is no doubt"},
    {"--labels", "FILE_OR_DIR", FOR_EVAL, TEXT, AT(labels),
     "COCO annotations, or a folder of YOLO label files"},
    {"--results", "FILE", FOR_EVAL, TEXT, AT(results),
     "Score these COCO or jsonl results instead of a model"},
    {"--report", "FILE.html", FOR_EVAL, TEXT, AT(report),
     "Also write a page with curves and the worst images"},
    {"--reference-device", "auto|cpu|cuda[:N]", FOR_COMPARE, DEVICE, AT(reference_device),
     "Default cpu"},
    {"--reference-precision", "fp32|fp16", FOR_COMPARE, CHOICE, AT(reference_precision),
     "Default fp32"},
    {"--reference-model", "MODEL", FOR_COMPARE, TEXT, AT(reference_model),
     "Default: the same model"},
    {"--tolerance", "X", FOR_COMPARE, AMOUNT, AT(tolerance),
     "The relative error at which a layer diverges. Default 0.0001; fp16 0.01; int8 0.2"},
    {"--input", "[NAME=]FILE.npy", FOR_RUN, LIST, AT(inputs), "An input tensor; NCHW for Darknet"},
    {"--output", "NAME", FOR_RUN, LIST, AT(outputs),
     "Give this inner tensor instead; repeatable. `besra inspect --layers` has the names"},
    {"--output-dir", "DIR", FOR_RUN, TEXT, AT(output_dir),
     "Where output0.npy, output1.npy, ... go"},
    {"--preset", "batched-trt|efficient-trt|ssd-trt|onnx|torchvision", FOR_NMS, CHOICE, AT(preset),
     "Follow that implementation's rules and defaults"},
    {"--top-k", "N", FOR_NMS, COUNT, AT(top_k),
     "Look only at an image's best N candidates. 0: all"},
    {"--top-k-per-class", "N", FOR_NMS, COUNT, AT(top_k_per_class),
     "Look only at a class's best N candidates. 0: all"},
    {"--bench", NULL, FOR_NMS, FLAG, AT(bench), "Time it, and print what `bench --json` does"},
    {"--runs", "N", FOR_BENCH | FOR_NMS, POSITIVE, AT(runs),
     "Timed runs. Default: about two seconds' worth, from 10 to 1000"},
    {"--with-transfers", NULL, FOR_BENCH, FLAG, AT(with_transfers),
     "From pinned host memory to boxes on the host, with batches in flight"},
    {"--profile", NULL, FOR_BENCH, FLAG, AT(profile), "Also time each layer"},
    {"--json", NULL, FOR_BENCH | FOR_NMS | FOR_EVAL | FOR_COMPARE | FOR_CALIBRATE | FOR_PROBE, FLAG,
     AT(json), "Print one JSON object"},
    {"--layers", NULL, FOR_INSPECT, FLAG, AT(layers), "List each step, with its kernel"},
    {"--operators", NULL, FOR_INSPECT, FLAG, AT(operators),
     "List the ONNX operators that Besra computes"},
    {"--overwrite", NULL, WRITES_FILES, FLAG, AT(overwrite),
     "Replace files that Besra did not write, or that were changed since"},
    {"--download", "NAME", FOR_MODELS, TEXT, AT(download), "Fetch a model now, and print its path"},
    {"--help", NULL, ANY, FLAG, AT(help), "Show this"},
    {0},
};

bool cli_next_option(int command, size_t *place, cli_option_help *help) {
    while (table[*place].name && !(table[*place].commands & command)) ++*place;
    const option *o = &table[*place];
    *help = (cli_option_help){.name = o->name, .value = o->value, .help = o->help};
    *place += o->name != NULL;
    return o->name != NULL;
}

void cli_print_options(int command) {
    enum { COLUMN = 28 };
    cli_option_help o;
    for (size_t place = 0; cli_next_option(command, &place, &o);) {
        int width = printf("  %s %s", o.name, o.value ? o.value : "");
        if (width >= COLUMN) {
            putchar('\n');
            width = 0;
        }
        printf("%*s%s\n", COLUMN - width, "", o.help);
    }
}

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

static const char *read_value(const option *o, const char *text, void *field) {
    if (o->kind == TEXT || o->kind == DEVICE || o->kind == DEVICES) *(const char **)field = text;
    cli_list *list = field;
    switch (o->kind) {
    case FLAG: *(bool *)field = true; break;
    case LIST: list->items[list->count++] = text; break;
    case TEXT: return *text ? "" : NULL;
    case DEVICE: return read_device(text);
    case DEVICES: return read_devices(text);
    case CHOICE: return read_choice(text, o->value, field);
    case COUNT: return read_count(text, 0, field);
    case POSITIVE: return read_count(text, 1, field);
    case NUMBER: return read_number(text, field);
    case AMOUNT: return read_number_within(text, 0, INFINITY, field);
    case FRACTION: return read_number_within(text, 0, 1, field);
    case SIZE: return read_size(text, field);
    case NUMBERS: return read_numbers(text, o->value, field);
    }
    return "";
}

static const char *expectation(const option *o) {
    switch (o->kind) {
    case DEVICES: return "auto, cpu, cuda[:N], or a list of GPUs such as cuda:0,cuda:1";
    case COUNT: return "a whole number";
    case POSITIVE: return "a whole number from 1 up";
    case NUMBER: return "a number";
    case AMOUNT: return "a number from 0 up";
    case FRACTION: return "a number from 0 to 1, such as 0.25";
    case SIZE: return "a size such as 608x352";
    default: return o->value;
    }
}

static bool shapes_results(const option *o) {
    static const size_t others[] = {AT(device),    AT(threads),  AT(batch), AT(jpeg_decoder),
                                    AT(output),    AT(resume),   AT(quiet), AT(preview),
                                    AT(overwrite), AT(tls_trust)};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (o->offset == others[i]) return false;
    return true;
}

static int set_value(const option *o, const char *text, cli_options *options) {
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
enum { ARGUMENT_CODE = 1, FIRST_ROW_CODE = 256, ROW_COUNT = sizeof table / sizeof *table };

/* A command's options as getopt_long takes them. */
typedef struct {
    struct option words[ROW_COUNT];
    char letters[sizeof "-:m:o:h"];
} grammar;

static char letter_of(const option *o) {
    if (o->offset == AT(model)) return 'm';
    if (o->offset == AT(output)) return 'o';
    return o->offset == AT(help) ? 'h' : '\0';
}

static void make_grammar(int command, grammar *g) {
    /* Arguments come in their order among the options, and getopt_long prints nothing. */
    *g = (grammar){.letters = "-:"};
    struct option *word = g->words;
    char *letter = g->letters + strlen(g->letters);
    for (const option *o = table; o->name; o++) {
        if (!(o->commands & command)) continue;
        *word++ = (struct option){.name = o->name + strlen("--"),
                                  .has_arg = o->kind == FLAG ? no_argument : required_argument,
                                  .val = FIRST_ROW_CODE + (int)(o - table)};
        if (!letter_of(o)) continue;
        *letter++ = letter_of(o);
        if (o->kind != FLAG) *letter++ = ':';
    }
}

/* NULL for an abbreviation too, whose meaning a later release could change. */
static const option *find_option(int command, int code, const char *word) {
    if (code >= FIRST_ROW_CODE) {
        const option *o = &table[code - FIRST_ROW_CODE];
        return strcspn(word, "=") == strlen(o->name) ? o : NULL;
    }
    for (const option *o = table; code && o->name; o++)
        if ((o->commands & command) && letter_of(o) == code) return strlen(word) == 2 ? o : NULL;
    return NULL;
}

static int take_option(int command, int code, const char *word, cli_options *options) {
    bool is_wrong = code == '?' || code == ':';
    const option *o = find_option(command, is_wrong ? optopt : code, word);
    if (!o)
        return cli_say(EXIT_USAGE, "this command has no option %.*s; --help lists its options",
                       (int)strcspn(word, "="), word);
    if (code == '?') return cli_say(EXIT_USAGE, "%s takes no value", o->name);
    if (code == ':') return cli_say(EXIT_USAGE, "%s needs a value: %s", word, o->value);
    return set_value(o, o->kind == FLAG ? "" : optarg, options);
}

int cli_parse(int command, int count, char **words, cli_options *options) {
    /* One block holds the four lists. The last has two entries for each option. */
    size_t capacity = (size_t)count;
    const char **lists = calloc(5 * capacity, sizeof *lists);
    *options = (cli_options){.arguments.items = lists,
                             .device = "auto",
                             .max_det = -1,
                             .top_k = -1,
                             .top_k_per_class = -1,
                             .conf = NAN,
                             .iou = NAN,
                             .reconnect = NAN,
                             .tolerance = NAN,
                             .agreement = NAN};
    if (!lists) return cli_say(EXIT_FAILED, "out of memory");
    options->inputs.items = lists + capacity;
    options->outputs.items = lists + 2 * capacity;
    options->shaping.items = lists + 3 * capacity;
    grammar g;
    make_grammar(command, &g);
    for (;;) {
        const char *word = words[optind];
        int code = getopt_long(count, words, g.letters, g.words, NULL);
        if (code == -1) break;
        int status = EXIT_DONE;
        if (code == ARGUMENT_CODE)
            lists[options->arguments.count++] = optarg;
        else
            status = take_option(command, code, word, options);
        if (status != EXIT_DONE) return status;
    }
    while (optind < count) lists[options->arguments.count++] = words[optind++]; /* After "--". */
    return EXIT_DONE;
}

void cli_options_free(cli_options *options) { free(options->arguments.items); }
