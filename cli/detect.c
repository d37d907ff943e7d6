/* besra detect */
#include <stdlib.h>

#include "cli/load.h"
#include "cli/save.h"
#include "hub/hub.h"

typedef struct {
    const char *source;
    media_image image; /* Without pixels if it could not be read. */
    besra_error error;
} picture;

typedef struct {
    const cli_options *options;
    cli_detector detector;
    cli_saver saver;
    picture *pictures;
    besra_frame *frames;
    int status;
} detection_job;

static void report_failure(detection_job *job, const char *source, const char *message) {
    cli_print_failure(job->options->format, source, message);
    job->status = EXIT_FAILED;
}

static void report_frame(detection_job *job, const picture *input, size_t frame,
                         const besra_error *batch_error) {
    const besra_results *results = job->detector.results;
    if (frame >= besra_results_frame_count(results) ||
        besra_results_status(results, frame) != BESRA_OK) {
        char message[2 * sizeof batch_error->message];
        snprintf(message, sizeof message, "%s: %s", input->source, batch_error->message);
        report_failure(job, input->source, message);
        return;
    }
    cli_classes classes = {.model = job->detector.model};
    cli_report report = {.source = input->source,
                         .width = input->image.width,
                         .height = input->image.height,
                         .truncated = besra_results_truncated(results, frame)};
    report.detections = besra_results_detections(results, frame, &report.count);
    cli_print_report(job->options->format, &classes, &report);
    if (job->options->save &&
        cli_saver_write(&job->saver, &input->image, &classes, &report) != EXIT_DONE)
        job->status = EXIT_FAILED;
}

static void detect_batch(detection_job *job, const char *const *sources, size_t count) {
    size_t frames = 0;
    for (size_t i = 0; i < count; i++) {
        picture *input = &job->pictures[i];
        input->source = sources[i];
        if (media_image_read(sources[i], &input->image, &input->error))
            job->frames[frames++] = media_image_frame(&input->image);
    }
    besra_error error = {""};
    /* The results say which frames failed. */
    if (frames)
        besra_engine_detect(job->detector.engine, job->frames, frames, job->detector.results,
                            &error);
    for (size_t i = 0, frame = 0; i < count; i++) {
        picture *input = &job->pictures[i];
        if (input->image.pixels)
            report_frame(job, input, frame++, &error);
        else
            report_failure(job, input->source, input->error.message);
        media_image_free(&input->image);
    }
}

static int detect_all(detection_job *job) {
    const cli_list *sources = &job->options->arguments;
    CLI_TRY(cli_open_detector(job->options, 1, &job->detector));
    if (job->options->random_weights)
        cli_say(EXIT_DONE, "warning: with --random-weights, the boxes mean nothing");
    if (job->options->save) CLI_TRY(cli_saver_open(&job->saver, job->options->save, sources));
    size_t batch = job->detector.info.batch;
    job->pictures = calloc(batch, sizeof *job->pictures);
    job->frames = calloc(batch, sizeof *job->frames);
    if (!job->pictures || !job->frames) return cli_say(EXIT_FAILED, "out of memory");
    for (size_t done = 0; done < sources->count && !ferror(stdout); done += batch)
        detect_batch(job, sources->items + done,
                     sources->count - done < batch ? sources->count - done : batch);
    return job->status;
}

int cli_detect(const cli_options *options) {
    cli_options own = *options;
    if (!own.model) own.model = HUB_DEFAULT_MODEL;
    detection_job job = {.options = &own};
    int status = detect_all(&job);
    free(job.pictures);
    free(job.frames);
    cli_saver_close(&job.saver);
    cli_close_detector(&job.detector);
    return status;
}
