/* The few calls that are needed are declared here, so that building needs no CUDA toolkit. Each
 * returns 0 on success. */
#include "media/gpu_jpeg.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/portable.h"
#include "media/pictures/jpeg.h"

enum { BACKEND_GPU_HYBRID = 2, BACKEND_HARDWARE = 3, OUTPUT_INTERLEAVED_RGB = 5 };
enum { INTERPOLATE_CHROMA = 1 << 5 }; /* As libjpeg does. */
enum { STREAM_NON_BLOCKING = 1, EVENT_BLOCKING_WITHOUT_TIMING = 3 };
enum { URGENT = -1 }; /* Its short kernels would otherwise wait behind whole batches. */
enum { LEAST_SIDE = 64, GREATEST_SIDE = 8192 };

typedef struct {
    uint8_t *channel[4];
    size_t pitch[4];
} nvjpeg_image;

#define DRIVER_CALLS(X)                                                                            \
    X(cuInit, unsigned)                                                                            \
    X(cuDeviceGet, int *, int)                                                                     \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                      \
    X(cuDevicePrimaryCtxRelease_v2, int)                                                           \
    X(cuCtxPushCurrent_v2, void *)                                                                 \
    X(cuCtxPopCurrent_v2, void **)                                                                 \
    X(cuStreamCreateWithPriority, void **, unsigned, int)                                          \
    X(cuStreamDestroy_v2, void *)                                                                  \
    X(cuEventCreate, void **, unsigned)                                                            \
    X(cuEventDestroy_v2, void *)                                                                   \
    X(cuEventRecord, void *, void *)                                                               \
    X(cuEventSynchronize, void *)
#define NVJPEG_CALLS(X)                                                                            \
    X(nvjpegCreateEx, int, void *, void *, unsigned, void **)                                      \
    X(nvjpegDestroy, void *)                                                                       \
    X(nvjpegJpegStateCreate, void *, void **)                                                      \
    X(nvjpegJpegStateDestroy, void *)                                                              \
    X(nvjpegDecodeBatchedInitialize, void *, void *, int, int, int)                                \
    X(nvjpegDecodeBatched, void *, void *, const uint8_t *const *, const size_t *, nvjpeg_image *, \
      void *)

typedef struct {
    void *state, *stream, *event;
    size_t batch; /* That the state is set up for. */
} decoding_lane;

struct media_gpu_jpeg {
#define DECLARE(name, ...) int (*(name))(__VA_ARGS__);
    DRIVER_CALLS(DECLARE)
    NVJPEG_CALLS(DECLARE)
    int device;
    bool is_hardware;
    void *context, *handle;
    decoding_lane lanes[MEDIA_GPU_JPEG_LANES];
};

static void *open_nvjpeg(void) {
    const char *chosen = getenv("BESRA_NVJPEG");
    if (chosen && *chosen) return dlopen(chosen, RTLD_LAZY);
    void *library = NULL;
    for (int version = 13; !library && version >= 11; version--) {
        char path[64];
        snprintf(path, sizeof path, "/usr/local/cuda/lib64/libnvjpeg.so.%d", version);
        if (!(library = dlopen(strrchr(path, '/') + 1, RTLD_LAZY)))
            library = dlopen(path, RTLD_LAZY);
    }
    return library;
}

/* The libraries stay loaded, since CUDA's run time cannot be unloaded safely. Returns what is
 * missing. */
