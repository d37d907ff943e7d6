/* Glyphs from the system's fonts, each from the first font that has it. */
#ifndef MEDIA_FONT_H
#define MEDIA_FONT_H

#include "media/image.h"

typedef struct media_font media_font;

/* Valid until the next is asked for. `left` and `top` lead from the pen, on the baseline. */
typedef struct {
    const uint8_t *coverage;
    int width, height, stride, left, top, advance;
} media_glyph;

/* NULL, with the reason, if there is no font. */
media_font *media_font_open(besra_error *error);
void media_font_close(media_font *font); /* NULL is allowed. */
/* False if no font has the character. */
bool media_font_glyph(media_font *font, uint32_t character, int pixel_size, media_glyph *glyph);

#endif
