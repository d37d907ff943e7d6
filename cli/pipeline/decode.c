/* The decoding stage: from files and video frames to RGB, on the CPU or through nvJPEG. */
#include "cli/pipeline/ring.h"

static size_t rgb_size(uint32_t width, uint32_t height) { return (size_t)width * height * 3; }

/* Page-locked memory reaches a GPU faster but is slow to get, so only a slot that comes round again
 * gets some, of the size that it needed last time. */
static void lend_room(cli_ring *ring, cli_slot *slot) {
    if (!slot->host_size || strcmp(ring->detector->info.device, "cpu") == 0) return;
    cli_rooms_reserve(&ring->pinned, slot->host_size + MEDIA_SPARE_BYTES, &slot->pinned);
    slot->work.item.image =
        (media_image){.room = cli_room_data(&slot->pinned), .room_size = slot->pinned.size};
}

static void set_size(cli_slot *slot, uint32_t width, uint32_t height) {
    slot->work.item.report.width = width, slot->work.item.report.height = height;
}

static void decode_on_cpu(cli_ring *ring, cli_slot *slot, media_converter **converter) {
    cli_work *work = &slot->work;
    media_image *image = &work->item.image;
    besra_error error;
    slot->on_gpu.pixels = NULL;
    lend_room(ring, slot);
    if (!(work->frame.planes
              ? media_video_convert(converter, &work->frame, image, &error)
              : media_image_decode((media_bytes){work->file, work->file_size}, image, &error)))
        cli_slot_fail(slot, error.message);
    set_size(slot, image->width, image->height);
    slot->host_size = rgb_size(image->width, image->height);
    media_video_frame_free(&work->frame);
    free(work->file);
    work->file = NULL;
}

/* nvJPEG's kernels take a tenth of a busy GPU, so the CPU keeps the share of pictures that it can
 * decode at the network's pace. The decoders may differ in a last bit, so the choice rests on the
 * path and not on timing. The rates are those of a slow core and a fast GPU. */
static bool suits_cpu(const cli_ring *ring, const cli_slot *slot) {
    const double bytes_per_second = 21e6, flops_per_second = 370e12, least_share = 0.25;
    const besra_engine_info *engine = &ring->detector->info;
    double seconds =
        (double)engine->flops / engine->batch / flops_per_second / (double)ring->worker_count;
    double share =
        seconds * bytes_per_second * (double)ring->decoders / (double)slot->work.file_size;
    return ring->options->jpeg_decoder != JPEG_DECODER_NVJPEG && share > least_share &&
           (double)cli_hash(0, slot->source.data) / 0x1p64 < share;
}

static bool prepare_for_gpu(cli_ring *ring, cli_slot *slot) {
    media_gpu_picture *picture = &slot->on_gpu;
    cli_worker *worker = cli_worker_of(ring, slot);
    if (!worker->gpu_jpeg || !slot->work.file_size || suits_cpu(ring, slot) ||
        !media_gpu_jpeg_takes((media_bytes){slot->work.file, slot->work.file_size},
                              CLI_MOST_ROOM / 3, picture) ||
        !cli_rooms_reserve(&worker->device, rgb_size(picture->width, picture->height),
                           &slot->device))
        return false;
    picture->pixels = cli_room_data(&slot->device);
    set_size(slot, picture->width, picture->height);
    return true;
}

/* Returns whether it is left for the GPU. */
static bool read_and_decode(cli_ring *ring, cli_slot *slot, media_converter **converter) {
    cli_work *work = &slot->work;
    if (!cli_has_pixels(slot)) return false;
    double start = cli_seconds();
    besra_error error;
    if (!work->file && !work->frame.planes &&
        !media_file_read(slot->source.data, &work->file, &work->file_size, &error))
        return cli_slot_fail(slot, error.message), false;
    start = cli_ring_spend(ring, STAGE_READ, start);
    bool is_for_gpu = prepare_for_gpu(ring, slot);
    if (!is_for_gpu) decode_on_cpu(ring, slot, converter);
    cli_ring_spend(ring, STAGE_DECODE, start);
    return is_for_gpu;
}

