#include <errno.h>
#include <signal.h>
#include <string.h>

#include "cli/options.h"

typedef struct {
    const char *name;
    int bit;
    int (*run)(const cli_options *options);
    size_t least_arguments, most_arguments;
    const char *usage, *summary, *details;
} command;

static const command commands[] = {
    {"detect", FOR_DETECT, cli_detect, 1, SIZE_MAX, "[-m MODEL] INPUT...",
     "Find the objects in pictures, folders, videos and streams",
     "An input is a JPEG, PNG, WebP or BMP picture of up to 268 million pixels, a video, a "
     "folder,\n"
     "a .txt list, an rtsp:// or http:// address, a camera such as /dev/video0, or - for standard\n"
     "input. Boxes are x1, y1, x2, y2 in the upright picture's pixels, by falling score.\n\n"
     "  besra detect dog.jpg --save out/\n"
     "  besra detect -m yolov4.cfg photos/ --classes person,car -o results.jsonl --resume\n"
     "  besra detect -m yolov4-tiny rtsp://camera/live --preview 8080\n"},
    {"eval", FOR_EVAL, cli_eval, 0, 0, "-m MODEL --images DIR --labels FILE_OR_DIR",
     "Measure a model's accuracy on labelled pictures",
     "Gives COCO's twelve figures, and each class's AP, precision, recall, F1 and best "
     "threshold.\n\n"
     "  besra eval -m yolov4.cfg --images val2017/ --labels instances.json --report report.html\n"
     "  besra eval --results results.json --labels instances.json --json\n"},
    {"compare", FOR_COMPARE, cli_compare, 1, SIZE_MAX, "-m MODEL INPUT...",
     "Compare a model's results on two devices or precisions",
     "Tells how far the detections differ, and the first layer that diverges. The reference is "
     "the\n"
     "CPU in fp32, unless the --reference- options say otherwise.\n\n"
     "  besra compare -m yolov4.cfg photos/ --device cuda --precision fp16\n"},
    {"run", FOR_RUN, cli_run, 0, 0, "-m MODEL --input FILE.npy --output-dir DIR",
     "Run the network alone, from tensors to tensors",
     "There is no preprocessing, decode or NMS. The batch and size are the input's. A Darknet "
     "model\n"
     "gives the NCHW input of each head, or its last layer.\n\n"
     "  besra run -m yolov4.cfg --input x.npy --output-dir out/ --output layer104\n"},
    {"nms", FOR_NMS, cli_nms, 2, 2, "BOXES.npy SCORES.npy",
     "Run NMS alone, on boxes and scores from anywhere",
     "Boxes are [B,N,4] corners and scores [B,N,C]; every class of a box competes. Prints one "
     "JSON\n"
     "line for each image.\n\n"
     "  besra nms boxes.npy scores.npy --conf 0.05 --iou 0.5 --max-det 100\n"},
    {"bench", FOR_BENCH, cli_bench, 0, 0, "-m MODEL", "Time a model, from pixels to final boxes",
     "Frames are RGB, of the network's size, and already on the device.\n\n"
     "  besra bench -m yolov4.cfg --batch 32\n"
     "  besra bench -m yolov7.cfg --random-weights --profile\n"},
    {"inspect", FOR_INSPECT, cli_inspect, 0, 0, "-m MODEL",
     "Show what a model is, and how it will be run",
     "It works without the weights too.\n\n  besra inspect -m yolov4.cfg --size 608x352 "
     "--layers\n"},
    {"doctor", FOR_DOCTOR, cli_doctor, 0, 0, "", "List the devices, and test each one",
     "Each device runs a small detector whose answer is known, in each of its precisions.\n"},
    {"models", FOR_MODELS, cli_models, 0, 0, "", "List the models that -m knows by name",
     "Each is downloaded on first use, into $BESRA_CACHE or ~/.cache/besra.\n\n"
     "  besra models --download hf:facebook/detr-resnet-50\n"},
    {0},
};

static void print_overview(FILE *to) {
    fputs("Besra runs object detectors from their stock model files.\n\nusage: besra COMMAND "
          "[OPTION]...\n\n",
          to);
    for (const command *c = commands; c->name; c++) fprintf(to, "  %-9s%s\n", c->name, c->summary);
    fputs(
        "\nStart with:  besra detect photo.jpg --save out/\n"
        "`besra COMMAND --help` has its options and examples, and `besra --version` the version.\n"
        "Exit status: 0 all done; 1 a model, input or device failed; 2 wrong usage.\n",
        to);
}

static int run_command(const command *c, const cli_options *options) {
    if (options->help) {
        printf("%s.\n\nusage: besra %s %s [OPTION]...\n\n%s\nOptions:\n", c->summary, c->name,
               c->usage, c->details);
        cli_print_options(c->bit);
        return EXIT_DONE;
    }
    size_t count = options->arguments.count;
    if (count > c->most_arguments)
        return cli_say(EXIT_USAGE, "did not expect `%s`; usage: besra %s %s",
                       options->arguments.items[c->most_arguments], c->name, c->usage);
    if (count < c->least_arguments)
        return cli_say(EXIT_USAGE, "an input file is missing; usage: besra %s %s", c->name,
                       c->usage);
    if (options->precision == PRECISION_INT8)
        return cli_say(EXIT_FAILED, "int8 is not supported; use fp16 or fp32");
    return c->run(options);
}

static int dispatch(int count, char **words) {
    if (count < 2) return print_overview(stderr), EXIT_USAGE;
    if (!strcmp(words[1], "--help") || !strcmp(words[1], "-h") || !strcmp(words[1], "help"))
        return print_overview(stdout), EXIT_DONE;
    if (!strcmp(words[1], "--version")) return printf("besra %s\n", besra_version()), EXIT_DONE;
    for (const command *c = commands; c->name; c++) {
        if (strcmp(c->name, words[1]) != 0) continue;
        cli_options options;
        int status = cli_parse(c->bit, count - 2, words + 2, &options);
        if (status == EXIT_DONE) status = run_command(c, &options);
        cli_options_free(&options);
        return status;
    }
    return cli_say(EXIT_USAGE, "there is no command `%s`; `besra --help` lists them", words[1]);
}

int main(int count, char **words) {
    signal(SIGXFSZ, SIG_IGN); /* A file size limit is then an error, as a full disk is. */
    int status = dispatch(count, words);
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_say(EXIT_FAILED, "the results could not be written: %s", strerror(errno));
    return status;
}
