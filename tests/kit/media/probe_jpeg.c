/* For each file, whether nvJPEG would be given it and whether libjpeg decodes it. Needs no GPU. */
#include <stdlib.h>

#include "media/gpu_jpeg.h"

int main(int count, char **paths) {
    for (int i = 1; i < count; i++) {
        uint8_t *data;
        size_t size;
        besra_error error;
        media_image image = {0};
        bool is_read = media_file_read(paths[i], &data, &size, &error);
        media_bytes file = {data, size};
        printf("%d %d\n", is_read && media_gpu_jpeg_takes(file, SIZE_MAX, &(media_gpu_picture){0}),
               is_read && media_image_decode(file, &image, &error));
        media_image_free(&image);
        free(data);
    }
    return 0;
}
