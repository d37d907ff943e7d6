/* Reading the bits of an instance's mask. */
#ifndef MEDIA_MASK_H
#define MEDIA_MASK_H

#include "media/results/record.h"

/* The column and the row count from the window's corner. False outside the window. */
static inline bool media_mask_has(const besra_mask *mask, int64_t column, int64_t row) {
    if (column < 0 || row < 0 || column >= mask->width || row >= mask->height) return false;
    return mask->bits[(size_t)row * mask->stride + (size_t)column / 8] >> column % 8 & 1;
}

/* The 32 pixels of a row from column 32 * word on, the leftmost lowest. 0 outside the window. */
static inline uint32_t media_mask_word(const besra_mask *mask, int64_t word, int64_t row) {
    int64_t columns = mask->width - word * MEDIA_MASK_WORD_BITS;
    if (word < 0 || row < 0 || columns <= 0 || row >= mask->height) return 0;
    const uint8_t *bytes = mask->bits + (size_t)row * mask->stride + (size_t)word * 4;
    uint32_t bits = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
    return columns < MEDIA_MASK_WORD_BITS ? bits & ((1u << columns) - 1) : bits;
}

uint64_t media_mask_area(const besra_mask *mask);

typedef struct {
    media_point *points; /* Release them with free(). */
    size_t count;
} media_polygon;

/* One polygon, in the picture's pixels, that holds the centres of just the mask's pixels. Its parts
 * and holes are joined by bridges of no width. An empty mask has no points. */
besra_status media_mask_polygon(const besra_mask *mask, media_polygon *polygon, besra_error *error);

#endif
