/* Decoding on a GPU's NVDEC, through FFmpeg's hwaccel. Frames are NV12 in the device's primary
 * context, which is the engine's, and are written on its default stream. */
#ifndef MEDIA_VIDEO_NVDEC_H
#define MEDIA_VIDEO_NVDEC_H

#include "media/video/ffmpeg.h"

/* Before the codec is opened. After a failure it decodes on the CPU, as if this was not called. It
 * does so too if the GPU turns out to refuse the stream, so look at each frame's format. */
besra_status media_nvdec_attach(AVCodecContext *codec, int device, besra_error *error);
/* The decoder has few surfaces, and fails once all are held. So this copies the frame, on the
 * device, into *pool, which starts as NULL and grows. Returns FFmpeg's code, as the next does. */
int media_nvdec_release_surface(AVBufferRef **pool, AVFrame **frame);
/* A copy in host memory, to free. */
int media_nvdec_download(const AVFrame *frame, AVFrame **copy);

#endif
