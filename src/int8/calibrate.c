/* besra_calibrate: runs the pictures for the survey of scales, and then for the search of layers.
 */
#include "int8/calibrate.h"

#include <besra/agreement.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/engine.h"
#include "int8/layer_search.h"
#include "int8/survey.h"
#include "passes/passes.h"

enum {
    MOST_HELD_OUT = 64,
    MOST_PROBES = 8,     /* Pictures on which each layer's harm is measured. */
    MOST_COMPARED = 300, /* Detections of a picture. */
    MOST_MAP_SIDE = 512, /* A larger map is compared at a grid of its pixels. */
    SAMPLES = 8 << 20,
    LEAST_SAMPLES = 16 << 10
};
#define SCORE_FLOOR 0.1f

/* Pictures, with what FP32 finds in them. */
typedef struct {
    size_t indices[MOST_HELD_OUT], count;
    besra_results expected[MOST_HELD_OUT];
} picture_set;

typedef struct {
    const besra_model *model;
    const char *device;
    besra_calibrate_options options;
    besra_engine_options engine_options;
    besra_error *error;
    besra_engine *engine; /* The latest. */
    besra_results results;
    char device_id[16];
    besra_survey survey;
    besra_calibration calibration;
    picture_set held_out, probes;
    besra_int8_scheme scheme; /* That is being chosen for. */
    besra_calibration_info info;
} calibration_job;

static besra_status read_frame(const calibration_job *job, size_t index, besra_frame *frame) {
    *frame = (besra_frame){.struct_size = sizeof *frame};
    besra_error error = {"read_frame failed"};
    besra_status status = job->options.read_frame(job->options.context, index, frame, &error);
    return status == BESRA_OK ? status : BESRA_FAIL(job->error, status, "%s", error.message);
}

/* `fuse` may be NULL. Its context is the job. */
static besra_status replace_engine(calibration_job *job, besra_precision precision,
                                   besra_status (*fuse)(void *, const besra_fuse_request *,
                                                        besra_error *)) {
    besra_engine_spec spec = {.model = job->model,
                              .device = job->device,
                              .options = job->engine_options,
                              .fuser = {.fuse = fuse, .context = job}};
    spec.options.precision = precision;
    besra_engine *engine;
    /* The last one keeps a GPU's context alive meanwhile. */
    BESRA_TRY(besra_engine_open(&spec, &engine, job->error));
    besra_engine_close(job->engine);
    job->engine = engine;
    besra_detect_options detecting = besra_default_detect_options;
    detecting.score_threshold = SCORE_FLOOR / 2;
    detecting.max_detections = MOST_COMPARED;
    return besra_engine_configure(engine, &detecting, job->error);
}

/* FP32's maps are all kept, which at a camera's size would take gigabytes. */
static void thin_map(besra_results *results) {
    besra_frame_array *map = &results->frames->array;
    if (map->rank != 2) return;
    int64_t height = map->dims[0], width = map->dims[1];
    int64_t stride = besra_ceil_div(BESRA_MAX(height, width), MOST_MAP_SIDE);
    if (stride < 2 || !map->size) return;
    size_t element = map->size / (size_t)(height * width);
    char *values = besra_results_array(results, 0);
    map->dims[0] = besra_ceil_div(height, stride);
    map->dims[1] = besra_ceil_div(width, stride);
    map->size = 0;
    for (int64_t y = 0; y < height; y += stride)
        for (int64_t x = 0; x < width; x += stride, map->size += element)
            memmove(values + map->size, values + (size_t)(y * width + x) * element, element);
}

/* After BESRA_ERR_NUMERIC, the results hold a frame with nothing in it. */
static besra_status detect(calibration_job *job, size_t index) {
    besra_frame frame;
    BESRA_TRY(read_frame(job, index, &frame));
    besra_status status = besra_engine_enqueue(job->engine, &frame, 1, job->error);
    if (status == BESRA_OK) status = besra_engine_dequeue(job->engine, &job->results, job->error);
    if (status == BESRA_OK) thin_map(&job->results);
    if (status != BESRA_ERR_NUMERIC) return status;
    besra_results_clear(&job->results);
    BESRA_TRY(besra_results_add_frame(&job->results, (besra_frame_result){.not_finite = true},
                                      job->error));
    return status;
}

static bool is_held_out(const calibration_job *job, size_t index) {
    for (size_t i = 0; i < job->held_out.count; i++)
        if (job->held_out.indices[i] == index) return true;
    return false;
}

/* Both sets are spread over the whole list. */
static void choose_pictures(calibration_job *job) {
    size_t count = job->options.frame_count;
    size_t held = BESRA_MIN(count / BESRA_HELD_OUT_EVERY, MOST_HELD_OUT);
    job->held_out.count = held;
    job->probes.count = BESRA_MIN(count - held, MOST_PROBES);
    for (size_t i = 0; i < held; i++) job->held_out.indices[i] = count * (i + 1) / held - 1;
    for (size_t i = 0, index = 0; i < job->probes.count; i++, index++) {
        index = BESRA_MAX(index, (count - held) * i / job->probes.count);
        if (is_held_out(job, index)) index++;
        job->probes.indices[i] = index;
    }
}

