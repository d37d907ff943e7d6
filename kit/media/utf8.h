#ifndef MEDIA_UTF8_H
#define MEDIA_UTF8_H

#include <stdint.h>

enum { MEDIA_REPLACEMENT_CHARACTER = 0xfffd };

/* Takes a character from a string that has not ended. A byte that is not UTF-8 gives U+FFFD. */
static inline uint32_t media_utf8_next(const char **text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *at = (const uint8_t *)(*text)++;
    if (at[0] < 0x80) return at[0];
    if (at[0] < 0xc0 || at[0] > 0xf4) return MEDIA_REPLACEMENT_CHARACTER;
    int more = at[0] >= 0xf0 ? 3 : at[0] >= 0xe0 ? 2 : 1;
    uint32_t character = at[0] & (0x3fu >> more);
    for (int i = 1; i <= more; i++) {
        if ((at[i] & 0xc0) != 0x80) return MEDIA_REPLACEMENT_CHARACTER;
        character = character << 6 | (at[i] & 0x3f);
    }
    if (character < least[more] || character > 0x10ffff ||
        (character >= 0xd800 && character < 0xe000))
        return MEDIA_REPLACEMENT_CHARACTER;
    *text += more;
    return character;
}

#endif
