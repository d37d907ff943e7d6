#include "cli/load.h"

#include <besra/kit/hub.h>
#include <besra/kit/pipeline.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/models.h"

int cli_check(besra_status status, const besra_error *error) {
    return status == BESRA_OK ? EXIT_DONE : cli_relay(EXIT_FAILED, error->message);
}

const char *cli_precision_name(besra_precision precision) {
    if (precision == BESRA_PRECISION_INT8) return "int8";
    if (precision == BESRA_PRECISION_BF16) return "bf16";
    return precision == BESRA_PRECISION_FP16 ? "fp16" : "fp32";
}

static const float *numbers(const cli_numbers *list) { return list->count ? list->values : NULL; }

besra_model_options cli_model_options(const cli_options *options) {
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
    loading.crop_fraction = numbers(&options->crop_fraction);
    loading.interpolation = options->interpolation;
    loading.settings_path = options->settings;
    loading.width = options->size.width;
    loading.height = options->size.height;
    loading.task = options->task;
    loading.camera = numbers(&options->camera);
    loading.min_face = numbers(&options->min_face);
    loading.head = options->head;
    loading.priors_path = options->priors;
    loading.variances = numbers(&options->variances);
    loading.anchors = numbers(&options->anchors);
    loading.anchor_count = options->anchors.count / 2;
    return loading;
}

static int load_and_warn(const char *name, const besra_model_options *loading,
                         besra_model **model) {
    besra_error error;
    char *path = cli_find_model(name);
    if (!path) return EXIT_FAILED;
    besra_status status = besra_model_load(path, loading, model, &error);
    free(path);
    if (status == BESRA_ERR_ARGUMENT) return cli_relay(EXIT_USAGE, error.message);
    CLI_TRY(cli_check(status, &error));
    besra_model_info info;
    besra_model_get_info(*model, &info, sizeof info);
    for (const char *line = info.warnings; line && *line;) {
        size_t length = strcspn(line, "\n");
        char warning[sizeof error.message];
        snprintf(warning, sizeof warning, "warning: %.*s", (int)length, line);
        cli_relay(EXIT_DONE, warning);
        line += length + (line[length] == '\n');
    }
    return EXIT_DONE;
}

int cli_load_model(const cli_options *options, cli_detector *detector) {
    if (!options->model)
        return cli_say(EXIT_USAGE, "the model is missing; name it with -m, as in -m yolov4.cfg");
    if (options->second_classes && !options->second_model)
        return cli_say(EXIT_USAGE, "--second-classes was given without --second-model");
    besra_model_options loading = cli_model_options(options);
    CLI_TRY(load_and_warn(options->model, &loading, &detector->model));
    besra_model_get_info(detector->model, &detector->model_info, sizeof detector->model_info);
    if (!options->second_model) return EXIT_DONE;
    return load_and_warn(options->second_model, NULL, &detector->second_model);
}

besra_picture_options cli_picture_options(const cli_options *options) {
    besra_picture_options picture;
    besra_picture_options_init(&picture, sizeof picture);
    picture.sample_range = options->sample_range;
    return picture;
}

/* Splits at commas, in place, and drops the spaces around each word. */
static size_t split_words(char *list, const char **words) {
    size_t count = 0;
    for (char *word; (word = strsep(&list, ","));) {
        word += strspn(word, " ");
        for (char *end = word + strlen(word); end > word && end[-1] == ' ';) *--end = '\0';
        words[count++] = word;
    }
    return count;
}

int cli_find_classes(const char *classes, const besra_model *model, const besra_names *names,
                     uint32_t class_count, int32_t **ids, size_t *id_count) {
    *ids = NULL;
    *id_count = 0;
    if (!classes || !class_count) return EXIT_DONE;
    char *list = strdup(classes);
    const char **words = calloc(strlen(classes) + 1, sizeof *words);
    *ids = calloc(class_count, sizeof **ids);
    besra_error error;
    int status = EXIT_DONE;
    if (!list || !words || !*ids)
        status = cli_say(EXIT_FAILED, "out of memory");
    else if (besra_classes_find(model, names, class_count, words, split_words(list, words), *ids,
                                id_count, &error) != BESRA_OK)
        status = cli_relay(EXIT_USAGE, error.message);
    free(words);
    free(list);
    return status;
}

