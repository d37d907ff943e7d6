#include "pipeline/ring.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

static void wake_all(pipeline_ring *ring) {
    pthread_cond_broadcast(&ring->for_feeders);
    pthread_cond_broadcast(&ring->for_decoders);
    pthread_cond_broadcast(&ring->for_caller);
    pthread_cond_broadcast(&ring->for_turns);
    for (size_t i = 0; i < ring->worker_count; i++) {
        pthread_cond_broadcast(&ring->workers[i].for_gpu);
        pthread_cond_broadcast(&ring->workers[i].for_engine);
    }
}

void pipeline_stop(pipeline_ring *ring, besra_status status, const char *message) {
    pthread_mutex_lock(&ring->lock);
    if (ring->status == BESRA_OK) ring->status = BESRA_FAIL(&ring->error, status, "%s", message);
    besra_cancel_request(ring->stop);
    wake_all(ring);
    pthread_mutex_unlock(&ring->lock);
}

void pipeline_stop_for_memory(pipeline_ring *ring) {
    besra_error error;
    pipeline_stop(ring, BESRA_OUT_OF_MEMORY(&error), error.message);
}

besra_status pipeline_status(pipeline_ring *ring, besra_error *error) {
    pthread_mutex_lock(&ring->lock);
    besra_status status = ring->status;
    if (status != BESRA_OK) besra_error_write(error, "%s", ring->error.message);
    pthread_mutex_unlock(&ring->lock);
    return status == BESRA_OK ? kit_check_cancelled(&ring->observer, error) : status;
}

bool pipeline_start_thread(pipeline_ring *ring, pthread_t *thread, void *(*run)(void *),
                           void *argument) {
    int code = pthread_create(thread, NULL, run, argument);
    if (code == 0) return true;
    besra_error error;
    besra_error_write(&error, "a thread could not be started: %s", strerror(code));
    pipeline_stop(ring, BESRA_ERR_MEMORY, error.message);
    return false;
}

void pipeline_wait_for(pipeline_ring *ring, pthread_cond_t *condition, double seconds) {
    double end = besra_clock_seconds() + fmin(seconds, KIT_CANCEL_POLL_MS * 1e-3);
    struct timespec until = {.tv_sec = (time_t)end, .tv_nsec = (long)(fmod(end, 1) * 1e9)};
    pthread_cond_clockwait(condition, &ring->lock, CLOCK_MONOTONIC, &until);
}

void pipeline_wait(pipeline_ring *ring, pthread_cond_t *condition) {
    pipeline_wait_for(ring, condition, INFINITY);
}

void pipeline_wake_workers(pipeline_ring *ring) {
    for (size_t i = 0; i < ring->worker_count; i++) {
        pthread_cond_signal(&ring->workers[i].for_gpu);
        pthread_cond_signal(&ring->workers[i].for_engine);
    }
}

double pipeline_spend(pipeline_ring *ring, pipeline_stage stage, double start) {
    double now = besra_clock_seconds();
    ring->nanoseconds[stage] += (uint64_t)((now - start) * 1e9);
    return now;
}

void pipeline_work_fail(pipeline_ring *ring, pipeline_work *work, besra_status status,
                        const char *cause) {
    char *failure;
    work->item.status = status;
    if (asprintf(&failure, "%s: %s", work->item.source, cause) < 0)
        pipeline_stop_for_memory(ring);
    else
        work->item.failure = failure;
}

void pipeline_work_free(pipeline_work *work) {
    free((char *)work->item.failure);
    free(work->owned_bytes);
    media_video_frame_free(&work->video_frame);
    media_video_frame_free(&work->previous_frame);
    media_samples_free(&work->samples);
    *work = (pipeline_work){0};
}

void pipeline_slot_empty(pipeline_slot *slot) {
    pipeline_work_free(&slot->work);
    besra_picture_free(&slot->picture);
    besra_picture_free(&slot->previous_picture);
}

void pipeline_slot_free(pipeline_slot *slot) {
    pipeline_slot_empty(slot);
    free(slot->strings);
    besra_results_destroy(slot->results);
}

static bool keep_strings(pipeline_slot *slot, besra_item *item) {
    size_t source_size = strlen(item->source) + 1, name_size = strlen(item->name) + 1;
    if (source_size + name_size > slot->strings_capacity) {
        size_t capacity = 2 * (source_size + name_size);
        char *larger = realloc(slot->strings, capacity);
        if (!larger) return false;
        slot->strings = larger;
        slot->strings_capacity = capacity;
    }
    item->source = memcpy(slot->strings, item->source, source_size);
    item->name = memcpy(slot->strings + source_size, item->name, name_size);
    return true;
}

static void fill_slot(pipeline_ring *ring, pipeline_slot *slot, const pipeline_work *work) {
    slot->work = *work;
    slot->held_bytes = 0;
    slot->input_width = 0;
    slot->came_when_busy = ring->added - ring->finished >= ring->decoder_count;
    if (work->share) ++*work->share;
    /* A pushed frame needs no decoder, unless it must queue behind a picture that does. */
    if (work->frame.struct_size && ring->taken == ring->added) {
        slot->state = SLOT_READY;
        ring->taken++;
        pthread_cond_signal(&pipeline_worker_of(ring, slot)->for_engine);
    } else {
        slot->state = SLOT_WAITING;
        pthread_cond_signal(&ring->for_decoders);
    }
    ring->added++;
}

static bool is_open(const pipeline_ring *ring) {
    return !pipeline_is_stopping(ring) && !ring->has_all_inputs;
}

static bool would_overfill_backlog(const pipeline_ring *ring, const pipeline_work *work) {
    return ring->backlog_bytes > PIPELINE_BACKLOG_BUDGET && work->item.tag > ring->tag_in_turn;
}

bool pipeline_add(pipeline_ring *ring, pipeline_work *work) {
    pthread_mutex_lock(&ring->lock);
    while (would_overfill_backlog(ring, work) && is_open(ring))
        pipeline_wait(ring, &ring->for_turns);
    size_t ticket = ring->tickets++;
    while ((ticket != ring->added || ticket == ring->retired + ring->size) && is_open(ring))
        pipeline_wait(ring, &ring->for_feeders);
    bool was_open = is_open(ring);
    pipeline_slot *slot = pipeline_slot_at(ring, ring->added);
    bool is_added = was_open && keep_strings(slot, &work->item);
    if (is_added) fill_slot(ring, slot, work);
    if (ring->tickets > ring->added) pthread_cond_broadcast(&ring->for_feeders);
    pthread_mutex_unlock(&ring->lock);
    if (was_open && !is_added) pipeline_stop_for_memory(ring);
    if (!is_added) pipeline_work_free(work);
    return is_added;
}

void pipeline_end_inputs(pipeline_ring *ring) {
    pthread_mutex_lock(&ring->lock);
    ring->has_all_inputs = true;
    wake_all(ring);
    pthread_mutex_unlock(&ring->lock);
}

void pipeline_wait_for_share(pipeline_ring *ring, const size_t *share, size_t limit) {
    pthread_mutex_lock(&ring->lock);
    while (*share >= limit && !pipeline_is_stopping(ring)) pipeline_wait(ring, &ring->for_feeders);
    pthread_mutex_unlock(&ring->lock);
}
