/* DeepStack's API, with the keys that CodeProject.AI adds to it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "server/routes.h"

#define MODULE "Besra"
/* One more overflows its array, and ends its detector. */
enum { FRIGATE_MAX_PREDICTIONS = 20 };

/* Frigate stops reading at the first label that is not spelled as COCO does. */
static const struct {
    const char *darknet, *coco;
} spellings[] = {
    {"aeroplane", "airplane"},   {"diningtable", "dining table"},
    {"motorbike", "motorcycle"}, {"pottedplant", "potted plant"},
    {"sofa", "couch"},           {"tvmonitor", "tv"},
};

static const char *coco_spelling(const char *label) {
    for (size_t i = 0; i < SERVER_COUNT(spellings); i++)
        if (strcmp(label, spellings[i].darknet) == 0) return spellings[i].coco;
    return label;
}

static bool read_min_confidence(server_call *call, float *threshold) {
    size_t size;
    const char *field = besra_http_field(call->request, "min_confidence", &size);
    if (size == 0) return true;
    char text[64];
    snprintf(text, sizeof text, "%.*s", (int)(size < sizeof text ? size : sizeof text), field);
    char *comma = strchr(text, ','); /* A client may write numbers as its locale does. */
    if (comma) *comma = '.';
    return server_read_threshold(call, "min_confidence", text, threshold);
}

/* Frigate's user can set the address and little else, so these go in its query. */
static bool read_parameter(server_call *call, besra_http_pair parameter, server_job *job,
                           size_t *most) {
    if (strcmp(parameter.name, "min_confidence") == 0)
        return server_read_threshold(call, parameter.name, parameter.value, &job->score_threshold);
    if (strcmp(parameter.name, "max_predictions") != 0)
        return SERVER_REFUSE(&call->failure,
                             "there is no parameter `%.100s`; expected min_confidence or "
                             "max_predictions",
                             parameter.name);
    char *end;
    long number = strtol(parameter.value, &end, 10);
    if (*end || number < 1)
        return SERVER_REFUSE(&call->failure,
                             "max_predictions is `%.100s`; expected a whole number from 1 up",
                             parameter.value);
    *most = (size_t)number;
    return true;
}

/* Frigate always sends a key, if only an empty one, and never a threshold. */
static bool has_frigates_form(const besra_http_request *request) {
    size_t size;
    return besra_http_field(request, "api_key", &size) &&
           !besra_http_field(request, "min_confidence", &size);
}

static bool read_request(server_call *call, server_job *job, size_t *most) {
    const besra_http_request *request = call->request;
    *most = has_frigates_form(request) ? FRIGATE_MAX_PREDICTIONS : SIZE_MAX;
    for (size_t i = 0; i < request->query_count; i++)
        if (!read_parameter(call, request->query[i], job, most)) return false;
    job->data = besra_http_field(request, "image", &job->size);
    if (!job->data)
        return SERVER_REFUSE(&call->failure,
                             "there is no picture; expected a multipart form with a file `image`");
    /* Some clients always send a threshold, so one in the address must hold too. */
    float in_form = 0;
    if (!read_min_confidence(call, &in_form)) return false;
    job->score_threshold = fmaxf(job->score_threshold, in_form);
    return true;
}

static json_t *prediction(const besra_record *record, const besra_detection *found) {
    server_label_space space;
    const char *label = coco_spelling(server_label(record, found->class_id, &space));
    return json_pack("{s:o, s:f, s:i, s:i, s:i, s:i}", "label", server_json_name(label),
                     "confidence", (double)found->score, "x_min", (int)lroundf(found->x1), "y_min",
                     (int)lroundf(found->y1), "x_max", (int)lroundf(found->x2), "y_max",
                     (int)lroundf(found->y2));
}

static bool is_on_gpu(const server_model *model) { return strncmp(model->device, "cuda", 4) == 0; }

/* Predictions are by falling score, since Frigate stops reading at the first weak one. */
static json_t *describe(const server_model *model, const server_job *job, size_t most,
                        double seconds) {
    besra_record record = server_model_record(model, job);
    size_t count = record.count < most ? record.count : most;
    json_t *predictions = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(predictions, prediction(&record, &record.detections[i]));
    char message[64];
    snprintf(message, sizeof message, "Found %zu object%s", count, count == 1 ? "" : "s");
    const char *device = is_on_gpu(model) ? "GPU" : "CPU";
    int whole_ms = (int)lround(seconds * 1e3);
    json_t *reply = json_pack("{s:b, s:o, s:I, s:b, s:s, s:s, s:s}", "success", true, "predictions",
                              predictions, "count", (json_int_t)count, "truncated",
                              record.truncated || count < record.count, "message", message,
                              "command", "detect", "moduleId", MODULE);
    json_object_set_new(reply, "executionProvider", json_string(device));
    json_object_set_new(reply, "inferenceDevice", json_string(device));
    json_object_set_new(reply, "canUseGPU", json_boolean(is_on_gpu(model)));
    json_object_set_new(reply, "inferenceMs",
                        json_integer(lround(besra_results_milliseconds(job->results))));
    json_object_set_new(reply, "processMs", json_integer(whole_ms));
    json_object_set_new(reply, "analysisRoundTripMs", json_integer(whole_ms));
    json_object_set_new(reply, "duration", json_integer(whole_ms));
    return reply;
}

bool deepstack_detect(server_call *call) {
    double started_at = server_seconds();
    server_model *model;
    server_job job = {.source = "image"};
    size_t most;
    if (!server_find_model(call, call->name, &model) || !read_request(call, &job, &most))
        return false;
    if (model->has_queue && !server_model_has_boxes(model))
        return SERVER_REFUSE(&call->failure,
                             "the task of %s is %s, which gives no boxes; use /detect",
                             model->options.name, besra_task_name(model->info.task));
    bool is_done =
        server_model_detect(model, call->request, &job, 1, &call->failure) &&
        server_reply_json(call, describe(model, &job, most, server_seconds() - started_at));
    server_job_free(&job);
    return is_done;
}

bool deepstack_list(server_call *call) {
    json_t *names = json_array();
    for (const server_model *model = call->server->models; model; model = model->next)
        if (server_model_has_boxes(model))
            json_array_append_new(names, server_json_name(model->options.name));
    return server_reply_json(call, json_pack("{s:b, s:o, s:s, s:s, s:s, s:s}", "success", true,
                                             "models", names, "moduleId", MODULE, "moduleName",
                                             MODULE, "command", "list", "inferenceDevice",
                                             is_on_gpu(call->server->models) ? "GPU" : "CPU"));
}

bool deepstack_ping(server_call *call) {
    return server_is_ready(call) && server_reply_json(call, json_pack("{s:b}", "success", true));
}

/* Blue Iris asks this, to see whether the server is there. Nothing is looked up. */
bool deepstack_update(server_call *call) {
    json_t *version = json_pack("{s:i, s:i, s:i}", "major", BESRA_VERSION_MAJOR, "minor",
                                BESRA_VERSION_MINOR, "patch", BESRA_VERSION_PATCH);
    json_t *reply = json_pack("{s:b, s:s, s:O, s:O, s:b}", "success", true, "message",
                              "Besra does not look for updates", "current", version, "latest",
                              version, "updateAvailable", false);
    json_decref(version);
    return server_reply_json(call, reply);
}
