/* An open pipeline: its ring, its threads, and what belongs to the caller's side. */
#ifndef KIT_PIPELINE_PIPELINE_H
#define KIT_PIPELINE_PIPELINE_H

#include "base/region.h"
#include "pipeline/backlog.h"
#include "pipeline/tracking.h"

struct besra_pipeline {
    pipeline_ring ring;
    besra_region memory;
    bool owns_engines;
    besra_observer until_stopped; /* For the video reader. */

    pthread_mutex_t threads_lock; /* Pushing may start a decoder. */
    pthread_t *threads;
    size_t thread_count, decoders_started;

    bool is_started, has_ended;
    pipeline_backlog backlog;
    pipeline_slot *taken;       /* From the ring, and still to be retired; otherwise NULL. */
    pipeline_slot *given;       /* Whose item the caller has; otherwise NULL. */
    media_converter *converter; /* For pixels that the caller asks for. */
    pipeline_tracking tracking;
    besra_sound sound; /* Of the given item. */
    double started_at, given_at, ended_at;
    besra_pipeline_info counts;
};

/* Starts another decoder, unless all are running. */
void pipeline_add_decoder(besra_pipeline *pipeline);

#endif
