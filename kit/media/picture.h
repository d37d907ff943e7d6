/* What the kit needs of pictures beyond their public header. */
#ifndef MEDIA_PICTURE_H
#define MEDIA_PICTURE_H

#include <besra/kit/picture.h>

#include "base/file.h"

enum { MEDIA_RGB_BYTES = 3, MEDIA_RGBA_BYTES = 4 };
enum { MEDIA_MAX_PIXELS = 1 << 28, MEDIA_MAX_SIDE = 1 << 20 };
/* Converters may write this far past the last pixel. */
enum { MEDIA_SPARE_BYTES = 64 };
#define MEDIA_MAX_FILE_BYTES ((size_t)1 << 31)

besra_status media_picture_check_size(uint32_t width, uint32_t height, besra_error *error);
/* Checks the size first. The pixels are not set. */
besra_status media_picture_allocate(besra_picture *picture, uint32_t width, uint32_t height,
                                    besra_error *error);
/* Checks a caller's picture. */
besra_status media_picture_require(const besra_picture *picture, besra_error *error);

static inline uint8_t *media_pixel(const besra_picture *picture, size_t x, size_t y) {
    return picture->pixels + (y * picture->width + x) * MEDIA_RGB_BYTES;
}

typedef struct {
    size_t start, end;
} media_span;

/* The mean of the pixels in an area that is not empty. */
void media_average(const besra_picture *picture, media_span x, media_span y, uint8_t *mean);
/* A PNG file's bytes, from 8-bit samples without padding. Release *data with free(). */
besra_status media_samples_to_png(const besra_samples *samples, void **data, size_t *size,
                                  besra_error *error);

/* Orientations, as TIFF and EXIF number them. */
enum { MEDIA_UPRIGHT = 1, MEDIA_FIRST_TRANSPOSED = 5, MEDIA_LAST_ORIENTATION = 8 };
besra_status media_turn_upright(besra_picture *picture, int orientation, besra_error *error);

/* Whether besra_picture_recognise would say a picture or an animation. This loads no library. */
bool media_is_picture_format(besra_bytes start);
/* A picture file's bytes; free *data either way. What is no picture is not read to its end. */
besra_status media_picture_read_bytes(const char *path, uint8_t **data, size_t *size,
                                      besra_error *error);

#endif
