#include "media/video/nvdec.h"

/* What hwcontext_cuda.h and this file need of cuda.h, so that building needs no CUDA toolkit. */
#define CUDA_VERSION 1
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
int cuInit(unsigned flags);
int cuDeviceGet(int *device, int ordinal);
int cuDevicePrimaryCtxRetain(CUcontext *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);

#include <libavutil/hwcontext_cuda.h>

#define DRIVER_CALLS(X)                                                                            \
    X(cuInit) X(cuDeviceGet) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease_v2)
KIT_LIBRARY(driver, DRIVER_CALLS, "libcuda.so.1", "NVIDIA's driver")

static bool has_hwaccel(const AVCodec *codec) {
    const AVCodecHWConfig *config;
    for (int i = 0; (config = ffmpeg.avcodec_get_hw_config(codec, i)); i++)
        if (config->device_type == AV_HWDEVICE_TYPE_CUDA) return true;
    return false;
}

static bool becomes_nv12(enum AVPixelFormat format) {
    return format == AV_PIX_FMT_YUV420P || format == AV_PIX_FMT_YUVJ420P;
}

/* If the hwaccel does not start, FFmpeg asks again without it. The CPU's format is the last. */
static enum AVPixelFormat choose_format(AVCodecContext *codec, const enum AVPixelFormat *formats) {
    for (; formats[1] != AV_PIX_FMT_NONE; formats++)
        if (*formats == AV_PIX_FMT_CUDA && becomes_nv12(codec->sw_pix_fmt)) break;
    return *formats;
}

static void release_context(AVHWDeviceContext *context) {
    driver.cuDevicePrimaryCtxRelease_v2((int)(intptr_t)context->user_opaque);
}

/* FFmpeg's own AV_CUDA_USE_PRIMARY_CONTEXT fails once the engine has made that context active. */
static besra_status share_context(AVBufferRef *reference, int ordinal, besra_error *error) {
    AVHWDeviceContext *context = (AVHWDeviceContext *)reference->data;
    AVCUDADeviceContext *cuda = context->hwctx;
    int device;
    if (driver.cuInit(0) || driver.cuDeviceGet(&device, ordinal) ||
        driver.cuDevicePrimaryCtxRetain(&cuda->cuda_ctx, device))
        return BESRA_FAIL(error, BESRA_ERR_DEVICE, "the driver does not open cuda:%d", ordinal);
    context->user_opaque = (void *)(intptr_t)device; // NOLINT(performance-no-int-to-ptr)
    context->free = release_context;
    int code = ffmpeg.av_hwdevice_ctx_init(reference);
    return code < 0 ? media_ffmpeg_fail(error, "FFmpeg cannot use the GPU", code) : BESRA_OK;
}

besra_status media_nvdec_attach(AVCodecContext *codec, int device, besra_error *error) {
    if (!has_hwaccel(codec->codec))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "this FFmpeg has no NVDEC for %s",
                          codec->codec->name);
    if (codec->pix_fmt != AV_PIX_FMT_NONE && !becomes_nv12(codec->pix_fmt))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "its pixels are not 8-bit 4:2:0");
    BESRA_TRY(load_driver(error));
    AVBufferRef *context = ffmpeg.av_hwdevice_ctx_alloc(AV_HWDEVICE_TYPE_CUDA);
    if (!context)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "this FFmpeg was built without CUDA");
    besra_status status = share_context(context, device, error);
    if (status != BESRA_OK) {
        ffmpeg.av_buffer_unref(&context);
        return status;
    }
    codec->hw_device_ctx = context;
    codec->get_format = choose_format;
    codec->thread_count = 1; /* Each further thread would hold a surface. */
    return BESRA_OK;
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
