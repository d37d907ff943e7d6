/* Pictures in and out. */
#ifndef MEDIA_IMAGE_H
#define MEDIA_IMAGE_H

#include <besra/besra.h>
#include <stdbool.h>
#include <stdio.h>

#include "media/picture.h"

enum { MEDIA_SIGNATURE_BYTES = BESRA_PICTURE_SIGNATURE_BYTES };
typedef besra_bytes media_bytes;
typedef besra_picture media_image;

/* Whether a file's first MEDIA_SIGNATURE_BYTES are those of a JPEG, PNG, WebP or BMP. */
bool media_is_picture(media_bytes start);
/* Whether another picture follows the first, as in a Motion JPEG stream. */
bool media_is_picture_sequence(media_bytes start);

/* A picture file's bytes; free *data either way. What is no picture is not read to its end. */
bool media_file_read(const char *path, uint8_t **data, size_t *size, besra_error *error);
/* Recognised by content, and turned upright. */
bool media_image_decode(media_bytes file, media_image *image, besra_error *error);
/* Both. Messages begin with the path. */
bool media_image_read(const char *path, media_image *image, besra_error *error);
/* Its upright size, without decoding it where its header is enough. */
bool media_image_measure(const char *path, uint32_t *width, uint32_t *height, besra_error *error);

/* These make a file appear whole or not at all, and leave the cause of a failure in errno. A
 * picture is PNG if the path ends in .png. */
bool media_file_write(const char *path, media_bytes content, besra_error *error);
bool media_image_write(const char *path, const media_image *image, besra_error *error);
/* Free *data either way. */
bool media_image_to_jpeg(const media_image *image, char **data, size_t *size, besra_error *error);

/* Checks the pixel limit first. */
bool media_image_allocate(media_image *image, uint32_t width, uint32_t height, besra_error *error);
/* The whole pixels that a box touches, and at least one. */
bool media_image_crop(const media_image *image, const besra_detection *box, media_image *crop,
                      besra_error *error);
/* Each pixel is the mean of those that it covers, or the nearest. */
bool media_image_scale(const media_image *image, uint32_t width, uint32_t height,
                       media_image *scaled, besra_error *error);
/* Keeps the room. */
void media_image_free(media_image *image);
besra_frame media_image_frame(const media_image *image);

#endif
