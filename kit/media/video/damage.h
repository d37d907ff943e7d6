/* Gathers the evidence that a video has lost frames. FFmpeg reads on past most faults, and a gap in
 * time proves nothing by itself, since a whole video may pause. */
#ifndef MEDIA_DAMAGE_H
#define MEDIA_DAMAGE_H

#include "media/video/demuxer.h"

/* Times are on the stream's own clock, in seconds, and NaN until they are known. */
typedef struct {
    const media_demuxer *demuxer;
    uint64_t packets, frames;
    bool has_packet_to_show;
    double first_packet_time; /* Of the first packet that is meant to be shown. */
    double first_key_time;
    uint64_t early_faults;   /* Of the decoder, before its first frame. */
    double frame_time;       /* Of the latest frame. */
    double packet_time;      /* The latest decoding time. */
    double reached;          /* The latest end of any stream's packet. */
    int64_t packet_position; /* Of the latest video packet. */
    int64_t bytes_since;     /* What that packet and those after it account for. */
    int gap_is_loss_for;     /* This many packets more, since bytes were skipped. */
    double first_gap_time;   /* Of the last packet before the first gap. */
    bool is_found;
    double found_at;
} media_damage;

void media_damage_start(media_damage *damage, const media_demuxer *demuxer);
/* Every packet of every stream. */
void media_damage_see_packet(media_damage *damage, const AVPacket *packet);
void media_damage_see_frame(media_damage *damage, const AVFrame *frame);
void media_damage_see_decoder_fault(media_damage *damage);
/* At the end. `origin` is what counts as time 0. */
besra_status media_damage_check(media_damage *damage, double origin, besra_error *error);
/* For a reader that stops early: only up to the latest frame. */
besra_status media_damage_check_so_far(const media_damage *damage, double origin,
                                       besra_error *error);

#endif
