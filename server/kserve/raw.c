#include "server/kserve/raw.h"

#include <stdlib.h>
#include <string.h>

typedef besra_status tensor_getter(const besra_engine *engine, size_t index,
                                   besra_tensor_info *info, size_t size, besra_error *error);

static besra_engine_info info_of(const besra_engine *engine) {
    besra_engine_info info;
    besra_engine_get_info(engine, &info, sizeof info);
    return info;
}

static besra_tensor_info tensor_info(const besra_engine *engine, tensor_getter *get, size_t index) {
    besra_tensor_info info = {0};
    get(engine, index, &info, sizeof info, NULL);
    return info;
}

static kserve_tensor tensor_of(const besra_tensor_info *info) {
    kserve_tensor tensor = {.name = info->name,
                            .type = info->type,
                            .rank = info->rank,
                            .data = info->data,
                            .size = info->size};
    memcpy(tensor.dims, info->dims, sizeof tensor.dims);
    return tensor;
}

/* Without shapes, at the model's own. The engine before is kept if this fails. */
static bool replace_engine(server_model *model, const besra_input_shape *shapes, size_t count,
                           server_failure *failure) {
    besra_engine_options options = *model->options.engine;
    options.batch = 0;
    options.in_flight = 1;
    options.input_shapes = shapes;
    options.input_shape_count = count;
    if (count) options.width = options.height = 0;
    besra_engine *engine;
    if (!server_succeeded(failure, besra_engine_create(model->options.model, model->device,
                                                       &options, &engine, &failure->error)))
        return false;
    besra_engine_destroy(model->raw_engine);
    model->raw_engine = engine;
    return true;
}

/* ---- Metadata -------------------------------------------------------------------------------- */

static json_t *describe_all(const besra_engine *engine, tensor_getter *get, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        besra_tensor_info info = tensor_info(engine, get, i);
        kserve_tensor tensor = tensor_of(&info);
        for (uint32_t axis = 0; info.is_variable && axis < info.rank; axis++)
            tensor.dims[axis] = -1;
        json_array_append_new(list, kserve_tensor_describe(&tensor));
    }
    return list;
}

json_t *kserve_raw_signature(server_model *model, server_failure *failure) {
    pthread_mutex_lock(&model->raw_lock);
    if (!model->raw_signature && replace_engine(model, NULL, 0, failure)) {
        const besra_engine *engine = model->raw_engine;
        besra_engine_info info = info_of(engine);
        model->raw_signature = json_pack(
            "{s:o, s:o}", "inputs", describe_all(engine, besra_engine_get_input, info.input_count),
            "outputs", describe_all(engine, besra_engine_get_output, info.output_count));
    }
    json_t *signature = json_deep_copy(model->raw_signature);
    pthread_mutex_unlock(&model->raw_lock);
    if (!signature && !failure->status) (void)SERVER_OUT_OF_MEMORY(failure);
    return signature;
}

/* ---- Running --------------------------------------------------------------------------------- */

static const kserve_tensor *find_input(const kserve_request *request, const char *name) {
    for (size_t i = 0; i < request->input_count; i++)
        if (strcmp(request->inputs[i].name, name) == 0) return &request->inputs[i];
    return NULL;
}

static bool has_shapes_of(const besra_engine *engine, const kserve_request *request) {
    if (!engine || info_of(engine).input_count != request->input_count) return false;
    for (size_t i = 0; i < request->input_count; i++) {
        besra_tensor_info info = tensor_info(engine, besra_engine_get_input, i);
        const kserve_tensor *given = find_input(request, info.name);
        if (!given || given->rank != info.rank ||
            memcmp(given->dims, info.dims, info.rank * sizeof *info.dims) != 0)
            return false;
    }
    return true;
}

static bool prepare_engine(server_model *model, const kserve_request *request,
                           server_failure *failure) {
    if (has_shapes_of(model->raw_engine, request)) return true;
    besra_input_shape shapes[KSERVE_MAX_INPUTS];
    for (size_t i = 0; i < request->input_count; i++) {
        const kserve_tensor *given = &request->inputs[i];
        shapes[i] =
            (besra_input_shape){.name = given->name, .dims = given->dims, .rank = given->rank};
    }
    if (!replace_engine(model, shapes, request->input_count, failure)) return false;
    return has_shapes_of(model->raw_engine, request) ||
           SERVER_REFUSE(failure,
                         "the inputs are not the network's; the metadata of %s_raw lists them",
                         model->options.name);
}

