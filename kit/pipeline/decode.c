/* The decoding stage: from files and video frames to the engine's frames, on the CPU or through
 * nvJPEG. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/portable.h"
#include "pipeline/jpeg_decoder.h"
#include "pipeline/ring.h"
#include "pipeline/stages.h"

enum { PUSHED_NVJPEG_BATCH = 8 }; /* The least, since their callers wait. */

static size_t rgb_bytes(uint32_t width, uint32_t height) { return (size_t)width * height * 3; }

/* Page-locked memory reaches a GPU faster but is slow to get, so only a slot that comes round again
 * gets some, of the size that it needed last time. */
static void lend_pinned_memory(pipeline_ring *ring, pipeline_slot *slot) {
    if (!slot->last_host_bytes || strcmp(ring->pinned_pool.device, "cpu") == 0) return;
    pipeline_pool_reserve(&ring->pinned_pool, slot->last_host_bytes + MEDIA_SPARE_BYTES,
                          &slot->pinned);
    slot->picture = (besra_picture){.buffer = pipeline_block_data(&slot->pinned),
                                    .buffer_size = slot->pinned.size};
}

/* A region is given for a video's first frame. It follows the size, as lines and zones do. */
static void scale_span(uint32_t first_side, uint32_t side, int32_t *start, uint32_t *length) {
    if (!first_side || !*length) return;
    double scaled_start = floor((double)*start * side / first_side);
    double scaled_end = ceil(((double)*start + *length) * side / first_side);
    *start = (int32_t)fmax(fmin(scaled_start, INT32_MAX), INT32_MIN);
    *length = (uint32_t)fmin(scaled_end - scaled_start, UINT32_MAX);
}

/* The item has its size. */
static void set_frame_options(const pipeline_ring *ring, pipeline_work *work) {
    besra_frame *frame = &work->frame;
    frame->score_threshold = work->score_threshold;
    frame->firm_score = work->firm_score;
    frame->iou_threshold = work->iou_threshold;
    frame->region_x = ring->options.region_x;
    frame->region_y = ring->options.region_y;
    frame->region_width = ring->options.region_width;
    frame->region_height = ring->options.region_height;
    scale_span(work->first_width, work->item.width, &frame->region_x, &frame->region_width);
    scale_span(work->first_height, work->item.height, &frame->region_y, &frame->region_height);
}

static void set_frame(const pipeline_ring *ring, pipeline_work *work,
                      const besra_picture *picture) {
    besra_picture_get_frame(picture, &work->frame, sizeof work->frame);
    work->item.width = picture->width;
    work->item.height = picture->height;
    set_frame_options(ring, work);
}

static besra_status convert(const pipeline_ring *ring, pipeline_slot *slot,
                            media_converter **converter, besra_error *error) {
    pipeline_work *work = &slot->work;
    if (media_video_frame_is_empty(&work->video_frame))
        return besra_picture_decode(work->encoded.data, work->encoded.size, &ring->picture_options,
                                    &slot->picture, error);
    return media_video_frame_to_rgb(converter, &work->video_frame, &ring->picture_options,
                                    &slot->picture, error);
}

/* The engine gets YUV even if the caller needs RGB too, so that the results are the same. */
static bool keep_as_yuv(pipeline_ring *ring, pipeline_slot *slot, media_converter **converter) {
    pipeline_work *work = &slot->work;
    if (!media_video_frame_as_nv12(&work->video_frame, &work->frame)) return false;
    media_video_frame_shown_size(&work->video_frame, &work->item.width, &work->item.height);
    set_frame_options(ring, work);
    ring->decoded_on_gpu += work->frame.memory == BESRA_MEMORY_DEVICE;
    besra_error error;
    besra_status status =
        ring->options.needs_pixels ? convert(ring, slot, converter, &error) : BESRA_OK;
    if (status != BESRA_OK) pipeline_work_fail(ring, work, status, error.message);
    return true;
}

static void decode_on_cpu(pipeline_ring *ring, pipeline_slot *slot, media_converter **converter) {
    pipeline_work *work = &slot->work;
    besra_error error;
    lend_pinned_memory(ring, slot);
    besra_status status = convert(ring, slot, converter, &error);
    if (status != BESRA_OK) pipeline_work_fail(ring, work, status, error.message);
    set_frame(ring, work, &slot->picture);
    slot->last_host_bytes = rgb_bytes(work->item.width, work->item.height);
    media_video_frame_free(&work->video_frame);
    free(work->owned_bytes);
    work->owned_bytes = NULL;
}

