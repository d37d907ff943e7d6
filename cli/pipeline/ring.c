#include "cli/pipeline/ring.h"

double cli_ring_spend(cli_ring *ring, cli_stage stage, double start) {
    double now = cli_seconds();
    ring->nanoseconds[stage] += (uint64_t)((now - start) * 1e9);
    return now;
}

void cli_ring_wake_workers(cli_ring *ring) {
    for (size_t i = 0; i < ring->worker_count; i++) {
        pthread_cond_signal(&ring->workers[i].for_gpu);
        pthread_cond_signal(&ring->workers[i].for_engine);
    }
}

void cli_work_free(cli_work *work) {
    free(work->item.failure), free(work->file);
    media_image_free(&work->item.image);
    media_video_frame_free(&work->frame);
    *work = (cli_work){0};
}

void cli_slot_fail(cli_slot *slot, const char *cause) {
    slot->work.item.failure = cli_format("%s: %s", slot->source.data, cause);
}

static const char *keep(cli_text *room, const char *text) {
    room->size = 0;
    cli_text_add(room, text);
    return room->data;
}

bool cli_ring_add(cli_ring *ring, cli_work work) {
    pthread_mutex_lock(&ring->lock);
    while (ring->added == ring->retired + ring->size && !cli_should_stop())
        cli_wait_briefly(&ring->for_feeders, &ring->lock);
    bool is_added = !cli_should_stop();
    if (is_added) {
        cli_slot *slot = cli_slot_at(ring, ring->added++);
        work.item.report.source = keep(&slot->source, work.item.report.source);
        work.item.name = keep(&slot->name, work.item.name);
        slot->work = work;
        slot->state = SLOT_WAITING;
        if (work.share) ++*work.share;
        pthread_cond_signal(&ring->for_decoders);
    }
    pthread_mutex_unlock(&ring->lock);
    if (!is_added) cli_work_free(&work);
    return is_added;
}

void cli_ring_wait_for_share(cli_ring *ring, const size_t *share, size_t most) {
    pthread_mutex_lock(&ring->lock);
    while (*share >= most && !cli_should_stop()) cli_wait_briefly(&ring->for_feeders, &ring->lock);
    pthread_mutex_unlock(&ring->lock);
}
