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
    cli_list arguments, inputs, outputs;
    const char *model, *weights, *names, *device, *classes, *save, *output_dir;
    const char *task, *interpolation, *head, *priors, *settings, *download;
    const char *output, *save_labels, *save_crops, *preview, *images, *labels, *results, *report;
    const char *save_maps, *background, *blur;
    int line_width, draw_labels;
    bool no_draw;
    const char *reference_model, *reference_device, *calibration, *sample_range, *tls_trust;
    const char *data, *split, *ignore_label, *save_dataset;
    int dataset_format;
    int precision, resize, channels, format, preset, jpeg_decoder, reference_precision;
    int threads, batch, max_det, top_k, top_k_per_class, runs, max_frames, max_images;
    float conf, iou, reconnect, tolerance, agreement;
    cli_size size, tiles;
    const char *second_model, *second_classes;
    cli_numbers mean, std, pad, crop_fraction, variances, anchors, camera, min_face;
    bool agnostic, no_nms, json, bench, with_transfers, random_weights, profile, layers, operators,
        resume, overwrite, quiet, tune, write, help;
    cli_list lines, zones;
    const char *places_file;
    int anchor, every, video_decoder;
    float fps, lost_seconds;
    cli_numbers region;
    bool track, camera_motion;
    /* For serve, and the first five for --preview too. */
    const char *api_key_file, *allow_host, *tls_cert, *tls_key;
    bool no_api_key;
    const char *host;
    cli_list models;
    int port, max_body, max_pixels, max_queue, max_connections;
    /* The options given that shape the results: a flag, its value or "", the next flag, ... */
    cli_list shaping;
} cli_options;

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
