#include "server/call.h"

#include <besra/kit/files.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

/* As many as tell every float from the next. */
#define JSON_STYLE (JSON_COMPACT | JSON_REAL_PRECISION(FLT_DECIMAL_DIG))

static void send_reply(server_call *call, unsigned status, const char *type,
                       const besra_http_pair *header, const void *body, size_t size) {
    if (besra_http_reply(call->request, status, type, header, body, size))
        call->server->replies[call->api][status]++;
}

bool server_reply(server_call *call, const char *type, const besra_http_pair *header,
                  const void *body, size_t size) {
    send_reply(call, STATUS_OK, type, header, body, size);
    return true;
}

static bool send_json(server_call *call, unsigned status, const besra_http_pair *header,
                      json_t *value) {
    char *text = value ? json_dumps(value, JSON_STYLE | JSON_ENSURE_ASCII) : NULL;
    json_decref(value);
    if (!text) return false;
    send_reply(call, status, SERVER_JSON_TYPE, header, text, strlen(text));
    free(text);
    return true;
}

bool server_reply_json(server_call *call, json_t *value) {
    return send_json(call, STATUS_OK, NULL, value) || SERVER_OUT_OF_MEMORY(&call->failure);
}

void server_reply_failure(server_call *call, const besra_http_pair *header) {
    json_t *reply = json_pack("{s:o}", "error", server_json_name(call->failure.error.message));
    if (call->api == API_DEEPSTACK) json_object_set_new(reply, "success", json_false());
    send_json(call, call->failure.status, header, reply);
}

bool server_buffer_open(server_buffer *buffer, server_failure *failure) {
    buffer->file = open_memstream(&buffer->data, &buffer->size);
    return buffer->file || SERVER_OUT_OF_MEMORY(failure);
}

bool server_buffer_close(server_buffer *buffer, server_failure *failure) {
    bool has_failed = ferror(buffer->file) != 0;
    has_failed |= fclose(buffer->file) != 0;
    buffer->file = NULL;
    return !has_failed || SERVER_OUT_OF_MEMORY(failure);
}

json_t *server_json_name(const char *text) {
    char *escaped = besra_escape(text, BESRA_ESCAPE_NAME);
    json_t *string = escaped ? json_string(escaped) : NULL;
    free(escaped);
    return string;
}

const char *server_label(const besra_record *record, int32_t class_id, server_label_space *space) {
    const char *name = besra_record_class_name(record, class_id);
    if (name) return name;
    snprintf(space->text, sizeof space->text, "class %d", class_id);
    return space->text;
}

bool server_is_ready(server_call *call) {
    if (server_models_check(call->server->models, &call->failure.error) == BESRA_OK) return true;
    call->failure.status = STATUS_UNAVAILABLE;
    return false;
}

server_model *server_model_named(const server *s, const char *name, size_t length) {
    for (server_model *model = s->models; model; model = model->next) {
        const char *own = model->options.name;
        if (strlen(own) == length && strncmp(own, name, length) == 0) return model;
    }
    return NULL;
}

bool server_find_model(server_call *call, const char *name, server_model **model) {
    server_model *first = call->server->models;
    *model = name ? server_model_named(call->server, name, strlen(name)) : first;
    return *model || SERVER_FAIL(&call->failure, STATUS_NOT_FOUND,
                                 "there is no model `%.100s`; expected one that /models lists, "
                                 "such as %s",
                                 name, first->options.name);
}

bool server_set_threshold(server_call *call, const char *name, double value, float *threshold) {
    if (!(value >= 0 && value <= 1))
        return SERVER_REFUSE(&call->failure, "%s is %g; expected a number from 0 to 1", name,
                             value);
    *threshold = value < FLT_MIN ? FLT_MIN : (float)value;
    return true;
}

bool server_read_threshold(server_call *call, const char *name, const char *text,
                           float *threshold) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end)
        return SERVER_REFUSE(&call->failure, "%s is `%.100s`; expected a number from 0 to 1", name,
                             text);
    return server_set_threshold(call, name, value, threshold);
}
