#include "media/drawing/font.h"

#include <stdlib.h>
#include <string.h>

#include "base/region.h"

#ifdef MEDIA_HAS_FONTS

#include <fontconfig/fontconfig.h>
#include <ft2build.h>
#include FT_FREETYPE_H

enum { ASCII = 128 };

struct media_font {
    FcConfig *config;
    FcFontSet *choices; /* The best first. */
    FT_Library library;
    FT_Face *faces; /* Opened when first needed. */
    /* Rendering is slow, so ASCII is kept at the latest size. An advance of 0 is not yet known. */
    int cached_size;
    media_glyph cached[ASCII];
    besra_region cached_memory;
};

besra_status media_font_open(media_font **out, besra_error *error) {
    media_font *font = *out = calloc(1, sizeof *font);
    FcPattern *wanted = FcNameParse((const FcChar8 *)"sans-serif:bold:scalable=true");
    if (font && wanted && (font->config = FcInitLoadConfigAndFonts())) {
        FcResult result;
        FcConfigSubstitute(font->config, wanted, FcMatchPattern);
        FcDefaultSubstitute(wanted);
        font->choices = FcFontSort(font->config, wanted, FcTrue, NULL, &result);
    }
    if (wanted) FcPatternDestroy(wanted);
    if (font && font->choices && font->choices->nfont > 0 &&
        FT_Init_FreeType(&font->library) == 0 &&
        (font->faces = calloc((size_t)font->choices->nfont, sizeof(FT_Face))))
        return BESRA_OK;
    media_font_close(font);
    *out = NULL;
    return BESRA_FAIL(error, BESRA_ERR_IO,
                      "no font was found; install one, such as fonts-dejavu-core");
}

void media_font_close(media_font *font) {
    if (!font) return;
    if (font->library) FT_Done_FreeType(font->library);
    if (font->choices) FcFontSetDestroy(font->choices);
    if (font->config) FcConfigDestroy(font->config);
    besra_region_free(&font->cached_memory);
    free(font->faces);
    free(font);
}

static FT_Face face_with(media_font *font, int choice, uint32_t character) {
    FcPattern *pattern = font->choices->fonts[choice];
    FcCharSet *characters;
    FcChar8 *path;
    int index = 0;
    if (FcPatternGetCharSet(pattern, FC_CHARSET, 0, &characters) != FcResultMatch ||
        !FcCharSetHasChar(characters, character) ||
        FcPatternGetString(pattern, FC_FILE, 0, &path) != FcResultMatch)
        return NULL;
    FcPatternGetInteger(pattern, FC_INDEX, 0, &index);
    if (!font->faces[choice] &&
        FT_New_Face(font->library, (const char *)path, index, &font->faces[choice]) != 0)
        return NULL;
    return font->faces[choice];
}

static uint32_t take_character(const char **text) {
    enum { REPLACEMENT_CHARACTER = 0xfffd };
    FcChar32 character;
    int size = FcUtf8ToUcs4((const FcChar8 *)*text, &character, (int)strlen(*text));
    *text += size > 0 ? size : 1;
    return size > 0 ? character : REPLACEMENT_CHARACTER;
}

static bool render(media_font *font, uint32_t character, int pixel_size, media_glyph *glyph) {
    for (int choice = 0; choice < font->choices->nfont; choice++) {
        FT_Face face = face_with(font, choice, character);
        if (!face || FT_Set_Pixel_Sizes(face, 0, (FT_UInt)pixel_size) != 0 ||
            FT_Load_Char(face, character, FT_LOAD_RENDER | FT_LOAD_NO_BITMAP) != 0)
            continue;
        FT_GlyphSlot slot = face->glyph;
        *glyph = (media_glyph){.coverage = slot->bitmap.buffer,
                               .width = (int)slot->bitmap.width,
                               .height = (int)slot->bitmap.rows,
                               .stride = slot->bitmap.pitch,
                               .left = slot->bitmap_left,
                               .top = slot->bitmap_top,
                               .advance = (int)(slot->advance.x / 64)};
        return true;
    }
    return false;
}

bool media_font_next_glyph(media_font *font, const char **text, int pixel_size,
                           media_glyph *glyph) {
    uint32_t character = take_character(text);
    if (character >= ASCII) return render(font, character, pixel_size, glyph);
    if (font->cached_size != pixel_size) {
        font->cached_size = pixel_size;
        memset(font->cached, 0, sizeof font->cached);
        besra_region_free(&font->cached_memory);
    }
    *glyph = font->cached[character];
    if (glyph->advance) return true;
    if (!render(font, character, pixel_size, glyph)) return false;
    size_t size = (size_t)glyph->height * (size_t)glyph->stride;
    const uint8_t *copy =
        size ? besra_region_copy(&font->cached_memory, glyph->coverage, size) : NULL;
    if (size && !copy) return true;
    glyph->coverage = copy;
    font->cached[character] = *glyph;
    return true;
}

#else

besra_status media_font_open(media_font **out, besra_error *error) {
    *out = NULL;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "this build has no font support; install libfreetype-dev and "
                      "libfontconfig-dev, and build again");
}

void media_font_close(media_font *font) { (void)font; }

bool media_font_next_glyph(media_font *font, const char **text, int pixel_size,
                           media_glyph *glyph) {
    (void)font, (void)text, (void)pixel_size, (void)glyph;
    return false;
}

#endif
