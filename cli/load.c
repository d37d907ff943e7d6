#include "cli/load.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/classes.h"
#include "cli/models.h"
#include "hub/hub.h"

int cli_check(besra_status status, const besra_error *error) {
    return status == BESRA_OK ? EXIT_DONE : cli_relay(EXIT_FAILED, error->message);
}

const char *cli_precision_name(besra_precision precision) {
    return precision == BESRA_PRECISION_INT8   ? "int8"
           : precision == BESRA_PRECISION_FP16 ? "fp16"
                                               : "fp32";
}

static const float *numbers(const cli_numbers *list) { return list->count ? list->values : NULL; }

int cli_load_model(const cli_options *options, cli_detector *detector) {
    if (!options->model)
        return cli_say(EXIT_USAGE, "the model is missing; name it with -m, as in -m yolov4.cfg");
    besra_model_options loading;
    besra_model_options_init(&loading, sizeof loading);
    loading.weights_path = options->weights;
    loading.random_weights = options->random_weights;
    loading.names_path = options->names;
    loading.resize = options->resize;
    loading.channel_order = options->channels;
    loading.mean = numbers(&options->mean);
    loading.std = numbers(&options->std);
    loading.pad_value = numbers(&options->pad);
    loading.settings_path = options->settings;
    loading.width = options->size.width;
    loading.height = options->size.height;
    loading.head = options->head;
    loading.priors_path = options->priors;
    loading.variances = numbers(&options->variances);
    loading.anchors = numbers(&options->anchors);
    loading.anchor_count = options->anchors.count / 2;
    besra_error error;
    char *path = cli_find_model(options->model);
    if (!path) return EXIT_FAILED;
    besra_status status = besra_model_load(path, &loading, &detector->model, &error);
    free(path);
    if (status == BESRA_ERR_ARGUMENT) return cli_relay(EXIT_USAGE, error.message);
    CLI_TRY(cli_check(status, &error));
    besra_model_get_info(detector->model, &detector->model_info, sizeof detector->model_info);
    for (const char *line = detector->model_info.warnings; line && *line;) {
        size_t length = strcspn(line, "\n");
        char warning[sizeof error.message];
        snprintf(warning, sizeof warning, "warning: %.*s", (int)length, line);
        cli_relay(EXIT_DONE, warning);
        line += length + (line[length] == '\n');
    }
    return EXIT_DONE;
}

/* It is meant for a GPU, and may be more than the model or the memory allows. */
static bool try_preferred_batch(const cli_options *options, besra_engine_options creating,
                                cli_detector *detector) {
    const char *device = strcmp(options->device, "auto") == 0 ? "cuda" : options->device;
    creating.batch = detector->preferred_batch;
    if (creating.batch > 1 && detector->model_info.short_side &&
        besra_cuda_check(NULL) == BESRA_OK) {
        cli_say(EXIT_DONE,
                "this model is compiled anew for each shape of picture; with --size %ux%u it takes "
                "batches, and is much faster",
                detector->model_info.width, detector->model_info.height);
        return false;
    }
    return creating.batch > 1 && besra_engine_create(detector->model, device, &creating,
                                                     &detector->engine, NULL) == BESRA_OK;
}

static int create_engine(const cli_options *options, uint32_t in_flight, const char *tuning_folder,
                         cli_detector *detector) {
    besra_engine_options creating;
    besra_engine_options_init(&creating, sizeof creating);
    creating.batch = (uint32_t)options->batch;
    creating.input_shapes = detector->shapes;
    creating.input_shape_count = detector->shapes ? options->inputs.count : 0;
    creating.width = options->size.width;
    creating.height = options->size.height;
    creating.precision = options->precision;
    creating.threads = (uint32_t)options->threads;
    creating.in_flight = in_flight;
    creating.tuning_folder = tuning_folder;
    creating.calibration_path = detector->calibration = options->calibration;
    creating.outputs = options->outputs.items;
    creating.output_count = (uint32_t)options->outputs.count;
    besra_error error;
    if (options->batch || !try_preferred_batch(options, creating, detector))
        CLI_TRY(cli_check(besra_engine_create(detector->model, options->device, &creating,
                                              &detector->engine, &error),
                          &error));
    besra_engine_get_info(detector->engine, &detector->info, sizeof detector->info);
    if (detector->info.fallback)
        cli_say(EXIT_DONE, "using the CPU, because %s", detector->info.fallback);
    if (options->precision == BESRA_PRECISION_INT8 && strcmp(detector->info.device, "cpu") == 0)
        cli_say(EXIT_DONE, "int8 on the CPU is a check of its accuracy, not a speed-up");
    else if (options->precision == BESRA_PRECISION_INT8 && !detector->info.int8_flops)
        cli_say(EXIT_DONE, "no layer is in int8, because fp16 is faster at this size and batch");
    return EXIT_DONE;
}

int cli_create_engine(const cli_options *options, uint32_t in_flight, cli_detector *detector) {
    if (!options->tune) return create_engine(options, in_flight, NULL, detector);
    besra_error error;
    char *folder = hub_tuning_folder(&error);
    int status = folder ? cli_make_directory(folder) : cli_say(EXIT_FAILED, "%s", error.message);
    if (status == EXIT_DONE) status = create_engine(options, in_flight, folder, detector);
    if (status == EXIT_DONE && detector->info.timed_layer_count)
        cli_say(EXIT_DONE, "tuned %d layers; the outcome is kept in %s",
                (int)detector->info.timed_layer_count, folder);
    free(folder);
    return status;
}

int cli_open_detector(const cli_options *options, uint32_t in_flight, cli_detector *detector) {
    if (!detector->model) CLI_TRY(cli_load_model(options, detector));
    besra_detect_options detecting;
    besra_detect_options_init(&detecting, sizeof detecting);
    if (!isnan(options->conf)) detecting.score_threshold = options->conf;
    if (!isnan(options->iou)) detecting.iou_threshold = options->iou;
    if (options->max_det >= 0) detecting.max_detections = (uint32_t)options->max_det;
    detecting.agnostic = options->agnostic;
    detecting.skip_nms = options->no_nms;
    int32_t *classes = NULL;
    besra_error error;
    cli_classes known = {.model = detector->model, .count = detector->model_info.class_count};
    if (!known.count && detector->model_info.head) known.count = UINT16_MAX; /* It does not tell. */
    int status = cli_choose_classes(&known, options->classes, &classes, &detecting.class_count);
    detecting.classes = classes;
    if (status == EXIT_DONE) status = cli_create_engine(options, in_flight, detector);
    if (status == EXIT_DONE)
        status = cli_check(besra_engine_set_detect_options(detector->engine, &detecting, &error),
                           &error);
    free(classes);
    return status != EXIT_DONE
               ? status
               : cli_check(besra_results_create(&detector->results, &error), &error);
}

void cli_close_detector(cli_detector *detector) {
    free(detector->shapes);
    besra_results_destroy(detector->results);
    besra_engine_destroy(detector->engine);
    besra_model_destroy(detector->model);
    *detector = (cli_detector){0};
}
