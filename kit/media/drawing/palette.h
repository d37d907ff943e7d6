/* Colours for classes. A class has its usual colour unless that is close to one which is in use in
 * the same picture. In a video it keeps what it was given for as long as it can. */
#ifndef MEDIA_PALETTE_H
#define MEDIA_PALETTE_H

#include "media/drawing/canvas.h"

enum { MEDIA_PALETTE_COLOURS = 20, MEDIA_PALETTE_CLASSES = 64 };

/* Start from zeros. Classes beyond its capacity have their usual colours. */
typedef struct {
    struct {
        int64_t key;
        int colour; /* Its index; -1 until one is chosen. */
        bool is_present;
    } classes[MEDIA_PALETTE_CLASSES];
    size_t count;
} media_palette;

/* For each picture: begin, add the classes that it shows, and choose. A key is any number that
 * tells classes apart. */
void media_palette_begin(media_palette *palette);
void media_palette_add(media_palette *palette, int64_t key);
void media_palette_choose(media_palette *palette);
media_colour media_palette_colour(const media_palette *palette, int64_t key);

media_colour media_usual_colour(int64_t key);
/* Black or white, whichever is the easier to read on it. */
media_colour media_ink_on(media_colour paper);
/* A name such as "white", or "#rrggbb". */
bool media_colour_parse(const char *text, media_colour *colour);

#endif
