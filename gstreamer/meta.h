/* A frame's results as meta on its buffer. */
#ifndef GSTREAMER_META_H
#define GSTREAMER_META_H

#include <besra/kit/record.h>
#include <gst/video/video.h>

/* Boxes are scaled to the stored pixels, which `info` describes. record->time is the tracker's
 * clock at `running_time`. */
void element_attach_meta(GstBuffer *buffer, const GstVideoInfo *info, const besra_record *record,
                         GstClockTime running_time);

#endif
