/* besra calibrate */
#include <math.h>

#include "cli/load.h"
#include "cli/output/guard.h"
#include "media/image.h"

enum { USUAL_MOST_PICTURES = 500 };
#define KEPT_BYTES ((size_t)1 << 30)

typedef struct {
    char *path;
    media_image image;
} picture;

typedef struct {
    cli_inputs inputs;
    cli_guard guard;
    cli_detector detector;
    picture *pictures;
    size_t count, kept_bytes;
    media_image *passing; /* The last one read, if there was no room to keep it. */
} calibration_job;

static besra_status read_frame(void *context, size_t index, besra_frame *frame,
                               besra_error *error) {
    calibration_job *job = context;
    media_image *image = &job->pictures[index].image;
    if (job->passing) media_image_free(job->passing);
    job->passing = NULL;
    if (!image->pixels) {
        if (!media_image_read(job->pictures[index].path, image, error)) return BESRA_ERR_MALFORMED;
        size_t size = (size_t)image->width * image->height * 3;
        if (job->kept_bytes + size > KEPT_BYTES)
            job->passing = image;
        else
            job->kept_bytes += size;
    }
    *frame = media_image_frame(image);
    return BESRA_OK;
}

static void show_progress(void *context, const char *stage, size_t done, size_t total) {
    (void)context;
    cli_show_progress((double)done / (double)total, "%s", stage);
}

static int list_pictures(calibration_job *job, const cli_options *options) {
    cli_inputs_add(&job->inputs, options->images);
    size_t all = job->inputs.of_kind[INPUT_PICTURE], seen = 0;
    size_t wanted =
        CLI_MIN(all, options->max_images ? (size_t)options->max_images : USUAL_MOST_PICTURES);
    int status = EXIT_DONE;
    cli_input_cursor cursor = {0};
    for (cli_input input; cli_inputs_next(&job->inputs, &cursor, &input);) {
        if (input.kind == INPUT_FAULT)
            status = cli_say(EXIT_FAILED, "%s: %s", input.path, input.fault);
        if (input.kind == INPUT_PICTURE && seen++ * wanted >= job->count * all &&
            job->count < wanted)
            CLI_PUSH(job->pictures, job->count, (picture){cli_format("%s", input.path)});
    }
    free(cursor.path.data);
    return status;
}

static void report(const cli_options *options, const besra_calibration_info *info, size_t count) {
    if (options->json) {
        printf("{\"agreement\":%.6f,\"int8_share\":%.6f,\"layers\":%u,\"int8_layers\":%u,"
               "\"images\":%zu,\"held_out\":%u,\"objects\":%u}\n",
               info->agreement, info->int8_share, info->layer_count, info->int8_layer_count, count,
               info->held_out_count, info->object_count);
        return;
    }
    printf("pictures   %zu, of which %u were held out, with %u objects\n", count,
           info->held_out_count, info->object_count);
    printf("agreement  %.3f with FP32 on those\n", info->agreement);
    printf("in INT8    %.1f%% of the multiplies; %u of the %u layers that can be\n",
           100 * info->int8_share, info->int8_layer_count, info->layer_count);
    printf("use it as  --precision int8 --calibration %s\n", options->output);
}

static int calibrate(calibration_job *job, const cli_options *options) {
    if (!options->images || !options->output)
        return cli_say(EXIT_USAGE,
                       "%s is missing; usage: besra calibrate -m MODEL --images DIR -o FILE",
                       options->images ? "-o" : "--images");
    CLI_TRY(list_pictures(job, options));
    job->guard = (cli_guard){options, &job->inputs};
    CLI_TRY(cli_prepare_output(&job->guard, "--output", options->output));
    CLI_TRY(cli_load_model(options, &job->detector));
    besra_error error;
    if (strcmp(options->device, "auto") == 0 && besra_cuda_check(&error) != BESRA_OK)
        cli_say(EXIT_DONE, "using the CPU, because %s", error.message);
    besra_calibrate_options asked;
    besra_calibrate_options_init(&asked, sizeof asked);
    asked.width = options->size.width, asked.height = options->size.height;
    asked.threads = (uint32_t)options->threads;
    if (!isnan(options->agreement)) asked.least_agreement = options->agreement;
    asked.frame_count = job->count;
    asked.read_frame = read_frame, asked.show_progress = show_progress, asked.context = job;
    besra_calibration_info info;
    besra_status status = besra_calibrate(job->detector.model, options->device, &asked,
                                          options->output, &info, sizeof info, &error);
    cli_hide_progress();
    CLI_TRY(cli_check(status, &error));
    report(options, &info, job->count);
    return EXIT_DONE;
}

int cli_calibrate(const cli_options *options) {
    calibration_job job = {0};
    int status = calibrate(&job, options);
    for (size_t i = 0; i < job.count; i++)
        free(job.pictures[i].path), media_image_free(&job.pictures[i].image);
    free(job.pictures);
    cli_close_detector(&job.detector), cli_guard_free(&job.guard), cli_inputs_free(&job.inputs);
    return status;
}
