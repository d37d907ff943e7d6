/* What NVDEC needs of NVIDIA's driver, beside what FFmpeg does with it. */
#ifndef MEDIA_VIDEO_GPU_H
#define MEDIA_VIDEO_GPU_H

#include "media/video/ffmpeg.h"

/* A device for FFmpeg in the GPU's primary context, with a stream of its own. */
besra_status media_gpu_open(int ordinal, AVBufferRef **device, besra_error *error);
void *media_gpu_stream(const AVBufferRef *device);

typedef struct {
    int decoder_count;
    int least_width, least_height, most_width, most_height;
} media_gpu_limits;

/* For 8-bit 4:2:0 video. Fails if the GPU does not decode it. */
besra_status media_gpu_get_limits(const AVBufferRef *device, enum AVCodecID codec,
                                  media_gpu_limits *limits, besra_error *error);

#endif
