/* KServe's version 2 protocol, with Triton's extensions for binary tensors, configuration and
 * statistics. A model takes pictures under its name, and raw tensors under NAME_raw. */
#include <string.h>

#include "server/kserve/pictures.h"
#include "server/kserve/raw.h"
#include "server/routes.h"

#define RAW_SUFFIX "_raw"
#define PLATFORM "besra"

typedef struct {
    server_model *model;
    bool is_raw;
} target;

static bool find_target(server_call *call, target *found) {
    size_t length = strlen(call->name), suffix = strlen(RAW_SUFFIX);
    bool has_suffix = length > suffix && strcmp(call->name + length - suffix, RAW_SUFFIX) == 0;
    *found = (target){.is_raw = true};
    if (has_suffix && !server_model_named(call->server, call->name, length))
        found->model = server_model_named(call->server, call->name, length - suffix);
    if (found->model) return true;
    if (!server_find_model(call, call->name, &found->model)) return false;
    found->is_raw = !found->model->has_queue;
    return true;
}

/* NULL after a failure. */
static json_t *signature_of(server_call *call) {
    target t;
    if (!find_target(call, &t)) return NULL;
    if (t.is_raw) return kserve_raw_signature(t.model, &call->failure);
    json_t *signature = kserve_pictures_signature(t.model);
    if (!signature) (void)SERVER_OUT_OF_MEMORY(&call->failure);
    return signature;
}

bool kserve_server(server_call *call) {
    return server_reply_json(call, json_pack("{s:s, s:s, s:[s, s, s]}", "name", PLATFORM, "version",
                                             besra_version(), "extensions", "binary_tensor_data",
                                             "model_configuration", "statistics"));
}

bool kserve_live(server_call *call) {
    return server_reply_json(call, json_pack("{s:b}", "live", true));
}

bool kserve_ready(server_call *call) {
    return server_is_ready(call) && server_reply_json(call, json_pack("{s:b}", "ready", true));
}

/* It takes the name. */
static json_t *index_entry(json_t *name) {
    return json_pack("{s:o, s:s, s:s}", "name", name, "version", "1", "state", "READY");
}

bool kserve_index(server_call *call) {
    json_t *index = json_array();
    for (const server_model *model = call->server->models; model; model = model->next) {
        json_t *name = server_json_name(model->options.name);
        json_t *raw_name = name ? json_sprintf("%s" RAW_SUFFIX, json_string_value(name)) : NULL;
        json_array_append_new(index, index_entry(name));
        json_array_append_new(index, index_entry(raw_name));
    }
    return server_reply_json(call, index);
}

bool kserve_model_metadata(server_call *call) {
    json_t *metadata = signature_of(call);
    if (!metadata) return false;
    json_object_set_new(metadata, "name", server_json_name(call->name));
    json_object_set_new(metadata, "versions", json_pack("[s]", "1"));
    json_object_set_new(metadata, "platform", json_string(PLATFORM));
    return server_reply_json(call, metadata);
}

bool kserve_model_ready(server_call *call) {
    target t;
    return find_target(call, &t) && server_is_ready(call) &&
           server_reply_json(
               call, json_pack("{s:o, s:b}", "name", server_json_name(call->name), "ready", true));
}

/* Triton's configuration has words of its own for what the metadata says. */
static json_t *configured(const json_t *tensors) {
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *tensor = json_array_get(tensors, i);
        const char *type = json_string_value(json_object_get(tensor, "datatype"));
        json_array_append_new(list, json_pack("{s:O, s:s+, s:O}", "name",
                                              json_object_get(tensor, "name"), "data_type", "TYPE_",
                                              strcmp(type, "BYTES") == 0 ? "STRING" : type, "dims",
                                              json_object_get(tensor, "shape")));
    }
    return list;
}

bool kserve_model_config(server_call *call) {
    json_t *signature = signature_of(call);
    if (!signature) return false;
    json_t *config =
        json_pack("{s:o, s:s, s:s, s:i, s:o, s:o}", "name", server_json_name(call->name),
                  "platform", PLATFORM, "backend", PLATFORM, "max_batch_size", 0, "input",
                  configured(json_object_get(signature, "inputs")), "output",
                  configured(json_object_get(signature, "outputs")));
    json_decref(signature);
    return server_reply_json(call, config);
}

static json_t *duration(uint64_t count, uint64_t nanoseconds) {
    return json_pack("{s:I, s:I}", "count", (json_int_t)count, "ns", (json_int_t)nanoseconds);
}

static json_t *statistics_of(const server_model *model) {
    const server_statistics *s = &model->statistics;
    return json_pack("{s:o, s:s, s:I, s:{s:o, s:o}}", "name", server_json_name(model->options.name),
                     "version", "1", "inference_count", (json_int_t)s->done, "inference_stats",
                     "success", duration(s->done, s->done_ns), "fail",
                     duration(s->failed, s->failed_ns));
}

bool kserve_model_statistics(server_call *call) {
    target only = {0};
    if (call->name && !find_target(call, &only)) return false;
    json_t *list = json_array();
    for (const server_model *model = call->server->models; model; model = model->next)
        if (!only.model || model == only.model) json_array_append_new(list, statistics_of(model));
    return server_reply_json(call, json_pack("{s:o}", "model_stats", list));
}

/* Under the model's own name, raw tensors are taken too where they cannot be pictures. */
static bool has_pictures(const kserve_request *request) {
    const kserve_tensor *input = &request->inputs[0];
    return request->input_count == 1 && strcmp(input->name, KSERVE_PICTURE_INPUT) == 0 &&
           (input->type == KSERVE_BYTES || input->type == BESRA_U8);
}

static bool infer(server_call *call, target t, const kserve_request *request) {
    if (!t.is_raw && has_pictures(request)) return kserve_infer_pictures(call, t.model, request);
    if (!t.is_raw && request->inputs[0].type == KSERVE_BYTES)
        return SERVER_REFUSE(&call->failure, "the input is `%.100s`; expected `%s` alone",
                             request->inputs[0].name, KSERVE_PICTURE_INPUT);
    return kserve_infer_raw(call, t.model, request);
}

bool kserve_infer(server_call *call) {
    target t;
    kserve_request request = {0};
    bool is_done =
        find_target(call, &t) && kserve_request_read(call, &request) && infer(call, t, &request);
    kserve_request_free(&request);
    return is_done;
}