static besra_status find_expected(calibration_job *job, picture_set *set) {
    for (size_t i = 0; i < set->count; i++) {
        BESRA_TRY(detect(job, set->indices[i]));
        BESRA_TRY(besra_results_take_frame(&job->results, 0, &set->expected[i], job->error));
    }
    return BESRA_OK;
}

/* A classifier or a map has an answer for every picture. */
static bool has_answers(const besra_results *results) {
    return results->frames->array.rank && results->frames->array.field != BESRA_FIELD_MASK_BITS;
}

static besra_status run_in_fp32(calibration_job *job) {
    BESRA_TRY(replace_engine(job, BESRA_PRECISION_FP32, NULL));
    const besra_network *network = besra_engine_network(job->engine);
    snprintf(job->device_id, sizeof job->device_id, "%s", network->compiler->runner->device);
    job->device = job->device_id;
    job->scheme = besra_scheme_of(&network->compiler->target);
    if (network->compiler->follows_pictures) {
        job->engine_options.width = (uint32_t)network->width;
        job->engine_options.height = (uint32_t)network->height;
        BESRA_TRY(replace_engine(job, BESRA_PRECISION_FP32, NULL));
    }
    BESRA_TRY(find_expected(job, &job->held_out));
    job->info.held_out_count = (uint32_t)job->held_out.count;
    float threshold = fmaxf(SCORE_FLOOR, job->model->head.score.value);
    for (size_t i = 0; i < job->held_out.count; i++) {
        const besra_results *results = &job->held_out.expected[i];
        const besra_detection *found = besra_results_rows(results, 0, BESRA_COLUMN_DETECTIONS);
        for (size_t j = 0; j < results->row_count; j++)
            if (found[j].score >= threshold) job->info.object_count++;
    }
    if (job->info.object_count || job->options.least_agreement == 0 ||
        has_answers(job->held_out.expected))
        return find_expected(job, &job->probes);
    return BESRA_FAIL(
        job->error, BESRA_ERR_NUMERIC,
        "%s finds no object in the %zu pictures that were held out, so its measured "
        "agreement is 0; expected %g. Calibrate on pictures like those that it will see",
        job->model->name, job->held_out.count, job->options.least_agreement);
}

static besra_status attach_survey(void *context, const besra_fuse_request *request,
                                  besra_error *error) {
    calibration_job *job = context;
    job->calibration.weights_hash = besra_weights_hash(request->graph);
    BESRA_TRY(besra_passes_fuse(request->graph, error));
    return besra_survey_attach(&job->survey, request->graph, error);
}

static besra_status survey_picture(calibration_job *job, size_t index,
                                   const besra_tensor *samples) {
    besra_engine *engine = job->engine;
    besra_frame frame;
    int not_finite;
    BESRA_TRY(read_frame(job, index, &frame));
    BESRA_TRY(besra_engine_run_frame(engine, &frame, samples, &not_finite, job->error));
    if (not_finite >= 0)
        return besra_network_not_finite(besra_engine_network(engine), "while it was calibrated",
                                        job->error);
    for (int i = 0; i < job->survey.layer_count; i++)
        besra_histogram_add(&job->survey.layers[i].input, samples[i].data,
                            samples[i].size / sizeof(float));
    return BESRA_OK;
}

static besra_status survey_inputs(calibration_job *job) {
    besra_survey *survey = &job->survey;
    size_t count = job->options.frame_count;
    survey->samples_per_picture = (int64_t)BESRA_MAX(SAMPLES / count, LEAST_SAMPLES);
    BESRA_TRY(replace_engine(job, BESRA_PRECISION_FP32, attach_survey));
    const besra_graph *graph = &besra_engine_network(job->engine)->instance.graph;
    bool has_layers = false;
    for (int i = 0; i < survey->layer_count; i++)
        has_layers |= survey->layers[i].suits[job->scheme];
    if (!has_layers || graph->input_count > 1)
        return BESRA_FAIL(job->error, BESRA_ERR_UNSUPPORTED,
                          "%s cannot be calibrated, because %s; use fp16", job->model->name,
                          has_layers
                              ? "it has more inputs than the picture"
                              : "none of its convolutions has one group and at least 16 channels");
    besra_tensor *samples = BESRA_NEW(&survey->region, besra_tensor, (size_t)survey->layer_count);
    for (int i = 0; i < survey->layer_count; i++) {
        size_t size = besra_port_size(&graph->outputs[i]);
        void *data = besra_region_alloc(&survey->region, size, 1);
        if (!samples || !data) return BESRA_OUT_OF_MEMORY(job->error);
        samples[i] = (besra_tensor){.struct_size = sizeof *samples, .data = data, .size = size};
    }
    for (size_t index = 0; index < count; index++) {
        besra_calibrate_show_progress(&job->options, "measuring the layers' inputs", index, count);
        if (!is_held_out(job, index)) BESRA_TRY(survey_picture(job, index, samples));
    }
    return besra_survey_choose_scales(survey, &job->calibration, job->error);
}