static int prepare_detect_options(const cli_options *options, const cli_detector *detector,
                                  cli_setup *setup) {
    besra_detect_options *detect = &setup->detect;
    besra_detect_options_init(detect, sizeof *detect);
    if (!isnan(options->conf)) detect->score_threshold = options->conf;
    if (!isnan(options->iou)) detect->iou_threshold = options->iou;
    if (options->max_det >= 0) detect->max_detections = (uint32_t)options->max_det;
    detect->agnostic = options->agnostic;
    detect->skip_nms = options->no_nms;
    uint32_t class_count = detector->model_info.class_count;
    if (!class_count && detector->model_info.head) class_count = UINT16_MAX; /* It does not tell. */
    CLI_TRY(cli_find_classes(options->classes, detector->model, NULL, class_count,
                             &setup->class_ids, &detect->class_count));
    detect->classes = setup->class_ids;
    CLI_TRY(cli_find_classes(options->second_classes, detector->model, NULL, class_count,
                             &setup->second_class_ids, &setup->engine.second_class_count));
    setup->engine.second_classes = setup->second_class_ids;
    return EXIT_DONE;
}

int cli_setup_prepare(const cli_options *options, const cli_detector *detector, cli_setup *setup) {
    *setup = (cli_setup){.is_quiet = options->quiet};
    besra_engine_options *engine = &setup->engine;
    besra_engine_options_init(engine, sizeof *engine);
    engine->batch = (uint32_t)options->batch;
    engine->input_shapes = detector->shapes;
    engine->input_shape_count = detector->shapes ? options->inputs.count : 0;
    engine->width = options->size.width;
    engine->height = options->size.height;
    engine->precision = options->precision;
    engine->threads = (uint32_t)options->threads;
    engine->calibration_path = options->calibration;
    engine->tile_width = options->tiles.width;
    engine->tile_height = options->tiles.height;
    engine->second_model = detector->second_model;
    engine->outputs = options->outputs.items;
    engine->output_count = (uint32_t)options->outputs.count;
    if (options->tune) {
        besra_error error;
        CLI_TRY(cli_check(besra_hub_tuning_folder(&setup->tuning_folder, &error), &error));
        engine->tuning_folder = setup->tuning_folder;
    }
    return prepare_detect_options(options, detector, setup);
}

void cli_setup_free(cli_setup *setup) {
    free(setup->tuning_folder);
    free(setup->class_ids);
    free(setup->second_class_ids);
}

void cli_tell_of_fallback(const char *reason) {
    if (besra_cuda_is_expected()) cli_say(EXIT_DONE, "using the CPU, because %s", reason);
}

void cli_tell_of_engine(const cli_setup *setup, const besra_engine_info *info) {
    bool wants_int8 = setup->engine.precision == BESRA_PRECISION_INT8;
    if (info->fallback && !setup->is_quiet) cli_tell_of_fallback(info->fallback);
    if (wants_int8 && !info->int8_flops)
        cli_say(EXIT_DONE,
                "no layer is in int8, because %s is faster for this model, size and batch",
                strcmp(info->device, "cpu") == 0 ? "fp32" : "fp16");
    if (info->timed_layer_count)
        cli_say(EXIT_DONE, "tuned %d layers; the outcome is kept in %s",
                (int)info->timed_layer_count, setup->tuning_folder);
}

static besra_status create_engine(const cli_options *options, const cli_setup *setup, bool detects,
                                  cli_detector *detector, besra_error *error) {
    besra_status status = besra_engine_create(detector->model, options->device, &setup->engine,
                                              &detector->engine, error);
    if (status != BESRA_OK) return status;
    besra_engine_get_info(detector->engine, &detector->info, sizeof detector->info);
    cli_tell_of_engine(setup, &detector->info);
    if (!detects) return BESRA_OK;
    status = besra_engine_set_detect_options(detector->engine, &setup->detect, error);
    return status == BESRA_OK ? besra_results_create(&detector->results, error) : status;
}

static int open_engine(const cli_options *options, uint32_t in_flight, bool detects,
                       cli_detector *detector) {
    cli_setup setup;
    besra_error error;
    int status = cli_setup_prepare(options, detector, &setup);
    setup.engine.in_flight = in_flight;
    if (status == EXIT_DONE)
        status = cli_check(create_engine(options, &setup, detects, detector, &error), &error);
    cli_setup_free(&setup);
    return status;
}

int cli_create_engine(const cli_options *options, uint32_t in_flight, cli_detector *detector) {
    return open_engine(options, in_flight, false, detector);
}

int cli_open_detector(const cli_options *options, uint32_t in_flight, cli_detector *detector) {
    if (!detector->model) CLI_TRY(cli_load_model(options, detector));
    return open_engine(options, in_flight, true, detector);
}

void cli_close_detector(cli_detector *detector) {
    free(detector->shapes);
    besra_results_destroy(detector->results);
    besra_engine_destroy(detector->engine);
    besra_model_destroy(detector->model);
    besra_model_destroy(detector->second_model);
    *detector = (cli_detector){0};
}

besra_jpeg_decoder cli_jpeg_decoder(const cli_options *options) {
    int choice = options->jpeg_decoder ? options->jpeg_decoder - 1 : 0; /* They count from 1. */
    return BESRA_JPEG_DECODER_AUTO + choice;
}
