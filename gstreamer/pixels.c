#include "gstreamer/pixels.h"

#include <math.h>
#include <string.h>

enum { RGB_BYTES = 3, MAX_SHOWN_PIXELS = 1 << 28 };

static void free_frame(GstVideoFrame *frame) {
    if (frame->buffer) gst_video_frame_unmap(frame);
    *frame = (GstVideoFrame){0};
}

/* The mapping owns the buffer. */
static besra_status make_frame(const GstVideoInfo *info, GstVideoFrame *frame, besra_error *error) {
    if (frame->buffer) return BESRA_OK;
    GstBuffer *buffer = gst_buffer_new_allocate(NULL, info->size, NULL);
    gboolean is_mapped = buffer && gst_video_frame_map(frame, info, buffer, GST_MAP_READWRITE);
    gst_clear_buffer(&buffer);
    if (is_mapped) return BESRA_OK;
    *frame = (GstVideoFrame){0};
    *error = (besra_error){"out of memory for a converted frame"};
    return BESRA_ERR_MEMORY;
}

void element_pixels_clear(element_pixels *pixels) {
    g_clear_pointer(&pixels->to_shown, gst_video_converter_free);
    g_clear_pointer(&pixels->to_stored, gst_video_converter_free);
    free_frame(&pixels->rgb);
    free_frame(&pixels->plain);
    free_frame(&pixels->painted);
    g_clear_pointer(&pixels->chroma, g_free);
}

static gboolean has_known_colours(const GstVideoInfo *info) {
    GstVideoColorMatrix matrix = info->colorimetry.matrix;
    return GST_VIDEO_INFO_IS_RGB(info) || matrix == GST_VIDEO_COLOR_MATRIX_BT601 ||
           matrix == GST_VIDEO_COLOR_MATRIX_BT709;
}

gboolean element_pixels_set_info(element_pixels *pixels, const GstVideoInfo *info) {
    element_pixels_clear(pixels);
    /* As a player shows it: one side is stretched, and neither shrunk. */
    double aspect = info->par_n > 0 ? (double)info->par_n / info->par_d : 1;
    double width = round(info->width * fmax(aspect, 1));
    double height = round(info->height / fmin(aspect, 1));
    if (width * height > MAX_SHOWN_PIXELS ||
        !gst_video_info_set_interlaced_format(&pixels->shown, GST_VIDEO_FORMAT_RGB,
                                              info->interlace_mode, (guint)width, (guint)height))
        return FALSE;
    pixels->shown.fps_n = info->fps_n;
    pixels->shown.fps_d = info->fps_d;
    pixels->shown.stride[0] = pixels->shown.width * RGB_BYTES;
    pixels->stored = *info;
    pixels->is_read_directly = pixels->shown.width == info->width &&
                               pixels->shown.height == info->height && has_known_colours(info);
    return TRUE;
}

/* ---- Reading directly ------------------------------------------------------------------------ */

static size_t stride_of(const GstVideoFrame *video, int plane) {
    return (size_t)GST_VIDEO_FRAME_PLANE_STRIDE(video, plane);
}

static size_t row_size_of(const GstVideoFrame *video, int plane) {
    return (size_t)GST_VIDEO_FRAME_COMP_WIDTH(video, plane) *
           (size_t)GST_VIDEO_FRAME_COMP_PSTRIDE(video, plane);
}

/* The last row need not be padded. */
static size_t size_of(const GstVideoFrame *video, int plane) {
    size_t rows = (size_t)GST_VIDEO_FRAME_COMP_HEIGHT(video, plane);
    return (rows - 1) * stride_of(video, plane) + row_size_of(video, plane);
}

static void interleave_chroma(element_pixels *pixels, const GstVideoFrame *video,
                              besra_frame *frame) {
    size_t width = (size_t)GST_VIDEO_FRAME_COMP_WIDTH(video, 1);
    size_t height = (size_t)GST_VIDEO_FRAME_COMP_HEIGHT(video, 1);
    frame->chroma_stride = 2 * width;
    frame->chroma_size = frame->chroma_stride * height;
    if (!pixels->chroma) pixels->chroma = g_malloc(frame->chroma_size);
    frame->chroma = pixels->chroma;
    for (size_t y = 0; y < height; y++) {
        const guint8 *u = (const guint8 *)video->data[1] + y * stride_of(video, 1);
        const guint8 *v = (const guint8 *)video->data[2] + y * stride_of(video, 2);
        guint8 *to = pixels->chroma + y * frame->chroma_stride;
        for (size_t x = 0; x < width; x++) {
            to[2 * x] = u[x];
            to[2 * x + 1] = v[x];
        }
    }
}

static besra_yuv yuv_of(const GstVideoColorimetry *colours) {
    gboolean is_full = colours->range == GST_VIDEO_COLOR_RANGE_0_255;
    if (colours->matrix == GST_VIDEO_COLOR_MATRIX_BT709)
        return is_full ? BESRA_YUV_BT709_FULL : BESRA_YUV_BT709;
    return is_full ? BESRA_YUV_BT601_FULL : BESRA_YUV_BT601;
}

static besra_pixel_format format_of(const GstVideoFrame *video) {
    switch (GST_VIDEO_FRAME_FORMAT(video)) {
    case GST_VIDEO_FORMAT_RGB: return BESRA_PIXELS_RGB;
    case GST_VIDEO_FORMAT_BGR: return BESRA_PIXELS_BGR;
    case GST_VIDEO_FORMAT_RGBx: return BESRA_PIXELS_RGBA;
    case GST_VIDEO_FORMAT_BGRx: return BESRA_PIXELS_BGRA;
    default: return BESRA_PIXELS_NV12;
    }
}

