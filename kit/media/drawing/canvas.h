/* Shapes on a picture. All are clipped to it, and any coordinate is allowed, NaN too. */
#ifndef MEDIA_CANVAS_H
#define MEDIA_CANVAS_H

#include "base/portable.h"
#include "media/picture.h"
#include "media/results/record.h"

enum { MEDIA_OPAQUE = 255 };

typedef struct {
    uint8_t channels[MEDIA_RGB_BYTES];
} media_colour;

#define MEDIA_BLACK ((media_colour){{0, 0, 0}})
#define MEDIA_WHITE ((media_colour){{255, 255, 255}})

typedef struct {
    int left, top, width, height;
} media_rectangle;

static inline void media_blend(uint8_t *pixel, const uint8_t *paint, unsigned coverage) {
    for (int c = 0; c < MEDIA_RGB_BYTES; c++)
        pixel[c] =
            (uint8_t)((pixel[c] * (MEDIA_OPAQUE - coverage) + paint[c] * coverage) / MEDIA_OPAQUE);
}

/* Rounded, and near enough to the picture that sums cannot overflow. */
int media_to_pixel(float coordinate);
media_rectangle media_rectangle_of(media_point first, media_point last);
/* The part that is inside the picture, which may be empty. */
media_rectangle media_clip(const besra_picture *picture, media_rectangle area);

void media_fill(const besra_picture *picture, media_rectangle area, media_colour paint,
                unsigned coverage);
/* The line lies inside the area. */
void media_draw_frame(const besra_picture *picture, media_rectangle area, int line_width,
                      media_colour paint);
/* Antialiased, with round ends. */
void media_draw_line(const besra_picture *picture, media_point from, media_point to, float width,
                     media_colour paint);
void media_draw_outline(const besra_picture *picture, const media_point *corners, size_t count,
                        float width, media_colour paint);
/* With a dark rim. */
void media_draw_dot(const besra_picture *picture, media_point centre, float radius,
                    media_colour paint);
/* Of at most BESRA_TRACK_MAX_POINTS corners, by the even-odd rule. */
void media_fill_polygon(const besra_picture *picture, const media_point *corners, size_t count,
                        media_colour paint, unsigned coverage);

/* A bit for each pixel of a picture, to remember which are taken. Release the words with free(). */
typedef struct {
    uint32_t *words;
    size_t stride; /* In words. */
} media_bitmap;

besra_status media_bitmap_create(const besra_picture *picture, media_bitmap *bitmap,
                                 besra_error *error);
/* Of the 32 pixels from (x, y) on, it sets those that `bits` has, and gives those that were clear.
 */
uint32_t media_bitmap_claim(const media_bitmap *bitmap, size_t x, size_t y, uint32_t bits);
/* The area is inside the picture. */
void media_bitmap_set(const media_bitmap *bitmap, media_rectangle area);
bool media_bitmap_is_clear(const media_bitmap *bitmap, media_rectangle area);

#endif
