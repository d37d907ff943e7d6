/* Reading, decoding, detecting and writing, side by side and in bounded memory. */
#ifndef CLI_PIPELINE_PIPELINE_H
#define CLI_PIPELINE_PIPELINE_H

#include "cli/input/inputs.h"
#include "cli/load.h"
#include "cli/report.h"
#include "media/gpu_jpeg.h"

/* A picture, a frame of a video, or a video's end. */
typedef struct {
    cli_report report;
    const char *name;                    /* For its outputs, as in cli_input; empty for a fault. */
    char *failure;                       /* A whole message, in place of detections. */
    size_t input;                        /* Tells the inputs apart. */
    bool is_first;                       /* Of its input. */
    bool is_last;                        /* A picture, or a video's end, which has no frame. */
    double rate, duration, pixel_aspect; /* Of its video. */
    media_image image; /* If the consumer asked for pixels. It may draw on them. */
} cli_item;

static inline bool cli_item_has_results(const cli_item *item) {
    return !item->failure && !(item->is_last && item->report.is_video);
}

typedef struct {
    /* Gets each item in turn, on one thread. To end the job, it calls cli_stop. */
    void (*take)(void *context, const cli_item *item);
    void (*catch_up)(void *context); /* No more is ready just now. May be NULL. */
    void *context;
    bool needs_pixels;
    size_t inputs_to_skip;
} cli_consumer;

/* One of the devices that share the work. */
typedef struct {
    cli_detector detector;    /* Only the first owns the model. */
    media_gpu_jpeg *gpu_jpeg; /* Slow to close, so it is left to the end of the process. */
} cli_device;

/* Start from zeros, add the inputs, and close it whether the rest fails or not. */
typedef struct {
    const cli_options *options;
    cli_inputs inputs;
    cli_device *devices; /* Their engines have the same batch. */
    size_t device_count;
} cli_pipeline;

/* Opens the detectors and the JPEG decoders, as suits the inputs where the options do not say. */
int cli_pipeline_open(cli_pipeline *pipeline, const cli_options *options);
/* Prints failures, progress and a summary. Returns an exit status. */
int cli_pipeline_run(const cli_pipeline *pipeline, const cli_consumer *consumer);
void cli_pipeline_close(cli_pipeline *pipeline);

/* How many threads decode on the CPU. */
size_t cli_count_decoders(const cli_options *options);

#endif