static void view_directly(element_pixels *pixels, const GstVideoFrame *video, besra_frame *frame) {
    *frame = (besra_frame){.struct_size = sizeof *frame,
                           .format = format_of(video),
                           .width = (uint32_t)GST_VIDEO_FRAME_WIDTH(video),
                           .height = (uint32_t)GST_VIDEO_FRAME_HEIGHT(video),
                           .data = video->data[0],
                           .size = size_of(video, 0),
                           .stride = stride_of(video, 0)};
    if (frame->format != BESRA_PIXELS_NV12) return;
    frame->yuv = yuv_of(&pixels->stored.colorimetry);
    if (GST_VIDEO_FRAME_FORMAT(video) == GST_VIDEO_FORMAT_I420) {
        interleave_chroma(pixels, video, frame);
        return;
    }
    frame->chroma = video->data[1];
    frame->chroma_size = size_of(video, 1);
    frame->chroma_stride = stride_of(video, 1);
}

/* ---- Through RGB ----------------------------------------------------------------------------- */

static besra_status convert(GstVideoConverter **converter, const GstVideoFrame *from,
                            GstVideoFrame *to, besra_error *error) {
    if (!*converter) *converter = gst_video_converter_new(&from->info, &to->info, NULL);
    if (!*converter) {
        *error = (besra_error){"GStreamer cannot convert these frames to RGB; put videoconvert "
                               "before this element"};
        return BESRA_ERR_UNSUPPORTED;
    }
    gst_video_converter_frame(*converter, from, to);
    return BESRA_OK;
}

static besra_status make_rgb(element_pixels *pixels, const GstVideoFrame *video,
                             besra_error *error) {
    besra_status status = make_frame(&pixels->shown, &pixels->rgb, error);
    return status == BESRA_OK ? convert(&pixels->to_shown, video, &pixels->rgb, error) : status;
}

static gboolean is_hdr(const GstVideoInfo *info) {
    GstVideoTransferFunction transfer = info->colorimetry.transfer;
    return transfer == GST_VIDEO_TRANSFER_SMPTE2084 || transfer == GST_VIDEO_TRANSFER_ARIB_STD_B67;
}

besra_status element_pixels_view(element_pixels *pixels, const GstVideoFrame *video,
                                 besra_frame *frame, besra_error *error) {
    if (is_hdr(&pixels->stored)) {
        *error = (besra_error){"the video is HDR, in which a model finds less; tone-map it before "
                               "this element, or use `besra detect`"};
        return BESRA_ERR_UNSUPPORTED;
    }
    besra_status status = pixels->is_read_directly ? BESRA_OK : make_rgb(pixels, video, error);
    if (status == BESRA_OK)
        view_directly(pixels, pixels->is_read_directly ? video : &pixels->rgb, frame);
    return status;
}

static besra_status paint(const GstVideoFrame *rgb, besra_painter *painter,
                          const besra_record *record, besra_error *error) {
    besra_picture picture = {.pixels = rgb->data[0],
                             .buffer = rgb->data[0],
                             .width = (uint32_t)GST_VIDEO_FRAME_WIDTH(rgb),
                             .height = (uint32_t)GST_VIDEO_FRAME_HEIGHT(rgb)};
    return besra_painter_draw(painter, &picture, record, error);
}

static besra_status store_rgb(element_pixels *pixels, GstVideoFrame *to, besra_error *error) {
    besra_status status = make_frame(&pixels->stored, to, error);
    return status == BESRA_OK ? convert(&pixels->to_stored, &pixels->rgb, to, error) : status;
}

/* The way to RGB and back changes every pixel a little, so only what was drawn is taken from it. */
static void copy_drawing(const GstVideoFrame *plain, const GstVideoFrame *painted,
                         GstVideoFrame *video) {
    for (int plane = 0; plane < (int)GST_VIDEO_FRAME_N_PLANES(video); plane++) {
        size_t length = row_size_of(video, plane);
        for (size_t y = 0; y < (size_t)GST_VIDEO_FRAME_COMP_HEIGHT(video, plane); y++) {
            const guint8 *before = (const guint8 *)plain->data[plane] + y * stride_of(plain, plane);
            const guint8 *after =
                (const guint8 *)painted->data[plane] + y * stride_of(painted, plane);
            guint8 *to = (guint8 *)video->data[plane] + y * stride_of(video, plane);
            if (memcmp(before, after, length) == 0) continue;
            for (size_t x = 0; x < length; x++) to[x] = before[x] == after[x] ? to[x] : after[x];
        }
    }
}

besra_status element_pixels_draw(element_pixels *pixels, GstVideoFrame *video,
                                 besra_painter *painter, const besra_record *record,
                                 besra_error *error) {
    gboolean is_packed_rgb = GST_VIDEO_FRAME_FORMAT(video) == GST_VIDEO_FORMAT_RGB &&
                             stride_of(video, 0) == (size_t)pixels->shown.stride[0];
    if (pixels->is_read_directly && is_packed_rgb) return paint(video, painter, record, error);
    besra_status status = pixels->is_read_directly ? make_rgb(pixels, video, error) : BESRA_OK;
    if (status == BESRA_OK) status = store_rgb(pixels, &pixels->plain, error);
    if (status == BESRA_OK) status = paint(&pixels->rgb, painter, record, error);
    if (status == BESRA_OK) status = store_rgb(pixels, &pixels->painted, error);
    if (status == BESRA_OK) copy_drawing(&pixels->plain, &pixels->painted, video);
    return status;
}
