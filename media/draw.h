/* Detections drawn on a picture, in a colour for each class and at a size that suits it. */
#ifndef MEDIA_DRAW_H
#define MEDIA_DRAW_H

#include "media/font.h"

void media_draw_box(const media_image *image, const besra_detection *detection);
/* Returns false, and draws nothing, if no font has one of the characters. */
bool media_draw_label(const media_image *image, media_font *font, const besra_detection *detection,
                      const char *text);

#endif
