/* The detecting stage: slots that are ready go to their engine in batches. */
#include "cli/pipeline/ring.h"

typedef struct {
    size_t start, end, frame_count;
    besra_status status; /* Of submitting it. */
    besra_error error;
} batch;

/* A part of a batch goes only when the engine is idle and no more frames are on their way. */
static bool gather(const cli_worker *worker, bool is_idle, batch *b) {
    const cli_ring *ring = worker->ring;
    size_t capacity = worker->detector->info.batch;
    b->start = b->end = worker->submitted, b->frame_count = 0;
    for (; b->end < ring->taken && b->frame_count < capacity &&
           cli_slot_at(ring, b->end)->state == SLOT_READY;
         b->end += ring->worker_count)
        b->frame_count += cli_has_pixels(cli_slot_at(ring, b->end));
    return b->end > b->start &&
           (b->frame_count == capacity || (is_idle && cli_ring_runs_dry_at(ring, b->end)));
}

static besra_frame frame_of(const cli_slot *slot) {
    const media_gpu_picture *on_gpu = &slot->on_gpu;
    if (!on_gpu->pixels) return media_image_frame(&slot->work.item.image);
    besra_frame frame =
        media_image_frame(&(media_image){on_gpu->pixels, on_gpu->width, on_gpu->height});
    frame.memory = BESRA_MEMORY_DEVICE;
    return frame;
}

static void submit(const cli_worker *worker, batch *b, besra_frame *frames) {
    const cli_ring *ring = worker->ring;
    size_t count = 0;
    for (size_t i = b->start; i < b->end; i += ring->worker_count)
        if (cli_has_pixels(cli_slot_at(ring, i))) frames[count++] = frame_of(cli_slot_at(ring, i));
    b->status =
        count ? besra_engine_submit(worker->detector->engine, frames, count, &b->error) : BESRA_OK;
}

static void keep_detections(cli_slot *slot, const besra_results *results, size_t frame) {
    cli_report *report = &slot->work.item.report;
    const besra_detection *found = besra_results_detections(results, frame, &report->count);
    slot->detections.size = 0;
    cli_text_append(&slot->detections, found, report->count * sizeof *found);
    report->detections = (const besra_detection *)slot->detections.data;
    report->truncated = besra_results_truncated(results, frame);
}

/* False if the device has failed, which no later batch would survive. */
static bool collect(const cli_worker *worker, batch *b) {
    const cli_ring *ring = worker->ring;
    besra_results *results = worker->detector->results;
    if (b->frame_count && b->status == BESRA_OK)
        b->status = besra_engine_wait(worker->detector->engine, results, &b->error);
    else
        results = NULL;
    if (b->status == BESRA_ERR_DEVICE) return false;
    for (size_t i = b->start, frame = 0; i < b->end; i += ring->worker_count) {
        cli_slot *slot = cli_slot_at(ring, i);
        if (!cli_has_pixels(slot)) continue;
        if (results && frame < besra_results_frame_count(results) &&
            besra_results_status(results, frame) == BESRA_OK)
            keep_detections(slot, results, frame);
        else
            cli_slot_fail(slot, b->error.message);
        frame++;
    }
    return true;
}

/* The writer gets the slots up to the first that another engine still has. */
static void finish(cli_ring *ring, const batch *b) {
    for (size_t i = b->start; i < b->end; i += ring->worker_count)
        cli_slot_at(ring, i)->state = SLOT_DETECTED;
    while (ring->finished < ring->taken &&
           cli_slot_at(ring, ring->finished)->state == SLOT_DETECTED)
        ring->finished++;
    pthread_cond_signal(&ring->for_writer);
}

void *cli_detect_batches(void *argument) {
    cli_worker *worker = argument;
    cli_ring *ring = worker->ring;
    batch flying[CLI_MOST_IN_FLIGHT];
    besra_frame *frames = cli_allocate(worker->detector->info.batch, sizeof *frames);
    size_t sent = 0, received = 0, most = worker->detector->info.in_flight;
    bool has_failed = false;
    pthread_mutex_lock(&ring->lock);
    while (received < sent ||
           !(cli_should_stop() || (ring->has_all_inputs && worker->submitted >= ring->added))) {
        batch *next = &flying[sent % most], *oldest = &flying[received % most];
        bool is_sending =
            sent < received + most && !cli_should_stop() && gather(worker, sent == received, next);
        if (!is_sending && sent == received) {
            cli_wait_briefly(&worker->for_engine, &ring->lock);
            continue;
        }
        if (is_sending) worker->submitted = next->end, sent++;
        pthread_cond_signal(&worker->for_gpu);
        pthread_mutex_unlock(&ring->lock);
        double start = cli_seconds();
        if (is_sending) {
            submit(worker, next, frames);
        } else if (received++, !collect(worker, oldest) && !has_failed) {
            cli_say(EXIT_FAILED, "%s: %s", worker->detector->info.device, oldest->error.message);
            has_failed = true;
            cli_stop();
        }
        cli_ring_spend(ring, STAGE_DETECT, start);
        pthread_mutex_lock(&ring->lock);
        if (!is_sending && !has_failed) finish(ring, oldest);
    }
    worker->is_done = true, ring->workers_done++;
    pthread_cond_broadcast(&worker->for_gpu);
    pthread_cond_signal(&ring->for_writer);
    pthread_mutex_unlock(&ring->lock);
    free(frames);
    return NULL;
}
