/* The caller's side: starting the stages, taking their items, and ending them. */
#include "pipeline/pipeline.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/sized.h"
#include "pipeline/sources.h"
#include "pipeline/stages.h"

static void start_stage(besra_pipeline *pipeline, void *(*run)(void *), void *argument) {
    pthread_t *thread = &pipeline->threads[pipeline->thread_count];
    if (pipeline_start_thread(&pipeline->ring, thread, run, argument)) pipeline->thread_count++;
}

void pipeline_add_decoder(besra_pipeline *pipeline) {
    pthread_mutex_lock(&pipeline->threads_lock);
    if (pipeline->decoders_started < pipeline->ring.decoder_count) {
        pipeline->decoders_started++;
        start_stage(pipeline, pipeline_decode, &pipeline->ring);
    }
    pthread_mutex_unlock(&pipeline->threads_lock);
}

static void start(besra_pipeline *pipeline) {
    pipeline_ring *ring = &pipeline->ring;
    pipeline->is_started = true;
    pipeline->started_at = besra_clock_seconds();
    for (size_t i = 0; ring->sources && i < ring->decoder_count; i++)
        pipeline_add_decoder(pipeline);
    pthread_mutex_lock(&pipeline->threads_lock);
    for (size_t i = 0; i < ring->worker_count; i++) {
        pipeline_worker *worker = &ring->workers[i];
        start_stage(pipeline, pipeline_detect, worker);
        for (size_t lane = 0; worker->gpu_jpeg && lane < MEDIA_GPU_JPEG_LANES; lane++)
            start_stage(pipeline, pipeline_decode_on_gpu, worker);
    }
    if (ring->sources) start_stage(pipeline, pipeline_feed, ring);
    pthread_mutex_unlock(&pipeline->threads_lock);
}

static void join_threads(besra_pipeline *pipeline) {
    pthread_mutex_lock(&pipeline->threads_lock);
    while (pipeline->thread_count) pthread_join(pipeline->threads[--pipeline->thread_count], NULL);
    pthread_mutex_unlock(&pipeline->threads_lock);
}

/* Results keep their memory for the slot's next turn. With maps of large pictures, a long ring
 * would come to hold gigabytes. */
static void release_large_results(const pipeline_ring *ring, pipeline_slot *slot) {
    size_t map_bytes = (size_t)slot->work.item.width * slot->work.item.height * sizeof(float);
    if (map_bytes <= PIPELINE_PIXEL_BUDGET / ring->size) return;
    besra_results_destroy(slot->results);
    slot->results = NULL;
}

/* With the lock held. */
static void retire(pipeline_ring *ring, const pipeline_slot *slot, size_t *share) {
    if (ring->held_bytes > PIPELINE_PIXEL_BUDGET) pthread_cond_broadcast(&ring->for_decoders);
    ring->held_bytes -= slot->held_bytes;
    ring->retired++;
    /* A stream that is stopped does not wait for this, and may be gone. */
    if (share && !pipeline_is_stopping(ring)) --*share;
    pthread_cond_broadcast(&ring->for_feeders);
}

static bool is_drained(const pipeline_ring *ring) {
    return ring->has_all_inputs && ring->retired == ring->added;
}

/* Retires the slot that was taken and waits for the next, with one taking of the lock. Returns
 * whether the ring has no more to give. */
static bool take_from_ring(besra_pipeline *pipeline, double deadline) {
    pipeline_ring *ring = &pipeline->ring;
    pipeline_slot *previous = pipeline->taken;
    size_t *share = previous ? previous->work.share : NULL;
    if (previous) {
        release_large_results(ring, previous);
        pipeline_slot_empty(previous);
    }
    pthread_mutex_lock(&ring->lock);
    if (previous) retire(ring, previous, share);
    for (double now; ring->retired == ring->finished && !is_drained(ring) &&
                     !pipeline_is_stopping(ring) && (now = besra_clock_seconds()) < deadline;)
        pipeline_wait_for(ring, &ring->for_caller, deadline - now);
    bool is_over = is_drained(ring) || pipeline_is_stopping(ring);
    bool has_item = !is_over && ring->retired < ring->finished;
    pipeline->taken = has_item ? pipeline_slot_at(ring, ring->retired) : NULL;
    pthread_mutex_unlock(&ring->lock);
    return is_over;
}

