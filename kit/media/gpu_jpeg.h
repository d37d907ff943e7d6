/* JPEG decoding on a GPU, through nvJPEG, which is loaded at run time. */
#ifndef MEDIA_GPU_JPEG_H
#define MEDIA_GPU_JPEG_H

#include "media/picture.h"

enum { MEDIA_GPU_JPEG_BATCH = 64, MEDIA_GPU_JPEG_LANES = 2 };

/* Its lanes work side by side, each for one thread at a time. */
typedef struct media_gpu_jpeg media_gpu_jpeg;

/* Takes most of a second. NULL, with the reason, if nvJPEG cannot be used on that CUDA device. */
media_gpu_jpeg *media_gpu_jpeg_open(int device, besra_error *error);
void media_gpu_jpeg_close(media_gpu_jpeg *decoder); /* NULL is allowed. */
/* Whether the GPU has JPEG engines, as an A100 and an H100 do. */
bool media_gpu_jpeg_is_hardware(const media_gpu_jpeg *decoder);

typedef struct {
    besra_bytes file;
    uint32_t width, height;
    uint8_t *pixels; /* Device memory for RGB without padding, which the caller provides. */
} media_gpu_picture;

/* Whether the file is a whole, plain JPEG. If so, it fills in all but the pixels. */
bool media_gpu_jpeg_takes(besra_bytes file, size_t max_pixels, media_gpu_picture *picture);
/* Up to MEDIA_GPU_JPEG_BATCH. Blocks. If it fails, none of them can be trusted. */
bool media_gpu_jpeg_decode(media_gpu_jpeg *decoder, size_t lane, const media_gpu_picture *pictures,
                           size_t count);

#endif
