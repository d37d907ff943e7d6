/* The command line. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <besra/besra.h>
#include <stdbool.h>
#include <stdio.h>

#include "cli/terminal.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

/* The commands, as bits. */
enum {
    FOR_DETECT = 1,
    FOR_RUN = 2,
    FOR_NMS = 4,
    FOR_BENCH = 8,
    FOR_INSPECT = 16,
    FOR_DOCTOR = 32,
    FOR_MODELS = 64,
};

enum { FORMAT_TEXT = 1, FORMAT_JSONL };
enum { PRECISION_INT8 = BESRA_PRECISION_FP16 + 1 };

typedef struct {
    const char **items;
    size_t count;
} cli_list;

typedef struct {
    float values[128];
    uint32_t count;
} cli_numbers;

typedef struct {
    uint32_t width, height;
} cli_size;

/* Not given: NaN for conf and iou, -1 for max_det and the top_k's, otherwise zero. */
typedef struct {
    cli_list arguments, inputs, outputs;
    const char *model, *weights, *names, *device, *classes, *save, *output_dir;
    const char *head, *priors, *settings, *download;
    int precision, resize, channels, format, preset;
    int threads, batch, max_det, top_k, top_k_per_class, runs;
    float conf, iou;
    cli_size size;
    cli_numbers mean, std, pad, variances, anchors;
    bool agnostic, no_nms, json, bench, with_transfers, random_weights, profile, layers, operators,
        help;
} cli_options;

/* Prints what is wrong, and returns an exit status. Free the options either way. */
int cli_parse(int command, int count, char **words, cli_options *options);
void cli_options_free(cli_options *options);
void cli_print_options(int command);

int cli_detect(const cli_options *options);
int cli_run(const cli_options *options);
int cli_nms(const cli_options *options);
int cli_bench(const cli_options *options);
int cli_inspect(const cli_options *options);
int cli_doctor(const cli_options *options);
int cli_models(const cli_options *options);

#endif
