#include <webp/decode.h>

#include "media/codec.h"

enum { FIRST_CHUNK = 12, CHUNK_HEADER = 8 };

static int find_orientation(media_bytes file) {
    for (size_t at = FIRST_CHUNK; at + CHUNK_HEADER <= file.size;) {
        size_t size = media_little_endian(file, at + 4, 4), body = at + CHUNK_HEADER;
        if (size > file.size - body) break;
        if (media_has_at(file, at, "EXIF"))
            return media_exif_orientation((media_bytes){file.data + body, size});
        at = body + size + size % 2;
    }
    return 1;
}

bool media_decode_webp(media_bytes file, media_image *image, int *orientation, besra_error *error) {
    WebPBitstreamFeatures features;
    if (media_little_endian(file, 4, 4) > file.size - CHUNK_HEADER)
        return media_fail(error, "the WebP data ends at byte %zu; is the copy complete?",
                          file.size);
    if (WebPGetFeatures(file.data, file.size, &features) != VP8_STATUS_OK)
        return media_fail(error, "the WebP header is damaged");
    if (features.has_animation)
        return media_fail(error, "is an animated WebP; convert it to a video");
    if (!media_image_allocate(image, (uint32_t)features.width, (uint32_t)features.height, error))
        return false;
    *orientation = find_orientation(file);
    return WebPDecodeRGBInto(file.data, file.size, image->pixels,
                             (size_t)image->width * image->height * 3, features.width * 3) ||
           media_fail(error, "the WebP data is damaged");
}
