/* Starts the stages, hands their results to the consumer, and tells how it went. */
#include <math.h>
#include <sched.h>

#include "cli/pipeline/ring.h"

enum {
    MANY_PICTURES =
        256, /* From here on, batches and nvJPEG repay the time that they take to start. */
    MOST_BATCH = 32,
    BATCH_PIXELS = 32 * 640 * 640,
    MOST_DECODERS = 32,
    GPU_LANES = 3
};

typedef struct {
    cli_ring ring;
    double started;
    size_t inputs_done, frames, failures, truncated;
} pipeline;

static uint32_t suitable_batch(const cli_inputs *inputs, const besra_model_info *model) {
    const size_t *kinds = inputs->of_kind;
    size_t area = (size_t)model->width * model->height;
    size_t most = area ? CLI_MIN(CLI_MAX(BATCH_PIXELS / area, 1), MOST_BATCH) : 1;
    size_t wanted = kinds[INPUT_PICTURE] >= MANY_PICTURES
                        ? MOST_BATCH
                        : kinds[INPUT_WEB] + kinds[INPUT_STREAM] + kinds[INPUT_CAMERA];
    return (uint32_t)CLI_MIN(wanted, most);
}

int cli_open_detector_for(const cli_options *options, const cli_inputs *inputs,
                          cli_detector *detector) {
    CLI_TRY(cli_load_model(options, detector));
    bool has_gpu = strcmp(options->device, "cpu") != 0 && besra_cuda_check(NULL) == BESRA_OK;
    bool is_single = inputs->count == 1 && inputs->of_kind[INPUT_PICTURE];
    if (has_gpu) detector->preferred_batch = suitable_batch(inputs, &detector->model_info);
    CLI_TRY(cli_open_detector(options, has_gpu && !is_single ? CLI_MOST_IN_FLIGHT : 1, detector));
    if (options->random_weights)
        cli_say(EXIT_DONE, "warning: with --random-weights, the boxes mean nothing");
    return EXIT_DONE;
}

