#include "media/video/damage.h"

#include <inttypes.h>
#include <math.h>

/* An interval of more frames than this is a gap. */
#define GAP_FRAMES 1.5
/* A header's duration is trusted to within this, or two frames. */
#define DURATION_TOLERANCE_SECONDS 0.25
/* More than the headers that Matroska or FLV put around a packet. */
enum { PACKET_OVERHEAD_BYTES = 64 };
/* Matroska has no decoding times. In those that FFmpeg infers, a gap shows this late. */
enum { MOST_REORDERED_FRAMES = 16 };
/* Of the comments that may follow a GIF's last frame. */
enum { LONGEST_TRAILER_BYTES = 1024 };
/* What FFmpeg puts in the header of an AVI that it writes to a pipe. */
enum { AVI_UNKNOWN_COUNT = 1 << 30 };

void media_damage_start(media_damage *damage, const media_demuxer *demuxer) {
    *damage = (media_damage){.demuxer = demuxer,
                             .first_packet_time = NAN,
                             .first_key_time = NAN,
                             .frame_time = NAN,
                             .packet_time = NAN,
                             .packet_position = -1,
                             .first_gap_time = NAN,
                             .found_at = NAN};
}

static void note(media_damage *damage, double time) {
    damage->is_found = true;
    damage->found_at = fmin(damage->found_at, time);
}

static double frame_seconds(const media_damage *damage) {
    return 1 / damage->demuxer->info.frame_rate;
}

/* Broadcasts and cameras are recorded from any moment on, so their first packets may need a key
 * frame that never was in the file. */
static bool may_begin_anywhere(const media_demuxer *demuxer) {
    return demuxer->info.is_live || media_demuxer_is(demuxer, "dhav") ||
           demuxer->format->iformat->flags & (AVFMT_TS_DISCONT | AVFMT_NOTIMESTAMPS);
}

/* Transport streams that were joined have a break too: at a key frame, with no time missing. */
static bool follows_lost_ts_packets(const media_damage *damage, const AVPacket *packet,
                                    bool follows_gap) {
    media_input *input = damage->demuxer->input;
    if (!input || packet->pos < 0) return false;
    int64_t at =
        media_continuity_take_break(&input->continuity, damage->demuxer->stream->id, packet->pos);
    bool is_joint = (packet->flags & AV_PKT_FLAG_KEY) && !follows_gap &&
                    packet->pos - at < input->continuity.stride;
    return at >= 0 && !is_joint && media_demuxer_is(damage->demuxer, "mpegts");
}

/* These demuxers pass over damage to the next packet that they recognise. */
static bool follows_skipped_bytes(const media_damage *damage, const AVPacket *packet) {
    if (!media_demuxer_is(damage->demuxer, "matroska") && !media_demuxer_is(damage->demuxer, "flv"))
        return false;
    return damage->packet_position >= 0 &&
           packet->pos - damage->packet_position > damage->bytes_since;
}

static void see_video_packet(media_damage *damage, const AVPacket *packet) {
    const media_demuxer *demuxer = damage->demuxer;
    double time = media_demuxer_seconds(demuxer, packet->dts);
    bool follows_gap = time - damage->packet_time > GAP_FRAMES * frame_seconds(damage);
    if (follows_gap && isnan(damage->first_gap_time)) damage->first_gap_time = damage->packet_time;
    if (damage->gap_is_loss_for) damage->gap_is_loss_for--;
    if (follows_skipped_bytes(damage, packet)) damage->gap_is_loss_for = MOST_REORDERED_FRAMES;
    if (follows_lost_ts_packets(damage, packet, follows_gap) ||
        (follows_gap && damage->gap_is_loss_for))
        note(damage, damage->packet_time);
    /* Outside a transport stream, this flag means that the file ends inside the packet. */
    if ((packet->flags & AV_PKT_FLAG_CORRUPT) && !may_begin_anywhere(demuxer)) note(damage, time);
    damage->packets++;
    damage->packet_time = time;
    damage->packet_position = packet->pos;
    damage->bytes_since = 0;
    if (packet->flags & AV_PKT_FLAG_DISCARD) return;
    double shown_at = media_demuxer_seconds(demuxer, packet->pts);
    if (!damage->has_packet_to_show) damage->first_packet_time = shown_at;
    damage->has_packet_to_show = true;
    if ((packet->flags & AV_PKT_FLAG_KEY) && isnan(damage->first_key_time))
        damage->first_key_time = shown_at;
}

void media_damage_see_packet(media_damage *damage, const AVPacket *packet) {
    const AVStream *stream = damage->demuxer->format->streams[packet->stream_index];
    if (stream == damage->demuxer->stream) see_video_packet(damage, packet);
    damage->bytes_since += packet->size + PACKET_OVERHEAD_BYTES;
    int64_t start = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
    if (start == AV_NOPTS_VALUE) return;
    double end = ((double)start + (double)packet->duration) * av_q2d(stream->time_base);
    damage->reached = fmax(damage->reached, end);
}

static bool has_lost_its_start(const media_damage *damage) {
    double time = damage->frame_time - frame_seconds(damage) / 2;
    if (damage->demuxer->info.is_live) return false;
    if (may_begin_anywhere(damage->demuxer))
        return damage->early_faults && time > damage->first_key_time;
    return damage->early_faults || time > damage->first_packet_time;
}

void media_damage_see_frame(media_damage *damage, const AVFrame *frame) {
    damage->frame_time = media_demuxer_seconds(damage->demuxer, frame->best_effort_timestamp);
    if (!damage->frames++ && has_lost_its_start(damage)) note(damage, -INFINITY);
    if (frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT)
        note(damage, damage->frame_time);
}

