/* The orientation that a camera recorded. */
#include <string.h>

#include "media/codec.h"

enum { ORIENTATION_TAG = 0x112, ENTRY_BYTES = 12, FIRST_SIDEWAYS = 5, EXIF_PREFIX = 6 };

/* 0 past the end. */
static uint32_t number_at(media_bytes tiff, size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size && at + size <= tiff.size; i++)
        value = value << 8 | tiff.data[at + (tiff.data[0] == 'M' ? i : size - 1 - i)];
    return value;
}

int media_exif_orientation(media_bytes tiff) {
    if (media_has_at(tiff, 0, "Exif") && tiff.size >= EXIF_PREFIX)
        tiff = (media_bytes){tiff.data + EXIF_PREFIX, tiff.size - EXIF_PREFIX};
    size_t directory = number_at(tiff, 4, 4), count = directory ? number_at(tiff, directory, 2) : 0;
    for (size_t at = directory + 2; count > 0; count--, at += ENTRY_BYTES) {
        uint32_t value = number_at(tiff, at + 8, 2);
        if (number_at(tiff, at, 2) == ORIENTATION_TAG && value >= 1 && value <= 8)
            return (int)value;
    }
    return 1;
}

bool media_turn_upright(media_image *image, int orientation, besra_error *error) {
    if (orientation == 1) return true;
    bool sideways = orientation >= FIRST_SIDEWAYS;
    bool mirror_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    media_image upright = {0};
    if (!media_image_allocate(&upright, sideways ? image->height : image->width,
                              sideways ? image->width : image->height, error))
        return false;
    for (size_t y = 0; y < upright.height; y++) {
        for (size_t x = 0; x < upright.width; x++) {
            size_t column = sideways ? y : x, row = sideways ? x : y;
            if (mirror_x) column = image->width - 1 - column;
            if (mirror_y) row = image->height - 1 - row;
            memcpy(upright.pixels + (y * upright.width + x) * 3,
                   image->pixels + (row * image->width + column) * 3, 3);
        }
    }
    media_image_free(image);
    image->pixels = upright.pixels, image->width = upright.width, image->height = upright.height;
    return true;
}