/* All that is done moves to the backlog, which keeps the decoders busy. */
static bool take_from_backlog(besra_pipeline *pipeline, double deadline) {
    pipeline_ring *ring = &pipeline->ring;
    pipeline_backlog *backlog = &pipeline->backlog;
    bool is_over = false;
    bool has_next = pipeline_backlog_has_next(backlog, ring);
    while (!has_next || ring->backlog_bytes <= PIPELINE_BACKLOG_BUDGET) {
        is_over = take_from_ring(pipeline, has_next ? 0 : deadline);
        if (!pipeline->taken) break;
        pipeline_backlog_add(backlog, ring, pipeline->taken);
        has_next = pipeline_backlog_has_next(backlog, ring);
    }
    if (pipeline_is_stopping(ring)) return true;
    if (has_next) pipeline->given = pipeline_backlog_take(backlog, ring);
    return is_over && !has_next;
}

/* Finds the next item, if it comes in time. Returns whether the job is over. */
static bool advance(besra_pipeline *pipeline, int32_t timeout_ms) {
    double now = pipeline->given
                     ? pipeline_spend(&pipeline->ring, STAGE_CONSUME, pipeline->given_at)
                     : besra_clock_seconds();
    double deadline = timeout_ms < 0 ? INFINITY : now + timeout_ms * 1e-3;
    bool is_over;
    pipeline->given = NULL;
    if (pipeline->backlog.of_source) {
        is_over = take_from_backlog(pipeline, deadline);
    } else {
        is_over = take_from_ring(pipeline, deadline);
        pipeline->given = pipeline->taken;
    }
    pipeline->given_at = besra_clock_seconds();
    return is_over;
}

static const besra_item *give(besra_pipeline *pipeline) {
    pipeline_ring *ring = &pipeline->ring;
    besra_item *item = &pipeline->given->work.item;
    const media_samples *samples = &pipeline->given->work.samples;
    pipeline->sound =
        (besra_sound){.samples = samples->data, .count = samples->count, .time = samples->time};
    if (samples->has_sound) item->sound = &pipeline->sound;
    pipeline_track(&pipeline->tracking, ring, pipeline->given, &pipeline->converter);
    besra_pipeline_info *counts = &pipeline->counts;
    bool has_run = item->results || item->status == BESRA_ERR_NUMERIC;
    if (ring->options.needs_pixels && has_run) item->pixels = pipeline->given->picture.pixels;
    counts->sources_done += item->is_last;
    counts->frames += item->results != NULL;
    counts->failures += item->failure != NULL;
    counts->truncated += besra_results_truncated(item->results, 0) != 0;
    bool knows_total = ring->sources && !ring->sources->info.pipes;
    if (item->is_last)
        kit_progress(&ring->observer, "detecting", counts->sources_done,
                     knows_total ? ring->sources->info.count : 0);
    return item;
}

/* A job that was stopped is not waited for here, since an engine may be deep in a batch. */
static void end(besra_pipeline *pipeline) {
    pipeline_ring *ring = &pipeline->ring;
    besra_error error;
    if (kit_check_cancelled(&ring->observer, &error) != BESRA_OK)
        pipeline_stop(ring, BESRA_ERR_CANCELLED, error.message);
    if (!pipeline_is_stopping(ring)) join_threads(pipeline);
    pipeline->has_ended = true;
    pipeline->ended_at = besra_clock_seconds();
}

