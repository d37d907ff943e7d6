/* An instance's mask, as a tint and an outline. Both take 32 pixels at a time, so that hundreds of
 * overlapping masks cost little more than the picture. */
#include "media/drawing/drawing.h"
#include "media/results/mask.h"

enum { TINT_COVERAGE = 110, GREATEST_OUTLINE = MEDIA_MASK_WORD_BITS - 1 };

static void paint_bits(const besra_picture *picture, size_t x, size_t y, uint32_t bits,
                       media_colour paint, unsigned coverage) {
    for (; bits; bits &= bits - 1)
        media_blend(media_pixel(picture, x + (size_t)__builtin_ctz(bits), y), paint.channels,
                    coverage);
}

void media_tint_mask(const besra_picture *picture, const besra_mask *mask, media_colour paint,
                     const media_bitmap *tinted) {
    for (int64_t row = 0; row < mask->height; row++) {
        for (int64_t word = 0; word * MEDIA_MASK_WORD_BITS < mask->width; word++) {
            size_t x = mask->x + (size_t)word * MEDIA_MASK_WORD_BITS, y = mask->y + (size_t)row;
            uint32_t bits = media_bitmap_claim(tinted, x, y, media_mask_word(mask, word, row));
            paint_bits(picture, x, y, bits, paint, TINT_COVERAGE);
        }
    }
}

/* The pixels that have the mask at that distance on all four sides. */
static uint32_t interior(const besra_mask *mask, int64_t word, int64_t row, int distance) {
    uint32_t bits = media_mask_word(mask, word, row);
    int rest = MEDIA_MASK_WORD_BITS - distance;
    uint32_t left = bits << distance | media_mask_word(mask, word - 1, row) >> rest;
    uint32_t right = bits >> distance | media_mask_word(mask, word + 1, row) << rest;
    return left & right & media_mask_word(mask, word, row - distance) &
           media_mask_word(mask, word, row + distance);
}

void media_outline_mask(const besra_picture *picture, const besra_mask *mask, int line_width,
                        media_colour paint) {
    int distance = BESRA_MIN(line_width, GREATEST_OUTLINE);
    for (int64_t row = 0; row < mask->height; row++) {
        for (int64_t word = 0; word * MEDIA_MASK_WORD_BITS < mask->width; word++) {
            uint32_t bits = media_mask_word(mask, word, row);
            if (!bits) continue;
            paint_bits(picture, mask->x + (size_t)word * MEDIA_MASK_WORD_BITS,
                       mask->y + (size_t)row, bits & ~interior(mask, word, row, distance), paint,
                       MEDIA_OPAQUE);
        }
    }
}
