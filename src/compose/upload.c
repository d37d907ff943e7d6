#include "compose/upload.h"

static size_t pixels_size(const besra_frame *frame) {
    size_t row_size = (size_t)frame->width * (size_t)besra_pixel_size(frame->format);
    return (frame->height - 1) * frame->stride + row_size;
}

static size_t chroma_size(const besra_frame *frame) {
    if (frame->format != BESRA_PIXELS_NV12) return 0;
    return (frame->height - 1) / 2 * frame->chroma_stride + (size_t)besra_round_up(frame->width, 2);
}

static size_t aligned(size_t size) {
    return (size_t)besra_round_up((int64_t)size, BESRA_ARENA_ALIGNMENT);
}

static besra_status move_plane(besra_runner *runner, const void **plane, size_t size, char **next,
                               besra_error *error) {
    if (!size) return BESRA_OK;
    BESRA_TRY(runner->backend->copy(runner, 0, *next, *plane, size, error));
    *plane = *next;
    *next += aligned(size);
    return BESRA_OK;
}

besra_status besra_upload_frames(besra_runner *runner, besra_growing_buffer *buffer,
                                 besra_frame *frames, int count, besra_error *error) {
    if (runner->is_host) return BESRA_OK;
    size_t total = 0;
    for (int i = 0; i < count; i++)
        if (frames[i].memory == BESRA_MEMORY_HOST)
            total += aligned(pixels_size(&frames[i])) + aligned(chroma_size(&frames[i]));
    BESRA_TRY(besra_buffer_grow(buffer, total, "the frames", error));
    char *next = buffer->data;
    for (besra_frame *frame = frames; frame < frames + count; frame++) {
        if (frame->memory != BESRA_MEMORY_HOST) continue;
        frame->size = pixels_size(frame);
        frame->chroma_size = chroma_size(frame);
        BESRA_TRY(move_plane(runner, &frame->data, frame->size, &next, error));
        BESRA_TRY(move_plane(runner, &frame->chroma, frame->chroma_size, &next, error));
        frame->memory = BESRA_MEMORY_DEVICE;
        frame->stream = NULL;
    }
    return BESRA_OK;
}
