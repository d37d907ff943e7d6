/* Reading a source. Its bytes go from an input through the demuxer to the decoder, unless they are
 * a picture's: those go to the picture decoder, whether they come from a file or an address. */
#include "media/video/video.h"

#include <sys/stat.h>

#include "base/address.h"
#include "base/observer.h"
#include "base/sized.h"
#include "media/animation.h"
#include "media/video/decoder.h"
#include "media/video/nvdec.h"

enum { PROBE_BYTES = 1 << 16 };

struct besra_video {
    char *source, *tls_trust, *sample_range;
    media_session session;
    media_input *input; /* NULL where FFmpeg reads the source itself. */
    besra_video_info info;

    enum {
        HOLDS_NOTHING,
        HOLDS_PICTURE,
        HOLDS_PAGES,
        HOLDS_VIDEO
    } content;              /* What is left to read. */
    media_animation *pages; /* Of a format that FFmpeg cannot read. */
    media_demuxer demuxer;
    media_video_decoder decoder;
    media_video_extras extras;
    uint32_t fingerprint; /* Of the latest connection. */

    /* For besra_video_read. */
    media_converter *converter;
    besra_picture picture;
    besra_frame frame;
};

void besra_video_options_init(besra_video_options *options, size_t size) {
    besra_video_options defaults = {0};
    besra_sized_init(options, size, &defaults, sizeof defaults);
}

static besra_picture_options picture_options(const besra_video *video) {
    return (besra_picture_options){.struct_size = sizeof(besra_picture_options),
                                   .sample_range = video->sample_range};
}

/* Pictures back to back may never end, so it reads only until it has seen a second one. */
static besra_status recognise(media_input *input, besra_content *content, besra_error *error) {
    for (size_t size = MEDIA_TS_SNIFF_BYTES;; size = input->start_size + input->start_size / 8) {
        BESRA_TRY(media_input_peek(input, size, error));
        *content = besra_picture_recognise(input->start, input->start_size);
        if (*content != BESRA_CONTENT_PICTURE || input->start_is_all) return BESRA_OK;
    }
}

static besra_status open_video(besra_video *video, bool is_camera, besra_error *error) {
    video->demuxer = (media_demuxer){.session = &video->session,
                                     .source = video->source,
                                     .is_camera = is_camera,
                                     .was_live = video->info.is_live,
                                     .input = video->input};
    BESRA_TRY(media_demuxer_open(&video->demuxer, error));
    BESRA_TRY(media_video_decoder_open(&video->decoder, &video->demuxer, video->extras, error));
    video->info = video->demuxer.info;
    video->content = HOLDS_VIDEO;
    /* A file that comes slowly and without a length seems live, until it begins anew. */
    if (video->fingerprint && video->fingerprint == video->demuxer.fingerprint)
        video->info.is_live = false;
    video->fingerprint = video->demuxer.fingerprint;
    return BESRA_OK;
}

static besra_status open_pages(besra_video *video, besra_error *error) {
    besra_picture_options options = picture_options(video);
    BESRA_TRY(media_input_peek(video->input, SIZE_MAX, error));
    BESRA_TRY(
        media_animation_open(media_input_start(video->input), &options, &video->pages, error));
    video->content = HOLDS_PAGES;
    return BESRA_OK;
}

static besra_status open_input(besra_video *video, besra_error *error) {
    besra_content content;
    BESRA_TRY(recognise(video->input, &content, error));
    if (!video->input->start_size)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "is empty; expected a picture or a video");
    if (content == BESRA_CONTENT_ANIMATION &&
        media_animation_takes(media_input_start(video->input)))
        return open_pages(video, error);
    /* A webcam that has returned may hang up after its first JPEG. */
    if (content != BESRA_CONTENT_PICTURE || video->info.is_live)
        return open_video(video, false, error);
    video->content = HOLDS_PICTURE;
    return BESRA_OK;
}