besra_status besra_pipeline_next(besra_pipeline *pipeline, int32_t timeout_ms,
                                 const besra_item **item, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, item);
    *item = NULL;
    BESRA_REQUIRE_POINTER(error, pipeline);
    if (!pipeline->is_started) start(pipeline);
    if (!pipeline->has_ended && advance(pipeline, timeout_ms)) end(pipeline);
    if (pipeline->given) *item = give(pipeline);
    return pipeline->has_ended ? pipeline_status(&pipeline->ring, error) : BESRA_OK;
}

besra_status besra_pipeline_get_pixels(besra_pipeline *pipeline, uint8_t **pixels,
                                       besra_error *error) {
    BESRA_REQUIRE_POINTER(error, pixels);
    *pixels = NULL;
    BESRA_REQUIRE_POINTER(error, pipeline);
    BESRA_REQUIRE(error, !pipeline->ring.options.asks_for_no_pixels,
                  "%s: the pipeline was opened with asks_for_no_pixels", __func__);
    pipeline_slot *slot = pipeline->given;
    if (!slot || !slot->work.item.results) return BESRA_OK;
    BESRA_TRY(pipeline_make_pixels(&pipeline->ring, slot, &pipeline->converter, error));
    *pixels = slot->picture.pixels;
    return BESRA_OK;
}

const besra_item *besra_pipeline_end_tracking(besra_pipeline *pipeline) {
    return pipeline && pipeline->has_ended ? pipeline_tracking_end_one(&pipeline->tracking) : NULL;
}

int besra_pipeline_has_ended(const besra_pipeline *pipeline) {
    return !pipeline || pipeline->has_ended;
}

void besra_pipeline_get_info(const besra_pipeline *pipeline, besra_pipeline_info *info,
                             size_t size) {
    besra_pipeline_info ours = {0};
    if (pipeline) {
        const pipeline_ring *ring = &pipeline->ring;
        ours = pipeline->counts;
        ours.engine_count = ring->worker_count;
        ours.capacity = ring->size - 1; /* The item that was given last keeps its slot. */
        ours.dropped = ring->dropped;
        ours.decoded_on_gpu = ring->decoded_on_gpu;
        ours.live_sources = (uint32_t)ring->live_sources;
        if (pipeline->is_started)
            ours.seconds = (pipeline->has_ended ? pipeline->ended_at : besra_clock_seconds()) -
                           pipeline->started_at;
        ours.reading_seconds = (double)ring->nanoseconds[STAGE_READ] * 1e-9;
        ours.decoding_seconds = (double)ring->nanoseconds[STAGE_DECODE] * 1e-9;
        ours.detecting_seconds = (double)ring->nanoseconds[STAGE_DETECT] * 1e-9;
        ours.consuming_seconds = (double)ring->nanoseconds[STAGE_CONSUME] * 1e-9;
    }
    besra_sized_write(info, size, &ours, sizeof ours);
}

const besra_engine *besra_pipeline_engine(const besra_pipeline *pipeline, size_t index) {
    if (!pipeline || index >= pipeline->ring.worker_count) return NULL;
    return pipeline->ring.workers[index].engine;
}

void besra_pipeline_close(besra_pipeline *pipeline) {
    if (!pipeline) return;
    pipeline_ring *ring = &pipeline->ring;
    pipeline_stop(ring, BESRA_ERR_CANCELLED, "the pipeline was closed");
    join_threads(pipeline);
    for (size_t i = 0; i < ring->size; i++) pipeline_slot_free(&ring->slots[i]);
    pipeline_backlog_free(&pipeline->backlog);
    pipeline_tracking_close(&pipeline->tracking);
    media_converter_free(pipeline->converter);
    pipeline_pool_free(&ring->pinned_pool);
    for (size_t i = 0; i < ring->worker_count; i++) {
        pipeline_worker *worker = &ring->workers[i];
        media_gpu_jpeg_close(worker->gpu_jpeg);
        pipeline_pool_free(&worker->device_pool);
        besra_results_destroy(worker->results);
        if (pipeline->owns_engines) besra_engine_destroy(worker->engine);
    }
    besra_cancel_destroy(ring->stop);
    besra_region_free(&pipeline->memory);
    free(pipeline);
}
