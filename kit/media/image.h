/* Other names for what media/picture.h has, for the video reader alone. */
#ifndef MEDIA_IMAGE_H
#define MEDIA_IMAGE_H

#include <stdio.h>
#include <string.h>

#include "media/picture.h"

typedef besra_bytes media_bytes;
typedef besra_picture media_image;
static inline bool media_false(void) { return false; }
#define media_fail(...) (besra_error_write(__VA_ARGS__), media_false())
#define media_check_size(...) (media_picture_check_size(__VA_ARGS__) == BESRA_OK)
#define media_image_allocate(...) (media_picture_allocate(__VA_ARGS__) == BESRA_OK)
#define media_image_free besra_picture_free

static inline besra_frame media_image_frame(const besra_picture *picture) {
    besra_frame frame;
    besra_picture_get_frame(picture, &frame, sizeof frame);
    return frame;
}

#endif
