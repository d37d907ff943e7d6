/* The detecting stage: slots that are ready go to their engine in batches. */
#include "base/clock.h"
#include "base/portable.h"
#include "pipeline/ring.h"
#include "pipeline/stages.h"

typedef struct {
    size_t start, end, frame_count;
    besra_status status;
    besra_error error;
} batch;

/* A part of a batch goes only when the engine is idle and no more frames are on their way. */
static bool gather(const pipeline_worker *worker, bool is_idle, batch *b) {
    const pipeline_ring *ring = worker->ring;
    size_t capacity = worker->submitted < worker->singles_end ? 1 : worker->info.batch;
    b->start = worker->submitted;
    b->frame_count = 0;
    for (b->end = b->start; b->end < ring->taken && b->frame_count < capacity;
         b->end += ring->worker_count) {
        const pipeline_slot *slot = pipeline_slot_at(ring, b->end);
        if (slot->state != SLOT_READY) break;
        b->frame_count += pipeline_has_frame(slot);
    }
    if (b->end == b->start) return false;
    return b->frame_count == capacity || (is_idle && pipeline_runs_dry_at(ring, b->end));
}

/* False if the engine refused the whole batch, which may be for the sake of one frame. */
static bool submit(const pipeline_worker *worker, batch *b) {
    const pipeline_ring *ring = worker->ring;
    size_t count = 0;
    for (size_t i = b->start; i < b->end; i += ring->worker_count) {
        const pipeline_slot *slot = pipeline_slot_at(ring, i);
        if (pipeline_has_frame(slot)) worker->frames[count++] = slot->work.frame;
    }
    b->status = BESRA_OK;
    if (count) b->status = besra_engine_submit(worker->engine, worker->frames, count, &b->error);
    return b->status == BESRA_OK || b->status == BESRA_ERR_DEVICE || count == 1;
}

static void keep_results(pipeline_ring *ring, pipeline_slot *slot, const besra_results *results,
                         size_t frame) {
    besra_error error;
    besra_status status = slot->results ? BESRA_OK : besra_results_create(&slot->results, &error);
    if (status == BESRA_OK)
        status = besra_results_copy_frame(results, frame, slot->results, &error);
    if (status == BESRA_OK)
        slot->work.item.results = slot->results;
    else
        pipeline_work_fail(ring, &slot->work, status, error.message);
}

static void collect(const pipeline_worker *worker, batch *b) {
    pipeline_ring *ring = worker->ring;
    bool is_running = b->frame_count && b->status == BESRA_OK;
    if (is_running) b->status = besra_engine_wait(worker->engine, worker->results, &b->error);
    if (b->status == BESRA_ERR_DEVICE) { /* No later batch would survive it. */
        besra_error_prefix(&b->error, "%s", worker->info.device);
        pipeline_stop(ring, b->status, b->error.message);
        return;
    }
    bool has_results = is_running && (b->status == BESRA_OK || b->status == BESRA_ERR_NUMERIC);
    for (size_t i = b->start, frame = 0; i < b->end; i += ring->worker_count) {
        pipeline_slot *slot = pipeline_slot_at(ring, i);
        if (!pipeline_has_frame(slot)) continue;
        if (has_results && besra_results_status(worker->results, frame) == BESRA_OK)
            keep_results(ring, slot, worker->results, frame);
        else
            pipeline_work_fail(ring, &slot->work, b->status, b->error.message);
        frame++;
    }
}

/* The caller gets the slots up to the first that another engine still has. */
static void finish(pipeline_ring *ring, const batch *b) {
    for (size_t i = b->start; i < b->end; i += ring->worker_count)
        pipeline_slot_at(ring, i)->state = SLOT_DETECTED;
    while (ring->finished < ring->taken &&
           pipeline_slot_at(ring, ring->finished)->state == SLOT_DETECTED)
        ring->finished++;
    pthread_cond_signal(&ring->for_caller);
}

/* These two are called with the lock held, and let go of it while the engine works. */
static bool send_batch(pipeline_worker *worker, batch *b) {
    pipeline_ring *ring = worker->ring;
    worker->submitted = b->end;
    pthread_cond_signal(&worker->for_gpu);
    pthread_mutex_unlock(&ring->lock);
    double start = besra_clock_seconds();
    bool is_sent = submit(worker, b);
    pipeline_spend(ring, STAGE_DETECT, start);
    pthread_mutex_lock(&ring->lock);
    if (is_sent) return true;
    worker->submitted = b->start;
    worker->singles_end = b->end;
    return false;
}

static void receive_batch(pipeline_worker *worker, batch *b) {
    pipeline_ring *ring = worker->ring;
    pthread_cond_signal(&worker->for_gpu);
    pthread_mutex_unlock(&ring->lock);
    double start = besra_clock_seconds();
    collect(worker, b);
    pipeline_spend(ring, STAGE_DETECT, start);
    pthread_mutex_lock(&ring->lock);
    if (!pipeline_is_stopping(ring)) finish(ring, b);
}

void *pipeline_detect(void *argument) {
    pipeline_worker *worker = argument;
    pipeline_ring *ring = worker->ring;
    batch flying[PIPELINE_MAX_IN_FLIGHT];
    size_t limit = BESRA_MIN(worker->info.in_flight, PIPELINE_MAX_IN_FLIGHT);
    size_t sent = 0, received = 0;
    pthread_mutex_lock(&ring->lock);
    for (;;) {
        bool is_idle = sent == received;
        bool is_ending = pipeline_is_stopping(ring) ||
                         (ring->has_all_inputs && worker->submitted >= ring->added);
        batch *next = &flying[sent % limit];
        if (!is_ending && sent < received + limit && gather(worker, is_idle, next))
            sent += send_batch(worker, next);
        else if (!is_idle)
            receive_batch(worker, &flying[received++ % limit]);
        else if (!is_ending)
            pipeline_wait(ring, &worker->for_engine);
        else
            break;
    }
    worker->is_done = true;
    pthread_cond_broadcast(&worker->for_gpu);
    pthread_mutex_unlock(&ring->lock);
    return NULL;
}
