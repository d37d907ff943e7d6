/* besra calibrate */
#include <besra/kit/calibrate.h>
#include <math.h>
#include <string.h>

#include "cli/json.h"
#include "cli/load.h"

static void show_progress(void *context, const char *stage, size_t done, size_t total) {
    (void)context;
    cli_show_progress((double)done / (double)total, "%s", stage);
}

static int report(const cli_options *options, const besra_calibration_info *info) {
    if (options->json)
        return cli_print_json(
            json_pack("{sf sf si si sI si si}", "agreement", info->agreement, "int8_share",
                      info->int8_share, "layers", (int)info->layer_count, "int8_layers",
                      (int)info->int8_layer_count, "images", (json_int_t)info->frame_count,
                      "held_out", (int)info->held_out_count, "objects", (int)info->object_count));
    cli_print("pictures   %zu, of which %u were held out", info->frame_count, info->held_out_count);
    if (info->object_count) cli_print(", with %u objects", info->object_count);
    putchar('\n');
    cli_print("agreement  %.3f with FP32 on those\n", info->agreement);
    cli_print("in INT8    %.1f%% of the multiplies; %u of the %u layers that can be\n",
              100 * info->int8_share, info->int8_layer_count, info->layer_count);
    cli_print("use it as  --precision int8 --calibration %s\n", options->output);
    return EXIT_DONE;
}

static int calibrate(const cli_options *options, const besra_model *model) {
    besra_error error;
    if (strcmp(options->device, "auto") == 0 && besra_cuda_check(&error) != BESRA_OK)
        cli_tell_of_fallback(error.message);
    besra_calibrate_options method;
    besra_calibrate_options_init(&method, sizeof method);
    method.width = options->size.width;
    method.height = options->size.height;
    method.threads = (uint32_t)options->threads;
    if (!isnan(options->agreement)) method.least_agreement = options->agreement;
    besra_picture_options picture = cli_picture_options(options);
    besra_observer observer = {.progress = show_progress};
    besra_calibrate_files_options job;
    besra_calibrate_files_options_init(&job, sizeof job);
    if (options->max_images) job.max_pictures = (uint32_t)options->max_images;
    job.images = options->images;
    job.output = options->output;
    job.device = options->device;
    job.calibrate = &method;
    job.picture = &picture;
    job.observer = &observer;
    job.overwrite = options->overwrite;
    besra_calibration_info info;
    besra_status status = besra_calibrate_files(model, &job, &info, sizeof info, &error);
    cli_hide_progress();
    CLI_TRY(cli_check(status, &error));
    return report(options, &info);
}

int cli_calibrate(const cli_options *options) {
    if (!options->images || !options->output)
        return cli_say(EXIT_USAGE,
                       "%s is missing; usage: besra calibrate -m MODEL --images DIR -o FILE",
                       options->images ? "-o" : "--images");
    cli_detector detector = {0};
    int status = cli_load_model(options, &detector);
    if (status == EXIT_DONE) status = calibrate(options, detector.model);
    cli_close_detector(&detector);
    return status;
}
