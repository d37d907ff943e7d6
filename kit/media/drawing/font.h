/* Glyphs from the system's fonts, each from the first font that has it. */
#ifndef MEDIA_FONT_H
#define MEDIA_FONT_H

#include <stdbool.h>

#include "base/error.h"

typedef struct media_font media_font;

/* Valid until the next is asked for. `left` and `top` lead from the pen, on the baseline. */
typedef struct {
    const uint8_t *coverage;
    int width, height, stride, left, top, advance;
} media_glyph;

/* Fails if there is no font. */
besra_status media_font_open(media_font **out, besra_error *error);
void media_font_close(media_font *font); /* NULL is allowed. */
/* Takes one UTF-8 character from a text that has not ended. False if no font has it. */
bool media_font_next_glyph(media_font *font, const char **text, int pixel_size, media_glyph *glyph);

#endif
