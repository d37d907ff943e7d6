/* The routes that tell of the server itself. */
#include <stdlib.h>

#include "server/routes.h"

static const unsigned char page[] = {
#include <page.html.inc>
};

static const unsigned char openapi[] = {
#include <openapi.json.inc>
};

bool server_page(server_call *call) {
    return server_reply(call, "text/html; charset=utf-8", NULL, page, sizeof page);
}

bool server_openapi(server_call *call) {
    return server_reply(call, SERVER_JSON_TYPE, NULL, openapi, sizeof openapi);
}

bool server_health(server_call *call) {
    return server_reply_json(call, json_pack("{s:s}", "status", "ok"));
}

bool server_readiness(server_call *call) { return server_is_ready(call) && server_health(call); }

static json_t *describe(const server_model *model) {
    json_t *classes = json_array();
    const char *name;
    for (int32_t id = 0; (name = besra_model_class_name(model->options.model, id)) ||
                         (uint32_t)id < model->info.class_count;
         id++)
        json_array_append_new(classes, name ? server_json_name(name) : json_null());
    return json_pack("{s:o, s:s?, s:s, s:o}", "name", server_json_name(model->options.name), "task",
                     besra_task_name(model->info.task), "device", model->device, "classes",
                     classes);
}

bool server_models(server_call *call) {
    json_t *models = json_array();
    for (const server_model *model = call->server->models; model; model = model->next)
        json_array_append_new(models, describe(model));
    return server_reply_json(call, models);
}