void media_damage_see_decoder_fault(media_damage *damage) {
    if (damage->frames)
        note(damage, damage->frame_time);
    else
        damage->early_faults++;
}

static int64_t last_indexed_position(AVStream *stream) {
#if LIBAVFORMAT_VERSION_MAJOR >= 59
    int count = ffmpeg.avformat_index_get_entries_count(stream);
    return count ? ffmpeg.avformat_index_get_entry(stream, count - 1)->pos : -1;
#else
    int count = stream->nb_index_entries;
    return count ? stream->index_entries[count - 1].pos : -1;
#endif
}

/* Passes an EBML element's id and size, and gives the size; or -1 if it is not stated. */
static int64_t pass_element_header(besra_bytes bytes, int64_t *at) {
    enum { ID_BYTES = 4, MOST_SIZE_BYTES = 8 };
    if (*at + ID_BYTES + MOST_SIZE_BYTES > (int64_t)bytes.size) return -1;
    const uint8_t *first = bytes.data + *at + ID_BYTES;
    int length = 1;
    while (length < MOST_SIZE_BYTES && !(*first & 0x100 >> length)) length++;
    int64_t unknown = ((int64_t)1 << 7 * length) - 1;
    int64_t size = *first & 0xff >> length;
    for (int i = 1; i < length; i++) size = size << 8 | first[i];
    *at += ID_BYTES + length;
    return size == unknown ? -1 : size;
}

/* Matroska is a header and a segment, which each begin with their size. */
static bool lacks_end_of_segment(const media_demuxer *demuxer) {
    media_input *input = demuxer->input;
    if (!input || !media_demuxer_is(demuxer, "matroska")) return false;
    int64_t at = 0;
    int64_t header_size = pass_element_header(media_input_start(input), &at);
    if (header_size < 0) return false;
    at += header_size;
    int64_t segment_size = pass_element_header(media_input_start(input), &at);
    return segment_size >= 0 && at + segment_size > FFMAX(input->info.size, input->position);
}

/* To FFmpeg, a file that was cut has simply ended. Its header knows better. A duration is the
 * weakest witness, since it may be that of a chapter, or of a last frame that stays. */
static bool is_cut_short(const media_damage *damage) {
    const media_demuxer *demuxer = damage->demuxer;
    AVStream *stream = demuxer->stream;
    if (media_demuxer_is(demuxer, "mov"))
        return damage->packet_position < last_indexed_position(stream);
    if (media_demuxer_is(demuxer, "mpegts") && demuxer->input)
        return media_continuity_is_cut(&demuxer->input->continuity);
    /* These have no index, and their demuxers take a broken frame for the end. */
    if ((media_demuxer_is(demuxer, "gif") || media_demuxer_is(demuxer, "yuv4mpegpipe")) &&
        demuxer->input)
        return demuxer->input->position - damage->packet_position >
               damage->bytes_since + LONGEST_TRAILER_BYTES;
    /* Its frames are evenly spaced, and counted in its header. */
    if (media_demuxer_is(demuxer, "mxf") && (int64_t)damage->packets < stream->duration)
        return true;
    /* AVI's count includes the empty chunks of repeated frames, so it is one of time steps. */
    if (media_demuxer_is(demuxer, "avi"))
        return stream->nb_frames < AVI_UNKNOWN_COUNT &&
               media_demuxer_seconds(demuxer, stream->nb_frames) - damage->packet_time >
                   GAP_FRAMES * frame_seconds(damage);
    if (demuxer->format->duration_estimation_method != AVFMT_DURATION_FROM_STREAM) return false;
    double missing = demuxer->info.duration - damage->reached;
    if (missing > frame_seconds(damage) / 2 && lacks_end_of_segment(demuxer)) return true;
    double span = damage->frame_time - damage->first_packet_time;
    double interval = damage->frames > 1 ? span / (double)(damage->frames - 1) : NAN;
    double tolerance = 2 * fmax(interval, frame_seconds(damage));
    return missing > fmax(DURATION_TOLERANCE_SECONDS, tolerance);
}

/* The video's own counter has four bits, so it misses one loss in sixteen. A gap in time then
 * counts if any other counter broke. */
static void see_end_of_transport_stream(media_damage *damage) {
    const media_demuxer *demuxer = damage->demuxer;
    media_continuity *continuity = &demuxer->input->continuity;
    if (media_continuity_take_break(continuity, demuxer->stream->id, INT64_MAX) >= 0)
        note(damage, damage->frame_time);
    if (!damage->is_found && continuity->has_had_break && !isnan(damage->first_gap_time))
        note(damage, damage->first_gap_time);
}

static besra_status report(const media_damage *damage, double origin, besra_error *error) {
    if (isnan(damage->found_at))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "is damaged; frames are missing or wrong");
    long long tenths = llround(10 * fmax(0, damage->found_at - origin)); /* In any locale. */
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "is damaged, first near %lld.%lld s; frames there are missing or wrong",
                      tenths / 10, tenths % 10);
}

besra_status media_damage_check_so_far(const media_damage *damage, double origin,
                                       besra_error *error) {
    if (!damage->is_found || damage->found_at > damage->frame_time) return BESRA_OK;
    return report(damage, origin, error);
}

besra_status media_damage_check(media_damage *damage, double origin, besra_error *error) {
    const media_demuxer *demuxer = damage->demuxer;
    if (!damage->frames)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "has no frame that can be decoded");
    if (!demuxer->info.is_live && is_cut_short(damage))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "ends after %" PRIu64 " frames, before it should; is the copy complete?",
                          damage->frames);
    if (media_demuxer_is(demuxer, "mpegts") && demuxer->input) see_end_of_transport_stream(damage);
    return damage->is_found ? report(damage, origin, error) : BESRA_OK;
}