static void show_progress(const pipeline *p, const cli_item *item) {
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

static void hand_over(pipeline *p, cli_slot *slot) {
    const cli_item *item = &slot->work.item;
    if (item->failure) p->failures++, cli_say(EXIT_FAILED, "%s", item->failure);
    p->frames += cli_has_pixels(slot), p->inputs_done += item->is_last,
        p->truncated += item->report.truncated;
    p->ring.consumer->take(p->ring.consumer->context, item);
    show_progress(p, item);
}

static void *write_results(void *argument) {
    pipeline *p = argument;
    cli_ring *ring = &p->ring;
    pthread_mutex_lock(&ring->lock);
    while (!cli_should_stop() && !(ring->is_engine_done && ring->retired == ring->finished)) {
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

static void summarise(const pipeline *p) {
    const cli_ring *ring = &p->ring;
    double elapsed = cli_seconds() - p->started, spent[STAGE_COUNT];
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        spent[stage] = (double)ring->nanoseconds[stage] * 1e-9;
    cli_text text = {0};
    cli_text_printf(&text, "%s%zu %s%s in %.2f s, %.1f a second, on %s at batch %u",
                    cli_should_stop() ? "stopped after " : "", p->frames,
                    ring->inputs->of_kind[INPUT_PICTURE] + ring->inputs->of_kind[INPUT_FAULT] ==
                            ring->inputs->count
                        ? "picture"
                        : "frame",
                    plural(p->frames), elapsed, (double)p->frames / elapsed,
                    ring->detector->info.device, ring->detector->info.batch);
    if (p->failures) cli_text_printf(&text, "; %zu failed", p->failures);
    if (ring->streams) cli_text_printf(&text, "; %zu dropped", (size_t)ring->dropped);
    if (p->truncated) cli_text_printf(&text, "; %zu had more boxes than --max-det", p->truncated);
    if (ring->inputs->passed_over)
        cli_text_printf(&text, "; %zu other file%s passed over", ring->inputs->passed_over,
                        plural(ring->inputs->passed_over));
    if (ring->gpu_jpeg)
        cli_text_printf(&text, "; %zu decoded by nvJPEG", (size_t)ring->decoded_on_gpu);
    cli_say(EXIT_DONE, "%s", text.data);
    cli_say(EXIT_DONE,
            "seconds in each stage, over all threads: reading %.2f, decoding %.2f, detecting %.2f, "
            "writing %.2f",
            spent[STAGE_READ], spent[STAGE_DECODE], spent[STAGE_DETECT], spent[STAGE_WRITE]);
    free(text.data);
}

static int choose_jpeg_decoder(cli_ring *ring) {
    int choice = ring->options->jpeg_decoder;
    bool is_demanded = choice == JPEG_DECODER_NVJPEG;
    besra_error error;
    if (is_demanded ||
        (choice != JPEG_DECODER_CPU && ring->inputs->of_kind[INPUT_PICTURE] >= MANY_PICTURES))
        ring->gpu_jpeg = media_gpu_jpeg_open(ring->detector->info.device, &error);
    return is_demanded && !ring->gpu_jpeg
               ? cli_say(EXIT_FAILED, "nvJPEG cannot be used, because %s", error.message)
               : EXIT_DONE;
}

static size_t count_decoders(const cli_ring *ring) {
    cpu_set_t cores;
    size_t count = ring->options->threads ? (size_t)ring->options->threads
                   : sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores)
                                                                     : 1;
    if (ring->inputs->of_kind[INPUT_PICTURE] == ring->inputs->count)
        count = CLI_MIN(count, ring->inputs->count);
    return CLI_MIN(CLI_MAX(count, 1), MOST_DECODERS);
}

static void free_slots(cli_ring *ring) {
    for (cli_slot *slot = ring->slots; slot < ring->slots + ring->size; slot++) {
        cli_work_free(&slot->work);
        free(slot->source.data), free(slot->name.data), free(slot->detections.data);
        besra_buffer_destroy(slot->pinned), besra_buffer_destroy(slot->device);
    }
    free(ring->slots);
}

int cli_run_pipeline(const cli_options *options, const cli_inputs *inputs,
                     const cli_detector *detector, const cli_consumer *consumer) {
    pipeline p = {
        .ring = {options, inputs, detector, consumer, .lock = PTHREAD_MUTEX_INITIALIZER,
                 .for_feeders = PTHREAD_COND_INITIALIZER, .for_decoders = PTHREAD_COND_INITIALIZER,
                 .for_gpu = PTHREAD_COND_INITIALIZER, .for_engine = PTHREAD_COND_INITIALIZER,
                 .for_writer = PTHREAD_COND_INITIALIZER},
        .started = cli_seconds()};
    cli_ring *ring = &p.ring;
    CLI_TRY(choose_jpeg_decoder(ring));
    size_t decoders = count_decoders(ring), lanes = ring->gpu_jpeg ? GPU_LANES : 0, count = 0;
    /* Besides what is in flight, a batch is being gathered and one is being written. */
    ring->size = (size_t)detector->info.batch * (detector->info.in_flight + 2) + 2 * decoders +
                 (lanes ? lanes + 1 : 0) * CLI_GPU_JPEG_BATCH;
    ring->slots = cli_allocate(ring->size, sizeof *ring->slots);
    pthread_t threads[MOST_DECODERS + GPU_LANES + 2];
    threads[count++] = cli_start_thread(write_results, &p);
    for (size_t i = 0; i < decoders + lanes; i++)
        threads[count++] = cli_start_thread(i < decoders ? cli_decode : cli_decode_on_gpu, ring);
    threads[count++] = cli_start_thread(cli_feed, ring);
    int status = cli_detect_batches(ring);
    for (size_t i = 0; i < count; i++) pthread_join(threads[i], NULL);
    cli_hide_progress();
    if (!options->quiet) summarise(&p);
    free_slots(ring);
    media_gpu_jpeg_close(ring->gpu_jpeg);
    return p.failures || cli_should_stop() ? EXIT_FAILED : status;
}
