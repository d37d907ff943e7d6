/* The table of routes, and the server's life. */
#include "server/server.h"

#include <stdlib.h>
#include <string.h>

#include "server/routes.h"

enum { MAX_PATH_BYTES = 512 };
#define ONLY_VERSION "/versions/1"

typedef struct {
    const char *method; /* NULL for GET or POST. */
    const char *path;   /* A star is a model's name. */
    server_route *answer;
} route;

static const route routes[] = {
    {"POST", "/detect", server_detect},
    {"POST", "/draw", server_draw},
    {"POST", "/map", server_map},
    {"GET", "/", server_page},
    {"GET", "/models", server_models},
    {"GET", "/openapi.json", server_openapi},
    {"GET", "/health", server_health},
    {"GET", "/ready", server_readiness},
    {"GET", "/metrics", server_metrics},

    {"POST", "/v1/vision/detection", deepstack_detect},
    {NULL, "/v1/vision/custom/list", deepstack_list},
    {"POST", "/v1/vision/custom/*", deepstack_detect},
    {NULL, "/v1/status/ping", deepstack_ping},
    {NULL, "/v1/server/status/ping", deepstack_ping},
    {NULL, "/v1/status/updateavailable", deepstack_update},

    {"POST", "/v2/models/*/infer", kserve_infer},
    {"GET", "/v2", kserve_server},
    {"GET", "/v2/health/live", kserve_live},
    {"GET", "/v2/health/ready", kserve_ready},
    {"POST", "/v2/repository/index", kserve_index},
    {"GET", "/v2/models/stats", kserve_model_statistics},
    {"GET", "/v2/models/*", kserve_model_metadata},
    {"GET", "/v2/models/*/ready", kserve_model_ready},
    {"GET", "/v2/models/*/config", kserve_model_config},
    {"GET", "/v2/models/*/stats", kserve_model_statistics},
};

/* An orchestrator's probes have no key. */
static const char *const open_paths[] = {"/health", "/ready", "/v2/health/live", "/v2/health/ready",
                                         NULL};

/* ---- Routing --------------------------------------------------------------------------------- */

static const char *after(const char *text, const char *prefix, size_t length) {
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* `name` gets what the star stands for, or "". KServe may put a version after it. */
static bool matches(const char *pattern, const char *path, char name[MAX_PATH_BYTES]) {
    *name = '\0';
    const char *star = strchr(pattern, '*');
    if (!star) return strcmp(pattern, path) == 0;
    const char *start = after(path, pattern, (size_t)(star - pattern));
    size_t length = start ? strcspn(start, "/") : 0;
    if (length == 0 || length >= MAX_PATH_BYTES) return false;
    snprintf(name, MAX_PATH_BYTES, "%.*s", (int)length, start);
    const char *after_version = after(start + length, ONLY_VERSION, strlen(ONLY_VERSION));
    return strcmp(after_version ? after_version : start + length, star + 1) == 0;
}

static bool takes_method(const route *r, const char *method) {
    if (strcmp(method, "HEAD") == 0) method = "GET";
    if (r->method) return strcmp(method, r->method) == 0;
    return strcmp(method, "GET") == 0 || strcmp(method, "POST") == 0;
}

static server_call begin_call(server *s, besra_http_request *request) {
    server_call call = {.server = s, .request = request, .api = API_BESRA};
    if (after(request->path, "/v1/", strlen("/v1/"))) call.api = API_DEEPSTACK;
    if (after(request->path, "/v2", strlen("/v2"))) call.api = API_KSERVE;
    return call;
}

static void refuse_method(server_call *call, const route *r) {
    besra_http_pair allow = {.name = "Allow", .value = r->method ? r->method : "GET, POST"};
    server_failure_write(&call->failure, STATUS_WRONG_METHOD, "the method is %.20s; expected %s",
                         call->request->method, allow.value);
    server_reply_failure(call, &allow);
}

static void handle(void *context, besra_http_request *request) {
    server_call call = begin_call(context, request);
    char name[MAX_PATH_BYTES];
    for (const route *r = routes; r < routes + SERVER_COUNT(routes); r++) {
        if (!matches(r->path, request->path, name)) continue;
        call.name = *name ? name : NULL;
        if (!takes_method(r, request->method))
            refuse_method(&call, r);
        else if (!r->answer(&call))
            server_reply_failure(&call, NULL);
        return;
    }
    server_failure_write(&call.failure, STATUS_NOT_FOUND,
                         "there is nothing at %.100s; /openapi.json describes the routes",
                         request->path);
    server_reply_failure(&call, NULL);
}

static void refuse(void *context, besra_http_request *request, unsigned status,
                   const char *message) {
    server_call call = begin_call(context, request);
    server_failure_write(&call.failure, status, "%s", message);
    server_reply_failure(&call, NULL);
}

/* ---- Opening and closing --------------------------------------------------------------------- */

besra_status server_open(const server_options *options, server **out, besra_error *error) {
    server *s = *out = calloc(1, sizeof *s);
    if (!s) {
        *error = (besra_error){"out of memory"};
        return BESRA_ERR_MEMORY;
    }
    s->max_queue = options->max_queue;
    s->max_pixels = options->max_pixels;
    pthread_mutex_init(&s->painter_lock, NULL);
    pthread_mutex_init(&s->large_json_lock, NULL);
    json_object_seed(0); /* Before there are threads, as Jansson asks. */
    besra_http_options http = {.struct_size = sizeof http,
                               .address = options->address,
                               .access = options->access,
                               .open_paths = open_paths,
                               .max_body = options->max_body,
                               .max_connections = options->max_connections,
                               .handle = handle,
                               .refuse = refuse,
                               .context = s};
    besra_status status = besra_http_open(&http, &s->http, error);
    return status == BESRA_OK ? besra_painter_create(NULL, &s->painter, error) : status;
}

besra_status server_add_model(server *s, const server_model_options *options, besra_error *error) {
    server_model **end = &s->models;
    while (*end) end = &(*end)->next;
    return server_model_create(options, s->max_queue, end, error);
}

besra_status server_start(server *s, besra_error *error) {
    return besra_http_start(s->http, error);
}

const char *server_url(const server *s) { return besra_http_url(s->http); }

besra_status server_check(const server *s, besra_error *error) {
    return server_models_check(s->models, error);
}

void server_close(server *s) {
    if (!s) return;
    besra_http_close(s->http);
    for (server_model *model = s->models, *next; model; model = next) {
        next = model->next;
        server_model_destroy(model);
    }
    besra_painter_destroy(s->painter);
    free(s);
}
