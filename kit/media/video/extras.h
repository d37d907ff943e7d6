/* What a pipeline may ask of a video. What cannot be had is done without, after a notice. */
#ifndef MEDIA_VIDEO_EXTRAS_H
#define MEDIA_VIDEO_EXTRAS_H

#include <besra/kit/job.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    bool keeps_sound, uses_nvdec;
    bool spares_files;              /* NVDEC is for live sources only. */
    int device;                     /* CUDA's number. */
    int cpu_threads;                /* 0 for one a core. */
    const besra_observer *observer; /* These three must outlive the video. */
    const char *label;
    atomic_bool *has_told_of_cpu; /* If not NULL, one notice of a fallback serves all videos. */
} media_video_extras;

#endif
