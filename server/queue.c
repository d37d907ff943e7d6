#include "server/queue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A small file can hold a large picture, so its size does not bound that of its results. */
#define MAX_KEPT_BYTES ((size_t)1 << 30)
enum { RGB_BYTES = 3 };

/* A request that waits for its jobs. */
typedef struct server_waiter {
    const besra_http_request *request;
    size_t unfinished;
    pthread_cond_t finished;
} server_waiter;

void server_job_free(server_job *job) {
    if (job->budget) *job->budget -= job->kept_bytes;
    besra_results_destroy(job->results);
    free(job->picture.pixels);
}

bool server_is_awaited(const besra_http_request *request, server_failure *failure) {
    return !besra_http_has_left(request) ||
           SERVER_FAIL(failure, STATUS_UNAVAILABLE, "the client hung up while it was waiting");
}

/* ---- With the lock held ---------------------------------------------------------------------- */

static void finish(server_queue *queue, server_job *job) {
    queue->in_hand--;
    if (--job->waiter->unfinished == 0) pthread_cond_signal(&job->waiter->finished);
}

static besra_status push(besra_pipeline *pipeline, server_job *job) {
    besra_error *error = &job->failure.error;
    if (!job->width)
        return besra_pipeline_push_picture_with_thresholds(pipeline, job->source, job->data,
                                                           job->size, job->score_threshold,
                                                           job->iou_threshold, 0, error);
    besra_frame frame = {.struct_size = sizeof frame,
                         .width = job->width,
                         .height = job->height,
                         .data = job->data,
                         .size = job->size,
                         .score_threshold = job->score_threshold,
                         .iou_threshold = job->iou_threshold};
    return besra_pipeline_push_frame(pipeline, job->source, &frame, 0, error);
}

/* The pipeline has space, so this does not block. */
static void start(server_queue *queue, server_job *job) {
    if (server_succeeded(&job->failure, push(queue->pipeline, job))) {
        STAILQ_INSERT_TAIL(&queue->pushed, job, link);
        queue->pushed_count++;
    } else {
        finish(queue, job);
    }
}

static void start_waiting_jobs(server_queue *queue) {
    while (queue->pushed_count < queue->capacity && !STAILQ_EMPTY(&queue->waiting)) {
        server_job *job = STAILQ_FIRST(&queue->waiting);
        STAILQ_REMOVE_HEAD(&queue->waiting, link);
        if (server_is_awaited(job->waiter->request, &job->failure))
            start(queue, job);
        else
            finish(queue, job);
    }
}

static bool has_space(const server_queue *queue, size_t count, server_failure *failure) {
    if (queue->status != BESRA_OK)
        return SERVER_FAIL(failure, STATUS_UNAVAILABLE, "%s", queue->error.message);
    if (queue->in_hand + count > queue->limit)
        return SERVER_FAIL(failure, STATUS_TOO_MANY,
                           "the model's queue is at its limit of %zu pictures; try again",
                           queue->limit);
    return true;
}

/* ---- The collector's thread ------------------------------------------------------------------ */

static bool keep_pixels(besra_pipeline *pipeline, server_job *job) {
    server_failure *failure = &job->failure;
    uint8_t *pixels;
    if (!server_succeeded(failure, besra_pipeline_get_pixels(pipeline, &pixels, &failure->error)))
        return false;
    size_t size = (size_t)job->width * job->height * RGB_BYTES;
    job->picture =
        (besra_picture){.pixels = malloc(size), .width = job->width, .height = job->height};
    if (!job->picture.pixels) return SERVER_OUT_OF_MEMORY(failure);
    memcpy(job->picture.pixels, pixels, size);
    return true;
}

static size_t dense_bytes(const besra_item *item, bool needs_pixels) {
    static const besra_field dense[] = {BESRA_FIELD_MASK_BITS, BESRA_FIELD_CLASS_MAP,
                                        BESRA_FIELD_DEPTH, BESRA_FIELD_ALPHA};
    size_t size = needs_pixels ? (size_t)item->width * item->height * RGB_BYTES : 0;
    for (size_t i = 0; i < sizeof dense / sizeof *dense; i++) {
        besra_field_view view;
        besra_results_field(item->results, 0, dense[i], &view, sizeof view);
        size += view.size;
    }
    return size;
}

static bool reserve(server_queue *queue, const besra_item *item, server_job *job) {
    size_t size = dense_bytes(item, job->needs_pixels);
    if (size && queue->kept_bytes > MAX_KEPT_BYTES)
        return SERVER_FAIL(&job->failure, STATUS_TOO_MANY,
                           "the maps, masks and drawings in hand take over %zu bytes; try again, "
                           "with fewer or smaller pictures",
                           MAX_KEPT_BYTES);
    job->budget = &queue->kept_bytes;
    job->kept_bytes = size;
    queue->kept_bytes += size;
    return true;
}

