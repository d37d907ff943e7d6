#include "server/model.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

const double server_bucket_seconds[SERVER_BUCKET_COUNT] = {
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5, INFINITY};

double server_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void name_device(server_model *model) {
    besra_engine_info engine = {.device = model->options.devices};
    if (model->options.pipeline)
        besra_engine_get_info(besra_pipeline_engine(model->options.pipeline, 0), &engine,
                              sizeof engine);
    snprintf(model->device, sizeof model->device, "%.*s", (int)strcspn(engine.device, ","),
             engine.device);
}

besra_status server_model_create(const server_model_options *options, size_t max_queue,
                                 server_model **out, besra_error *error) {
    server_model *model = malloc(sizeof *model);
    if (!model) {
        besra_pipeline_close(options->pipeline);
        *error = (besra_error){"out of memory"};
        return BESRA_ERR_MEMORY;
    }
    *model = (server_model){.options = *options,
                            .has_queue = options->pipeline != NULL,
                            .raw_lock = PTHREAD_MUTEX_INITIALIZER};
    besra_model_get_info(options->model, &model->info, sizeof model->info);
    name_device(model);
    besra_status status = BESRA_OK;
    if (model->has_queue)
        status = server_queue_open(&model->queue, options->pipeline, max_queue, error);
    if (status == BESRA_OK)
        *out = model;
    else
        free(model);
    return status;
}

void server_model_destroy(server_model *model) {
    if (model->has_queue) server_queue_close(&model->queue);
    besra_engine_destroy(model->raw_engine);
    json_decref(model->raw_signature);
    free(model);
}

besra_status server_models_check(server_model *models, besra_error *error) {
    besra_status status = BESRA_OK;
    for (server_model *model = models; model && status == BESRA_OK; model = model->next) {
        if (model->has_raw_device_failed) {
            *error = model->raw_error;
            return BESRA_ERR_DEVICE;
        }
        if (model->has_queue) status = server_queue_check(&model->queue, error);
    }
    return status;
}

bool server_model_has_boxes(const server_model *model) {
    besra_task task = model->info.task;
    return task == BESRA_TASK_DETECT || task == BESRA_TASK_POSE || task == BESRA_TASK_SEGMENT ||
           task == BESRA_TASK_OBB || task == BESRA_TASK_BOX_3D;
}

bool server_model_detect(server_model *model, const besra_http_request *request, server_job *jobs,
                         size_t count, server_failure *failure) {
    if (!model->has_queue)
        return SERVER_REFUSE(failure,
                             "%s has no head that Besra knows, so it takes raw tensors only",
                             model->options.name);
    double started_at = server_seconds();
    if (!server_queue_run(&model->queue, request, jobs, count, failure)) return false;
    for (size_t i = 0; i < count; i++) {
        server_model_count(model, !jobs[i].failure.status, started_at);
        if (jobs[i].failure.status && !failure->status) *failure = jobs[i].failure;
    }
    return !failure->status;
}

besra_record server_model_record(const server_model *model, const server_job *job) {
    besra_record record;
    besra_record_from_results(model->options.model, job->results, 0, &record, sizeof record);
    record.source = job->source;
    record.width = job->width;
    record.height = job->height;
    return record;
}

void server_model_count(server_model *model, bool is_done, double started_at) {
    server_statistics *statistics = &model->statistics;
    double seconds = server_seconds() - started_at;
    uint64_t nanoseconds = (uint64_t)(seconds * 1e9);
    if (!is_done) {
        statistics->failed++;
        statistics->failed_ns += nanoseconds;
        return;
    }
    size_t bucket = 0;
    while (seconds > server_bucket_seconds[bucket]) bucket++;
    statistics->buckets[bucket]++;
    statistics->done++;
    statistics->done_ns += nanoseconds;
}