static const char *load_calls(media_gpu_jpeg *d) {
    void *library = open_nvjpeg();
    if (!library) return "libnvjpeg";
#define LOAD(name, ...)                                                                            \
    if (!(*(void **)&d->name = dlsym(library, #name))) return #name;
    NVJPEG_CALLS(LOAD)
    if (!(library = dlopen("libcuda.so.1", RTLD_LAZY))) return "libcuda";
    DRIVER_CALLS(LOAD)
    return NULL;
}

static int create_lanes(media_gpu_jpeg *d) {
    int status = d->nvjpegCreateEx(BACKEND_HARDWARE, NULL, NULL, INTERPOLATE_CHROMA, &d->handle);
    d->is_hardware = status == 0;
    if (status)
        status = d->nvjpegCreateEx(BACKEND_GPU_HYBRID, NULL, NULL, INTERPOLATE_CHROMA, &d->handle);
    if (status) d->handle = NULL;
    for (decoding_lane *lane = d->lanes; !status && lane < d->lanes + MEDIA_GPU_JPEG_LANES;
         lane++) {
        status = d->nvjpegJpegStateCreate(d->handle, &lane->state);
        if (!status)
            status = d->cuStreamCreateWithPriority(&lane->stream, STREAM_NON_BLOCKING, URGENT);
        if (!status) status = d->cuEventCreate(&lane->event, EVENT_BLOCKING_WITHOUT_TIMING);
    }
    return status;
}

static besra_status start(media_gpu_jpeg *d, int device, besra_error *error) {
    const char *missing = load_calls(d);
    if (missing)
        return BESRA_FAIL(error, BESRA_ERR_DEVICE,
                          "%s was not found; install nvJPEG, or name its file in BESRA_NVJPEG",
                          missing);
    if (d->cuInit(0) || d->cuDeviceGet(&d->device, device) ||
        d->cuDevicePrimaryCtxRetain(&d->context, d->device) || d->cuCtxPushCurrent_v2(d->context))
        return BESRA_FAIL(error, BESRA_ERR_DEVICE, "the GPU could not be opened for it");
    int status = create_lanes(d);
    d->cuCtxPopCurrent_v2(&(void *){NULL});
    if (status == 0) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_DEVICE, "it did not start, with status %d", status);
}

media_gpu_jpeg *media_gpu_jpeg_open(int device, besra_error *error) {
    media_gpu_jpeg *decoder = calloc(1, sizeof *decoder);
    besra_status status = decoder ? start(decoder, device, error) : BESRA_OUT_OF_MEMORY(error);
    if (status == BESRA_OK) return decoder;
    media_gpu_jpeg_close(decoder);
    return NULL;
}

void media_gpu_jpeg_close(media_gpu_jpeg *d) {
    if (!d) return;
    if (d->handle && !d->cuCtxPushCurrent_v2(d->context)) {
        for (const decoding_lane *lane = d->lanes; lane < d->lanes + MEDIA_GPU_JPEG_LANES; lane++) {
            if (lane->state) d->nvjpegJpegStateDestroy(lane->state);
            if (lane->event) d->cuEventDestroy_v2(lane->event);
            if (lane->stream) d->cuStreamDestroy_v2(lane->stream);
        }
        d->nvjpegDestroy(d->handle);
        d->cuCtxPopCurrent_v2(&(void *){NULL});
    }
    if (d->context) d->cuDevicePrimaryCtxRelease_v2(d->device);
    free(d);
}

bool media_gpu_jpeg_is_hardware(const media_gpu_jpeg *d) { return d->is_hardware; }

bool media_gpu_jpeg_takes(besra_bytes file, size_t max_pixels, media_gpu_picture *picture) {
    *picture = (media_gpu_picture){.file = file};
#ifdef MEDIA_HAS_JPEG
    return media_jpeg_is_plain(&picture->file, max_pixels, &picture->width, &picture->height) &&
           BESRA_MIN(picture->width, picture->height) >= LEAST_SIDE &&
           BESRA_MAX(picture->width, picture->height) <= GREATEST_SIDE;
#else
    (void)max_pixels;
    return false; /* libjpeg reads the header. */
#endif
}

bool media_gpu_jpeg_decode(media_gpu_jpeg *d, size_t lane_number, const media_gpu_picture *pictures,
                           size_t count) {
    decoding_lane *lane = &d->lanes[lane_number];
    if (d->cuCtxPushCurrent_v2(d->context)) return false;
    const uint8_t *files[MEDIA_GPU_JPEG_BATCH];
    size_t sizes[MEDIA_GPU_JPEG_BATCH];
    nvjpeg_image images[MEDIA_GPU_JPEG_BATCH];
    for (size_t i = 0; i < count; i++) {
        files[i] = pictures[i].file.data;
        sizes[i] = pictures[i].file.size;
        images[i] = (nvjpeg_image){{pictures[i].pixels}, {(size_t)pictures[i].width * 3}};
    }
    bool done = (lane->batch == count ||
                 !d->nvjpegDecodeBatchedInitialize(d->handle, lane->state, (int)count, 1,
                                                   OUTPUT_INTERLEAVED_RGB)) &&
                !d->nvjpegDecodeBatched(d->handle, lane->state, files, sizes, images, lane->stream);
    /* Even a batch that failed may have work queued. */
    if (d->cuEventRecord(lane->event, lane->stream) || d->cuEventSynchronize(lane->event))
        done = false;
    d->cuCtxPopCurrent_v2(&(void *){NULL});
    lane->batch = done ? count : 0;
    return done;
}
