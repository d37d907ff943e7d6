/* Pixels in memory. */
#include "media/picture.h"

#include <stdlib.h>

#include "base/portable.h"
#include "base/sized.h"

besra_status media_picture_check_size(uint32_t width, uint32_t height, besra_error *error) {
    uint64_t count = (uint64_t)width * height;
    if (count && count <= MEDIA_MAX_PIXELS && width <= MEDIA_MAX_SIDE && height <= MEDIA_MAX_SIDE)
        return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "has %u x %u pixels; expected 1 to %d in all, and at most %d a side. If that "
                      "is its size, scale it down or cut it into tiles",
                      width, height, MEDIA_MAX_PIXELS, MEDIA_MAX_SIDE);
}

besra_status media_picture_allocate(besra_picture *picture, uint32_t width, uint32_t height,
                                    besra_error *error) {
    besra_picture_free(picture);
    BESRA_TRY(media_picture_check_size(width, height, error));
    size_t size = (size_t)width * height * MEDIA_RGB_BYTES + MEDIA_SPARE_BYTES;
    picture->pixels = size <= picture->buffer_size ? picture->buffer : malloc(size);
    if (!picture->pixels)
        return BESRA_FAIL(error, BESRA_ERR_MEMORY, "out of memory for %u x %u pixels", width,
                          height);
    picture->width = width;
    picture->height = height;
    return BESRA_OK;
}

void besra_picture_free(besra_picture *picture) {
    if (!picture) return;
    if (picture->pixels != picture->buffer) free(picture->pixels);
    *picture = (besra_picture){.buffer = picture->buffer, .buffer_size = picture->buffer_size};
}

void besra_picture_get_frame(const besra_picture *picture, besra_frame *frame, size_t size) {
    besra_frame ours = {.width = picture->width,
                        .height = picture->height,
                        .data = picture->pixels,
                        .size = (size_t)picture->width * picture->height * MEDIA_RGB_BYTES};
    besra_sized_init(frame, size, &ours, sizeof ours);
}

besra_status media_picture_require(const besra_picture *picture, besra_error *error) {
    BESRA_REQUIRE(error, picture && picture->pixels, "the picture has no pixels");
    return media_picture_check_size(picture->width, picture->height, error);
}

besra_status media_turn_upright(besra_picture *picture, int orientation, besra_error *error) {
    if (orientation <= MEDIA_UPRIGHT || orientation > MEDIA_LAST_ORIENTATION) return BESRA_OK;
    /* The Orientation tag of TIFF 6.0 and EXIF. */
    bool transposes = orientation >= MEDIA_FIRST_TRANSPOSED;
    bool mirrors_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    besra_picture upright = {0};
    BESRA_TRY(media_picture_allocate(&upright, transposes ? picture->height : picture->width,
                                     transposes ? picture->width : picture->height, error));
    for (size_t y = 0; y < upright.height; y++) {
        for (size_t x = 0; x < upright.width; x++) {
            size_t column = transposes ? y : x;
            size_t row = transposes ? x : y;
            if (mirrors_x) column = picture->width - 1 - column;
            if (mirrors_y) row = picture->height - 1 - row;
            memcpy(media_pixel(&upright, x, y), media_pixel(picture, column, row), MEDIA_RGB_BYTES);
        }
    }
    besra_picture_free(picture);
    picture->pixels = upright.pixels;
    picture->width = upright.width;
    picture->height = upright.height;
    return BESRA_OK;
}

static media_span touched(double from, double to, uint32_t size) {
    double start = fmin(fmax(floor(from), 0), size - 1);
    double end = fmin(fmax(ceil(to), start + 1), size);
    return (media_span){.start = (size_t)start, .end = (size_t)end};
}

besra_status besra_picture_crop(const besra_picture *picture, const besra_detection *box,
                                besra_picture *crop, besra_error *error) {
    BESRA_TRY(media_picture_require(picture, error));
    BESRA_REQUIRE_POINTER(error, box);
    BESRA_REQUIRE(error, crop && crop != picture, "the crop needs a picture of its own");
    media_span x = touched(box->x1, box->x2, picture->width);
    media_span y = touched(box->y1, box->y2, picture->height);
    BESRA_TRY(media_picture_allocate(crop, (uint32_t)(x.end - x.start), (uint32_t)(y.end - y.start),
                                     error));
    for (size_t row = 0; row < crop->height; row++)
        memcpy(media_pixel(crop, 0, row), media_pixel(picture, x.start, y.start + row),
               (size_t)crop->width * MEDIA_RGB_BYTES);
    return BESRA_OK;
}

static media_span covered(size_t at, uint32_t from_size, uint32_t to_size) {
    size_t start = at * from_size / to_size;
    size_t end = (at + 1) * from_size / to_size;
    return (media_span){.start = start, .end = BESRA_MAX(end, start + 1)};
}

void media_average(const besra_picture *picture, media_span x, media_span y, uint8_t *mean) {
    uint64_t sums[MEDIA_RGB_BYTES] = {0};
    for (size_t row = y.start; row < y.end; row++)
        for (size_t column = x.start; column < x.end; column++)
            for (size_t c = 0; c < MEDIA_RGB_BYTES; c++)
                sums[c] += media_pixel(picture, column, row)[c];
    uint64_t count = (x.end - x.start) * (y.end - y.start);
    for (size_t c = 0; c < MEDIA_RGB_BYTES; c++) mean[c] = (uint8_t)((sums[c] + count / 2) / count);
}

besra_status besra_picture_scale(const besra_picture *picture, uint32_t width, uint32_t height,
                                 besra_picture *scaled, besra_error *error) {
    BESRA_TRY(media_picture_require(picture, error));
    BESRA_REQUIRE(error, scaled && scaled != picture, "scaling needs a picture of its own to fill");
    BESRA_TRY(media_picture_allocate(scaled, width, height, error));
    for (size_t y = 0; y < height; y++)
        for (size_t x = 0; x < width; x++)
            media_average(picture, covered(x, picture->width, width),
                          covered(y, picture->height, height), media_pixel(scaled, x, y));
    return BESRA_OK;
}
