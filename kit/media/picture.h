/* What the kit needs of pictures beyond their public header. */
#ifndef MEDIA_PICTURE_H
#define MEDIA_PICTURE_H

#include <besra/kit/picture.h>

#include "base/file.h"

enum { MEDIA_MAX_PIXELS = 1 << 28, MEDIA_MAX_SIDE = 1 << 20 };
/* Converters may write this far past the last pixel. */
enum { MEDIA_SPARE_BYTES = 64 };
#define MEDIA_MAX_FILE_BYTES ((size_t)1 << 31)

besra_status media_picture_check_size(uint32_t width, uint32_t height, besra_error *error);
/* Checks the size first. The pixels are not set. */
besra_status media_picture_allocate(besra_picture *picture, uint32_t width, uint32_t height,
                                    besra_error *error);
/* A picture file's bytes; free *data either way. What is no picture is not read to its end. */
besra_status media_picture_read_bytes(const char *path, uint8_t **data, size_t *size,
                                      besra_error *error);

#endif
