#include "media/video/decoder.h"

#include <inttypes.h>
#include <libavutil/dovi_meta.h>
#include <math.h>

#include "base/clock.h"
#include "base/observer.h"
#include "media/picture.h"
#include "media/video/nvdec.h"
#include "media/video/tone_map.h"

enum { MOST_FAULTS_AT_END = 64 }; /* A decoder's threads may each have one to report. */
enum { MATRIX_BYTES = 9 * sizeof(int32_t), DOLBY_VISION_ONLY_PROFILE = 5 };

static const void *side_data(const AVStream *stream, enum AVPacketSideDataType type, size_t size) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVPacketSideData *items = stream->codecpar->coded_side_data;
    int count = stream->codecpar->nb_coded_side_data;
#else
    const AVPacketSideData *items = stream->side_data;
    int count = stream->nb_side_data;
#endif
    for (int i = 0; i < count; i++)
        if (items[i].type == type && (size_t)items[i].size >= size) return items[i].data;
    return NULL;
}

/* Of the decoders for WebM, only libvpx's read its alpha. */
static const AVCodec *choose_codec(const AVStream *stream) {
    enum AVCodecID id = stream->codecpar->codec_id;
    const AVCodec *codec = NULL;
    if (ffmpeg.av_dict_get(stream->metadata, "alpha_mode", NULL, 0)) {
        if (id == AV_CODEC_ID_VP8) codec = ffmpeg.avcodec_find_decoder_by_name("libvpx");
        if (id == AV_CODEC_ID_VP9) codec = ffmpeg.avcodec_find_decoder_by_name("libvpx-vp9");
    }
    return codec ? codec : ffmpeg.avcodec_find_decoder(id);
}

static besra_status check_stream(const AVStream *stream, besra_error *error) {
    const AVCodecParameters *about = stream->codecpar;
    if (about->width)
        BESRA_TRY(media_picture_check_size((uint32_t)about->width, (uint32_t)about->height, error));
    const AVDOVIDecoderConfigurationRecord *dolby =
        side_data(stream, AV_PKT_DATA_DOVI_CONF, sizeof *dolby);
    if (dolby && dolby->dv_profile == DOLBY_VISION_ONLY_PROFILE)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "is Dolby Vision of profile 5, whose colours only Dolby's method "
                          "restores; convert it to HDR10 or SDR");
    return BESRA_OK;
}

static void tell_of_cpu(const media_video_extras *extras, const char *cause) {
    if (extras->has_told_of_cpu && atomic_exchange(extras->has_told_of_cpu, true)) return;
    kit_notice(extras->observer, "%s: is decoded on the CPU, because %s", extras->label, cause);
}

static void open_extras(media_video_decoder *decoder) {
    const media_video_extras *extras = &decoder->extras;
    besra_error why;
    if (extras->keeps_sound &&
        media_sound_decoder_open(&decoder->sound, decoder->demuxer, &why) != BESRA_OK)
        kit_notice(extras->observer, "%s: its sound is left out, because %s", extras->label,
                   why.message);
    if (!extras->uses_nvdec || (extras->spares_files && !decoder->demuxer->info.is_live)) return;
    decoder->expects_gpu = media_nvdec_attach(decoder->codec, extras->device, &why) == BESRA_OK;
    if (!decoder->expects_gpu) tell_of_cpu(extras, why.message);
}

besra_status media_video_decoder_open(media_video_decoder *decoder, media_demuxer *demuxer,
                                      media_video_extras extras, besra_error *error) {
    const AVStream *stream = demuxer->stream;
    /* A webcam's JPEGs carry no times, and FFmpeg makes some up. */
    bool is_jpegs = media_demuxer_is(demuxer, "mpjpeg") || media_demuxer_is(demuxer, "mjpeg") ||
                    media_demuxer_is(demuxer, "jpeg_pipe");
    *decoder = (media_video_decoder){.demuxer = demuxer,
                                     .extras = extras,
                                     .has_own_clock = !(demuxer->info.is_live && is_jpegs)};
    media_damage_start(&decoder->damage, demuxer);
    BESRA_TRY(check_stream(stream, error));
    const AVCodec *kind = choose_codec(stream);
    if (!kind)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "is coded as %s, which this FFmpeg cannot decode",
                          ffmpeg.avcodec_get_name(stream->codecpar->codec_id));
    AVCodecContext *codec = decoder->codec = ffmpeg.avcodec_alloc_context3(kind);
    if (!codec || !(decoder->packet = ffmpeg.av_packet_alloc())) return BESRA_OUT_OF_MEMORY(error);
    int code = ffmpeg.avcodec_parameters_to_context(codec, stream->codecpar);
    codec->log_level_offset = MEDIA_FFMPEG_QUIET;
    codec->pkt_timebase = stream->time_base;
    codec->max_pixels = MEDIA_MAX_PIXELS;
    codec->flags |= AV_CODEC_FLAG_UNALIGNED; /* Otherwise a crop at the left is not made. */
    codec->thread_count = extras.cpu_threads;
    /* Frame threads hold frames back. */
    if (demuxer->info.is_live) codec->thread_type = FF_THREAD_SLICE;
    open_extras(decoder);
    if (code >= 0) code = ffmpeg.avcodec_open2(codec, kind, NULL);
    return code < 0 ? media_ffmpeg_fail(error, "its decoder did not start", code) : BESRA_OK;
}

void media_video_decoder_close(media_video_decoder *decoder) {
    if (decoder->packet) ffmpeg.av_packet_free(&decoder->packet);
    if (decoder->codec) ffmpeg.avcodec_free_context(&decoder->codec);
    if (decoder->gpu_frames) ffmpeg.av_buffer_unref(&decoder->gpu_frames);
    media_sound_decoder_close(&decoder->sound);
}

