/* Pixels in memory. */
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "media/codec.h"

bool media_fail(besra_error *error, const char *format, ...) {
    if (!error) return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

bool media_check_size(uint32_t width, uint32_t height, besra_error *error) {
    uint64_t count = (uint64_t)width * height;
    if (count && count <= MEDIA_MAX_PIXELS && width <= MEDIA_MAX_SIDE && height <= MEDIA_MAX_SIDE)
        return true;
    return media_fail(error,
                      "its header says %u x %u pixels; expected 1 to %d in all, and at most %d a "
                      "side. If that is its size, scale it down or cut it into tiles",
                      width, height, MEDIA_MAX_PIXELS, MEDIA_MAX_SIDE);
}

bool media_image_allocate(media_image *image, uint32_t width, uint32_t height, besra_error *error) {
    if (!media_check_size(width, height, error)) return false;
    size_t size = (size_t)width * height * 3 + MEDIA_SPARE_BYTES;
    image->pixels = size <= image->room_size ? image->room : malloc(size);
    image->width = width, image->height = height;
    if (!image->pixels) media_fail(error, "out of memory for %u x %u pixels", width, height);
    return image->pixels != NULL;
}

void media_image_free(media_image *image) {
    if (image->pixels != image->room) free(image->pixels);
    *image = (media_image){.room = image->room, .room_size = image->room_size};
}

besra_frame media_image_frame(const media_image *image) {
    return (besra_frame){.struct_size = sizeof(besra_frame),
                         .width = image->width,
                         .height = image->height,
                         .data = image->pixels,
                         .size = (size_t)image->width * image->height * 3};
}

typedef struct {
    size_t start, end;
} span;

static span span_of(double from, double to, uint32_t size) {
    double start = fmin(fmax(floor(from), 0), size - 1);
    return (span){(size_t)start, (size_t)fmin(fmax(ceil(to), start + 1), size)};
}

bool media_image_crop(const media_image *image, const besra_detection *box, media_image *crop,
                      besra_error *error) {
    span x = span_of(box->x1, box->x2, image->width), y = span_of(box->y1, box->y2, image->height);
    if (!media_image_allocate(crop, (uint32_t)(x.end - x.start), (uint32_t)(y.end - y.start),
                              error))
        return false;
    for (size_t row = 0; row < crop->height; row++)
        memcpy(crop->pixels + row * crop->width * 3,
               image->pixels + ((y.start + row) * image->width + x.start) * 3,
               (size_t)crop->width * 3);
    return true;
}

static span covered(size_t at, uint32_t from_size, uint32_t to_size) {
    size_t start = at * from_size / to_size, end = (at + 1) * from_size / to_size;
    return (span){start, end > start ? end : start + 1};
}

bool media_image_scale(const media_image *image, uint32_t width, uint32_t height,
                       media_image *scaled, besra_error *error) {
    if (!media_image_allocate(scaled, width, height, error)) return false;
    for (size_t at = 0; at < (size_t)width * height; at++) {
        span x = covered(at % width, image->width, width),
             y = covered(at / width, image->height, height);
        uint64_t sums[3] = {0}, count = (x.end - x.start) * (y.end - y.start);
        for (size_t row = y.start; row < y.end; row++)
            for (size_t i = x.start * 3; i < x.end * 3; i++)
                sums[i % 3] += image->pixels[row * image->width * 3 + i];
        for (size_t c = 0; c < 3; c++)
            scaled->pixels[at * 3 + c] = (uint8_t)((sums[c] + count / 2) / count);
    }
    return true;
}
