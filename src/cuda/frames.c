/* Batches of frames through a slot. */
#include "cuda/runner.h"

/* The bytes from a plane's first sample to its last. */
static size_t luma_size(const besra_frame_job *job) {
    return (size_t)((job->y.source_size - 1) * job->stride +
                    (int64_t)job->x.source_size * job->pixel_size);
}

static size_t chroma_size(const besra_frame_job *job) {
    if (job->format != BESRA_PIXELS_NV12) return 0;
    return (size_t)((job->y.source_size - 1) / 2 * job->chroma_stride +
                    besra_round_up(job->x.source_size, 2));
}

static size_t staged_size(size_t size) {
    return (size_t)besra_round_up((int64_t)size, BESRA_ARENA_ALIGNMENT);
}

/* Nothing is queued until every frame has passed. Returns the room that host frames need. */
static besra_status check_frames(const besra_cuda_device *device, besra_batch batch, size_t *room,
                                 besra_error *error) {
    *room = 0;
    for (int i = 0; i < batch.count; i++) {
        const besra_frame_job *job = &batch.jobs[i];
        if (batch.frames[i].memory == BESRA_MEMORY_HOST) {
            *room += staged_size(luma_size(job)) + staged_size(chroma_size(job));
            continue;
        }
        besra_status status = besra_cuda_check_memory(device, job->data, luma_size(job), error);
        if (status == BESRA_OK && chroma_size(job))
            status = besra_cuda_check_memory(device, job->chroma, chroma_size(job), error);
        if (status == BESRA_OK) continue;
        besra_error_prefix(error, "frame %d", i);
        return status;
    }
    return BESRA_OK;
}

static besra_status send_plane(const uint8_t **plane, size_t size, char **room, CUstream stream,
                               besra_error *error) {
    if (size == 0) return BESRA_OK;
    BESRA_TRY(besra_cuda_copy(*room, *plane, size, stream, error));
    *plane = (const uint8_t *)*room;
    *room += staged_size(size);
    return BESRA_OK;
}

/* The frames of a video are all described alike, so their descriptions are sent only on change. */
besra_status besra_cuda_send_frames(const besra_cuda_runner *runner, besra_cuda_slot *slot,
                                    besra_batch batch, besra_error *error) {
    size_t room_size;
    besra_flags_clear(&slot->workspace.not_finite);
    BESRA_TRY(check_frames(&runner->device, batch, &room_size, error));
    BESRA_TRY(besra_cuda_stage(&slot->staging, room_size, error));
    CUstream stream = slot->queue.stream;
    char *room = slot->staging.data;
    bool changed = slot->frame_count == 0;
    slot->frame_count = 0;
    const besra_frame *followed = NULL;
    for (int i = 0; i < runner->network->batch; i++) {
        besra_frame_job job = batch.jobs[i];
        if (i < batch.count && batch.frames[i].memory == BESRA_MEMORY_HOST) {
            BESRA_TRY(send_plane(&job.data, luma_size(&job), &room, stream, error));
            BESRA_TRY(send_plane(&job.chroma, chroma_size(&job), &room, stream, error));
        } else if (i < batch.count && (!followed || followed->stream != batch.frames[i].stream)) {
            followed = &batch.frames[i];
            BESRA_TRY(besra_cuda_queue_follow(&slot->queue, followed->stream, error));
        }
        changed |= memcmp((const char *)&slot->sent_jobs[i], (const char *)&job, sizeof job) != 0;
        memcpy(&slot->sent_jobs[i], &job, sizeof job);
    }
    if (changed)
        BESRA_TRY(besra_cuda_copy(slot->jobs, slot->sent_jobs,
                                  (size_t)runner->network->batch * sizeof *slot->jobs, stream,
                                  error));
    slot->frame_count = batch.count;
    return BESRA_OK;
}

besra_status besra_cuda_submit(besra_cuda_runner *runner, besra_cuda_slot *slot, besra_batch batch,
                               besra_error *error) {
    besra_status status = besra_cuda_send_frames(runner, slot, batch, error);
    if (status == BESRA_OK) status = besra_cuda_queue_replay(&slot->queue, slot->graph, error);
    /* Nobody will wait for a batch that failed, so its copies must end here. */
    if (status != BESRA_OK) besra_driver.cuStreamSynchronize(slot->queue.stream);
    return status;
}

