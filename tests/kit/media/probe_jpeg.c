/* For each file, whether nvJPEG would be given it and whether libjpeg decodes it. Needs no GPU. */
#include <stdio.h>
#include <stdlib.h>

#include "media/gpu_jpeg.h"

int main(int count, char **paths) {
    for (int i = 1; i < count; i++) {
        uint8_t *data;
        size_t size;
        if (media_picture_read_bytes(paths[i], &data, &size, NULL) != BESRA_OK) return 1;
        besra_picture picture = {0};
        printf("%d %d\n",
               media_gpu_jpeg_takes((besra_bytes){data, size}, SIZE_MAX, &(media_gpu_picture){0}),
               besra_picture_decode(data, size, NULL, &picture, NULL) == BESRA_OK);
        besra_picture_free(&picture);
        free(data);
    }
    return 0;
}
