/* What the picture formats share. */
#ifndef MEDIA_CODEC_H
#define MEDIA_CODEC_H

#include <stdio.h>

#include "media/image.h"

typedef struct {
    const uint8_t *data;
    size_t size;
} media_bytes;

/* May leave pixels to free even when it fails. `orientation` is EXIF's, 1 to 8. */
typedef bool media_decoder(media_bytes file, media_image *image, int *orientation,
                           besra_error *error);
typedef bool media_encoder(FILE *file, const media_image *image, besra_error *error);
media_decoder media_decode_jpeg, media_decode_png;
media_encoder media_encode_jpeg, media_encode_png;

/* Always false. */
bool media_fail(besra_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Checks the pixel limit first. */
bool media_image_allocate(media_image *image, uint32_t width, uint32_t height, besra_error *error);

/* From a TIFF header onwards. 1 if there is no valid orientation. */
int media_exif_orientation(media_bytes tiff);
bool media_turn_upright(media_image *image, int orientation, besra_error *error);

#endif
