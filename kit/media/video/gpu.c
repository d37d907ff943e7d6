#include "media/video/gpu.h"

/* What hwcontext_cuda.h and this file need of cuda.h and cuviddec.h, so that building needs
 * neither. */
#define CUDA_VERSION 1
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
enum { STREAM_NON_BLOCKING = 1, HIGHEST_PRIORITY = -128, CHROMA_420 = 1 };

typedef struct {
    int32_t codec, chroma;
    uint32_t bits_above_8, reserved[3];
    uint8_t is_supported, decoder_count;
    uint16_t output_formats;
    uint32_t most_width, most_height, most_blocks;
    uint16_t least_width, least_height;
    uint32_t unused[11];
} decoder_caps;

int cuInit(unsigned flags);
int cuDeviceGet(int *device, int ordinal);
int cuDevicePrimaryCtxRetain(CUcontext *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuCtxPushCurrent_v2(CUcontext context);
int cuCtxPopCurrent_v2(CUcontext *context);
int cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority);
int cuStreamDestroy_v2(CUstream stream);
int cuvidGetDecoderCaps(decoder_caps *caps);

#include <libavutil/hwcontext_cuda.h>

#define DRIVER_CALLS(X)                                                                            \
    X(cuInit)                                                                                      \
    X(cuDeviceGet)                                                                                 \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease_v2)                                                                \
    X(cuCtxPushCurrent_v2) X(cuCtxPopCurrent_v2) X(cuStreamCreateWithPriority) X(cuStreamDestroy_v2)
KIT_LIBRARY(driver, DRIVER_CALLS, "libcuda.so.1", "NVIDIA's driver")

#define DECODER_CALLS(X) X(cuvidGetDecoderCaps)
KIT_LIBRARY(nvcuvid, DECODER_CALLS, "libnvcuvid.so.1", "NVIDIA's video decoding library")

static AVCUDADeviceContext *cuda_of(const AVBufferRef *device) {
    return ((const AVHWDeviceContext *)device->data)->hwctx;
}

void *media_gpu_stream(const AVBufferRef *device) { return cuda_of(device)->stream; }

static void release_context(AVHWDeviceContext *context) {
    const AVCUDADeviceContext *cuda = context->hwctx;
    if (cuda->stream && !driver.cuCtxPushCurrent_v2(cuda->cuda_ctx)) {
        driver.cuStreamDestroy_v2(cuda->stream);
        driver.cuCtxPopCurrent_v2(NULL);
    }
    driver.cuDevicePrimaryCtxRelease_v2((int)(intptr_t)context->user_opaque);
}

/* On a shared stream, each video would wait for the others' frames. Its short copies go ahead of
 * the network's kernels, since the decoder waits for them. */
static bool create_stream(AVCUDADeviceContext *cuda) {
    if (driver.cuCtxPushCurrent_v2(cuda->cuda_ctx)) return false;
    int code =
        driver.cuStreamCreateWithPriority(&cuda->stream, STREAM_NON_BLOCKING, HIGHEST_PRIORITY);
    driver.cuCtxPopCurrent_v2(NULL);
    return code == 0;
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
    if (!create_stream(cuda))
        return BESRA_FAIL(error, BESRA_ERR_DEVICE, "the driver gives no stream on cuda:%d",
                          ordinal);
    int code = ffmpeg.av_hwdevice_ctx_init(reference);
    return code < 0 ? media_ffmpeg_fail(error, "FFmpeg cannot use the GPU", code) : BESRA_OK;
}

besra_status media_gpu_open(int ordinal, AVBufferRef **device, besra_error *error) {
    if (load_nvcuvid(NULL) != BESRA_OK)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "the driver's libnvcuvid.so.1 is missing; a container needs `video` in "
                          "NVIDIA_DRIVER_CAPABILITIES");
    BESRA_TRY(load_driver(error));
    BESRA_TRY(media_ffmpeg_load(error));
    *device = ffmpeg.av_hwdevice_ctx_alloc(AV_HWDEVICE_TYPE_CUDA);
    if (!*device)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "this FFmpeg was built without CUDA");
    besra_status status = share_context(*device, ordinal, error);
    if (status != BESRA_OK) ffmpeg.av_buffer_unref(device);
    return status;
}

/* The driver's number, or -1. These codecs define every bit of a frame, so the GPU's frames are the
 * CPU's. */
static int32_t number_of(enum AVCodecID codec) {
    enum { H264 = 4, HEVC = 8, VP8, VP9 };
    switch (codec) {
    case AV_CODEC_ID_H264: return H264;
    case AV_CODEC_ID_HEVC: return HEVC;
    case AV_CODEC_ID_VP8: return VP8;
    case AV_CODEC_ID_VP9: return VP9;
    default: return -1;
    }
}

/* The driver is slow to answer, and many videos of one codec start together. */
static void ask_driver(CUcontext context, decoder_caps *caps) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static CUcontext latest_context;
    static decoder_caps latest;
    pthread_mutex_lock(&lock);
    if (context != latest_context || caps->codec != latest.codec || !latest.is_supported) {
        latest_context = context;
        latest = *caps;
        if (!driver.cuCtxPushCurrent_v2(context)) {
            if (nvcuvid.cuvidGetDecoderCaps(&latest)) latest.is_supported = false;
            driver.cuCtxPopCurrent_v2(NULL);
        }
    }
    *caps = latest;
    pthread_mutex_unlock(&lock);
}

besra_status media_gpu_get_limits(const AVBufferRef *device, enum AVCodecID codec,
                                  media_gpu_limits *limits, besra_error *error) {
    decoder_caps caps = {.codec = number_of(codec), .chroma = CHROMA_420};
    const char *name = ffmpeg.avcodec_get_name(codec);
    if (caps.codec < 0)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "it is coded as %s, and NVDEC is used for h264, hevc, vp8 and vp9", name);
    ask_driver(cuda_of(device)->cuda_ctx, &caps);
    if (!caps.is_supported)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "this GPU has no decoder for %s", name);
    *limits = (media_gpu_limits){.decoder_count = FFMAX(caps.decoder_count, 1),
                                 .least_width = caps.least_width,
                                 .least_height = caps.least_height,
                                 .most_width = (int)caps.most_width,
                                 .most_height = (int)caps.most_height};
    return BESRA_OK;
}