static void send_packet(media_video_decoder *decoder) {
    AVPacket *packet = decoder->packet;
    if (!media_demuxer_read(decoder->demuxer, packet)) {
        decoder->is_draining = true;
        media_sound_decoder_send(&decoder->sound, NULL);
        if (ffmpeg.avcodec_send_packet(decoder->codec, NULL) < 0)
            media_damage_see_decoder_fault(&decoder->damage);
        return;
    }
    media_damage_see_packet(&decoder->damage, packet);
    media_sound_decoder_send(&decoder->sound, packet);
    /* An empty packet only says that the last frame stays. */
    if (packet->stream_index == decoder->demuxer->stream->index && packet->size &&
        ffmpeg.avcodec_send_packet(decoder->codec, packet) < 0)
        media_damage_see_decoder_fault(&decoder->damage);
    ffmpeg.av_packet_unref(packet);
}

/* Leaves the frame empty at the end. */
static besra_status receive_frame(media_video_decoder *decoder, AVFrame *frame,
                                  besra_error *error) {
    media_session *session = decoder->demuxer->session;
    while (decoder->faults_while_draining < MOST_FAULTS_AT_END) {
        media_session_reset_timeout(session);
        BESRA_TRY(media_session_check(session, error));
        int code = ffmpeg.avcodec_receive_frame(decoder->codec, frame);
        if (code >= 0) return BESRA_OK;
        if (code == AVERROR_EOF) break;
        if (code != AVERROR(EAGAIN)) media_damage_see_decoder_fault(&decoder->damage);
        if (decoder->is_draining)
            decoder->faults_while_draining++;
        else
            send_packet(decoder);
    }
    char words[64];
    snprintf(words, sizeof words, "broke off after %" PRIu64 " frames", decoder->damage.frames);
    BESRA_TRY(media_demuxer_check(decoder->demuxer, words, error));
    return media_damage_check(&decoder->damage, decoder->first_origin, error);
}

/* As EXIF numbers them. The display matrix takes (x, y) to (a x + c y, b x + d y). */
static int orientation_of(const AVStream *stream, const AVFrame *frame) {
    const AVFrameSideData *own = ffmpeg.av_frame_get_side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX);
    const int32_t *matrix = own && (size_t)own->size >= MATRIX_BYTES
                                ? (const void *)own->data
                                : side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, MATRIX_BYTES);
    if (!matrix) return 1;
    int64_t a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
    static const int mirrored[2][2] = {{1, 4}, {2, 3}};
    static const int transposed[2][2] = {{5, 6}, {8, 7}};
    return llabs(a) >= llabs(b) ? mirrored[a < 0][d < 0] : transposed[b < 0][c <= 0];
}

/* A file's clock starts with its first packet, even if that cannot be decoded. */
static void advance_clock(media_video_decoder *decoder, const AVFrame *frame) {
    const media_demuxer *demuxer = decoder->demuxer;
    const media_damage *damage = &decoder->damage;
    double interval = 1 / demuxer->info.frame_rate;
    double now = decoder->has_own_clock
                     ? media_demuxer_seconds(demuxer, frame->best_effort_timestamp)
                     : besra_clock_seconds();
    if (isnan(now)) now = decoder->origin + decoder->time + interval;
    if (damage->frames == 1) {
        decoder->origin = demuxer->info.is_live ? now : fmin(now, damage->first_packet_time);
        decoder->first_origin = decoder->origin;
    }
    /* Joined recordings and cameras that restart make the clock jump back. */
    if (now - decoder->origin < decoder->time) decoder->origin = now - decoder->time - interval;
    decoder->time = now - decoder->origin;
}

static besra_status follow_gpu(media_video_decoder *decoder, AVFrame **planes, besra_error *error) {
    if ((*planes)->format == AV_PIX_FMT_CUDA) {
        int code = media_nvdec_release_surface(&decoder->gpu_frames, planes);
        return code < 0 ? media_ffmpeg_fail(error, "cannot be copied on the GPU", code) : BESRA_OK;
    }
    if (decoder->expects_gpu)
        tell_of_cpu(&decoder->extras, "NVDEC refuses its format or size, or has no memory for it");
    decoder->expects_gpu = false;
    return BESRA_OK;
}

besra_status media_video_decoder_read(media_video_decoder *decoder, media_video_frame *frame,
                                      besra_error *error) {
    const media_demuxer *demuxer = decoder->demuxer;
    AVFrame *planes = ffmpeg.av_frame_alloc();
    if (!planes) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = receive_frame(decoder, planes, error);
    /* One refusal for the video, in place of one for each frame. */
    if (status == BESRA_OK && media_is_hdr(planes)) status = media_tone_map_check(error);
    if (status == BESRA_OK && planes->buf[0]) status = follow_gpu(decoder, &planes, error);
    if (status != BESRA_OK || !planes->buf[0]) {
        ffmpeg.av_frame_free(&planes);
        return status;
    }
    media_damage_see_frame(&decoder->damage, planes);
    advance_clock(decoder, planes);
    double aspect =
        av_q2d(ffmpeg.av_guess_sample_aspect_ratio(demuxer->format, demuxer->stream, planes));
    *frame = (media_video_frame){.planes = planes,
                                 .time = decoder->time,
                                 .orientation = orientation_of(demuxer->stream, planes),
                                 .pixel_aspect = aspect > 0 ? aspect : 1};
    return BESRA_OK;
}
