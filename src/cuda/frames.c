/* Batches of frames through a slot. */
#include "cuda/state.h"

/* Making a graph takes about as long as queuing its launches one by one so many times. */
enum { RUNS_BEFORE_GRAPH = 2 };

/* The memory of one plane that a frame's region reads. */
typedef struct {
    const uint8_t *start;
    size_t size;
} extent;

/* From a first sample, `across` and `down` lead to the last along each axis, in either direction.
 */
static extent extent_of(const uint8_t *first, int64_t across, int64_t down, int sample_size) {
    int64_t lowest = BESRA_MIN(across, 0) + BESRA_MIN(down, 0);
    int64_t highest = BESRA_MAX(across, 0) + BESRA_MAX(down, 0);
    return (extent){.start = first + lowest, .size = (size_t)(highest - lowest + sample_size)};
}

static extent pixel_extent(const besra_frame_job *job) {
    return extent_of(job->data, (int64_t)(job->x.inside_count - 1) * job->x.stride,
                     (int64_t)(job->y.inside_count - 1) * job->y.stride,
                     besra_pixel_size(job->format));
}

static extent chroma_extent(const besra_frame_job *job) {
    if (job->format != BESRA_PIXELS_NV12) return (extent){0};
    return extent_of(job->chroma, besra_chroma_offset(&job->x, job->x.inside_count - 1),
                     besra_chroma_offset(&job->y, job->y.inside_count - 1), 2);
}

static size_t staged_size(extent plane) {
    return (size_t)besra_round_up((int64_t)plane.size, BESRA_ARENA_ALIGNMENT);
}

static extent enclosing(extent a, extent b) {
    const uint8_t *start = BESRA_MIN(a.start, b.start);
    const uint8_t *end = BESRA_MAX(a.start + a.size, b.start + b.size);
    return (extent){.start = start, .size = (size_t)(end - start)};
}

/* Host frames in a row that are regions of one picture, as tiles and crops are, share an upload. */
typedef struct {
    extent pixels, chroma;
    int end; /* The first frame after them. */
} upload;

static bool is_same_picture(const besra_frame *a, const besra_frame *b) {
    return a->memory == b->memory && a->data == b->data && a->format == b->format &&
           a->chroma == b->chroma;
}

static upload upload_from(besra_batch batch, int first) {
    upload own = {.pixels = pixel_extent(&batch.jobs[first]),
                  .chroma = chroma_extent(&batch.jobs[first]),
                  .end = first + 1};
    for (; own.end < batch.count; own.end++) {
        if (!is_same_picture(&batch.frames[first], &batch.frames[own.end])) break;
        own.pixels = enclosing(own.pixels, pixel_extent(&batch.jobs[own.end]));
        if (own.chroma.size)
            own.chroma = enclosing(own.chroma, chroma_extent(&batch.jobs[own.end]));
    }
    return own;
}

/* Nothing is queued until every frame has passed. Gives the bytes that host frames need. */
static besra_status check_frames(const besra_cuda_device *device, besra_batch batch,
                                 size_t *staged_bytes, besra_error *error) {
    *staged_bytes = 0;
    upload latest = {0};
    for (int i = 0; i < batch.count; i++) {
        if (i < latest.end) continue;
        if (batch.frames[i].memory == BESRA_MEMORY_HOST) {
            latest = upload_from(batch, i);
            *staged_bytes += staged_size(latest.pixels) + staged_size(latest.chroma);
            continue;
        }
        extent pixels = pixel_extent(&batch.jobs[i]);
        extent chroma = chroma_extent(&batch.jobs[i]);
        besra_status status = besra_cuda_check_memory(device, pixels.start, pixels.size, error);
        if (status == BESRA_OK && chroma.size)
            status = besra_cuda_check_memory(device, chroma.start, chroma.size, error);
        if (status == BESRA_OK) continue;
        besra_error_prefix(error, "frame %d", i);
        return status;
    }
    return BESRA_OK;
}

/* The latest upload of a batch, and where it lies on the device. */
typedef struct {
    upload latest;
    uint8_t *pixels, *chroma, *unused;
} uploader;

