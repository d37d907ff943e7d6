#include "eval/splits.h"

#include <stdlib.h>

#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"

/* A part of an image's file name, which the images are sorted by. */
typedef struct {
    const char *text;
    size_t length;
    kit_dataset_image *image;
} image_key;

static int by_key(const void *left, const void *right) {
    const image_key *a = left, *b = right;
    int order = memcmp(a->text, b->text, BESRA_MIN(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

/* NULL if memory ran out. */
static image_key *sort_images(kit_dataset *d, size_t (*length_of)(const char *file)) {
    image_key *keys = BESRA_NEW(&d->strings, image_key, d->image_count);
    if (!keys) return NULL;
    for (size_t i = 0; i < d->image_count; i++)
        keys[i] = (image_key){d->images[i].file, length_of(d->images[i].file), &d->images[i]};
    qsort(keys, d->image_count, sizeof *keys, by_key);
    return keys;
}

static size_t folder_length(const char *file) { return strcspn(file, "/"); }

besra_status kit_label_by_folders(kit_dataset *d, besra_error *error) {
    d->format = KIT_CLASS_FOLDERS;
    d->lacks_category_ids = true;
    BESRA_TRY(kit_dataset_index(d, error));
    const image_key *keys = sort_images(d, folder_length);
    if (!keys) return BESRA_OUT_OF_MEMORY(error);
    for (const image_key *key = keys; key < keys + d->image_count; key++) {
        if (!key->text[key->length])
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s: is in no class's folder; expected %s/CLASS/%s", key->image->path,
                              d->path, key->text);
        if (key == keys || by_key(key - 1, key) != 0) {
            const char *name = besra_region_copy(&d->strings, key->text, key->length);
            if (!name) return BESRA_OUT_OF_MEMORY(error);
            BESRA_TRY(kit_dataset_add_category(d, name, error));
        }
        key->image->category = (int32_t)d->category_count - 1;
    }
    if (d->image_count) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s: has no pictures; expected a folder of them for each class", d->path);
}

besra_status kit_keep_listed(kit_dataset *d, const char *list, size_t *missing,
                             const besra_observer *observer, besra_error *error) {
    char *text;
    BESRA_TRY(besra_text_read(&d->strings, list, &text, error));
    BESRA_TRY(kit_dataset_add_file(d, list, error));
    const image_key *keys = sort_images(d, besra_path_stem_length);
    bool *is_listed = BESRA_NEW(&d->strings, bool, d->image_count);
    if (!keys || !is_listed) return BESRA_OUT_OF_MEMORY(error);
    const char *example = NULL;
    for (char *line; (line = besra_text_next_line(&text));) {
        const char *stem = besra_text_trim(line);
        if (!*stem) continue;
        image_key wanted = {.text = stem, .length = strlen(stem)};
        const image_key *found = bsearch(&wanted, keys, d->image_count, sizeof *keys, by_key);
        if (found)
            is_listed[found->image - d->images] = true;
        else if ((*missing)++ == 0)
            example = stem;
    }
    size_t kept = 0;
    for (size_t i = 0; i < d->image_count; i++)
        if (is_listed[i]) d->images[kept++] = d->images[i];
    d->image_count = kept;
    if (example)
        kit_notice(observer, "%s lists %zu images that have no picture, such as %s", list, *missing,
                   example);
    return BESRA_OK;
}
