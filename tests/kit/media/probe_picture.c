/* probe_picture FILE OUT [RANGE]: prints the width and height of each frame, and writes their
 * pixels to OUT. A failure is printed instead, with the exit status 1. */
#include <stdio.h>
#include <stdlib.h>

#include "media/animation.h"

static void put(const besra_picture *picture, FILE *out) {
    printf("%u %u\n", picture->width, picture->height);
    fwrite(picture->pixels, MEDIA_RGB_BYTES, (size_t)picture->width * picture->height, out);
}

static besra_status put_frames(besra_bytes file, const besra_picture_options *options, FILE *out,
                               besra_error *error) {
    media_animation *animation;
    BESRA_TRY(media_animation_open(file, options, &animation, error));
    besra_picture frame = {0};
    besra_status status;
    while ((status = media_animation_next(animation, &frame, &(double){0}, error)) == BESRA_OK &&
           frame.pixels)
        put(&frame, out);
    media_animation_close(animation);
    return status;
}

static besra_status put_file(besra_bytes file, const char *range, FILE *out, besra_error *error) {
    besra_picture_options options = {.struct_size = sizeof options, .sample_range = range};
    if (besra_picture_recognise(file.data, file.size) == BESRA_CONTENT_ANIMATION &&
        media_animation_takes(file))
        return put_frames(file, &options, out, error);
    besra_picture picture = {0};
    BESRA_TRY(besra_picture_decode(file.data, file.size, &options, &picture, error));
    put(&picture, out);
    besra_picture_free(&picture);
    return BESRA_OK;
}

int main(int count, char **arguments) {
    FILE *out = count >= 3 ? fopen(arguments[2], "wb") : NULL;
    if (!out) return 2;
    uint8_t *data;
    size_t size;
    besra_error error;
    besra_status status = media_picture_read_bytes(arguments[1], &data, &size, &error);
    if (status == BESRA_OK) status = put_file((besra_bytes){data, size}, arguments[3], out, &error);
    if (status != BESRA_OK) puts(error.message);
    free(data);
    fclose(out);
    return status != BESRA_OK;
}
