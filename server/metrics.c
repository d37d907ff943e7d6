/* Counts in Prometheus' text format, version 0.0.4. */
#include <besra/kit/files.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "server/routes.h"

static const char *const api_names[API_COUNT] = {
    [API_BESRA] = "besra", [API_DEEPSTACK] = "deepstack", [API_KSERVE] = "kserve"};

static void print_heading(FILE *to, const char *metric, const char *type, const char *help) {
    fprintf(to, "# HELP %s %s\n# TYPE %s %s\n", metric, help, metric, type);
}

static void print_replies(FILE *to, const server *s) {
    print_heading(to, "besra_requests_total", "counter", "Replies, by API and HTTP status.");
    for (int api = 0; api < API_COUNT; api++) {
        for (int status = 0; status < STATUS_END; status++) {
            uint64_t count = s->replies[api][status];
            if (count || status == STATUS_OK)
                fprintf(to, "besra_requests_total{api=\"%s\",code=\"%d\"} %" PRIu64 "\n",
                        api_names[api], status, count);
        }
    }
}

/* Up to the end of its first label. */
static void begin_sample(FILE *to, const char *metric, const server_model *model) {
    char *name = besra_escape(model->options.name, BESRA_ESCAPE_LINE);
    fprintf(to, "%s{model=\"", metric);
    for (const char *at = name; at && *at; at++) {
        if (*at == '"' || *at == '\\') fputc('\\', to);
        fputc(*at, to);
    }
    fputc('"', to);
    free(name);
}

static void print_histogram(FILE *to, const server_model *model) {
    uint64_t count = 0;
    for (size_t i = 0; i < SERVER_BUCKET_COUNT; i++) {
        count += model->statistics.buckets[i];
        begin_sample(to, "besra_inference_seconds_bucket", model);
        if (isinf(server_bucket_seconds[i]))
            fprintf(to, ",le=\"+Inf\"} %" PRIu64 "\n", count);
        else
            fprintf(to, ",le=\"%g\"} %" PRIu64 "\n", server_bucket_seconds[i], count);
    }
    begin_sample(to, "besra_inference_seconds_sum", model);
    fprintf(to, "} %.6f\n", (double)model->statistics.done_ns * 1e-9);
    begin_sample(to, "besra_inference_seconds_count", model);
    fprintf(to, "} %" PRIu64 "\n", count);
}

static void print_models(FILE *to, server_model *models) {
    print_heading(to, "besra_inference_seconds", "histogram",
                  "From joining the queue to having results, for each picture or raw request.");
    for (server_model *model = models; model; model = model->next) print_histogram(to, model);
    print_heading(to, "besra_inference_failures_total", "counter",
                  "Pictures and raw requests that gave no results.");
    for (server_model *model = models; model; model = model->next) {
        begin_sample(to, "besra_inference_failures_total", model);
        fprintf(to, "} %" PRIu64 "\n", (uint64_t)model->statistics.failed);
    }
    print_heading(to, "besra_queue_length", "gauge", "Pictures and raw requests in hand.");
    for (server_model *model = models; model; model = model->next) {
        size_t pictures = model->has_queue ? server_queue_length(&model->queue) : 0;
        begin_sample(to, "besra_queue_length", model);
        fprintf(to, "} %zu\n", pictures + model->raw_in_hand);
    }
}

bool server_metrics(server_call *call) {
    server_buffer text = {0};
    if (!server_buffer_open(&text, &call->failure)) return false;
    print_replies(text.file, call->server);
    print_models(text.file, call->server->models);
    bool is_done =
        server_buffer_close(&text, &call->failure) &&
        server_reply(call, "text/plain; version=0.0.4; charset=utf-8", NULL, text.data, text.size);
    free(text.data);
    return is_done;
}
