/* GStreamer's video frames as the engine and the painter take them. */
#ifndef GSTREAMER_PIXELS_H
#define GSTREAMER_PIXELS_H

#include <besra/kit/picture.h>
#include <gst/video/video.h>

#define ELEMENT_FORMATS "{ NV12, I420, RGB, BGR, RGBx, BGRx }"

/* For one set of caps. Start from zeros. */
typedef struct {
    GstVideoInfo stored;
    GstVideoInfo shown; /* Packed RGB, with square pixels. */
    gboolean is_read_directly;
    /* These are made when they are first needed. */
    GstVideoConverter *to_shown, *to_stored;
    GstVideoFrame rgb;
    GstVideoFrame plain, painted; /* The RGB as it is stored, before and after drawing. */
    guint8 *chroma;               /* I420's, interleaved. */
} element_pixels;

/* False if the frames would be too large. */
gboolean element_pixels_set_info(element_pixels *pixels, const GstVideoInfo *info);
void element_pixels_clear(element_pixels *pixels);

/* The frame has square pixels, and is valid while `video` is mapped. */
besra_status element_pixels_view(element_pixels *pixels, const GstVideoFrame *video,
                                 besra_frame *frame, besra_error *error);
/* For a frame that has been viewed, and is mapped for writing. */
besra_status element_pixels_draw(element_pixels *pixels, GstVideoFrame *video,
                                 besra_painter *painter, const besra_record *record,
                                 besra_error *error);

#endif
