/* Starts the stages, hands their results to the consumer, and tells how it went. */
#include <math.h>

#include "cli/pipeline/ring.h"

typedef struct {
    cli_ring ring;
    double started;
    size_t inputs_done, frames, failures, truncated;
} pipeline_run;

static void show_progress(const pipeline_run *p, const cli_item *item) {
    const cli_ring *ring = &p->ring;
    if (ring->options->quiet) return;
    const cli_inputs *inputs = ring->inputs;
    double elapsed = cli_seconds() - p->started, rate = (double)p->frames / elapsed;
    if (ring->streams || inputs->of_kind[INPUT_PIPE]) {
        cli_show_progress(-1, "%zu frames, %.1f a second, %zu dropped", p->frames, rate,
                          (size_t)ring->dropped);
        return;
    }
    double done =
        (double)p->inputs_done +
        (!item->is_last && item->duration > 0 ? fmin(item->report.time / item->duration, 1) : 0);
    double skipped = (double)ring->consumer->inputs_to_skip,
           left = (double)inputs->count - skipped - done;
    long seconds = done > 0 ? lround(elapsed * left / done) : 0;
    cli_show_progress((skipped + done) / (double)inputs->count,
                      "%zu done, %.1f a second, %ld:%02ld left", p->frames, rate, seconds / 60,
                      seconds % 60);
}

static void hand_over(pipeline_run *p, cli_slot *slot) {
    const cli_item *item = &slot->work.item;
    if (item->failure) p->failures++, cli_relay(EXIT_FAILED, item->failure);
    p->frames += cli_has_pixels(slot), p->inputs_done += item->is_last,
        p->truncated += item->report.truncated;
    p->ring.consumer->take(p->ring.consumer->context, item);
    show_progress(p, item);
}

static void *write_results(void *argument) {
    pipeline_run *p = argument;
    cli_ring *ring = &p->ring;
    pthread_mutex_lock(&ring->lock);
    while (!cli_should_stop() &&
           !(ring->workers_done == ring->worker_count && ring->retired == ring->finished)) {
        if (ring->retired == ring->finished) {
            cli_wait_briefly(&ring->for_writer, &ring->lock);
            continue;
        }
        cli_slot *slot = cli_slot_at(ring, ring->retired);
        bool is_latest = ring->retired + 1 == ring->finished;
        size_t *share = slot->work.share;
        pthread_mutex_unlock(&ring->lock);
        double start = cli_seconds();
        hand_over(p, slot);
        cli_work_free(&slot->work);
        if (is_latest && ring->consumer->catch_up)
            ring->consumer->catch_up(ring->consumer->context);
        cli_ring_spend(ring, STAGE_WRITE, start);
        pthread_mutex_lock(&ring->lock);
        if (ring->held_bytes > CLI_PIXEL_BUDGET) pthread_cond_broadcast(&ring->for_decoders);
        ring->retired++, ring->held_bytes -= slot->held_bytes;
        if (share && !cli_should_stop()) --*share; /* A stopped stream does not wait for this. */
        pthread_cond_broadcast(&ring->for_feeders);
    }
    pthread_mutex_unlock(&ring->lock);
    return NULL;
}

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

static void summarise(const pipeline_run *p) {
    const cli_ring *ring = &p->ring;
    double elapsed = cli_seconds() - p->started, spent[STAGE_COUNT];
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        spent[stage] = (double)ring->nanoseconds[stage] * 1e-9;
    cli_text text = {0};
    cli_text_printf(&text, "%s%zu %s%s in %.2f s, %.1f a second, on ",
                    cli_should_stop() ? "stopped after " : "", p->frames,
                    ring->inputs->of_kind[INPUT_PICTURE] + ring->inputs->of_kind[INPUT_FAULT] ==
                            ring->inputs->count
                        ? "picture"
                        : "frame",
                    plural(p->frames), elapsed, (double)p->frames / elapsed);
    bool has_nvjpeg = false;
    for (const cli_worker *w = ring->workers; w < ring->workers + ring->worker_count; w++) {
        cli_text_printf(&text, "%s%s", w > ring->workers ? "," : "", w->detector->info.device);
        has_nvjpeg |= w->gpu_jpeg != NULL;
    }
    cli_text_printf(&text, " at batch %u", ring->detector->info.batch);
    if (p->failures) cli_text_printf(&text, "; %zu failed", p->failures);
    if (ring->streams) cli_text_printf(&text, "; %zu dropped", (size_t)ring->dropped);
    if (p->truncated) cli_text_printf(&text, "; %zu had more boxes than --max-det", p->truncated);
    if (ring->inputs->passed_over)
        cli_text_printf(&text, "; %zu other file%s passed over", ring->inputs->passed_over,
                        plural(ring->inputs->passed_over));
    if (has_nvjpeg) cli_text_printf(&text, "; %zu decoded by nvJPEG", (size_t)ring->decoded_on_gpu);
    cli_say(EXIT_DONE, "%s", text.data);
    cli_say(EXIT_DONE,
            "seconds in each stage, over all threads: reading %.2f, decoding %.2f, detecting %.2f, "
            "writing %.2f",
            spent[STAGE_READ], spent[STAGE_DECODE], spent[STAGE_DETECT], spent[STAGE_WRITE]);
    free(text.data);
}

