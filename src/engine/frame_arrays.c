#include "engine/frame_arrays.h"

/* Masks are first given the space to cover their frame this many times. */
enum { USUAL_MASK_LAYERS = 4 };
#define MOST_BYTES ((int64_t)1 << 32) /* Of one frame. */

static besra_frame_array array_of_map(const besra_map_job *job, const besra_frame_job *frame) {
    if (job->field == BESRA_FIELD_CLASS_SCORES)
        return (besra_frame_array){.field = job->field,
                                   .type = BESRA_F32,
                                   .rank = 1,
                                   .dims = {job->map.channels},
                                   .size = (size_t)job->map.channels * sizeof(float)};
    besra_type type = job->field == BESRA_FIELD_DEPTH ? BESRA_F32 : BESRA_U8;
    size_t pixel_count = (size_t)frame->x.inside_count * (size_t)frame->y.inside_count;
    return (besra_frame_array){.field = job->field,
                               .type = type,
                               .rank = 2,
                               .dims = {frame->y.inside_count, frame->x.inside_count},
                               .x = besra_frame_first_pixel(&frame->x),
                               .y = besra_frame_first_pixel(&frame->y),
                               .size = pixel_count * besra_type_size(type)};
}

besra_frame_array besra_frame_array_of(const besra_task_plan *task, const besra_frame_job *frame,
                                       int image) {
    if (task->has_map) return array_of_map(&task->map, frame);
    if (!task->has_masks) return (besra_frame_array){0};
    int64_t size = task->masks.sizes[image];
    return (besra_frame_array){.field = BESRA_FIELD_MASK_BITS,
                               .type = BESRA_U8,
                               .rank = 1,
                               .dims = {size},
                               .size = (size_t)size};
}

bool besra_frame_arrays_overflowed(const besra_task_plan *task, const besra_frame_job *frames,
                                   int count) {
    for (int i = 0; i < count && task->has_masks; i++)
        if (task->masks.sizes[i] > frames[i].array_size) return true;
    return false;
}

static int64_t least_size(const besra_task_plan *task, const besra_frame_job *frame, int image,
                          bool is_repeated) {
    if (task->has_map || is_repeated) return (int64_t)besra_frame_array_of(task, frame, image).size;
    return USUAL_MASK_LAYERS * besra_mask_stride(frame->x.inside_count) * frame->y.inside_count;
}

besra_status besra_frame_arrays_assign(const besra_task_plan *task, besra_growing_buffer *buffer,
                                       besra_frame_job *frames, int count, bool is_repeated,
                                       besra_error *error) {
    if (!task->has_map && !task->has_masks) return BESRA_OK;
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        int64_t size = least_size(task, &frames[i], i, is_repeated);
        if (size > MOST_BYTES)
            return BESRA_FAIL(
                error, BESRA_ERR_UNSUPPORTED,
                "the %s of a picture of %dx%d would take %lld MB; the limit is 4 GiB. "
                "Use a smaller picture%s",
                task->has_map ? "map" : "masks", frames[i].x.inside_count, frames[i].y.inside_count,
                (long long)(size / 1000000), task->has_map ? "" : ", or fewer `max_detections`");
        frames[i].array_size = besra_round_up(size, BESRA_ARENA_ALIGNMENT);
        total += frames[i].array_size;
    }
    BESRA_TRY(besra_buffer_grow(buffer, (size_t)total, "masks and maps", error));
    /* What an earlier overflow has added is shared out, so that crowded frames are not repeated. */
    int64_t spare = ((int64_t)buffer->size - total) / count;
    spare -= spare % BESRA_ARENA_ALIGNMENT;
    char *next = buffer->data;
    for (int i = 0; i < count; i++) {
        frames[i].array = next;
        frames[i].array_size += spare;
        next += frames[i].array_size;
    }
    return BESRA_OK;
}
