/* Detections drawn on a picture, in a colour for each class and at a size that suits it. */
#ifndef MEDIA_DRAW_H
#define MEDIA_DRAW_H

#include "media/font.h"

void media_draw_box(const media_image *image, const besra_detection *detection);

/* The places of a picture's latest labels, which the next one keeps clear of. Start from zeros. */
typedef struct {
    struct {
        int left, top, width;
    } places[256];
    size_t count;
} media_labels;

/* Its name and score. Draw the best first: a label that finds no free place by its box is left out.
 * Returns false, and draws the class id instead, if no font has one of the name's characters. */
bool media_draw_label(const media_image *image, media_font *font, media_labels *labels,
                      const besra_detection *detection, const char *name);

#endif
