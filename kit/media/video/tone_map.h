/* From HDR to SDR, through libavfilter, which is loaded for the first HDR frame. */
#ifndef MEDIA_TONE_MAP_H
#define MEDIA_TONE_MAP_H

#include "media/video/ffmpeg.h"

/* PQ or HLG, the two transfer functions of ITU-R BT.2100. */
static inline bool media_is_hdr(const AVFrame *frame) {
    return frame->color_trc == AVCOL_TRC_SMPTE2084 || frame->color_trc == AVCOL_TRC_ARIB_STD_B67;
}

typedef struct media_tone_mapper media_tone_mapper; /* Starts as NULL. */

/* Fails if this build or the installed FFmpeg cannot do it. */
besra_status media_tone_map_check(besra_error *error);
/* *sdr is RGB, and lasts until the next call. */
besra_status media_tone_map(media_tone_mapper **mapper, const AVFrame *hdr, const AVFrame **sdr,
                            besra_error *error);
void media_tone_mapper_free(media_tone_mapper *mapper); /* NULL is allowed. */

#endif
