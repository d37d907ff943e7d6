/* Besra's own routes for a picture: its results as a jsonl line, drawn on it, or as a map. */
#include <besra/kit/formats.h>
#include <stdlib.h>
#include <string.h>

#include "server/routes.h"

typedef bool replier(server_call *call, const server_job *job, const besra_record *record);

static bool read_parameter(server_call *call, besra_http_pair parameter, server_model **model,
                           server_job *job) {
    const char *name = parameter.name;
    if (strcmp(name, "model") == 0) return server_find_model(call, parameter.value, model);
    if (strcmp(name, "conf") == 0)
        return server_read_threshold(call, name, parameter.value, &job->score_threshold);
    if (strcmp(name, "iou") == 0)
        return server_read_threshold(call, name, parameter.value, &job->iou_threshold);
    if (strcmp(name, "source") != 0)
        return SERVER_REFUSE(&call->failure,
                             "there is no parameter `%.100s`; expected model, conf, iou or source",
                             name);
    job->source = parameter.value;
    return true;
}

static const char *const parameter_names[] = {"model", "conf", "iou", "source"};
enum { MAX_FIELD_BYTES = 1024 };
typedef char field_text[MAX_FIELD_BYTES];

static bool is_in_query(const besra_http_request *request, const char *name) {
    for (size_t i = 0; i < request->query_count; i++)
        if (strcmp(request->query[i].name, name) == 0) return true;
    return false;
}

/* A parameter may be a field of the form instead. `text` gets its value. */
static bool read_field(server_call *call, const char *name, field_text text, server_model **model,
                       server_job *job) {
    size_t size;
    const char *field = besra_http_field(call->request, name, &size);
    if (size == 0) return true;
    if (is_in_query(call->request, name))
        return SERVER_REFUSE(&call->failure, "`%s` is in the query and in the form; expected one",
                             name);
    if (size >= MAX_FIELD_BYTES || memchr(field, '\0', size))
        return SERVER_REFUSE(&call->failure, "`%s` has %zu bytes; expected text of less than %d",
                             name, size, MAX_FIELD_BYTES);
    memcpy(text, field, size);
    text[size] = '\0';
    return read_parameter(call, (besra_http_pair){.name = name, .value = text}, model, job);
}

static bool answer(server_call *call, bool needs_pixels, replier *reply) {
    const besra_http_request *request = call->request;
    server_model *model = call->server->models;
    server_job job = {.source = "image", .needs_pixels = needs_pixels};
    field_text fields[SERVER_COUNT(parameter_names)];
    for (size_t i = 0; i < request->query_count; i++)
        if (!read_parameter(call, request->query[i], &model, &job)) return false;
    for (size_t i = 0; i < SERVER_COUNT(parameter_names); i++)
        if (!read_field(call, parameter_names[i], fields[i], &model, &job)) return false;
    if (besra_http_repeats_field(request, "image"))
        return SERVER_REFUSE(&call->failure,
                             "the form has several pictures; send each in a request of its own");
    job.data = besra_http_field(request, "image", &job.size);
    if (!job.data) {
        job.data = request->body;
        job.size = request->size;
    }
    bool is_done = server_model_detect(model, request, &job, 1, &call->failure);
    if (is_done) {
        besra_record record = server_model_record(model, &job);
        is_done = reply(call, &job, &record);
    }
    server_job_free(&job);
    return is_done;
}

/* For bytes that a library call has made. It frees them. */
static bool reply_with(server_call *call, besra_status status, const char *type, void *data,
                       size_t size) {
    bool is_done =
        server_succeeded(&call->failure, status) && server_reply(call, type, NULL, data, size);
    free(data);
    return is_done;
}

static bool reply_with_line(server_call *call, const server_job *job, const besra_record *record) {
    (void)job;
    char *line = NULL;
    besra_status status =
        besra_record_format(record, BESRA_FORMAT_JSONL, &line, &call->failure.error);
    return reply_with(call, status, SERVER_JSON_TYPE, line, line ? strlen(line) : 0);
}

static bool reply_with_drawing(server_call *call, const server_job *job,
                               const besra_record *record) {
    server *s = call->server;
    besra_error *error = &call->failure.error;
    pthread_mutex_lock(&s->painter_lock);
    besra_status status = besra_painter_draw(s->painter, &job->picture, record, error);
    pthread_mutex_unlock(&s->painter_lock);
    void *jpeg = NULL;
    size_t size = 0;
    if (status == BESRA_OK)
        status = besra_picture_encode(&job->picture, BESRA_ENCODING_JPEG, &jpeg, &size, error);
    return reply_with(call, status, "image/jpeg", jpeg, size);
}

static bool reply_with_map(server_call *call, const server_job *job, const besra_record *record) {
    (void)job;
    void *file = NULL;
    size_t size = 0;
    besra_status status = besra_record_encode_map(record, &file, &size, &call->failure.error);
    return reply_with(call, status, record->depth ? "application/octet-stream" : "image/png", file,
                      size);
}

bool server_detect(server_call *call) { return answer(call, false, reply_with_line); }

bool server_draw(server_call *call) { return answer(call, true, reply_with_drawing); }

bool server_map(server_call *call) { return answer(call, false, reply_with_map); }
