#include "pipeline/turns.h"

#include <string.h>

#include "base/clock.h"

static pipeline_turn *find(pipeline_ring *ring, uint64_t tag) {
    for (size_t i = 0; i < ring->turn_count; i++)
        if (ring->turns[i].tag == tag) return &ring->turns[i];
    return NULL;
}

static bool has_come(const pipeline_ring *ring, uint64_t tag) {
    return !ring->turn_count || ring->turns->tag >= tag;
}

void pipeline_turn_take(pipeline_ring *ring, uint64_t tag, size_t limit) {
    pthread_mutex_lock(&ring->lock);
    while (ring->turn_count >= limit && !pipeline_is_stopping(ring))
        pipeline_wait(ring, &ring->for_turns);
    if (ring->turn_count < limit) ring->turns[ring->turn_count++] = (pipeline_turn){.tag = tag};
    pthread_mutex_unlock(&ring->lock);
}

void pipeline_turn_give_up(pipeline_ring *ring, uint64_t tag) {
    pthread_mutex_lock(&ring->lock);
    pipeline_turn *turn = find(ring, tag);
    if (turn) {
        ring->turn_count--;
        memmove(turn, turn + 1, (size_t)(ring->turns + ring->turn_count - turn) * sizeof *turn);
        pthread_cond_broadcast(&ring->for_turns);
    }
    pthread_mutex_unlock(&ring->lock);
}

bool pipeline_turn_has_come(pipeline_ring *ring, uint64_t tag) {
    pthread_mutex_lock(&ring->lock);
    bool is_first = has_come(ring, tag);
    pthread_mutex_unlock(&ring->lock);
    return is_first;
}

void pipeline_turn_wait(pipeline_ring *ring, uint64_t tag) {
    pthread_mutex_lock(&ring->lock);
    while (!has_come(ring, tag) && !pipeline_is_stopping(ring))
        pipeline_wait(ring, &ring->for_turns);
    pthread_mutex_unlock(&ring->lock);
}

void pipeline_turn_confirm(pipeline_ring *ring, uint64_t tag) {
    pthread_mutex_lock(&ring->lock);
    pipeline_turn *turn = find(ring, tag);
    if (turn) turn->is_confirmed = true;
    pthread_mutex_unlock(&ring->lock);
}

static bool any_is_confirmed(const pipeline_ring *ring) {
    for (size_t i = 0; i < ring->turn_count; i++)
        if (ring->turns[i].is_confirmed) return true;
    return false;
}

void pipeline_turn_wait_for_verdict(pipeline_ring *ring, uint64_t tag, double seconds) {
    double end = besra_clock_seconds() + seconds;
    pthread_mutex_lock(&ring->lock);
    while (!pipeline_is_stopping(ring)) {
        double left = end - besra_clock_seconds();
        if (any_is_confirmed(ring))
            pipeline_wait(ring, &ring->for_turns);
        else if (left > 0 && find(ring, tag))
            pipeline_wait_for(ring, &ring->for_turns, left);
        else
            break;
    }
    pthread_mutex_unlock(&ring->lock);
}
