/* A model that is being served. Any thread may use it. */
#ifndef SERVER_MODEL_H
#define SERVER_MODEL_H

#include <stdatomic.h>

#include "server/queue.h"

/* All that it points to must outlive the server. */
typedef struct {
    const char *name;
    const besra_model *model;
    /* One that takes pushes, or NULL for a model without a head. The server closes it. */
    besra_pipeline *pipeline;
    /* For raw tensors, whose engine is made when they are first asked for. */
    const char *devices;
    const besra_engine_options *engine;
} server_model_options;

enum { SERVER_BUCKET_COUNT = 12 };
extern const double
    server_bucket_seconds[SERVER_BUCKET_COUNT]; /* Upper bounds; the last is +inf. */

/* Of pictures and of raw tensors, from joining the queue to having results. */
typedef struct {
    atomic_uint_fast64_t done, failed;
    atomic_uint_fast64_t done_ns, failed_ns;
    atomic_uint_fast64_t buckets[SERVER_BUCKET_COUNT]; /* Of those done. Not cumulative. */
} server_statistics;

typedef struct server_model {
    server_model_options options;
    besra_model_info info;
    char device[16]; /* The first, as its engine names it. */
    bool has_queue;  /* False for a model without a head. */
    server_queue queue;
    server_statistics statistics;

    pthread_mutex_t raw_lock; /* Guards the next two. */
    besra_engine *raw_engine; /* For the latest shapes, or NULL. */
    struct json_t *raw_signature;
    atomic_size_t raw_in_hand;
    atomic_bool has_raw_device_failed; /* Set once, after raw_error. */
    besra_error raw_error;

    struct server_model *next;
} server_model;

/* On a clock that never goes back. */
double server_seconds(void);

/* It takes the pipeline, even if it fails. */
besra_status server_model_create(const server_model_options *options, size_t max_queue,
                                 server_model **out, besra_error *error);
void server_model_destroy(server_model *model);
/* Of a list. It fails once a device has. */
besra_status server_models_check(server_model *models, besra_error *error);

bool server_model_has_boxes(const server_model *model);
/* It fails with the first job that does. */
bool server_model_detect(server_model *model, const besra_http_request *request, server_job *jobs,
                         size_t count, server_failure *failure);
besra_record server_model_record(const server_model *model, const server_job *job);
void server_model_count(server_model *model, bool is_done, double started_at);

#endif
