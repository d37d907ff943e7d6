#include "engine/frames.h"

#include "base/sized.h"

enum { MAX_FRAME_SIDE = 1 << 20, LAST_ORIENTATION = 8 };
#define MAX_STRIDE ((size_t)1 << 31)

static bool is_side(uint32_t side) { return side >= 1 && side <= MAX_FRAME_SIDE; }

static besra_status check_plane(const char *plane, size_t size, size_t stride, size_t row_bytes,
                                size_t rows, besra_error *error) {
    BESRA_REQUIRE(error, stride >= row_bytes && stride < MAX_STRIDE,
                  "%sstride is %zu; expected at least the %zu bytes of a row, and under 2 GiB",
                  plane, stride, row_bytes);
    size_t needed = (rows - 1) * stride + row_bytes;
    BESRA_REQUIRE(
        error, size >= needed,
        "%ssize is %zu; expected at least %zu bytes, for %zu rows of %zu with a stride of %zu",
        plane, size, needed, rows, row_bytes, stride);
    return BESRA_OK;
}

static besra_status check_chroma(besra_frame *frame, besra_error *error) {
    size_t row_bytes = (size_t)besra_round_up(frame->width, 2);
    size_t rows = (frame->height + 1) / 2;
    BESRA_REQUIRE(error, frame->yuv >= 0 && frame->yuv <= BESRA_YUV_BT709_FULL,
                  "yuv is %d; expected a BESRA_YUV_ value", frame->yuv);
    if (!frame->chroma_stride)
        frame->chroma_stride = (size_t)besra_round_up((int64_t)frame->stride, 2);
    if (!frame->chroma) {
        size_t luma = frame->stride * frame->height;
        size_t needed = luma + (rows - 1) * BESRA_MIN(frame->chroma_stride, MAX_STRIDE) + row_bytes;
        BESRA_REQUIRE(error, frame->size >= needed,
                      "size is %zu; expected at least %zu bytes for both planes of NV12",
                      frame->size, needed);
        frame->chroma = (const uint8_t *)frame->data + luma;
        frame->chroma_size = frame->size - luma;
    }
    return check_plane("chroma_", frame->chroma_size, frame->chroma_stride, row_bytes, rows, error);
}

static besra_status check_pixels(besra_frame *frame, besra_error *error) {
    BESRA_REQUIRE(error, frame->format >= 0 && frame->format <= BESRA_PIXELS_NV12,
                  "format is %d; expected a BESRA_PIXELS_ value", frame->format);
    BESRA_REQUIRE(error, frame->memory == BESRA_MEMORY_HOST || frame->memory == BESRA_MEMORY_DEVICE,
                  "memory is %d; expected a BESRA_MEMORY_ value", frame->memory);
    BESRA_REQUIRE(error, is_side(frame->width) && is_side(frame->height),
                  "width and height are %u and %u; expected 1 to %d", frame->width, frame->height,
                  MAX_FRAME_SIDE);
    BESRA_REQUIRE(error, frame->data, "data is NULL");
    size_t row_bytes = (size_t)frame->width * (size_t)besra_pixel_size(frame->format);
    if (!frame->stride) frame->stride = row_bytes;
    BESRA_TRY(check_plane("", frame->size, frame->stride, row_bytes, frame->height, error));
    return frame->format == BESRA_PIXELS_NV12 ? check_chroma(frame, error) : BESRA_OK;
}

static bool overlaps(int64_t start, int64_t size, int64_t picture_size) {
    return start < picture_size && start + size > 0;
}

static besra_status check_region(besra_frame *frame, besra_error *error) {
    BESRA_REQUIRE(error, frame->orientation <= LAST_ORIENTATION,
                  "orientation is %u; expected EXIF's 1 to %d, or 0", frame->orientation,
                  LAST_ORIENTATION);
    if (!frame->orientation) frame->orientation = 1;
    uint32_t width = besra_frame_upright_width(frame);
    uint32_t height = besra_frame_upright_height(frame);
    if (!frame->region_x && !frame->region_y && !frame->region_width && !frame->region_height) {
        frame->region_width = width;
        frame->region_height = height;
    }
    BESRA_REQUIRE(error, is_side(frame->region_width) && is_side(frame->region_height),
                  "region_width and region_height are %u and %u; expected 1 to %d",
                  frame->region_width, frame->region_height, MAX_FRAME_SIDE);
    BESRA_REQUIRE(
        error,
        overlaps(frame->region_x, frame->region_width, width) &&
            overlaps(frame->region_y, frame->region_height, height),
        "the region of %ux%u at %d,%d lies outside the upright picture of %ux%u; expected "
        "them to overlap",
        frame->region_width, frame->region_height, frame->region_x, frame->region_y, width, height);
    return BESRA_OK;
}

static besra_status check_threshold(const char *name, float value, besra_error *error) {
    BESRA_REQUIRE(error, value >= 0 && value <= 1,
                  "%s is %g; expected up to 1, or 0 for the engine's", name, value);
    return BESRA_OK;
}

static besra_status check_frame(besra_frame *frame, besra_error *error) {
    BESRA_REQUIRE(error, frame->firm_score >= 0 && frame->firm_score <= 1,
                  "firm_score is %g; expected 0 to 1", (double)frame->firm_score);
    BESRA_TRY(check_pixels(frame, error));
    BESRA_TRY(check_region(frame, error));
    BESRA_TRY(check_threshold("score_threshold", frame->score_threshold, error));
    return check_threshold("iou_threshold", frame->iou_threshold, error);
}

besra_status besra_frame_read(const besra_frame *frames, size_t index, besra_frame *frame,
                              besra_error *error) {
    *frame = (besra_frame){0};
    BESRA_TRY(besra_sized_read_item(frame, sizeof *frame, frames, index, "frames", error));
    besra_status status = check_frame(frame, error);
    if (status != BESRA_OK) besra_error_prefix(error, "frame %zu", index);
    return status;
}

static besra_status check_previous(const besra_frame *frame, besra_frame *previous,
                                   besra_error *error) {
    *previous = (besra_frame){0};
    BESRA_TRY(besra_sized_read(previous, sizeof *previous, frame->previous, "it", error));
    BESRA_TRY(check_frame(previous, error));
    uint32_t width = besra_frame_upright_width(previous);
    uint32_t height = besra_frame_upright_height(previous);
    BESRA_REQUIRE(error,
                  width == besra_frame_upright_width(frame) &&
                      height == besra_frame_upright_height(frame),
                  "it is %ux%u; expected the frame's %ux%u, or NULL after a change of size", width,
                  height, besra_frame_upright_width(frame), besra_frame_upright_height(frame));
    return BESRA_OK;
}

besra_status besra_frame_read_previous(besra_frame *frame, size_t index, besra_frame *previous,
                                       besra_error *error) {
    besra_status status = check_previous(frame, previous, error);
    if (status != BESRA_OK) besra_error_prefix(error, "the previous of frame %zu", index);
    frame->previous = previous;
    return status;
}

static bool is_tied_to_thread(const besra_frame *frame) {
    enum { PER_THREAD_STREAM = 2 };
    return frame && frame->memory == BESRA_MEMORY_DEVICE &&
           (uintptr_t)frame->stream == PER_THREAD_STREAM;
}

bool besra_frames_are_tied_to_thread(const besra_frame *frames, int count) {
    for (int i = 0; i < count; i++)
        if (is_tied_to_thread(&frames[i]) || is_tied_to_thread(frames[i].previous)) return true;
    return false;
}
