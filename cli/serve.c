/* besra serve */
#include <besra/kit/hub.h>
#include <ctype.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "cli/access.h"
#include "cli/load.h"
#include "cli/signals.h"
#include "server/server.h"

enum {
    DEFAULT_PORT = 8000,
    DEFAULT_MAX_QUEUE = 256,
    DEFAULT_MAX_PIXELS = 50000000,
    /* Three batches are in flight while the next is decoded, and 64 clients can fill those. */
    GPU_BATCH = 16,
    MEGABYTE = 1000000,
    WATCH_MS = 50
};

typedef struct {
    char *name;
    cli_detector detector;
    cli_setup setup;
} served;

typedef struct {
    const cli_options *options;
    server *server;
    served *models;
    size_t count;
} service;

static int check(besra_status status, const besra_error *error) {
    if (status == BESRA_ERR_ARGUMENT) return cli_relay(EXIT_USAGE, error->message);
    return cli_check(status, error);
}

/* A file's stem, a folder's name, or the end of a name for a download. To free. */
static char *name_of(const char *model) {
    struct stat found;
    bool is_folder = stat(model, &found) == 0 && S_ISDIR(found.st_mode);
    char *folder = is_folder ? realpath(model, NULL) : NULL;
    char *name = strdup(basename(folder ? folder : model));
    free(folder);
    if (!name || is_folder) return name;
    if (strncmp(model, "hf:", strlen("hf:")) == 0) name[strcspn(name, "@")] = '\0';
    char *dot = strrchr(name, '.');
    if (dot && dot != name && isalpha((unsigned char)dot[1])) *dot = '\0';
    return name;
}

static const char *model_at(const service *s, size_t index) {
    const cli_list *given = &s->options->models;
    return given->count ? given->items[index] : besra_hub_default_model();
}

static int name_models(service *s) {
    for (size_t i = 0; i < s->count; i++) {
        const char *name = s->models[i].name = name_of(model_at(s, i));
        if (!name) return cli_say(EXIT_FAILED, "out of memory");
        for (size_t j = 0; j < i; j++)
            if (strcmp(name, s->models[j].name) == 0)
                return cli_say(EXIT_USAGE, "%s and %s would both be served as `%s`; rename one",
                               model_at(s, j), model_at(s, i), name);
    }
    return EXIT_DONE;
}

static uint64_t max_pixels_of(const cli_options *options) {
    return options->max_pixels ? (uint64_t)options->max_pixels : DEFAULT_MAX_PIXELS;
}

static int open_server(service *s) {
    const cli_options *options = s->options;
    char address[512];
    snprintf(address, sizeof address, "%.400s:%d", options->host ? options->host : "127.0.0.1",
             options->port < 0 ? DEFAULT_PORT : options->port);
    besra_access access = cli_access(options);
    server_options opening = {.address = address,
                              .access = &access,
                              .max_body = (size_t)options->max_body * MEGABYTE,
                              .max_connections = (uint32_t)options->max_connections,
                              .max_queue = options->max_queue ? (size_t)options->max_queue
                                                              : DEFAULT_MAX_QUEUE,
                              .max_pixels = max_pixels_of(options)};
    besra_error error;
    return check(server_open(&opening, &s->server, &error), &error);
}

static int open_pipeline(const cli_options *options, const served *model,
                         besra_pipeline **pipeline) {
    besra_picture_options picture = cli_picture_options(options);
    picture.max_pixels = max_pixels_of(options);
    besra_pipeline_options opening;
    besra_pipeline_options_init(&opening, sizeof opening);
    opening.devices = options->device;
    opening.engine = &model->setup.engine;
    opening.detect = &model->setup.detect;
    opening.picture = &picture;
    opening.decoder_threads = (uint32_t)options->threads;
    opening.pushed_batch = GPU_BATCH;
    opening.jpeg_decoder = cli_jpeg_decoder(options);
    besra_error error;
    CLI_TRY(cli_check(besra_pipeline_open(model->detector.model, NULL, &opening, pipeline, &error),
                      &error));
    besra_engine_info engine;
    besra_engine_get_info(besra_pipeline_engine(*pipeline, 0), &engine, sizeof engine);
    cli_tell_of_engine(&model->setup, &engine);
    return cli_say(EXIT_DONE, "%s: task %s, on %s at batch %u", model->name,
                   besra_task_name(model->detector.model_info.task),
                   strchr(options->device, ',') ? options->device : engine.device, engine.batch);
}

static int add_model(service *s, size_t index) {
    served *model = &s->models[index];
    cli_options options = *s->options;
    options.model = model_at(s, index);
    CLI_TRY(cli_load_model(&options, &model->detector));
    CLI_TRY(cli_setup_prepare(&options, &model->detector, &model->setup));
    server_model_options adding = {.name = model->name,
                                   .model = model->detector.model,
                                   .devices = options.device,
                                   .engine = &model->setup.engine};
    const besra_model_info *info = &model->detector.model_info;
    if (info->task == BESRA_TASK_NONE) {
        cli_say(EXIT_DONE, "warning: %s takes raw tensors only, and no pictures", model->name);
        if (info->head_problem) cli_relay(EXIT_DONE, info->head_problem);
    } else {
        CLI_TRY(open_pipeline(&options, model, &adding.pipeline));
    }
    besra_error error;
    return check(server_add_model(s->server, &adding, &error), &error);
}

/* Each connection takes one, and the usual soft limit is 1024. */
static void allow_all_descriptors(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static int serve(service *s) {
    CLI_TRY(name_models(s));
    CLI_TRY(open_server(s));
    for (size_t i = 0; i < s->count; i++) CLI_TRY(add_model(s, i));
    if (s->options->random_weights)
        cli_say(EXIT_DONE, "warning: with --random-weights, the boxes mean nothing");
    allow_all_descriptors();
    signal(SIGPIPE, SIG_IGN);
    cli_cancel_on_signals();
    besra_error error;
    CLI_TRY(check(server_start(s->server, &error), &error));
    cli_say(EXIT_DONE, "serving at %s", server_url(s->server));
    while (!besra_cancel_is_requested(cli_observer()->cancel)) {
        CLI_TRY(cli_check(server_check(s->server, &error), &error));
        poll(NULL, 0, WATCH_MS);
    }
    return EXIT_DONE;
}

int cli_serve(const cli_options *options) {
    service s = {.options = options, .count = options->models.count ? options->models.count : 1};
    s.models = calloc(s.count, sizeof *s.models);
    if (!s.models) return cli_say(EXIT_FAILED, "out of memory");
    int status = serve(&s);
    server_close(s.server);
    for (size_t i = 0; i < s.count; i++) {
        free(s.models[i].name);
        cli_setup_free(&s.models[i].setup);
        cli_close_detector(&s.models[i].detector);
    }
    free(s.models);
    return status;
}
