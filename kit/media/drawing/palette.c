#include "media/drawing/palette.h"

#include <stdlib.h>
#include <strings.h>

/* The usual colours are the bright ones. The rest serve where many classes meet. */
enum { USUAL_COLOURS = 12, UNCHOSEN = -1 };
/* By the measure of distance_between, on which red and orange are about 230 apart. */
static const float CLEARLY_DIFFERENT = 170;

static const media_colour colours[MEDIA_PALETTE_COLOURS] = {
    {{0, 200, 255}},   {{255, 56, 56}},   {{255, 225, 0}},  {{40, 220, 60}}, {{255, 60, 225}},
    {{40, 90, 255}},   {{255, 140, 0}},   {{150, 60, 240}}, {{0, 255, 200}}, {{255, 170, 200}},
    {{170, 255, 60}},  {{175, 165, 255}}, {{170, 0, 80}},   {{0, 140, 130}}, {{150, 90, 20}},
    {{255, 240, 185}}, {{0, 125, 20}},    {{20, 20, 165}},  {{165, 165, 0}}, {{175, 250, 255}},
};

static int usual_index(int64_t key) { return (int)((uint64_t)key % USUAL_COLOURS); }

media_colour media_usual_colour(int64_t key) { return colours[usual_index(key)]; }

/* Weighted as the eye is, roughly. */
static float distance_between(media_colour a, media_colour b) {
    static const float weights[MEDIA_RGB_BYTES] = {3, 4, 2};
    float sum = 0;
    for (int c = 0; c < MEDIA_RGB_BYTES; c++) {
        float difference = (float)(a.channels[c] - b.channels[c]);
        sum += weights[c] * difference * difference;
    }
    return sqrtf(sum);
}

static size_t find(const media_palette *palette, int64_t key) {
    size_t at = 0;
    while (at < palette->count && palette->classes[at].key != key) at++;
    return at;
}

void media_palette_begin(media_palette *palette) {
    for (size_t i = 0; i < palette->count; i++) palette->classes[i].is_present = false;
}

/* A full palette forgets a class that is not in the picture. */
void media_palette_add(media_palette *palette, int64_t key) {
    size_t at = find(palette, key);
    if (at == palette->count) {
        if (palette->count < MEDIA_PALETTE_CLASSES) palette->count++;
        while (at == MEDIA_PALETTE_CLASSES || palette->classes[at].is_present)
            if (at-- == 0) return;
        palette->classes[at].key = key;
        palette->classes[at].colour = UNCHOSEN;
    }
    palette->classes[at].is_present = true;
}

/* `clearances` has each colour's distance from the nearest that is in use. */
static void take(int colour, float *clearances) {
    for (int i = 0; i < MEDIA_PALETTE_COLOURS; i++)
        clearances[i] = fminf(clearances[i], distance_between(colours[i], colours[colour]));
}

/* The first that is clearly different, since the brightest come first; or else the most so. */
static int free_colour(int wanted, const float *clearances) {
    int best = wanted;
    for (int i = 0; i < MEDIA_PALETTE_COLOURS && clearances[best] < CLEARLY_DIFFERENT; i++)
        if (clearances[i] > clearances[best]) best = i;
    return best;
}

/* Classes that had a colour go first, and then the lower keys, whatever the order of adding. */
static bool goes_before(const media_palette *palette, size_t a, size_t b) {
    bool a_is_new = palette->classes[a].colour == UNCHOSEN;
    bool b_is_new = palette->classes[b].colour == UNCHOSEN;
    return a_is_new != b_is_new ? b_is_new : palette->classes[a].key < palette->classes[b].key;
}

void media_palette_choose(media_palette *palette) {
    float clearances[MEDIA_PALETTE_COLOURS];
    for (int i = 0; i < MEDIA_PALETTE_COLOURS; i++) clearances[i] = INFINITY;
    bool is_done[MEDIA_PALETTE_CLASSES] = {false};
    for (;;) {
        size_t next = palette->count;
        for (size_t i = 0; i < palette->count; i++) {
            if (is_done[i] || !palette->classes[i].is_present) continue;
            if (next == palette->count || goes_before(palette, i, next)) next = i;
        }
        if (next == palette->count) return;
        is_done[next] = true;
        int *colour = &palette->classes[next].colour;
        if (*colour == UNCHOSEN) *colour = usual_index(palette->classes[next].key);
        *colour = free_colour(*colour, clearances);
        take(*colour, clearances);
    }
}

media_colour media_palette_colour(const media_palette *palette, int64_t key) {
    size_t at = find(palette, key);
    return at < palette->count ? colours[palette->classes[at].colour] : media_usual_colour(key);
}

/* By Rec. 601's luma. */
media_colour media_ink_on(media_colour paper) {
    const float middle_grey = 125;
    const uint8_t *rgb = paper.channels;
    float luma = 0.299f * (float)rgb[0] + 0.587f * (float)rgb[1] + 0.114f * (float)rgb[2];
    return luma > middle_grey ? MEDIA_BLACK : MEDIA_WHITE;
}

bool media_colour_parse(const char *text, media_colour *colour) {
    /* Green and blue are those of a chroma key. */
    static const char *const named[][2] = {
        {"white", "#ffffff"}, {"black", "#000000"}, {"grey", "#808080"}, {"gray", "#808080"},
        {"red", "#ff0000"},   {"green", "#00b140"}, {"blue", "#0047bb"}};
    enum { DIGITS = 6 };
    for (size_t i = 0; i < BESRA_COUNT(named); i++)
        if (strcasecmp(text, named[i][0]) == 0) text = named[i][1];
    if (*text != '#' || strspn(text + 1, "0123456789abcdefABCDEF") != DIGITS || text[1 + DIGITS])
        return false;
    unsigned long value = strtoul(text + 1, NULL, 16);
    *colour = (media_colour){{(uint8_t)(value >> 16), (uint8_t)(value >> 8), (uint8_t)value}};
    return true;
}
