/* The guard in front of nvJPEG. What it lets through, libjpeg must decode too. */
#include <stdlib.h>

#include "media/gpu_jpeg.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { MAX_PIXELS = 1 << 20 };
    media_gpu_picture taken;
    if (!media_gpu_jpeg_takes((besra_bytes){data, size}, MAX_PIXELS, &taken)) return 0;
    besra_picture picture = {0};
    if (besra_picture_decode(data, size, NULL, &picture, NULL) != BESRA_OK) abort();
    if (picture.width != taken.width || picture.height != taken.height) abort();
    besra_picture_free(&picture);
    return 0;
}