/* An item lasts only until the next, so its request gets a copy to word its reply from. */
static void keep_item(server_queue *queue, const besra_item *item, server_job *job) {
    besra_error *error = &job->failure.error;
    job->width = item->width;
    job->height = item->height;
    besra_status status = item->status;
    if (item->failure) snprintf(error->message, sizeof error->message, "%s", item->failure);
    if (status == BESRA_OK && !reserve(queue, item, job)) return;
    if (status == BESRA_OK) status = besra_results_create(&job->results, error);
    if (status == BESRA_OK)
        status = besra_results_copy_frame(item->results, 0, job->results, error);
    if (server_succeeded(&job->failure, status) && job->needs_pixels)
        keep_pixels(queue->pipeline, job);
}

static void deliver(server_queue *queue, const besra_item *item) {
    pthread_mutex_lock(&queue->lock);
    server_job *job = STAILQ_FIRST(&queue->pushed); /* Items come in the order of the pushes. */
    STAILQ_REMOVE_HEAD(&queue->pushed, link);
    queue->pushed_count--;
    start_waiting_jobs(queue);
    pthread_mutex_unlock(&queue->lock);
    keep_item(queue, item, job);
    pthread_mutex_lock(&queue->lock);
    finish(queue, job);
    pthread_mutex_unlock(&queue->lock);
}

/* The pipeline is closed first, since its threads may still be reading the jobs' bytes. */
static void fail_all(server_queue *queue, besra_status status, const besra_error *error) {
    pthread_mutex_lock(&queue->lock);
    queue->status = status;
    queue->error = *error;
    besra_pipeline_close(queue->pipeline);
    queue->pipeline = NULL;
    STAILQ_CONCAT(&queue->pushed, &queue->waiting);
    server_job *job;
    STAILQ_FOREACH(job, &queue->pushed, link) {
        job->failure = (server_failure){.status = STATUS_UNAVAILABLE, .error = *error};
        finish(queue, job);
    }
    STAILQ_INIT(&queue->pushed);
    pthread_mutex_unlock(&queue->lock);
}

static void *collect(void *argument) {
    server_queue *queue = argument;
    for (;;) {
        const besra_item *item;
        besra_error error;
        besra_status status =
            besra_pipeline_next(queue->pipeline, BESRA_WAIT_FOR_EVER, &item, &error);
        if (status != BESRA_OK) fail_all(queue, status, &error);
        if (status != BESRA_OK || !item) return NULL;
        deliver(queue, item);
    }
}

/* ---- The requests' side ---------------------------------------------------------------------- */

besra_status server_queue_open(server_queue *queue, besra_pipeline *pipeline, size_t limit,
                               besra_error *error) {
    besra_pipeline_info info;
    besra_pipeline_get_info(pipeline, &info, sizeof info);
    *queue = (server_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .pipeline = pipeline,
                            .capacity = info.capacity,
                            .limit = limit};
    STAILQ_INIT(&queue->waiting);
    STAILQ_INIT(&queue->pushed);
    int code = pthread_create(&queue->collector, NULL, collect, queue);
    if (code == 0) return BESRA_OK;
    besra_pipeline_close(pipeline);
    snprintf(error->message, sizeof error->message, "a thread could not be started: %s",
             strerror(code));
    return BESRA_ERR_MEMORY;
}

bool server_queue_run(server_queue *queue, const besra_http_request *request, server_job *jobs,
                      size_t count, server_failure *failure) {
    server_waiter waiter = {
        .request = request, .unfinished = count, .finished = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&queue->lock);
    bool is_taken = has_space(queue, count, failure);
    for (size_t i = 0; is_taken && i < count; i++) {
        jobs[i].waiter = &waiter;
        queue->in_hand++;
        if (queue->pushed_count < queue->capacity)
            start(queue, &jobs[i]);
        else
            STAILQ_INSERT_TAIL(&queue->waiting, &jobs[i], link);
    }
    while (is_taken && waiter.unfinished) pthread_cond_wait(&waiter.finished, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_destroy(&waiter.finished);
    for (size_t i = 0; i < count; i++) jobs[i].waiter = NULL;
    return is_taken;
}

size_t server_queue_length(server_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    size_t length = queue->in_hand;
    pthread_mutex_unlock(&queue->lock);
    return length;
}

besra_status server_queue_check(server_queue *queue, besra_error *error) {
    pthread_mutex_lock(&queue->lock);
    besra_status status = queue->status;
    if (status != BESRA_OK) *error = queue->error;
    pthread_mutex_unlock(&queue->lock);
    return status;
}

void server_queue_close(server_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    besra_pipeline_end_pushing(queue->pipeline);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->collector, NULL);
    besra_pipeline_close(queue->pipeline);
}
