#include "server/kserve/message.h"

#include <stdlib.h>
#include <string.h>

#define HEADER_LENGTH "Inference-Header-Content-Length"
/* A parsed value takes up to 200 bytes, so these bound the memory that JSON can ask for. */
enum { MAX_JSON_VALUES = 2000000, MANY_JSON_VALUES = 4096 };

const json_t *kserve_parameter(const json_t *object, const char *name) {
    return json_object_get(json_object_get(object, "parameters"), name);
}

static const char *name_of(const json_t *output) {
    return json_string_value(json_object_get(output, "name"));
}

/* ---- The request ----------------------------------------------------------------------------- */

static bool find_json_size(server_call *call, size_t *size) {
    const char *stated = besra_http_header(call->request, HEADER_LENGTH);
    *size = call->request->size;
    if (!stated) return true;
    char *end;
    *size = strtoul(stated, &end, 10);
    return (!*end && *size <= call->request->size) ||
           SERVER_REFUSE(&call->failure, HEADER_LENGTH " is `%.30s`; expected at most %zu", stated,
                         call->request->size);
}

/* No fewer than there are. */
static size_t estimate_values(const char *text, size_t size) {
    size_t count = 1;
    for (size_t i = 0; i < size; i++) count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return count;
}

/* These would change what is given, or where. */
static bool check_parameters(const json_t *tensor, server_failure *failure) {
    static const char *const refused[] = {"classification", "shared_memory_region"};
    for (size_t i = 0; i < SERVER_COUNT(refused); i++)
        if (kserve_parameter(tensor, refused[i]))
            return SERVER_REFUSE(failure, "the parameter %s is not supported; leave it out",
                                 refused[i]);
    return true;
}

static bool check_outputs(const json_t *outputs, server_failure *failure) {
    if (outputs && !json_is_array(outputs) && !json_is_null(outputs))
        return SERVER_REFUSE(failure, "`outputs` is not a list");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *output = json_array_get(outputs, i);
        if (!name_of(output)) return SERVER_REFUSE(failure, "an output has no `name`");
        if (!check_parameters(output, failure)) return false;
    }
    return true;
}

static bool read_inputs(kserve_request *request, const uint8_t *binary, size_t binary_size,
                        server_failure *failure) {
    json_t *inputs = json_object_get(request->json, "inputs");
    size_t count = json_array_size(inputs);
    if (count == 0 || count > KSERVE_MAX_INPUTS)
        return SERVER_REFUSE(failure, "expected `inputs`, a list of 1 to %d tensors",
                             KSERVE_MAX_INPUTS);
    for (size_t i = 0; i < count; i++) {
        json_t *input = json_array_get(inputs, i);
        kserve_tensor *tensor = &request->inputs[request->input_count++];
        if (!check_parameters(input, failure) ||
            !kserve_tensor_read(input, &binary, &binary_size, tensor, failure))
            return false;
        json_object_del(input, "data");
    }
    return binary_size == 0 ||
           SERVER_REFUSE(failure, "%zu bytes follow the last input's binary data", binary_size);
}

static bool parse(server_call *call, size_t json_size, kserve_request *request) {
    const uint8_t *body = call->request->body;
    json_error_t error;
    request->json = json_loadb((const char *)body, json_size, 0, &error);
    if (!request->json)
        return SERVER_REFUSE(&call->failure, "the request is not JSON at byte %d: %s",
                             error.position, error.text);
    if (read_inputs(request, body + json_size, call->request->size - json_size, &call->failure) &&
        check_outputs(json_object_get(request->json, "outputs"), &call->failure))
        return true;
    json_decref(request->json);
    request->json = NULL;
    return false;
}

/* What is left without the inputs' data stays in memory while the request waits. */
static bool check_rest(kserve_request *request, server_failure *failure) {
    char *text = json_dumps(request->json, JSON_COMPACT);
    if (!text) return SERVER_OUT_OF_MEMORY(failure);
    size_t values = estimate_values(text, strlen(text));
    free(text);
    if (values <= MANY_JSON_VALUES) return true;
    json_decref(request->json);
    request->json = NULL;
    return SERVER_FAIL(failure, STATUS_TOO_LARGE,
                       "the JSON has over %d values outside the inputs' `data`; leave them out",
                       MANY_JSON_VALUES);
}

bool kserve_request_read(server_call *call, kserve_request *request) {
    size_t json_size;
    if (!find_json_size(call, &json_size)) return false;
    size_t values = estimate_values(call->request->body, json_size);
    if (values > MAX_JSON_VALUES)
        return SERVER_FAIL(&call->failure, STATUS_TOO_LARGE,
                           "the JSON has over %d values; send the tensors as binary data",
                           MAX_JSON_VALUES);
    if (values < MANY_JSON_VALUES) return parse(call, json_size, request);
    pthread_mutex_lock(&call->server->large_json_lock);
    bool is_read = parse(call, json_size, request) && check_rest(request, &call->failure);
    pthread_mutex_unlock(&call->server->large_json_lock);
    return is_read;
}

void kserve_request_free(kserve_request *request) {
    for (size_t i = 0; i < request->input_count; i++) free(request->inputs[i].owned);
    json_decref(request->json);
}

