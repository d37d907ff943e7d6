#include "media/drawing/canvas.h"

#include <stdlib.h>

enum { WORD_BITS = 32 };
static const float FAR_OUTSIDE = 2.0f * MEDIA_MAX_SIDE;

static float clamp(float value, float least, float greatest) {
    return fminf(fmaxf(value, least), greatest);
}

int media_to_pixel(float coordinate) {
    return (int)lrintf(clamp(coordinate, -FAR_OUTSIDE, FAR_OUTSIDE));
}

media_rectangle media_rectangle_of(media_point first, media_point last) {
    int left = media_to_pixel(first.x);
    int top = media_to_pixel(first.y);
    return (media_rectangle){left, top, media_to_pixel(last.x) - left,
                             media_to_pixel(last.y) - top};
}

media_rectangle media_clip(const besra_picture *picture, media_rectangle area) {
    int left = BESRA_MAX(area.left, 0);
    int top = BESRA_MAX(area.top, 0);
    int right = BESRA_MIN(area.left + area.width, (int)picture->width);
    int bottom = BESRA_MIN(area.top + area.height, (int)picture->height);
    if (right <= left || bottom <= top) return (media_rectangle){0};
    return (media_rectangle){left, top, right - left, bottom - top};
}

void media_fill(const besra_picture *picture, media_rectangle area, media_colour paint,
                unsigned coverage) {
    area = media_clip(picture, area);
    for (int y = area.top; y < area.top + area.height; y++) {
        uint8_t *pixel = media_pixel(picture, (size_t)area.left, (size_t)y);
        for (int x = 0; x < area.width; x++, pixel += MEDIA_RGB_BYTES)
            media_blend(pixel, paint.channels, coverage);
    }
}

void media_draw_frame(const besra_picture *picture, media_rectangle area, int line_width,
                      media_colour paint) {
    media_rectangle sides[] = {
        {area.left, area.top, area.width, line_width},
        {area.left, area.top + area.height - line_width, area.width, line_width},
        {area.left, area.top, line_width, area.height},
        {area.left + area.width - line_width, area.top, line_width, area.height},
    };
    for (size_t i = 0; i < BESRA_COUNT(sides); i++)
        media_fill(picture, sides[i], paint, MEDIA_OPAQUE);
}

/* Where along a line, from 0 to 1, it has that y. */
static float fraction_at(media_point from, media_point to, float y, float if_level) {
    return from.y == to.y ? if_level : clamp((y - from.y) / (to.y - from.y), 0, 1);
}

/* Each row is searched only near the line, so a diagonal costs no more than its pixels. */
void media_draw_line(const besra_picture *picture, media_point from, media_point to, float width,
                     media_colour paint) {
    if (!isfinite(from.x + from.y + to.x + to.y)) return;
    float reach = width / 2 + 0.5f;
    float dx = to.x - from.x, dy = to.y - from.y;
    float squared_length = fmaxf(dx * dx + dy * dy, 1e-6f);
    int top = BESRA_MAX(media_to_pixel(fminf(from.y, to.y) - reach), 0);
    int bottom = BESRA_MIN(media_to_pixel(fmaxf(from.y, to.y) + reach), (int)picture->height);
    for (int row = top; row < bottom; row++) {
        float y = (float)row + 0.5f;
        float above = from.x + dx * fraction_at(from, to, y - reach, 0);
        float below = from.x + dx * fraction_at(from, to, y + reach, 1);
        int left = BESRA_MAX(media_to_pixel(fminf(above, below) - reach), 0);
        int right = BESRA_MIN(media_to_pixel(fmaxf(above, below) + reach), (int)picture->width);
        for (int column = left; column < right; column++) {
            float px = (float)column + 0.5f - from.x, py = y - from.y;
            float along = clamp((px * dx + py * dy) / squared_length, 0, 1);
            float coverage = clamp(reach - hypotf(px - along * dx, py - along * dy), 0, 1);
            media_blend(media_pixel(picture, (size_t)column, (size_t)row), paint.channels,
                        (unsigned)lrintf(coverage * MEDIA_OPAQUE));
        }
    }
}

void media_draw_outline(const besra_picture *picture, const media_point *corners, size_t count,
                        float width, media_colour paint) {
    for (size_t i = 0; i < count; i++)
        media_draw_line(picture, corners[i], corners[(i + 1) % count], width, paint);
}

void media_draw_dot(const besra_picture *picture, media_point centre, float radius,
                    media_colour paint) {
    media_draw_line(picture, centre, centre, 2 * radius + 1.5f, MEDIA_BLACK);
    media_draw_line(picture, centre, centre, 2 * radius, paint);
}

static int compare_columns(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

void media_fill_polygon(const besra_picture *picture, const media_point *corners, size_t count,
                        media_colour paint, unsigned coverage) {
    for (int row = 0; row < (int)picture->height; row++) {
        float y = (float)row + 0.5f;
        int crossings[BESRA_TRACK_MAX_POINTS];
        size_t found = 0;
        for (size_t i = 0; i < count; i++) {
            media_point from = corners[i], to = corners[(i + 1) % count];
            if ((from.y < y) == (to.y < y)) continue;
            crossings[found++] =
                media_to_pixel(from.x + (to.x - from.x) * fraction_at(from, to, y, 0));
        }
        qsort(crossings, found, sizeof *crossings, compare_columns);
        for (size_t i = 0; i + 1 < found; i += 2) {
            media_rectangle run = {crossings[i], row, crossings[i + 1] - crossings[i], 1};
            media_fill(picture, run, paint, coverage);
        }
    }
}

besra_status media_bitmap_create(const besra_picture *picture, media_bitmap *bitmap,
                                 besra_error *error) {
    /* The spare word lets 32 bits begin at any pixel. */
    bitmap->stride = picture->width / WORD_BITS + 2;
    bitmap->words = calloc(bitmap->stride * picture->height, sizeof *bitmap->words);
    return bitmap->words ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static uint32_t *word_at(const media_bitmap *bitmap, size_t x, size_t y) {
    return bitmap->words + y * bitmap->stride + x / WORD_BITS;
}

static uint32_t bits_at(const media_bitmap *bitmap, size_t x, size_t y) {
    const uint32_t *word = word_at(bitmap, x, y);
    return (uint32_t)((word[0] | (uint64_t)word[1] << WORD_BITS) >> x % WORD_BITS);
}

uint32_t media_bitmap_claim(const media_bitmap *bitmap, size_t x, size_t y, uint32_t bits) {
    uint32_t clear = bits & ~bits_at(bitmap, x, y);
    uint64_t shifted = (uint64_t)bits << x % WORD_BITS;
    uint32_t *word = word_at(bitmap, x, y);
    word[0] |= (uint32_t)shifted;
    word[1] |= (uint32_t)(shifted >> WORD_BITS);
    return clear;
}

static uint32_t lowest_bits(int count) { return count < WORD_BITS ? (1u << count) - 1 : ~0u; }

void media_bitmap_set(const media_bitmap *bitmap, media_rectangle area) {
    int right = area.left + area.width;
    for (int y = area.top; y < area.top + area.height; y++)
        for (int x = area.left; x < right; x += WORD_BITS)
            media_bitmap_claim(bitmap, (size_t)x, (size_t)y, lowest_bits(right - x));
}

bool media_bitmap_is_clear(const media_bitmap *bitmap, media_rectangle area) {
    int right = area.left + area.width;
    for (int y = area.top; y < area.top + area.height; y++)
        for (int x = area.left; x < right; x += WORD_BITS)
            if (bits_at(bitmap, (size_t)x, (size_t)y) & lowest_bits(right - x)) return false;
    return true;
}
