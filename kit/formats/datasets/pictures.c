#include "formats/datasets/pictures.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/array.h"
#include "base/portable.h"
#include "formats/saver.h"
#include "media/pictures/containers.h"

/* No picture's stem has this, so frames need not be remembered to keep their names apart. */
#define FRAME_MARK "~"

enum { MAX_NAME_BYTES = 200, MAX_STEM_BYTES = MAX_NAME_BYTES + 24 };

/* ---- Names ----------------------------------------------------------------------------------- */

struct kit_open_video {
    uint64_t tag;
    kit_file_name stem;
};

/* A long one loses its start, which is its outermost folder. */
besra_status kit_plain_file_name(const char *text, kit_file_name *name, besra_error *error) {
    char *valid = besra_escape(*text ? text : "_", BESRA_ESCAPE_LINE);
    if (!valid) return BESRA_OUT_OF_MEMORY(error);
    const char *start = valid + strlen(valid) - BESRA_MIN(strlen(valid), MAX_NAME_BYTES);
    while ((*start & 0xc0) == 0x80) start++;
    snprintf(name->text, sizeof name->text, "%s", start);
    free(valid);
    for (char *at = name->text; (at = strpbrk(at, "/\\" FRAME_MARK));) *at = '_';
    if (*name->text == '.' || *name->text == ' ') *name->text = '_';
    return BESRA_OK;
}

/* Many readers look in one folder only, so a source's folders become part of its name. */
static besra_status claim_stem(kit_stems *stems, const besra_item *item, kit_file_name *stem,
                               besra_error *error) {
    BESRA_TRY(kit_plain_file_name(item->name, stem, error));
    /* The claim for crops is a bare stem, without a folder or an extension. */
    stems->names.folders[KIT_SAVED_CROPS] = (char *)"";
    kit_saved_paths claimed;
    /* The dots of an address are no extension. */
    bool keeps_dots = item->is_live || strchr(stem->text + besra_path_stem_length(stem->text), '_');
    besra_status status = kit_names_claim(&stems->names, stem->text, keeps_dots, &claimed, error);
    if (status == BESRA_OK)
        snprintf(stem->text, sizeof stem->text, "%s", claimed.paths[KIT_SAVED_CROPS]);
    kit_saved_paths_free(&claimed);
    return status;
}

besra_status kit_stems_take(kit_stems *stems, const besra_item *item, kit_file_name *stem,
                            besra_error *error) {
    if (item->is_first && (*item->name || item->results))
        BESRA_TRY(claim_stem(stems, item, stem, error));
    if (item->is_first && item->is_video && item->results) {
        struct kit_open_video video = {.tag = item->tag, .stem = *stem};
        BESRA_TRY(KIT_APPEND(stems->videos, stems->video_count, video, error));
    }
    for (size_t i = 0; item->is_video && i < stems->video_count; i++) {
        if (stems->videos[i].tag != item->tag) continue;
        snprintf(stem->text, sizeof stem->text, "%.*s" FRAME_MARK "%06" PRIu64, MAX_STEM_BYTES,
                 stems->videos[i].stem.text, item->frame);
        if (item->is_last) stems->videos[i] = stems->videos[--stems->video_count];
        break;
    }
    return BESRA_OK;
}

void kit_stems_free(kit_stems *stems) {
    kit_names_reset(&stems->names);
    free(stems->videos);
}

/* ---- Bytes ----------------------------------------------------------------------------------- */

static const uint8_t *find(besra_bytes file, const char *text, size_t size) {
    return memmem(file.data, file.size, text, size);
}

/* Readers differ on whether they turn a picture as its EXIF data says. */
static bool is_upright_jpeg(besra_bytes file) {
    const uint8_t *exif = find(file, "Exif\0", sizeof "Exif\0");
    if (!exif) return true;
    int orientation;
    besra_bytes rest = {exif, file.size - (size_t)(exif - file.data)};
    return media_exif_orientation(rest, &orientation, NULL) == BESRA_OK &&
           orientation == MEDIA_UPRIGHT;
}

/* They also differ on transparency, and on 16 bits. */
static bool is_plain_png(besra_bytes file) {
    enum { BIT_DEPTH = 8, COLOUR_TYPE = 9, HAS_ALPHA = 4 };
    besra_bytes header = media_png_chunk(file, "IHDR");
    return header.size > COLOUR_TYPE && header.data[BIT_DEPTH] <= CHAR_BIT &&
           !(header.data[COLOUR_TYPE] & HAS_ALPHA) && !media_png_chunk(file, "tRNS").size &&
           !find(file, "eXIf", strlen("eXIf"));
}

besra_status kit_picture_file_make(const besra_item *item, bool may_copy, bool needs_jpeg,
                                   kit_picture_file *file, besra_error *error) {
    *file = (kit_picture_file){0};
    bool is_jpeg = needs_jpeg || item->is_video || kit_has_extension(item->name, ".jpg.jpeg.heic");
    /* Its content decides even if it is encoded again, so that it keeps its name. */
    if (!item->is_video && besra_file_exists(item->source)) {
        uint8_t *data = NULL;
        besra_status status = media_picture_read_bytes(item->source, &data, &file->size, error);
        file->data = data;
        BESRA_TRY(status);
        besra_bytes bytes = {data, file->size};
        bool has_jpeg = media_text_at(bytes, 0, "\xff\xd8");
        bool has_png = media_text_at(bytes, 0, "\x89PNG") && !needs_jpeg;
        if (has_jpeg || has_png) is_jpeg = has_jpeg;
        file->is_copy =
            may_copy && (has_jpeg ? is_upright_jpeg(bytes) : has_png && is_plain_png(bytes));
    }
    file->extension = is_jpeg ? ".jpg" : ".png";
    if (file->is_copy) return BESRA_OK;
    free(file->data);
    file->data = NULL;
    besra_picture picture = kit_item_picture(item);
    return besra_picture_encode(&picture, is_jpeg ? BESRA_ENCODING_JPEG : BESRA_ENCODING_PNG,
                                &file->data, &file->size, error);
}
