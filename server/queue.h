/* The way from the connections' threads to one model's pipeline and back. Jobs wait here, in order,
 * while the pipeline is full, and the pipeline batches whatever has arrived. */
#ifndef SERVER_QUEUE_H
#define SERVER_QUEUE_H

#include <besra/kit/http.h>
#include <besra/kit/pipeline.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "server/failure.h"

/* One picture. Start from zeros and the fields that are given, and free it either way. */
typedef struct server_job {
    const char *source;
    const void *data; /* A picture file's bytes; or, with a width, RGB pixels. Never NULL. */
    size_t size;
    uint32_t width, height;               /* Afterwards, of the upright picture. */
    float score_threshold, iou_threshold; /* As in besra_frame. */
    bool needs_pixels;

    besra_results *results;
    besra_picture picture; /* With needs_pixels. */
    server_failure failure;

    struct server_waiter *waiter;
    atomic_size_t *budget; /* Where its dense results and pixels are counted, or NULL. */
    size_t kept_bytes;
    STAILQ_ENTRY(server_job) link;
} server_job;

void server_job_free(server_job *job);

/* It fails if the client has hung up. Under overload, clients give up as they wait, and their work
 * would only delay the others further. */
bool server_is_awaited(const besra_http_request *request, server_failure *failure);

typedef STAILQ_HEAD(, server_job) server_job_list;

typedef struct {
    pthread_mutex_t lock;
    besra_pipeline *pipeline;
    pthread_t collector;
    server_job_list waiting, pushed;
    size_t pushed_count, capacity; /* Of the pipeline. */
    size_t in_hand, limit;
    atomic_size_t kept_bytes; /* Of the jobs that are done, and not yet freed. */
    besra_status status;      /* Why the pipeline has stopped. */
    besra_error error;
} server_queue;

/* It takes the pipeline, even if it fails. */
besra_status server_queue_open(server_queue *queue, besra_pipeline *pipeline, size_t limit,
                               besra_error *error);
/* Blocks until each job has its results or its failure. Past the limit it fails at once. */
bool server_queue_run(server_queue *queue, const besra_http_request *request, server_job *jobs,
                      size_t count, server_failure *failure);
size_t server_queue_length(server_queue *queue);
besra_status server_queue_check(server_queue *queue, besra_error *error);
/* For an open queue that no request is using. */
void server_queue_close(server_queue *queue);

#endif
