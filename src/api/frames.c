/* Checks the caller's frames, and works out how each lies in the network's input. */
#include "api/engine.h"

enum { MAX_FRAME_SIDE = 1 << 20 };
#define MAX_STRIDE ((size_t)1 << 31)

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
    size_t row_bytes = (size_t)besra_round_up(frame->width, 2), rows = (frame->height + 1) / 2;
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

static int pixel_size(besra_pixel_format format) {
    static const int sizes[] = {3, 3, 4, 4, 1, 1};
    return sizes[format];
}

static besra_status check_frame(besra_frame *frame, besra_error *error) {
    BESRA_REQUIRE(error, frame->format >= 0 && frame->format <= BESRA_PIXELS_NV12,
                  "format is %d; expected a BESRA_PIXELS_ value", frame->format);
    BESRA_REQUIRE(error, frame->memory == BESRA_MEMORY_HOST || frame->memory == BESRA_MEMORY_DEVICE,
                  "memory is %d; expected a BESRA_MEMORY_ value", frame->memory);
    BESRA_REQUIRE(error, frame->width - 1 < MAX_FRAME_SIDE && frame->height - 1 < MAX_FRAME_SIDE,
                  "width and height are %u and %u; expected 1 to %d", frame->width, frame->height,
                  MAX_FRAME_SIDE);
    BESRA_REQUIRE(error, frame->data, "data is NULL");
    size_t row_bytes = (size_t)frame->width * (size_t)pixel_size(frame->format);
    if (!frame->stride) frame->stride = row_bytes;
    BESRA_TRY(check_plane("", frame->size, frame->stride, row_bytes, frame->height, error));
    return frame->format == BESRA_PIXELS_NV12 ? check_chroma(frame, error) : BESRA_OK;
}

static void set_colour_matrix(besra_frame_job *job, besra_yuv yuv) {
    bool is_709 = yuv == BESRA_YUV_BT709 || yuv == BESRA_YUV_BT709_FULL;
    bool is_full = yuv == BESRA_YUV_BT601_FULL || yuv == BESRA_YUV_BT709_FULL;
    float red = is_709 ? 0.2126f : 0.299f, blue = is_709 ? 0.0722f : 0.114f, green = 1 - red - blue;
    float chroma_scale = is_full ? 1 : 255.0f / 224;
    job->luma_offset = is_full ? 0 : 16;
    job->luma_scale = is_full ? 1 : 255.0f / 219;
    job->red_v = 2 * (1 - red) * chroma_scale;
    job->blue_u = 2 * (1 - blue) * chroma_scale;
    job->green_v = -job->red_v * red / green;
    job->green_u = -job->blue_u * blue / green;
}

/* The picture is pasted at a whole pixel. Darknet brings boxes back by the exact half of the margin
 * all the same. `unit` is the network's side in the units of its boxes. */
static besra_frame_axis fit_axis(const besra_preprocess *rule, int64_t source, int64_t size,
                                 int64_t network, float unit) {
    size = BESRA_MAX(size, 1);
    bool as_darknet = rule->sampling == BESRA_SAMPLE_AS_DARKNET;
    int64_t margin = rule->resize == BESRA_RESIZE_LETTERBOX ? network - size : 0,
            start = margin / 2;
    besra_frame_axis axis = {
        .source_size = (int32_t)source,
        .start = (int32_t)start,
        .size = (int32_t)size,
        .step = (float)source / (float)size,
        .box_offset = (float)(as_darknet ? margin : 2 * start) / (float)(2 * network) * unit,
        .box_scale = (float)network / (float)size / unit,
    };
    axis.origin =
        as_darknet || rule->sampling == BESRA_SAMPLE_AS_TENSORFLOW ? 0 : (axis.step - 1) / 2;
    if (as_darknet) axis.step = size > 1 ? (float)(source - 1) / (float)(size - 1) : 0;
    return axis;
}

static besra_frame_job describe_frame(const besra_engine *engine, const besra_frame *frame) {
    const besra_preprocess *rule = &engine->model->preprocess;
    const float *unit = engine->instance.layout.unit;
    int64_t width = engine->width, height = engine->height;
    if (rule->resize != BESRA_RESIZE_STRETCH && width * frame->height < height * frame->width)
        height =
            (frame->height * width + (rule->rounds_size ? frame->width / 2 : 0)) / frame->width;
    else if (rule->resize != BESRA_RESIZE_STRETCH)
        width =
            (frame->width * height + (rule->rounds_size ? frame->height / 2 : 0)) / frame->height;
    besra_frame_job job = {
        .data = frame->data,
        .chroma = frame->chroma,
        .stride = (int64_t)frame->stride,
        .chroma_stride = (int64_t)frame->chroma_stride,
        .x = fit_axis(rule, frame->width, width, engine->width, unit[0]),
        .y = fit_axis(rule, frame->height, height, engine->height, unit[1]),
        .compares_in_source = rule->sampling == BESRA_SAMPLE_AS_DARKNET,
        .format = frame->format,
        .pixel_size = pixel_size(frame->format),
    };
    if (frame->format == BESRA_PIXELS_NV12) set_colour_matrix(&job, frame->yuv);
    return job;
}

besra_status besra_engine_take_frames(besra_engine *engine, const besra_frame *frames, size_t count,
                                      besra_batch *batch, besra_error *error) {
    BESRA_TRY(besra_engine_require_detection(engine, error));
    BESRA_REQUIRE(error, engine->has_selection,
                  "besra_engine_set_detect_options failed; call it again before detecting");
    size_t capacity = (size_t)engine->batch;
    BESRA_REQUIRE(error, count >= 1 && count <= capacity,
                  "%zu frames were passed; expected 1 to the engine's batch of %zu", count,
                  capacity);
    for (size_t i = 0; i < count; i++) {
        besra_frame *frame = &engine->frames[i];
        BESRA_TRY(besra_sized_read_item(frame, sizeof *frame, frames, i, "frames", error));
        if (check_frame(frame, error) != BESRA_OK) {
            besra_error_prefix(error, "frame %zu", i);
            return BESRA_ERR_ARGUMENT;
        }
        engine->jobs[i] = describe_frame(engine, frame);
    }
    memset(engine->jobs + count, 0, (capacity - count) * sizeof *engine->jobs);
    *batch = (besra_batch){engine->frames, engine->jobs, (int)count};
    return BESRA_OK;
}