static const json_t *find_asked(const json_t *asked, const char *name) {
    for (size_t i = 0; i < json_array_size(asked); i++)
        if (strcmp(name_of(json_array_get(asked, i)), name) == 0) return json_array_get(asked, i);
    return NULL;
}

bool kserve_wants_output(const kserve_request *request, const char *name) {
    const json_t *asked = json_object_get(request->json, "outputs");
    return json_array_size(asked) == 0 || find_asked(asked, name);
}

/* ---- The reply ------------------------------------------------------------------------------- */

typedef struct {
    const kserve_tensor *tensor;
    bool is_binary;
} choice;

static const kserve_tensor *find_output(const kserve_tensor *outputs, size_t count,
                                        const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(outputs[i].name, name) == 0) return &outputs[i];
    return NULL;
}

/* In the order in which they were asked for. `chosen` has space for all the outputs. */
static bool choose(const kserve_request *request, const kserve_tensor *outputs, size_t count,
                   choice *chosen, size_t *chosen_count, server_failure *failure) {
    const json_t *asked = json_object_get(request->json, "outputs");
    bool is_binary = json_is_true(kserve_parameter(request->json, "binary_data_output"));
    *chosen_count = json_array_size(asked) ? 0 : count;
    for (size_t i = 0; i < *chosen_count; i++)
        chosen[i] = (choice){.tensor = &outputs[i], .is_binary = is_binary};
    for (size_t i = 0; i < json_array_size(asked); i++) {
        const json_t *wish = json_array_get(asked, i);
        const kserve_tensor *tensor = find_output(outputs, count, name_of(wish));
        if (!tensor)
            return SERVER_REFUSE(failure,
                                 "there is no output `%.100s`; the model's metadata lists them",
                                 name_of(wish));
        if (find_asked(asked, tensor->name) != wish)
            return SERVER_REFUSE(failure, "the output `%.100s` is asked for twice", tensor->name);
        const json_t *own = kserve_parameter(wish, "binary_data");
        chosen[(*chosen_count)++] =
            (choice){.tensor = tensor, .is_binary = own ? json_is_true(own) : is_binary};
    }
    return true;
}

/* It takes the object, and leaves it open. Elements are printed directly, since a map has millions.
 */
static bool begin_object(json_t *object, FILE *to) {
    fputc('{', to);
    bool is_printed =
        object && json_dumpf(object, to, JSON_COMPACT | JSON_EMBED | JSON_ENSURE_ASCII) == 0;
    json_decref(object);
    return is_printed;
}

static bool print_json(const server_call *call, const kserve_request *request, const choice *chosen,
                       size_t count, FILE *to) {
    json_t *id = json_object_get(request->json, "id");
    bool is_printed =
        begin_object(json_pack("{s:o, s:s, s:O*}", "model_name", server_json_name(call->name),
                               "model_version", "1", "id", json_is_string(id) ? id : NULL),
                     to);
    fputs(",\"outputs\":[", to);
    for (size_t i = 0; i < count; i++) {
        if (i) fputc(',', to);
        is_printed &= begin_object(kserve_tensor_describe(chosen[i].tensor), to);
        if (chosen[i].is_binary) {
            fprintf(to, ",\"parameters\":{\"binary_data_size\":%zu}", chosen[i].tensor->size);
        } else {
            fputs(",\"data\":", to);
            kserve_tensor_print(chosen[i].tensor, to);
        }
        fputc('}', to);
    }
    fputs("]}", to);
    return is_printed;
}

static bool send_outputs(server_call *call, const kserve_request *request, const choice *chosen,
                         size_t count) {
    server_buffer body = {0};
    if (!server_buffer_open(&body, &call->failure)) return false;
    bool is_done =
        print_json(call, request, chosen, count, body.file) || SERVER_OUT_OF_MEMORY(&call->failure);
    char json_size[32];
    snprintf(json_size, sizeof json_size, "%ld", ftell(body.file));
    bool has_binary = false;
    for (size_t i = 0; i < count; i++) {
        const kserve_tensor *tensor = chosen[i].tensor;
        if (chosen[i].is_binary && tensor->size) fwrite(tensor->data, 1, tensor->size, body.file);
        has_binary |= chosen[i].is_binary;
    }
    is_done &= server_buffer_close(&body, &call->failure);
    besra_http_pair header = {.name = HEADER_LENGTH, .value = json_size};
    if (is_done)
        server_reply(call, has_binary ? "application/octet-stream" : SERVER_JSON_TYPE,
                     has_binary ? &header : NULL, body.data, body.size);
    free(body.data);
    return is_done;
}

bool kserve_reply(server_call *call, const kserve_request *request, const kserve_tensor *outputs,
                  size_t count) {
    choice *chosen = calloc(count + 1, sizeof *chosen);
    if (!chosen) return SERVER_OUT_OF_MEMORY(&call->failure);
    size_t chosen_count;
    bool is_done = choose(request, outputs, count, chosen, &chosen_count, &call->failure) &&
                   send_outputs(call, request, chosen, chosen_count);
    free(chosen);
    return is_done;
}
