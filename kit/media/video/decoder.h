/* From a demuxer's packets to frames, each with its time and the way that it is shown. */
#ifndef MEDIA_VIDEO_DECODER_H
#define MEDIA_VIDEO_DECODER_H

#include "media/video/damage.h"
#include "media/video/extras.h"
#include "media/video/frame.h"
#include "media/video/sound.h"

typedef struct {
    media_demuxer *demuxer;
    AVCodecContext *codec;
    AVPacket *packet;
    media_damage damage;
    bool is_draining;
    int faults_while_draining;
    bool has_own_clock;
    double origin;       /* What is time 0 now, on the stream's clock. */
    double first_origin; /* The same before that clock jumped. */
    double time;         /* Of the latest frame. */
    media_sound_decoder sound;
    media_video_extras extras;
    bool expects_gpu; /* NVDEC was attached, and no frame has come from the CPU. */
    AVBufferRef *gpu_frames;
} media_video_decoder;

/* Close it either way. */
besra_status media_video_decoder_open(media_video_decoder *decoder, media_demuxer *demuxer,
                                      media_video_extras extras, besra_error *error);
void media_video_decoder_close(media_video_decoder *decoder); /* A zeroed one is allowed. */
/* Leaves the frame as it is at the end. */
besra_status media_video_decoder_read(media_video_decoder *decoder, media_video_frame *frame,
                                      besra_error *error);

#endif