static besra_status apply_calibration(void *context, const besra_fuse_request *request,
                                      besra_error *error) {
    calibration_job *job = context;
    BESRA_TRY(besra_passes_fuse(request->graph, error));
    return besra_calibration_apply(&job->calibration, request->graph, job->scheme, false, error);
}

/* Of the calibration as it stands. A picture that overflows has no results. */
static besra_status measure(calibration_job *job, const picture_set *set, double *share) {
    BESRA_TRY(replace_engine(job, BESRA_PRECISION_INT8, apply_calibration));
    besra_agreement agreement = {0};
    for (size_t i = 0; i < set->count; i++) {
        besra_status status = detect(job, set->indices[i]);
        if (status != BESRA_OK && status != BESRA_ERR_NUMERIC) return status;
        BESRA_TRY(besra_agreement_add(&agreement, &set->expected[i], 0, &job->results, 0,
                                      SCORE_FLOOR, job->error));
    }
    *share = agreement.total > 0 ? agreement.shared / agreement.total : 0;
    return BESRA_OK;
}

static besra_status measure_held_out(void *context, double *share) {
    calibration_job *job = context;
    return measure(job, &job->held_out, share);
}

static besra_status measure_probes(void *context, double *share) {
    calibration_job *job = context;
    return measure(job, &job->probes, share);
}

static besra_status choose_layers(calibration_job *job, besra_calibration_info *info) {
    besra_layer_search search = {.survey = &job->survey,
                                 .calibration = &job->calibration,
                                 .scheme = job->scheme,
                                 .options = &job->options,
                                 .measure_held_out = measure_held_out,
                                 .measure_probes = measure_probes,
                                 .context = job,
                                 .info = info};
    besra_status status = besra_choose_int8_layers(&search, job->error);
    if (status == BESRA_ERR_NUMERIC) besra_error_prefix(job->error, "%s", job->model->name);
    return status;
}

/* A file serves any device. The CPU can measure what a GPU would do. A GPU cannot do the reverse,
 * and passes on its own layers, which a zero point only makes finer. */
static besra_status choose_for_other_devices(calibration_job *job) {
    if (job->scheme == BESRA_SYMMETRIC) {
        for (int i = 0; i < job->calibration.layer_count; i++) {
            bool *is_int8 = job->calibration.layers[i].is_int8;
            is_int8[BESRA_GENERAL] = is_int8[BESRA_SYMMETRIC];
        }
        return BESRA_OK;
    }
    job->scheme = BESRA_SYMMETRIC;
    besra_status status = choose_layers(job, &(besra_calibration_info){0});
    return status == BESRA_ERR_NUMERIC ? BESRA_OK : status;
}

static besra_status store(calibration_job *job, const char *path) {
    if (!job->options.store_text)
        return besra_calibration_write(path, &job->calibration, &job->info, job->error);
    char *text = besra_calibration_text(&job->calibration, &job->info);
    if (!text) return BESRA_OUT_OF_MEMORY(job->error);
    besra_status status = job->options.store_text(job->options.context, text, job->error);
    free(text);
    return status;
}

static besra_status calibrate(calibration_job *job, const char *path) {
    job->info.frame_count = job->options.frame_count;
    if (!job->options.store_text) BESRA_TRY(besra_calibration_check_output(path, job->error));
    job->engine_options = (besra_engine_options){.width = job->options.width,
                                                 .height = job->options.height,
                                                 .threads = job->options.threads,
                                                 .in_flight = 1};
    job->calibration =
        (besra_calibration){.path = path, .model_name = besra_path_name(job->model->name)};
    job->calibration.pixels = besra_describe_pixels(&job->calibration.region, job->model);
    if (!job->calibration.pixels) return BESRA_OUT_OF_MEMORY(job->error);
    choose_pictures(job);
    BESRA_TRY(run_in_fp32(job));
    BESRA_TRY(survey_inputs(job));
    BESRA_TRY(choose_layers(job, &job->info));
    BESRA_TRY(choose_for_other_devices(job));
    return store(job, path);
}

besra_status besra_calibration_make(const besra_model *model, const char *device,
                                    const besra_calibrate_options *options, const char *path,
                                    besra_calibration_info *info, besra_error *error) {
    calibration_job job = {.model = model, .device = device, .options = *options, .error = error};
    besra_status status = calibrate(&job, path);
    *info = job.info;
    besra_engine_close(job.engine);
    besra_results_release(&job.results);
    for (size_t i = 0; i < MOST_HELD_OUT; i++) {
        besra_results_release(&job.held_out.expected[i]);
        besra_results_release(&job.probes.expected[i]);
    }
    besra_region_free(&job.survey.region);
    besra_region_free(&job.calibration.region);
    return status;
}