besra_status besra_cuda_wait(const besra_cuda_slot *slot, besra_results *results,
                             besra_error *error) {
    BESRA_TRY(besra_cuda_queue_finish(&slot->queue, &results->milliseconds, error));
    for (int image = 0; image < slot->frame_count; image++) {
        const besra_detection *found = slot->detections + (int64_t)image * slot->max_kept;
        besra_detection *room;
        size_t count;
        besra_nms_tally tally = slot->tallies[image];
        tally.not_finite |= besra_flags_has(&slot->workspace.not_finite, image);
        BESRA_TRY(besra_results_add_frame(results, tally, &room, &count, error));
        if (slot->detections_on_host) {
            memcpy(room, found, count * sizeof *room);
            continue;
        }
        BESRA_TRY(besra_cuda_copy(room, found, count * sizeof *room, slot->queue.stream, error));
        BESRA_CUDA_TRY(error, cuStreamSynchronize, slot->queue.stream);
    }
    return BESRA_OK;
}

enum { PROFILE_REPEATS = 8, PREFIX_RUNS = 5, SHORT_FRAME_MS = 2 };

/* A stage runs once for its result, then in a row,
 * and the difference from that one run is its time. Gathering adds to a tally, so it is repeated
 * together with a preprocessing of no pixels, which clears that. */
static besra_status time_stage(const besra_cuda_runner *runner, const besra_cuda_launch *stage,
                               int count, double *time, besra_error *error) {
    besra_cuda_launch row[PROFILE_REPEATS * BESRA_LAUNCHES_AROUND_NETWORK];
    for (int i = 0; i < PROFILE_REPEATS * count; i++) row[i] = stage[i % count];
    double once[2], many[2];
    BESRA_TRY(besra_cuda_time(&runner->device, &runner->slots->queue, row, count, once, 2, error));
    BESRA_TRY(besra_cuda_time(&runner->device, &runner->slots->queue, row, PROFILE_REPEATS * count,
                              many, 2, error));
    *time = BESRA_MAX(many[1] - once[1], 0) / (PROFILE_REPEATS - 1);
    return BESRA_OK;
}

static besra_status time_prefix(const besra_cuda_runner *runner, int count, double *time,
                                besra_error *error) {
    double times[PREFIX_RUNS];
    BESRA_TRY(besra_cuda_time(&runner->device, &runner->slots->queue, runner->slots->launches,
                              count, times, PREFIX_RUNS, error));
    *time = INFINITY;
    for (int i = 0; i < PREFIX_RUNS; i++) *time = BESRA_MIN(*time, times[i]);
    return BESRA_OK;
}

/* A short stage takes longer among its neighbours, with cold weights, than alone. So its time is
 * what it adds to the stages before it. In a long frame, noise would swamp that. */
besra_status besra_cuda_profile(besra_cuda_runner *runner, besra_batch batch, double *times,
                                besra_error *error) {
    const besra_cuda_launch *launches = runner->slots->launches;
    int last = runner->network->plan->detect_step_count + 1;
    double after;
    BESRA_TRY(besra_cuda_send_frames(runner, runner->slots, batch, error));
    BESRA_TRY(time_prefix(runner, last + 3, &after, error));
    if (after < SHORT_FRAME_MS) {
        for (int stage = last; stage > 0; stage--) {
            double before;
            BESRA_TRY(time_prefix(runner, stage, &before, error));
            times[stage] = BESRA_MAX(after - before, 0);
            after = before;
        }
        times[0] = after;
        return BESRA_OK;
    }
    for (int stage = 0; stage < last; stage++)
        BESRA_TRY(time_stage(runner, &launches[stage], 1, &times[stage], error));
    besra_cuda_launch boxes[] = {launches[0], launches[last], launches[last + 1],
                                 launches[last + 2]};
    boxes[0].grid_x = 1;
    boxes[0].params.preprocess.input.h = 0;
    return time_stage(runner, boxes, BESRA_COUNT(boxes), &times[last], error);
}