static bool bind_inputs(const besra_engine *engine, const kserve_request *request,
                        besra_tensor *inputs, server_failure *failure) {
    for (size_t i = 0; i < request->input_count; i++) {
        besra_tensor_info info = tensor_info(engine, besra_engine_get_input, i);
        const kserve_tensor *given = find_input(request, info.name);
        if (given->type != info.type)
            return SERVER_REFUSE(failure, "input `%s` is %s; expected %s", info.name,
                                 kserve_type_name(given->type), kserve_type_name(info.type));
        inputs[i] = (besra_tensor){
            .struct_size = sizeof *inputs, .data = (void *)given->data, .size = given->size};
    }
    return true;
}

static bool bind_outputs(const besra_engine *engine, besra_tensor *outputs, size_t count,
                         server_failure *failure) {
    for (size_t i = 0; i < count; i++) {
        besra_tensor_info info = tensor_info(engine, besra_engine_get_output, i);
        outputs[i].struct_size = sizeof *outputs;
        if (info.is_variable) continue;
        outputs[i].size = info.size;
        outputs[i].data = malloc(info.size + 1);
        if (!outputs[i].data) return SERVER_OUT_OF_MEMORY(failure);
    }
    return true;
}

static bool reply(server_call *call, const besra_engine *engine, const kserve_request *request,
                  const besra_tensor *outputs, size_t count) {
    kserve_tensor *tensors = calloc(count, sizeof *tensors);
    if (!tensors) return SERVER_OUT_OF_MEMORY(&call->failure);
    for (size_t i = 0; i < count; i++) {
        besra_tensor_info info = tensor_info(engine, besra_engine_get_output, i);
        tensors[i] = tensor_of(&info);
        if (!info.is_variable) tensors[i].data = outputs[i].data;
    }
    bool is_done = kserve_reply(call, request, tensors, count);
    free(tensors);
    return is_done;
}

/* No later request would survive a failure of the device, so that ends the server. */
static bool has_run(server_model *model, besra_status status, server_failure *failure) {
    if (status == BESRA_ERR_DEVICE && !model->has_raw_device_failed) {
        model->raw_error = failure->error;
        model->has_raw_device_failed = true;
    }
    return server_succeeded(failure, status);
}

static bool run(server_call *call, server_model *model, const kserve_request *request) {
    besra_engine *engine = model->raw_engine;
    server_failure *failure = &call->failure;
    besra_tensor inputs[KSERVE_MAX_INPUTS];
    size_t count = info_of(engine).output_count;
    besra_tensor *outputs = calloc(count, sizeof *outputs);
    if (!outputs) return SERVER_OUT_OF_MEMORY(failure);
    bool is_done = bind_inputs(engine, request, inputs, failure) &&
                   bind_outputs(engine, outputs, count, failure) &&
                   has_run(model,
                           besra_engine_run(engine, inputs, request->input_count, outputs, count,
                                            &failure->error),
                           failure) &&
                   reply(call, engine, request, outputs, count);
    for (size_t i = 0; i < count; i++) free(outputs[i].data);
    free(outputs);
    return is_done;
}

bool kserve_infer_raw(server_call *call, server_model *model, const kserve_request *request) {
    size_t limit = call->server->max_queue;
    if (model->raw_in_hand++ >= limit) {
        model->raw_in_hand--;
        return SERVER_FAIL(&call->failure, STATUS_TOO_MANY,
                           "the model's queue is at its limit of %zu requests; try again", limit);
    }
    double started_at = server_seconds();
    bool has_waited = pthread_mutex_trylock(&model->raw_lock) != 0;
    if (has_waited) pthread_mutex_lock(&model->raw_lock);
    bool is_done = (!has_waited || server_is_awaited(call->request, &call->failure)) &&
                   prepare_engine(model, request, &call->failure) && run(call, model, request);
    pthread_mutex_unlock(&model->raw_lock);
    model->raw_in_hand--;
    server_model_count(model, is_done, started_at);
    return is_done;
}
