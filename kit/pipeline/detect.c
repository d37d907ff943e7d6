/* The detecting stage: slots that are ready go to their engine in batches. */
#include "base/clock.h"
#include "base/portable.h"
#include "pipeline/ring.h"
#include "pipeline/stages.h"

typedef struct {
    pipeline_slot **slots;
    size_t count;
    size_t start, end; /* In the ring. */
    besra_status status;
    besra_error error;
} batch;

/* A frame that the engine refuses gets no size, and fails when it is submitted. */
static void ask_input_size(const pipeline_worker *worker, pipeline_slot *slot) {
    if (slot->input_width) return;
    slot->input_height = 0;
    besra_engine_input_size(worker->engine, &slot->work.frame, &slot->input_width,
                            &slot->input_height, NULL);
}

static bool can_join(const pipeline_worker *worker, const batch *b, pipeline_slot *slot) {
    if (!worker->info.follows_frames) return true;
    ask_input_size(worker, slot);
    return b->count == 0 || (slot->input_width == b->slots[0]->input_width &&
                             slot->input_height == b->slots[0]->input_height);
}

static bool has_interleaved_videos(const pipeline_ring *ring) {
    return ring->files_at_once > 1 || ring->live_sources > 1;
}

/* The oldest frame and the next of its input size, up to the first slot that is being decoded.
 * Returns whether waiting could bring no more. */
static bool collect_alike(const pipeline_worker *worker, size_t capacity, batch *b) {
    const pipeline_ring *ring = worker->ring;
    size_t step = ring->worker_count;
    size_t window_end = worker->window ? b->start + worker->window * step : SIZE_MAX;
    b->count = 0;
    for (b->end = b->start; b->count < capacity && b->end < window_end; b->end += step) {
        if (b->end >= ring->taken) return ring->has_all_inputs && b->end >= ring->added;
        pipeline_slot *slot = pipeline_slot_at(ring, b->end);
        if (slot->state < SLOT_READY) return false;
        if (slot->state > SLOT_READY || !pipeline_has_frame(slot)) continue;
        if (can_join(worker, b, slot))
            b->slots[b->count++] = slot;
        else if (!worker->window && !has_interleaved_videos(ring))
            break;
    }
    return true;
}

/* A part of a batch goes when no more frames can join it, or the engine is idle and none is on its
 * way. A GPU's sums depend on the size of the batch, so with a window that must not depend on
 * timing: it goes early only if memory is short. */
static bool gather(const pipeline_worker *worker, bool is_idle, batch *b) {
    const pipeline_ring *ring = worker->ring;
    size_t capacity = worker->submitted < worker->singles_end ? 1 : worker->info.batch;
    b->start = worker->submitted;
    bool is_complete = collect_alike(worker, capacity, b);
    bool may_go_early = is_idle && pipeline_runs_dry_at(ring, b->end) &&
                        (!worker->window || ring->held_bytes > PIPELINE_PIXEL_BUDGET);
    if (worker->window && b->count < capacity) {
        /* The engine pads to a power of two. The rest may find company in a later window. */
        while (b->count & (b->count - 1)) b->count--;
    }
    return b->count > 0 && (is_complete || may_go_early);
}

/* An engine that follows its frames has a network for each size of batch, and their sums differ.
 * Which frames of files meet in a batch is a matter of timing, so there the last one fills it up.
 */
static size_t count_to_submit(const pipeline_worker *worker, const batch *b) {
    bool is_filled_up = worker->info.follows_frames && worker->ring->files_at_once > 1;
    return is_filled_up ? worker->info.batch : b->count;
}

/* A whole batch may fail for the sake of one frame. */
static bool needs_splitting(const batch *b) {
    return b->count > 1 && b->status != BESRA_OK && b->status != BESRA_ERR_DEVICE &&
           b->status != BESRA_ERR_NUMERIC;
}

