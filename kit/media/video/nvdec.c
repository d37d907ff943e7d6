#include "media/video/nvdec.h"

#include <libavutil/hwcontext.h>

#include "media/video/gpu.h"

static bool has_hwaccel(const AVCodec *codec) {
    const AVCodecHWConfig *config;
    for (int i = 0; (config = ffmpeg.avcodec_get_hw_config(codec, i)); i++)
        if (config->device_type == AV_HWDEVICE_TYPE_CUDA) return true;
    return false;
}

/* FFmpeg's copies on the GPU lose the last chroma samples of an odd side. */
static bool becomes_nv12(const AVCodecContext *codec, enum AVPixelFormat format) {
    bool is_420 = format == AV_PIX_FMT_YUV420P || format == AV_PIX_FMT_YUVJ420P;
    return is_420 && codec->width % 2 == 0 && codec->height % 2 == 0;
}

/* If the hwaccel does not start, FFmpeg asks again without it. The CPU's format is the last. */
static enum AVPixelFormat choose_format(AVCodecContext *codec, const enum AVPixelFormat *formats) {
    for (; formats[1] != AV_PIX_FMT_NONE; formats++)
        if (*formats == AV_PIX_FMT_CUDA && becomes_nv12(codec, codec->sw_pix_fmt)) break;
    return *formats;
}

/* What the GPU refuses later is left to a single thread, so it is asked first. */
static besra_status check_stream(const AVCodecContext *codec, const AVBufferRef *device,
                                 besra_error *error) {
    media_gpu_limits limits;
    BESRA_TRY(media_gpu_get_limits(device, codec->codec_id, &limits, error));
    if (!has_hwaccel(codec->codec))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "this FFmpeg has no NVDEC for %s",
                          codec->codec->name);
    if (codec->pix_fmt == AV_PIX_FMT_NONE) return BESRA_OK;
    if (!becomes_nv12(codec, codec->pix_fmt))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "its frames are not 8-bit 4:2:0 with even sides");
    if (codec->width < limits.least_width || codec->width > limits.most_width ||
        codec->height < limits.least_height || codec->height > limits.most_height)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "it is %dx%d, and NVDEC takes %dx%d to %dx%d", codec->width,
                          codec->height, limits.least_width, limits.least_height, limits.most_width,
                          limits.most_height);
    return BESRA_OK;
}

besra_status media_nvdec_attach(AVCodecContext *codec, int ordinal, besra_error *error) {
    AVBufferRef *device;
    BESRA_TRY(media_gpu_open(ordinal, &device, error));
    besra_status status = check_stream(codec, device, error);
    if (status != BESRA_OK) {
        ffmpeg.av_buffer_unref(&device);
        return status;
    }
    codec->hw_device_ctx = device;
    codec->get_format = choose_format;
    codec->thread_count = 1; /* Each further thread would hold a surface. */
    return BESRA_OK;
}

int media_nvdec_count(int ordinal) {
    AVBufferRef *device;
    media_gpu_limits limits = {0};
    if (media_gpu_open(ordinal, &device, NULL) != BESRA_OK) return 0;
    media_gpu_get_limits(device, AV_CODEC_ID_H264, &limits, NULL);
    ffmpeg.av_buffer_unref(&device);
    return limits.decoder_count;
}

void *media_nvdec_stream(const AVFrame *frame) {
    return media_gpu_stream(((const AVHWFramesContext *)frame->hw_frames_ctx->data)->device_ref);
}

/* FFmpeg crops a GPU's frame only at the right and the bottom. */
static void crop_start(AVFrame *frame) {
    frame->data[0] += frame->crop_top * (size_t)frame->linesize[0] + frame->crop_left;
    frame->data[1] += frame->crop_top / 2 * (size_t)frame->linesize[1] + frame->crop_left;
    frame->width -= (int)frame->crop_left;
    frame->height -= (int)frame->crop_top;
    frame->crop_left = frame->crop_top = 0;
}

static int fit_pool(AVBufferRef **pool, const AVFrame *frame) {
    const AVHWFramesContext *surfaces = (const AVHWFramesContext *)frame->hw_frames_ctx->data;
    AVHWFramesContext *frames = *pool ? (AVHWFramesContext *)(*pool)->data : NULL;
    if (frames && frames->width == frame->width && frames->height == frame->height) return 0;
    ffmpeg.av_buffer_unref(pool);
    *pool = ffmpeg.av_hwframe_ctx_alloc(surfaces->device_ref);
    if (!*pool) return AVERROR(ENOMEM);
    frames = (AVHWFramesContext *)(*pool)->data;
    frames->format = AV_PIX_FMT_CUDA;
    frames->sw_format = surfaces->sw_format;
    frames->width = frame->width;
    frames->height = frame->height;
    int code = ffmpeg.av_hwframe_ctx_init(*pool);
    if (code < 0) ffmpeg.av_buffer_unref(pool);
    return code;
}

/* Into the pool, or without one into host memory. */
static int copy_frame(const AVFrame *frame, AVBufferRef *pool, AVFrame **copy) {
    *copy = ffmpeg.av_frame_alloc();
    if (!*copy) return AVERROR(ENOMEM);
    int code = pool ? ffmpeg.av_hwframe_get_buffer(pool, *copy, 0) : 0;
    if (code >= 0) code = ffmpeg.av_hwframe_transfer_data(*copy, frame, 0);
    if (code >= 0) code = ffmpeg.av_frame_copy_props(*copy, frame);
    if (code < 0) ffmpeg.av_frame_free(copy);
    return code;
}

int media_nvdec_release_surface(AVBufferRef **pool, AVFrame **frame) {
    AVFrame *copy = NULL;
    crop_start(*frame);
    int code = fit_pool(pool, *frame);
    if (code >= 0) code = copy_frame(*frame, *pool, &copy);
    if (code < 0) return code;
    ffmpeg.av_frame_free(frame);
    *frame = copy;
    return 0;
}

int media_nvdec_download(const AVFrame *frame, AVFrame **copy) {
    return copy_frame(frame, NULL, copy);
}