void *cli_decode(void *argument) {
    cli_ring *ring = argument;
    media_converter *converter = NULL;
    pthread_mutex_lock(&ring->lock);
    while (!cli_should_stop() && !(ring->has_all_inputs && ring->taken == ring->added)) {
        if (ring->taken == ring->added || ring->held_bytes > CLI_PIXEL_BUDGET) {
            cli_wait_briefly(&ring->for_decoders, &ring->lock);
            continue;
        }
        cli_slot *slot = cli_slot_at(ring, ring->taken++);
        pthread_mutex_unlock(&ring->lock);
        bool is_for_gpu = read_and_decode(ring, slot, &converter);
        pthread_mutex_lock(&ring->lock);
        ring->held_bytes += slot->held_bytes =
            rgb_size(slot->work.item.report.width, slot->work.item.report.height);
        slot->state = is_for_gpu ? SLOT_FOR_GPU : SLOT_READY;
        cli_worker *worker = cli_worker_of(ring, slot);
        if (worker->gpu_jpeg) pthread_cond_signal(&worker->for_gpu);
        if (!is_for_gpu) pthread_cond_signal(&worker->for_engine);
        if (ring->held_bytes > CLI_PIXEL_BUDGET) cli_ring_wake_workers(ring);
    }
    pthread_cond_broadcast(&ring->for_decoders);
    pthread_mutex_unlock(&ring->lock);
    media_converter_free(converter);
    return NULL;
}

static bool engine_is_short(const cli_worker *worker) {
    const cli_ring *ring = worker->ring;
    size_t coming = 0, batch = worker->detector->info.batch;
    for (size_t i = worker->submitted; i < worker->offered && coming < batch;
         i += ring->worker_count)
        coming +=
            cli_slot_at(ring, i)->state == SLOT_FOR_GPU || cli_has_pixels(cli_slot_at(ring, i));
    return coming < batch;
}

/* Takes from a whole batch of slots, or from fewer when no more is coming before the engine needs
 * it. */
static size_t take_for_gpu(cli_worker *worker, cli_slot **slots) {
    const cli_ring *ring = worker->ring;
    size_t count = 0, end = worker->offered = CLI_MAX(worker->offered, worker->submitted);
    for (; end < ring->taken && count < MEDIA_GPU_JPEG_BATCH &&
           cli_slot_at(ring, end)->state != SLOT_WAITING;
         end += ring->worker_count)
        if (cli_slot_at(ring, end)->state == SLOT_FOR_GPU) slots[count++] = cli_slot_at(ring, end);
    if (count > 0 && end - worker->offered < MEDIA_GPU_JPEG_BATCH * ring->worker_count &&
        !(cli_ring_runs_dry_at(ring, end) && engine_is_short(worker)))
        return 0;
    worker->offered = end;
    return count;
}

static bool copy_to_host(cli_slot *slot) {
    media_image *image = &slot->work.item.image;
    besra_error unused;
    if (media_image_allocate(image, slot->on_gpu.width, slot->on_gpu.height, &unused) &&
        besra_buffer_read(slot->device.buffer, slot->device.offset, image->pixels,
                          rgb_size(image->width, image->height), NULL) == BESRA_OK)
        return true;
    media_image_free(image);
    return false;
}

/* libjpeg finds which picture nvJPEG refused, and says why. */
static void decode_batch(cli_worker *worker, size_t lane, cli_slot **slots, size_t count) {
    cli_ring *ring = worker->ring;
    double start = cli_seconds();
    media_gpu_picture pictures[MEDIA_GPU_JPEG_BATCH];
    for (size_t i = 0; i < count; i++) pictures[i] = slots[i]->on_gpu;
    bool done = media_gpu_jpeg_decode(worker->gpu_jpeg, lane, pictures, count);
    for (size_t i = 0; i < count; i++) {
        if (done && (!ring->consumer->needs_pixels || copy_to_host(slots[i])))
            ring->decoded_on_gpu++;
        else
            decode_on_cpu(ring, slots[i], NULL);
    }
    cli_ring_spend(ring, STAGE_DECODE, start);
}

void *cli_decode_on_gpu(void *argument) {
    cli_worker *worker = argument;
    cli_ring *ring = worker->ring;
    pthread_mutex_lock(&ring->lock);
    size_t lane = worker->lanes_taken++;
    while (!cli_should_stop() && !worker->is_done) {
        cli_slot *slots[MEDIA_GPU_JPEG_BATCH];
        size_t count = take_for_gpu(worker, slots);
        if (!count) {
            cli_wait_briefly(&worker->for_gpu, &ring->lock);
            continue;
        }
        pthread_cond_signal(&worker->for_gpu);
        pthread_mutex_unlock(&ring->lock);
        decode_batch(worker, lane, slots, count);
        pthread_mutex_lock(&ring->lock);
        for (size_t i = 0; i < count; i++) slots[i]->state = SLOT_READY;
        pthread_cond_signal(&worker->for_engine);
    }
    pthread_mutex_unlock(&ring->lock);
    return NULL;
}
