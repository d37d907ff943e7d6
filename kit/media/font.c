#include "media/font.h"

#include <stdlib.h>

#include "media/codec.h"

#ifdef MEDIA_HAS_FONTS

#include <fontconfig/fontconfig.h>
#include <ft2build.h>
#include FT_FREETYPE_H

struct media_font {
    FcConfig *config;
    FcFontSet *choices; /* The best first. */
    FT_Library library;
    FT_Face *faces; /* Opened when first needed. */
};

media_font *media_font_open(besra_error *error) {
    media_font *font = calloc(1, sizeof *font);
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
        return font;
    media_font_close(font);
    media_fail(error, "no font was found; install one, such as fonts-dejavu-core");
    return NULL;
}

void media_font_close(media_font *font) {
    if (!font) return;
    if (font->library) FT_Done_FreeType(font->library);
    if (font->choices) FcFontSetDestroy(font->choices);
    if (font->config) FcConfigDestroy(font->config);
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

bool media_font_glyph(media_font *font, uint32_t character, int pixel_size, media_glyph *glyph) {
    for (int choice = 0; choice < font->choices->nfont; choice++) {
        FT_Face face = face_with(font, choice, character);
        if (!face || FT_Set_Pixel_Sizes(face, 0, (FT_UInt)pixel_size) != 0 ||
            FT_Load_Char(face, character, FT_LOAD_RENDER | FT_LOAD_NO_BITMAP) != 0)
            continue;
        FT_GlyphSlot slot = face->glyph;
        *glyph = (media_glyph){slot->bitmap.buffer,        (int)slot->bitmap.width,
                               (int)slot->bitmap.rows,     slot->bitmap.pitch,
                               slot->bitmap_left,          slot->bitmap_top,
                               (int)(slot->advance.x / 64)};
        return true;
    }
    return false;
}

#else

media_font *media_font_open(besra_error *error) {
    media_fail(error, "this build has no font support; install libfreetype-dev and "
                      "libfontconfig-dev, and build again");
    return NULL;
}

void media_font_close(media_font *font) { (void)font; }

bool media_font_glyph(media_font *font, uint32_t character, int pixel_size, media_glyph *glyph) {
    (void)font, (void)character, (void)pixel_size, (void)glyph;
    return false;
}

#endif