static besra_status open_source(besra_video *video, besra_error *error) {
    const char *source = video->source;
    media_session *session = &video->session;
    struct stat found;
    bool is_address = kit_is_address(source);
    bool is_camera = !is_address && stat(source, &found) == 0 && S_ISCHR(found.st_mode);
    session->can_stall = is_address || is_camera;
    media_session_reset_timeout(session);
    if (kit_address_has_scheme(source, "http|https")) {
        besra_status status = media_input_open_http(session, source, 0, 0, &video->input, error);
        if (status != BESRA_OK) besra_error_prefix(error, "cannot be opened");
        BESRA_TRY(status);
    } else if (is_address || is_camera) {
        return open_video(video, is_camera, error);
    } else {
        BESRA_TRY(media_input_open_file(session, source, &video->input, error));
    }
    return open_input(video, error);
}

static void close_source(besra_video *video) {
    media_video_decoder_close(&video->decoder);
    media_demuxer_close(&video->demuxer);
    media_animation_close(video->pages);
    media_input_close(video->input);
    media_http_end_session(&video->session);
    video->session =
        (media_session){.cancel = video->session.cancel, .tls_trust = video->tls_trust};
    video->input = NULL;
    video->pages = NULL;
    video->content = HOLDS_NOTHING;
}

besra_status media_video_reconnect(besra_video *video, besra_error *error) {
    close_source(video);
    return open_source(video, error);
}

static besra_status copy_text(const char *text, char **copy, besra_error *error) {
    if (text && !(*copy = strdup(text))) return BESRA_OUT_OF_MEMORY(error);
    return BESRA_OK;
}

static besra_status create(const char *source, const besra_video_options *given, besra_video **out,
                           besra_error *error) {
    besra_video_options options = {0};
    if (given) BESRA_TRY(besra_sized_read(&options, sizeof options, given, "options", error));
    besra_video *video = *out = calloc(1, sizeof *video);
    if (!video) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(copy_text(source, &video->source, error));
    BESRA_TRY(copy_text(options.tls_trust, &video->tls_trust, error));
    BESRA_TRY(copy_text(options.sample_range, &video->sample_range, error));
    video->info.frame_rate = 1; /* Of pictures and pages. */
    video->session.tls_trust = video->tls_trust;
    if (options.observer) video->session.cancel = options.observer->cancel;
    return BESRA_OK;
}

static besra_status close_on_failure(besra_status status, besra_video **video) {
    if (status == BESRA_OK) return status;
    besra_video_close(*video);
    *video = NULL;
    return status;
}

besra_status besra_video_open(const char *source, const besra_video_options *options,
                              besra_video **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, source);
    besra_status status = create(source, options, out, error);
    if (status == BESRA_OK) status = open_source(*out, error);
    return close_on_failure(status, out);
}

besra_status media_video_open_pipe(int pipe, besra_bytes start, const besra_video_options *options,
                                   besra_video **out, besra_error *error) {
    *out = NULL;
    besra_status status = create("", options, out, error);
    if (status == BESRA_OK)
        status = media_input_open_pipe(&(*out)->session, pipe, start, &(*out)->input, error);
    if (status == BESRA_OK) status = open_input(*out, error);
    return close_on_failure(status, out);
}

void besra_video_close(besra_video *video) {
    if (!video) return;
    close_source(video);
    media_converter_free(video->converter);
    besra_picture_free(&video->picture);
    free(video->source);
    free(video->tls_trust);
    free(video->sample_range);
    free(video);
}

void besra_video_get_info(const besra_video *video, besra_video_info *info, size_t size) {
    besra_video_info ours = video ? video->info : (besra_video_info){0};
    besra_sized_write(info, size, &ours, sizeof ours);
}

/* Given enough of any file, FFmpeg takes it for something, though with a low score. A very short
 * video cannot earn a higher one. */
