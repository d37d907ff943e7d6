#include "media/video/sound_track.h"

#include <math.h>

#include "media/video/sound.h"

enum {
    BIT_RATE = 160000,
    BLOCK = 1024,                           /* AAC's. The encoder puts one of silence first. */
    TOLERANCE = BESRA_SOUND_RATE / 20,      /* Timestamps that are off by less are only rounded. */
    LONGEST_SILENCE = 10 * BESRA_SOUND_RATE /* A longer gap is a jump of the timestamps. */
};

int media_sound_track_add(media_sound_track *track, const besra_sound *sound) {
    media_samples *waiting = &track->waiting;
    /* The encoder's silence takes the place of the first block, which keeps the times true. */
    if (!waiting->has_sound) track->position = BLOCK;
    waiting->has_sound = true;
    if (!sound->count) return 0;
    int64_t end = track->position + (int64_t)waiting->count;
    int64_t gap = llround(sound->time * BESRA_SOUND_RATE) - end;
    if (end > BLOCK && llabs(gap) < TOLERANCE) gap = 0;
    if (gap > LONGEST_SILENCE) {
        track->position += gap - LONGEST_SILENCE;
        gap = LONGEST_SILENCE;
    }
    size_t silent = (size_t)FFMAX(gap, 0);
    size_t cut = FFMIN((size_t)FFMAX(-gap, 0), sound->count);
    size_t kept = sound->count - cut;
    int16_t *to = media_samples_extend(waiting, silent + kept);
    if (!to) return AVERROR(ENOMEM);
    memset(to, 0, silent * MEDIA_SAMPLE_BYTES);
    memcpy(to + silent * MEDIA_SOUND_CHANNELS, sound->samples + cut * MEDIA_SOUND_CHANNELS,
           kept * MEDIA_SAMPLE_BYTES);
    waiting->count += silent + kept;
    return 0;
}

static int open_encoder(media_sound_track *track) {
    const AVCodec *aac = ffmpeg.avcodec_find_encoder_by_name("aac");
    if (!aac) return AVERROR_PATCHWELCOME;
    AVCodecContext *codec = track->codec = ffmpeg.avcodec_alloc_context3(aac);
    AVFrame *frame = track->frame = ffmpeg.av_frame_alloc();
    track->packet = ffmpeg.av_packet_alloc();
    if (!codec || !frame || !track->packet) return AVERROR(ENOMEM);
    codec->log_level_offset = MEDIA_FFMPEG_QUIET;
    codec->bit_rate = BIT_RATE;
    codec->time_base = av_make_q(1, BESRA_SOUND_RATE);
    codec->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    codec->sample_rate = frame->sample_rate = BESRA_SOUND_RATE;
    codec->sample_fmt = frame->format = AV_SAMPLE_FMT_FLTP;
#if MEDIA_HAS_CHANNEL_LAYOUT
    codec->ch_layout = frame->ch_layout = (AVChannelLayout)AV_CHANNEL_LAYOUT_STEREO;
#else
    codec->channel_layout = frame->channel_layout = AV_CH_LAYOUT_STEREO;
#endif
    frame->nb_samples = BLOCK;
    int code = ffmpeg.av_frame_get_buffer(frame, 0);
    return code < 0 ? code : ffmpeg.avcodec_open2(codec, aac, NULL);
}

int media_sound_track_start(media_sound_track *track, AVFormatContext *format) {
    if (!track->waiting.has_sound) return 0;
    int code = open_encoder(track);
    if (code < 0) return code;
    track->stream = ffmpeg.avformat_new_stream(format, NULL);
    if (!track->stream) return AVERROR(ENOMEM);
    track->stream->time_base = track->codec->time_base;
    return ffmpeg.avcodec_parameters_from_context(track->stream->codecpar, track->codec);
}

/* NULL drains the encoder. */
static int encode(media_sound_track *track, AVFormatContext *format, const AVFrame *frame) {
    AVPacket *packet = track->packet;
    int code = ffmpeg.avcodec_send_frame(track->codec, frame);
    while (code >= 0 && (code = ffmpeg.avcodec_receive_packet(track->codec, packet)) >= 0) {
        packet->stream_index = track->stream->index;
        ffmpeg.av_packet_rescale_ts(packet, track->codec->time_base, track->stream->time_base);
        code = ffmpeg.av_interleaved_write_frame(format, packet);
    }
    return code == AVERROR(EAGAIN) || code == AVERROR_EOF ? 0 : code;
}

/* The last block is filled up with silence. */
static int encode_block(media_sound_track *track, AVFormatContext *format, size_t first) {
    const media_samples *waiting = &track->waiting;
    int code = ffmpeg.av_frame_make_writable(track->frame);
    if (code < 0) return code;
    for (size_t channel = 0; channel < MEDIA_SOUND_CHANNELS; channel++) {
        float *plane = (float *)track->frame->data[channel];
        for (size_t i = first; i < first + BLOCK; i++)
            *plane++ = i < waiting->count
                           ? (float)waiting->data[i * MEDIA_SOUND_CHANNELS + channel] / INT16_MAX
                           : 0;
    }
    track->frame->pts = track->position;
    track->position += BLOCK;
    return encode(track, format, track->frame);
}

int media_sound_track_write(media_sound_track *track, AVFormatContext *format, bool is_end) {
    if (!track->stream) return 0;
    media_samples *waiting = &track->waiting;
    size_t count = is_end ? waiting->count : waiting->count / BLOCK * BLOCK;
    int code = 0;
    for (size_t first = 0; first < count && code >= 0; first += BLOCK)
        code = encode_block(track, format, first);
    waiting->count -= count;
    if (count)
        memmove(waiting->data, waiting->data + count * MEDIA_SOUND_CHANNELS,
                waiting->count * MEDIA_SAMPLE_BYTES);
    return code >= 0 && is_end ? encode(track, format, NULL) : code;
}

void media_sound_track_free(media_sound_track *track) {
    ffmpeg.avcodec_free_context(&track->codec);
    ffmpeg.av_frame_free(&track->frame);
    ffmpeg.av_packet_free(&track->packet);
    media_samples_free(&track->waiting);
}
