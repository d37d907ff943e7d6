/* A video's sound, from any codec to the samples of besra_sound. */
#ifndef MEDIA_VIDEO_SOUND_H
#define MEDIA_VIDEO_SOUND_H

#include <libswresample/swresample.h>

#include "media/video/demuxer.h"
#include "media/video/samples.h"

/* A zeroed one has no stream, and takes no packets. */
typedef struct {
    const AVStream *stream;
    AVCodecContext *codec;
    AVFrame *frame;
    SwrContext *resampler;
    int format, rate, channels; /* That the resampler takes. */
    media_samples samples;      /* Not taken yet. Their time is on the source's own clock. */
} media_sound_decoder;

/* It fails if the source has sound that cannot be decoded, and is then as if zeroed. */
besra_status media_sound_decoder_open(media_sound_decoder *decoder, const media_demuxer *demuxer,
                                      besra_error *error);
void media_sound_decoder_close(media_sound_decoder *decoder);
/* Passes over other streams' packets. A damaged one leaves a gap. NULL is the end. */
void media_sound_decoder_send(media_sound_decoder *decoder, const AVPacket *packet);

/* All so far, up to the time `end`. `origin` is what is time 0 on the source's clock. */
media_samples media_sound_decoder_take(media_sound_decoder *decoder, double origin, double end);

/* The layout of channels changed its form in FFmpeg 5.1. */
#define MEDIA_HAS_CHANNEL_LAYOUT (LIBAVUTIL_VERSION_INT >= AV_VERSION_INT(57, 28, 100))

#endif
