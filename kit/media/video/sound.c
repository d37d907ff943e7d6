#include "media/video/sound.h"

#include <math.h>

#if MEDIA_HAS_CHANNEL_LAYOUT
#define SET_OPTIONS_CALL(X) X(swr_alloc_set_opts2)
#define CHANNELS_OF(frame) ((frame)->ch_layout.nb_channels)
#else
#define SET_OPTIONS_CALL(X) X(swr_alloc_set_opts) X(av_get_default_channel_layout)
#define CHANNELS_OF(frame) ((frame)->channels)
#endif
#define RESAMPLE_CALLS(X)                                                                          \
    SET_OPTIONS_CALL(X) X(swr_convert) X(swr_free) X(swr_get_out_samples) X(swr_init)
KIT_LIBRARY(swresample, RESAMPLE_CALLS,
            "libswresample.so." AV_STRINGIFY(LIBSWRESAMPLE_VERSION_MAJOR), "ffmpeg")

static int open_codec(media_sound_decoder *decoder, const AVCodec *kind) {
    decoder->codec = ffmpeg.avcodec_alloc_context3(kind);
    decoder->frame = ffmpeg.av_frame_alloc();
    if (!decoder->codec || !decoder->frame) return AVERROR(ENOMEM);
    int code = ffmpeg.avcodec_parameters_to_context(decoder->codec, decoder->stream->codecpar);
    decoder->codec->log_level_offset = MEDIA_FFMPEG_QUIET;
    decoder->codec->pkt_timebase = decoder->stream->time_base;
    return code < 0 ? code : ffmpeg.avcodec_open2(decoder->codec, kind, NULL);
}

besra_status media_sound_decoder_open(media_sound_decoder *decoder, const media_demuxer *demuxer,
                                      besra_error *error) {
    int index = ffmpeg.av_find_best_stream(demuxer->format, AVMEDIA_TYPE_AUDIO, -1,
                                           demuxer->stream->index, NULL, 0);
    if (index < 0) return BESRA_OK;
    BESRA_TRY(load_swresample(error));
    const AVStream *stream = demuxer->format->streams[index];
    const AVCodec *kind = ffmpeg.avcodec_find_decoder(stream->codecpar->codec_id);
    if (!kind)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "this FFmpeg cannot decode %s",
                          ffmpeg.avcodec_get_name(stream->codecpar->codec_id));
    decoder->stream = stream;
    int code = open_codec(decoder, kind);
    if (code >= 0) return BESRA_OK;
    media_sound_decoder_close(decoder);
    return media_ffmpeg_fail(error, "its decoder did not start", code);
}

void media_sound_decoder_close(media_sound_decoder *decoder) {
    if (!decoder->stream) return;
    ffmpeg.avcodec_free_context(&decoder->codec);
    ffmpeg.av_frame_free(&decoder->frame);
    swresample.swr_free(&decoder->resampler);
    media_samples_free(&decoder->samples);
    *decoder = (media_sound_decoder){0};
}

/* A broadcast changes its channels from one programme to the next. */
static bool prepare_resampler(media_sound_decoder *decoder) {
    AVFrame *frame = decoder->frame;
    if (decoder->resampler && frame->format == decoder->format &&
        frame->sample_rate == decoder->rate && CHANNELS_OF(frame) == decoder->channels)
        return true;
    decoder->format = frame->format;
    decoder->rate = frame->sample_rate;
    decoder->channels = CHANNELS_OF(frame);
    swresample.swr_free(&decoder->resampler);
#if MEDIA_HAS_CHANNEL_LAYOUT
    AVChannelLayout stereo = AV_CHANNEL_LAYOUT_STEREO;
    swresample.swr_alloc_set_opts2(&decoder->resampler, &stereo, AV_SAMPLE_FMT_S16,
                                   BESRA_SOUND_RATE, &frame->ch_layout, frame->format,
                                   frame->sample_rate, MEDIA_FFMPEG_QUIET, NULL);
#else
    int64_t layout = swresample.av_get_default_channel_layout(frame->channels);
    decoder->resampler = swresample.swr_alloc_set_opts(
        NULL, AV_CH_LAYOUT_STEREO, AV_SAMPLE_FMT_S16, BESRA_SOUND_RATE, layout, frame->format,
        frame->sample_rate, MEDIA_FFMPEG_QUIET, NULL);
#endif
    if (decoder->resampler && swresample.swr_init(decoder->resampler) < 0)
        swresample.swr_free(&decoder->resampler);
    return decoder->resampler != NULL;
}

static void keep_frame(media_sound_decoder *decoder) {
    const AVFrame *frame = decoder->frame;
    media_samples *samples = &decoder->samples;
    if (!prepare_resampler(decoder)) return;
    int most = swresample.swr_get_out_samples(decoder->resampler, frame->nb_samples);
    uint8_t *end = most > 0 ? (uint8_t *)media_samples_extend(samples, (size_t)most) : NULL;
    if (!end) return;
    if (!samples->count && frame->best_effort_timestamp != AV_NOPTS_VALUE)
        samples->time = (double)frame->best_effort_timestamp * av_q2d(decoder->stream->time_base);
    int count = swresample.swr_convert(decoder->resampler, &end, most,
                                       (const uint8_t **)frame->extended_data, frame->nb_samples);
    if (count > 0) samples->count += (size_t)count;
}

void media_sound_decoder_send(media_sound_decoder *decoder, const AVPacket *packet) {
    if (!decoder->stream) return;
    if (packet && (packet->stream_index != decoder->stream->index || !packet->size)) return;
    if (ffmpeg.avcodec_send_packet(decoder->codec, packet) < 0) return;
    while (ffmpeg.avcodec_receive_frame(decoder->codec, decoder->frame) >= 0) keep_frame(decoder);
}

media_samples media_sound_decoder_take(media_sound_decoder *decoder, double origin, double end) {
    media_samples *samples = &decoder->samples;
    double before_end = fmax(origin + end - samples->time, 0) * BESRA_SOUND_RATE;
    size_t count = (size_t)fmin(before_end, (double)samples->count);
    media_samples taken = media_samples_take(samples, count);
    taken.has_sound = decoder->stream != NULL;
    taken.time -= origin;
    return taken;
}
