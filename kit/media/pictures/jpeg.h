/* What is known of a JPEG without decoding it. */
#ifndef MEDIA_JPEG_H
#define MEDIA_JPEG_H

#include "media/pictures/decoder.h"

/* The upright size. */
besra_status media_jpeg_measure(besra_bytes file, uint32_t *width, uint32_t *height,
                                besra_error *error);
/* Whether every decoder reads it alike: upright baseline YCbCr in one exact scan. If so, it gives
 * the size, and takes what follows the end marker off *file. */
bool media_jpeg_is_plain(besra_bytes *file, size_t max_pixels, uint32_t *width, uint32_t *height);

#endif