static bool is_surely_media(media_input *input) {
    if (media_input_peek(input, PROBE_BYTES, NULL) != BESRA_OK ||
        media_ffmpeg_load(NULL) != BESRA_OK)
        return false;
    uint8_t start[PROBE_BYTES + AVPROBE_PADDING_SIZE] = {0};
    AVProbeData probe = {
        .filename = "", .buf = start, .buf_size = (int)FFMIN(input->start_size, PROBE_BYTES)};
    memcpy(start, input->start, (size_t)probe.buf_size);
    int score = 0;
    bool is_known = ffmpeg.av_probe_input_format3(&probe, true, &score) != NULL;
    return is_known && (input->start_is_all || score > AVPROBE_SCORE_RETRY);
}

bool media_is_video_file(const char *path) {
    media_session session = {0};
    media_input *input;
    besra_video *video = NULL;
    bool is_video = media_input_open_file(&session, path, &input, NULL) == BESRA_OK &&
                    is_surely_media(input) &&
                    besra_video_open(path, NULL, &video, NULL) == BESRA_OK;
    media_input_close(input);
    besra_video_close(video);
    return is_video;
}

bool media_video_is_picture(const besra_video *video) { return video->content == HOLDS_PICTURE; }

bool media_video_take_picture(besra_video *video, uint8_t **data, size_t *size) {
    if (!media_video_is_picture(video)) return false;
    *data = video->input->start;
    *size = video->input->start_size;
    video->input->start = NULL;
    close_source(video);
    return true;
}

int media_video_count_gpu_decoders(int device) { return media_nvdec_count(device); }

besra_status media_video_set_extras(besra_video *video, media_video_extras extras,
                                    besra_error *error) {
    video->extras = extras;
    if (video->content != HOLDS_VIDEO || !(extras.keeps_sound || extras.uses_nvdec))
        return BESRA_OK;
    media_video_decoder_close(&video->decoder);
    return media_video_decoder_open(&video->decoder, &video->demuxer, extras, error);
}

media_samples media_video_take_sound(besra_video *video, double end) {
    return media_sound_decoder_take(&video->decoder.sound, video->decoder.origin, end);
}

besra_status media_video_check_so_far(const besra_video *video, besra_error *error) {
    if (video->content != HOLDS_VIDEO) return BESRA_OK;
    const media_video_decoder *decoder = &video->decoder;
    return media_damage_check_so_far(&decoder->damage, decoder->first_origin, error);
}

besra_status media_video_decode(besra_video *video, media_video_frame *frame, besra_error *error) {
    *frame = (media_video_frame){0};
    besra_status status = BESRA_OK;
    if (video->content == HOLDS_PICTURE) {
        besra_picture_options options = picture_options(video);
        status = besra_picture_decode(video->input->start, video->input->start_size, &options,
                                      &frame->picture, error);
        video->content = HOLDS_NOTHING;
    } else if (video->content == HOLDS_PAGES) {
        status = kit_check_cancelled(&(besra_observer){.cancel = video->session.cancel}, error);
        if (status == BESRA_OK)
            status = media_animation_next(video->pages, &frame->picture, &frame->time, error);
    } else if (video->content == HOLDS_VIDEO) {
        status = media_video_decoder_read(&video->decoder, frame, error);
    }
    if (media_video_frame_is_empty(frame)) video->content = HOLDS_NOTHING;
    return status;
}

besra_status besra_video_read(besra_video *video, const besra_frame **frame, double *time,
                              besra_error *error) {
    BESRA_REQUIRE_POINTER(error, frame);
    *frame = NULL;
    BESRA_REQUIRE_POINTER(error, video);
    media_video_frame decoded;
    BESRA_TRY(media_video_decode(video, &decoded, error));
    if (media_video_frame_is_empty(&decoded)) return BESRA_OK;
    if (time) *time = decoded.time;
    besra_picture_options options = picture_options(video);
    besra_status status =
        media_video_frame_to_rgb(&video->converter, &decoded, &options, &video->picture, error);
    media_video_frame_free(&decoded);
    if (status != BESRA_OK) return status;
    besra_picture_get_frame(&video->picture, &video->frame, sizeof video->frame);
    *frame = &video->frame;
    return BESRA_OK;
}
