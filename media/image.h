/* Pictures in and out. */
#ifndef MEDIA_IMAGE_H
#define MEDIA_IMAGE_H

#include <besra/besra.h>
#include <stdbool.h>

enum { MEDIA_MAX_PIXELS = 1 << 28 };

typedef struct {
    uint8_t *pixels; /* RGB, without padding. */
    uint32_t width, height;
} media_image;

/* JPEG or PNG, recognised by content, and turned upright. Messages begin with the path. */
bool media_image_read(const char *path, media_image *image, besra_error *error);
/* PNG if the path ends in .png, otherwise JPEG. The file appears whole or not at all. */
bool media_image_write(const char *path, const media_image *image, besra_error *error);
void media_image_free(media_image *image);
besra_frame media_image_frame(const media_image *image);

#endif