/* With the lock held. Its frames will be submitted again, one at a time. */
static void split(pipeline_worker *worker, const batch *b) {
    for (size_t i = 0; i < b->count; i++) b->slots[i]->state = SLOT_READY;
    worker->submitted = BESRA_MIN(worker->submitted, b->start);
    worker->singles_end = BESRA_MAX(worker->singles_end, b->end);
}

static void submit(const pipeline_worker *worker, batch *b) {
    size_t count = count_to_submit(worker, b);
    for (size_t i = 0; i < count; i++)
        worker->frames[i] = b->slots[BESRA_MIN(i, b->count - 1)]->work.frame;
    b->status = besra_engine_submit(worker->engine, worker->frames, count, &b->error);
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
    bool is_running = b->status == BESRA_OK;
    if (is_running) b->status = besra_engine_wait(worker->engine, worker->results, &b->error);
    if (b->status == BESRA_ERR_DEVICE) { /* No later batch would survive it. */
        besra_error_prefix(&b->error, "%s", worker->info.device);
        pipeline_stop(ring, b->status, b->error.message);
        return;
    }
    if (needs_splitting(b)) return;
    bool has_results = is_running && (b->status == BESRA_OK || b->status == BESRA_ERR_NUMERIC);
    for (size_t frame = 0; frame < b->count; frame++) {
        pipeline_slot *slot = b->slots[frame];
        if (has_results && besra_results_status(worker->results, frame) == BESRA_OK)
            keep_results(ring, slot, worker->results, frame);
        else
            pipeline_work_fail(ring, &slot->work, b->status, b->error.message);
    }
}

/* The caller gets the slots up to the first that is not done. */
static void publish(pipeline_ring *ring) {
    size_t before = ring->finished;
    while (ring->finished < ring->taken &&
           pipeline_slot_at(ring, ring->finished)->state == SLOT_DETECTED)
        ring->finished++;
    if (ring->finished > before) pthread_cond_signal(&ring->for_caller);
}

/* Moves `submitted` to the next slot that the engine has yet to get. */
static void pass_submitted(pipeline_worker *worker) {
    pipeline_ring *ring = worker->ring;
    for (; worker->submitted < ring->taken; worker->submitted += ring->worker_count) {
        pipeline_slot *slot = pipeline_slot_at(ring, worker->submitted);
        if (slot->state == SLOT_READY && !pipeline_has_frame(slot)) slot->state = SLOT_DETECTED;
        if (slot->state < SLOT_SUBMITTED) break;
    }
    publish(ring);
}

/* These two are called with the lock held, and let go of it while the engine works. */
static bool send_batch(pipeline_worker *worker, batch *b) {
    pipeline_ring *ring = worker->ring;
    for (size_t i = 0; i < b->count; i++) b->slots[i]->state = SLOT_SUBMITTED;
    pass_submitted(worker);
    pthread_cond_signal(&worker->for_gpu);
    pthread_mutex_unlock(&ring->lock);
    double start = besra_clock_seconds();
    submit(worker, b);
    pipeline_spend(ring, STAGE_DETECT, start);
    pthread_mutex_lock(&ring->lock);
    if (!needs_splitting(b)) return true;
    split(worker, b);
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
    if (pipeline_is_stopping(ring)) return;
    if (needs_splitting(b)) {
        split(worker, b);
        return;
    }
    for (size_t i = 0; i < b->count; i++) b->slots[i]->state = SLOT_DETECTED;
    publish(ring);
}

void *pipeline_detect(void *argument) {
    pipeline_worker *worker = argument;
    pipeline_ring *ring = worker->ring;
    batch flying[PIPELINE_MAX_IN_FLIGHT];
    size_t limit = BESRA_MIN(worker->info.in_flight, PIPELINE_MAX_IN_FLIGHT);
    size_t sent = 0, received = 0;
    for (size_t i = 0; i < limit; i++) flying[i].slots = worker->batches + i * worker->info.batch;
    pthread_mutex_lock(&ring->lock);
    for (;;) {
        size_t before = worker->submitted;
        pass_submitted(worker);
        if (worker->submitted != before) pthread_cond_signal(&worker->for_gpu);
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