/* Returns how many threads decode on GPUs. */
static size_t add_workers(cli_ring *ring, const cli_device *devices) {
    size_t lanes = 0;
    ring->workers = cli_allocate(ring->worker_count, sizeof *ring->workers);
    for (size_t i = 0; i < ring->worker_count; i++) {
        const cli_detector *detector = &devices[i].detector;
        ring->workers[i] =
            (cli_worker){ring,
                         detector,
                         devices[i].gpu_jpeg,
                         {detector->info.device, BESRA_MEMORY_DEVICE, PTHREAD_MUTEX_INITIALIZER},
                         PTHREAD_COND_INITIALIZER,
                         PTHREAD_COND_INITIALIZER,
                         .submitted = i,
                         .offered = i};
        if (devices[i].gpu_jpeg) lanes += MEDIA_GPU_JPEG_LANES;
    }
    return lanes;
}

static void free_ring(cli_ring *ring) {
    for (cli_slot *slot = ring->slots; slot < ring->slots + ring->size; slot++) {
        cli_work_free(&slot->work);
        free(slot->source.data), free(slot->name.data), free(slot->detections.data);
    }
    cli_rooms_free(&ring->pinned);
    for (size_t i = 0; i < ring->worker_count; i++) cli_rooms_free(&ring->workers[i].device);
    free(ring->workers), free(ring->slots);
}

int cli_pipeline_run(const cli_pipeline *opened, const cli_consumer *consumer) {
    const cli_options *options = opened->options;
    const cli_detector *detector = &opened->devices->detector;
    size_t workers = opened->device_count;
    pipeline_run p = {
        .ring = {options, &opened->inputs, detector, consumer,
                 .pinned = {detector->info.device, BESRA_MEMORY_HOST, PTHREAD_MUTEX_INITIALIZER},
                 .worker_count = workers, .lock = PTHREAD_MUTEX_INITIALIZER,
                 .for_feeders = PTHREAD_COND_INITIALIZER, .for_decoders = PTHREAD_COND_INITIALIZER,
                 .for_writer = PTHREAD_COND_INITIALIZER},
        .started = cli_seconds()};
    cli_ring *ring = &p.ring;
    size_t decoders = cli_count_decoders(options), lanes = add_workers(ring, opened->devices),
           count = 0;
    if (ring->inputs->of_kind[INPUT_PICTURE] == ring->inputs->count)
        decoders = CLI_MIN(decoders, ring->inputs->count);
    ring->decoders = decoders;
    /* Besides what is in flight, a batch is being gathered and one is being written. */
    ring->size = workers * ((size_t)detector->info.batch * (detector->info.in_flight + 2) +
                            2 * ((decoders + workers - 1) / workers) +
                            (size_t)(lanes ? MEDIA_GPU_JPEG_LANES + 1 : 0) * MEDIA_GPU_JPEG_BATCH);
    ring->slots = cli_allocate(ring->size, sizeof *ring->slots);
    pthread_t *threads = cli_allocate(decoders + lanes + workers + 1, sizeof *threads);
    threads[count++] = cli_start_thread(write_results, &p);
    for (size_t i = 0; i < decoders; i++) threads[count++] = cli_start_thread(cli_decode, ring);
    for (cli_worker *worker = ring->workers; worker < ring->workers + workers; worker++) {
        for (size_t i = 0; worker->gpu_jpeg && i < MEDIA_GPU_JPEG_LANES; i++)
            threads[count++] = cli_start_thread(cli_decode_on_gpu, worker);
        if (worker > ring->workers) threads[count++] = cli_start_thread(cli_detect_batches, worker);
    }
    threads[count++] = cli_start_thread(cli_feed, ring);
    cli_detect_batches(ring->workers);
    for (size_t i = 0; i < count; i++) pthread_join(threads[i], NULL);
    cli_hide_progress();
    if (!options->quiet) summarise(&p);
    free_ring(ring);
    free(threads);
    return p.failures || cli_should_stop() ? EXIT_FAILED : EXIT_DONE;
}