/* After a change of size, a frame stands for its own previous one, as a video's first does. */
static void view_previous_frame(pipeline_ring *ring, pipeline_slot *slot,
                                media_converter **converter) {
    pipeline_work *work = &slot->work;
    uint32_t width, height;
    media_video_frame_shown_size(&work->previous_frame, &width, &height);
    if (!width || width != work->item.width || height != work->item.height) return;
    work->frame.previous = &slot->previous;
    if (media_video_frame_as_nv12(&work->previous_frame, &slot->previous)) return;
    besra_error error;
    besra_status status = media_video_frame_to_rgb(
        converter, &work->previous_frame, &ring->picture_options, &slot->previous_picture, &error);
    besra_picture_get_frame(&slot->previous_picture, &slot->previous, sizeof slot->previous);
    if (status != BESRA_OK) pipeline_work_fail(ring, work, status, error.message);
}

static bool prepare_for_gpu(pipeline_ring *ring, pipeline_slot *slot) {
    pipeline_work *work = &slot->work;
    media_gpu_picture *picture = &slot->on_gpu;
    pipeline_worker *worker = pipeline_worker_of(ring, slot);
    if (!worker->gpu_jpeg || !work->encoded.size || !pipeline_suits_nvjpeg(ring, slot))
        return false;
    uint64_t max_pixels = PIPELINE_MAX_BLOCK_BYTES / 3;
    if (ring->picture_options.max_pixels)
        max_pixels = BESRA_MIN(max_pixels, ring->picture_options.max_pixels);
    if (!media_gpu_jpeg_takes(work->encoded, max_pixels, picture) ||
        !pipeline_pool_reserve(&worker->device_pool, rgb_bytes(picture->width, picture->height),
                               &slot->device))
        return false;
    picture->pixels = pipeline_block_data(&slot->device);
    set_frame(ring, work,
              &(besra_picture){
                  .pixels = picture->pixels, .width = picture->width, .height = picture->height});
    work->frame.memory = BESRA_MEMORY_DEVICE;
    return true;
}

static bool read_file(pipeline_ring *ring, pipeline_work *work) {
    besra_error error;
    besra_status status = media_picture_read_bytes(work->item.source, &work->owned_bytes,
                                                   &work->encoded.size, &error);
    work->encoded.data = work->owned_bytes;
    if (status != BESRA_OK) pipeline_work_fail(ring, work, status, error.message);
    return status == BESRA_OK;
}

/* Returns whether it is left for the GPU. */
static bool read_and_decode(pipeline_ring *ring, pipeline_slot *slot, media_converter **converter) {
    pipeline_work *work = &slot->work;
    if (!pipeline_has_frame(slot) || work->frame.struct_size) return false;
    double start = besra_clock_seconds();
    if (!work->encoded.data && media_video_frame_is_empty(&work->video_frame) &&
        !read_file(ring, work))
        return false;
    start = pipeline_spend(ring, STAGE_READ, start);
    bool is_for_gpu = prepare_for_gpu(ring, slot);
    if (!is_for_gpu && !keep_as_yuv(ring, slot, converter)) decode_on_cpu(ring, slot, converter);
    if (pipeline_has_frame(slot)) view_previous_frame(ring, slot, converter);
    slot->held_bytes = rgb_bytes(work->item.width, work->item.height);
    pipeline_spend(ring, STAGE_DECODE, start);
    return is_for_gpu;
}

void *pipeline_decode(void *argument) {
    pipeline_ring *ring = argument;
    media_converter *converter = NULL;
    pthread_mutex_lock(&ring->lock);
    while (!pipeline_is_stopping(ring) && !(ring->has_all_inputs && ring->taken == ring->added)) {
        if (ring->taken == ring->added || ring->held_bytes > PIPELINE_PIXEL_BUDGET) {
            pipeline_wait(ring, &ring->for_decoders);
            continue;
        }
        pipeline_slot *slot = pipeline_slot_at(ring, ring->taken++);
        pthread_mutex_unlock(&ring->lock);
        bool is_for_gpu = read_and_decode(ring, slot, &converter);
        pthread_mutex_lock(&ring->lock);
        ring->held_bytes += slot->held_bytes;
        slot->state = is_for_gpu ? SLOT_FOR_GPU : SLOT_READY;
        pipeline_worker *worker = pipeline_worker_of(ring, slot);
        if (worker->gpu_jpeg) pthread_cond_signal(&worker->for_gpu);
        if (!is_for_gpu) pthread_cond_signal(&worker->for_engine);
        if (ring->held_bytes > PIPELINE_PIXEL_BUDGET) pipeline_wake_workers(ring);
    }
    pthread_cond_broadcast(&ring->for_decoders);
    pthread_mutex_unlock(&ring->lock);
    media_converter_free(converter);
    return NULL;
}

