/* Decoding on a GPU's NVDEC, through FFmpeg's hwaccel. Frames are NV12 in the device's primary
 * context, which is the engine's, and each video's are written on a stream of its own. */
#ifndef MEDIA_VIDEO_NVDEC_H
#define MEDIA_VIDEO_NVDEC_H

#include "media/video/ffmpeg.h"

/* Before the codec is opened. After a failure it decodes on the CPU, as if this was not called. It
 * does so too if the GPU turns out to refuse the stream, so look at each frame's format. */
besra_status media_nvdec_attach(AVCodecContext *codec, int ordinal, besra_error *error);
int media_nvdec_count(int ordinal); /* Of the GPU's decoders that can be used. */
/* That is writing a frame on the GPU. It lasts as long as the frame. */
void *media_nvdec_stream(const AVFrame *frame);
/* The decoder has few surfaces, and fails once all are held. So this copies the frame, on the
 * device, into *pool, which starts as NULL and grows. Returns FFmpeg's code, as the next does. */
int media_nvdec_release_surface(AVBufferRef **pool, AVFrame **frame);
/* A copy in host memory, to free. */
int media_nvdec_download(const AVFrame *frame, AVFrame **copy);

#endif
