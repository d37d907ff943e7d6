/* The options of every command: their table, and their values once parsed. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <besra/besra.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* The commands, as bits. */
enum {
    FOR_DETECT = 1,
    FOR_RUN = 2,
    FOR_NMS = 4,
    FOR_BENCH = 8,
    FOR_INSPECT = 16,
    FOR_DOCTOR = 32,
    FOR_MODELS = 64,
    FOR_EVAL = 128,
    FOR_COMPARE = 256,
    FOR_COMPLETIONS = 512,
    FOR_CALIBRATE = 1024,
    FOR_PROBE = 2048,
    FOR_MANUAL = 4096,
    FOR_TRACK = 8192,
    FOR_SERVE = 16384,
};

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

/* Not given: NaN for the floats, -1 for max_det, port and the top_k's, otherwise zero. A choice
 * counts from 1, in the order of the help. */
typedef struct {
    cli_list arguments;

    /* Common */
    const char *model, *device, *classes, *save, *output;
    cli_list models;
    float conf;
    int format;
    bool json, quiet, overwrite, help;

    /* Evaluating, comparing, calibrating and probing */
    const char *data, *split, *images, *labels, *ignore_label, *results, *report;
    const char *reference_model, *reference_device;
    int reference_precision, max_images;
    float tolerance, agreement;
    bool write;

    /* Tensors, timing and inspecting */
    cli_list inputs, outputs;
    const char *output_dir, *download;
    int preset, top_k, top_k_per_class, runs;
    bool bench, with_transfers, profile, layers, operators;

    /* Selecting detections */
    float iou;
    int max_det;
    bool agnostic, no_nms;
    cli_size tiles;
    const char *second_model, *second_classes;
    cli_numbers min_face;

    /* Saving and drawing */
    const char *save_labels, *save_crops, *save_maps, *save_dataset, *background, *blur;
    int dataset_format, line_width, draw_labels;
    bool resume, no_draw;

    /* Tracking and counting */
    bool track, camera_motion;
    cli_list lines, zones;
    const char *places_file;
    int anchor;
    float fps, lost_seconds;

    /* Pictures and video */
    cli_numbers region;
    int every, max_frames, video_decoder, jpeg_decoder;
    float reconnect;
    const char *tls_trust, *sample_range;

    /* Serving and previewing */
    const char *preview, *host, *api_key_file, *allow_host, *tls_cert, *tls_key;
    bool no_api_key;
    int port, max_body, max_pixels, max_queue, max_connections;

    /* Speed */
    int precision, batch, threads;
    const char *calibration;
    bool tune;

    /* The model's files, and what they do not say */
    const char *weights, *names, *settings, *task, *interpolation, *head, *priors;
    bool random_weights;
    cli_size size;
    int resize, channels;
    cli_numbers mean, std, pad, crop_fraction, variances, anchors, camera;

    /* The options given that shape the results: a flag, its value or "", the next flag, ... */
    cli_list shaping;
} cli_options;

typedef enum {
    FLAG,
    TEXT,
    WORDS, /* Text with commas, to which the option adds if it is given again. */
    LIST,
    CHOICE,
    COUNT,
    POSITIVE,
    NUMBER,
    AMOUNT,
    FRACTION,
    SIZE,
    TILES,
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
} cli_option;

#define AT(field) offsetof(cli_options, field)

enum { CLI_MAX_OPTIONS = 192 };
extern const cli_option cli_option_table[]; /* By topic. It ends with a NULL name. */

void cli_print_options(int command);

typedef struct {
    const char *name, *value, *help; /* A flag has no value. */
    const char *topic;               /* For the first option of one; otherwise NULL. */
    int commands;
} cli_option_help;

/* A command's next option. Start with *place at 0; false after the last. */
bool cli_next_option(int command, size_t *place, cli_option_help *option);

int cli_detect(const cli_options *options);
int cli_eval(const cli_options *options);
int cli_compare(const cli_options *options);
int cli_calibrate(const cli_options *options);
int cli_probe(const cli_options *options);
int cli_serve(const cli_options *options);
int cli_run(const cli_options *options);
int cli_nms(const cli_options *options);
int cli_bench(const cli_options *options);
int cli_inspect(const cli_options *options);
int cli_doctor(const cli_options *options);
int cli_models(const cli_options *options);
int cli_completions(const cli_options *options);
int cli_track(const cli_options *options);
int cli_manual(const cli_options *options);

#endif