static bool engine_is_starving(const pipeline_worker *worker) {
    const pipeline_ring *ring = worker->ring;
    if (worker->offered < worker->submitted + worker->window * ring->worker_count) return true;
    size_t coming = 0;
    for (size_t i = worker->submitted; i < worker->offered; i += ring->worker_count) {
        const pipeline_slot *slot = pipeline_slot_at(ring, i);
        if (slot->state == SLOT_FOR_GPU || pipeline_has_frame(slot)) coming++;
        if (coming == worker->info.batch) return false;
    }
    return true;
}

/* Takes from a whole batch of slots, or from fewer when no more is coming before the engine needs
 * it. */
static size_t take_for_gpu(pipeline_worker *worker, pipeline_slot **slots) {
    const pipeline_ring *ring = worker->ring;
    worker->offered = BESRA_MAX(worker->offered, worker->submitted);
    size_t count = 0, end = worker->offered;
    for (; end < ring->taken && count < MEDIA_GPU_JPEG_BATCH; end += ring->worker_count) {
        pipeline_slot *slot = pipeline_slot_at(ring, end);
        if (slot->state == SLOT_WAITING) break;
        if (slot->state == SLOT_FOR_GPU) slots[count++] = slot;
    }
    size_t batch = ring->sources ? MEDIA_GPU_JPEG_BATCH : PUSHED_NVJPEG_BATCH;
    bool is_partial = end - worker->offered < batch * ring->worker_count;
    if (count > 0 && is_partial && !(pipeline_runs_dry_at(ring, end) && engine_is_starving(worker)))
        return 0;
    worker->offered = end;
    return count;
}

static bool copy_to_host(pipeline_slot *slot) {
    besra_picture *picture = &slot->picture;
    if (media_picture_allocate(picture, slot->on_gpu.width, slot->on_gpu.height, NULL) ==
            BESRA_OK &&
        besra_buffer_read(slot->device.buffer, slot->device.offset, picture->pixels,
                          rgb_bytes(picture->width, picture->height), NULL) == BESRA_OK)
        return true;
    besra_picture_free(picture);
    return false;
}

besra_status pipeline_make_pixels(const pipeline_ring *ring, pipeline_slot *slot,
                                  media_converter **converter, besra_error *error) {
    const pipeline_work *work = &slot->work;
    if (slot->picture.pixels) return BESRA_OK;
    if (!media_video_frame_is_empty(&work->video_frame))
        return convert(ring, slot, converter, error);
    if (!work->encoded.size || copy_to_host(slot)) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_DEVICE, "the picture cannot be copied from the GPU");
}

/* libjpeg finds which picture nvJPEG refused, and says why. */
static void decode_batch(pipeline_worker *worker, size_t lane, pipeline_slot **slots,
                         size_t count) {
    pipeline_ring *ring = worker->ring;
    double start = besra_clock_seconds();
    media_gpu_picture pictures[MEDIA_GPU_JPEG_BATCH];
    for (size_t i = 0; i < count; i++) pictures[i] = slots[i]->on_gpu;
    bool is_decoded = media_gpu_jpeg_decode(worker->gpu_jpeg, lane, pictures, count);
    for (size_t i = 0; i < count; i++) {
        if (is_decoded && (!ring->options.needs_pixels || copy_to_host(slots[i])))
            ring->decoded_on_gpu++;
        else
            decode_on_cpu(ring, slots[i], NULL);
    }
    pipeline_spend(ring, STAGE_DECODE, start);
}

void *pipeline_decode_on_gpu(void *argument) {
    pipeline_worker *worker = argument;
    pipeline_ring *ring = worker->ring;
    pthread_mutex_lock(&ring->lock);
    size_t lane = worker->lanes_taken++;
    while (!pipeline_is_stopping(ring) && !worker->is_done) {
        pipeline_slot *slots[MEDIA_GPU_JPEG_BATCH];
        size_t count = take_for_gpu(worker, slots);
        if (!count) {
            pipeline_wait(ring, &worker->for_gpu);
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
