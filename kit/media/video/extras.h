/* What a pipeline may ask of a video. What cannot be had is done without, after a notice. */
#ifndef MEDIA_VIDEO_EXTRAS_H
#define MEDIA_VIDEO_EXTRAS_H

#include <besra/kit/job.h>
#include <stdbool.h>

typedef struct {
    bool keeps_sound, uses_nvdec;
    int device;                     /* CUDA's number. */
    const besra_observer *observer; /* These two must outlive the video. */
    const char *label;
} media_video_extras;

#endif