/* Points a host frame's job at the copy of its pixels. */
static besra_status send_pixels(uploader *sent, besra_batch batch, int frame, besra_frame_job *job,
                                CUstream stream, besra_error *error) {
    const upload *own = &sent->latest;
    if (frame >= own->end) {
        sent->latest = upload_from(batch, frame);
        sent->pixels = sent->unused;
        sent->chroma = sent->pixels + staged_size(own->pixels);
        sent->unused = sent->chroma + staged_size(own->chroma);
        BESRA_TRY(
            besra_cuda_copy(sent->pixels, own->pixels.start, own->pixels.size, stream, error));
        BESRA_TRY(
            besra_cuda_copy(sent->chroma, own->chroma.start, own->chroma.size, stream, error));
    }
    job->data = sent->pixels + (job->data - own->pixels.start);
    if (own->chroma.size) job->chroma = sent->chroma + (job->chroma - own->chroma.start);
    return BESRA_OK;
}

/* The frames of a video are all described alike, so their descriptions are sent only on change. */
besra_status besra_cuda_send_frames(besra_cuda_runner *runner, int index, besra_batch batch,
                                    besra_error *error) {
    besra_cuda_slot *slot = &runner->slots[index];
    size_t staged_bytes;
    besra_flags_clear(&slot->workspace.not_finite);
    BESRA_TRY(check_frames(&runner->device, batch, &staged_bytes, error));
    BESRA_TRY(besra_cuda_buffer_reserve(&slot->staging, BESRA_MEMORY_DEVICE, staged_bytes, error));
    CUstream stream = slot->queue.stream;
    uploader uploads = {.unused = slot->staging.data};
    besra_frame_job *sent = slot->sent_jobs.data;
    int capacity = besra_batch_capacity(slot->executable->code.plan, slot->executable->image_count);
    bool changed = slot->sent_count < capacity;
    slot->sent_count = 0;
    const besra_frame *followed = NULL;
    for (int i = 0; i < capacity; i++) {
        besra_frame_job job;
        memset(&job, 0, sizeof job);
        if (i < batch.count) memcpy(&job, &batch.jobs[i], sizeof job);
        if (i < batch.count && batch.frames[i].memory == BESRA_MEMORY_HOST) {
            BESRA_TRY(send_pixels(&uploads, batch, i, &job, stream, error));
        } else if (i < batch.count && (!followed || followed->stream != batch.frames[i].stream)) {
            followed = &batch.frames[i];
            BESRA_TRY(besra_cuda_queue_follow(&slot->queue, followed->stream, error));
        }
        changed |= memcmp((const char *)&sent[i], (const char *)&job, sizeof job) != 0;
        memcpy(&sent[i], &job, sizeof job);
    }
    if (changed)
        BESRA_TRY(
            besra_cuda_copy(slot->jobs.data, sent, (size_t)capacity * sizeof *sent, stream, error));
    slot->sent_count = capacity;
    return BESRA_OK;
}

static besra_status launch_stages(besra_cuda_runner *runner, int index, besra_error *error) {
    besra_cuda_slot *slot = &runner->slots[index];
    const besra_cuda_queue *queue = &slot->queue;
    besra_cuda_binding *binding = &slot->executable->bindings[index];
    if (!binding->graph && binding->runs_without_graph++ >= RUNS_BEFORE_GRAPH)
        BESRA_TRY(besra_cuda_binding_make_graph(slot->executable, index, error));
    BESRA_TRY(besra_cuda_enqueue(&runner->device, binding->launches + binding->launch_count,
                                 binding->further_input_count, queue->stream, error));
    if (binding->graph) return besra_cuda_queue_replay(queue, binding->graph, error);
    BESRA_CUDA_TRY(error, cuEventRecord, queue->start, queue->stream);
    BESRA_TRY(besra_cuda_enqueue(&runner->device, binding->launches, binding->launch_count,
                                 queue->stream, error));
    return BESRA_CUDA(error, cuEventRecord, queue->end, queue->stream);
}

besra_status besra_cuda_submit(besra_cuda_runner *runner, int slot, besra_batch batch,
                               besra_error *error) {
    besra_status status = BESRA_OK;
    if (batch.count) status = besra_cuda_send_frames(runner, slot, batch, error);
    if (status == BESRA_OK) status = launch_stages(runner, slot, error);
    /* Nobody will wait for a batch that failed, so its copies must end here. */
    if (status != BESRA_OK) besra_driver.cuStreamSynchronize(runner->slots[slot].queue.stream);
    return status;
}
