#include "formats/labels/label_files.h"

#include <fts.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>

#include "base/array.h"
#include "base/file.h"
#include "base/observer.h"
#include "formats/labels/readers.h"

#define PICTURE_FOLDER "images/"

/* Windows may have left an extension in capitals. */
static const char *const extensions[][2] = {[KIT_YOLO_LABELS] = {".txt", ".TXT"},
                                            [KIT_VOC_LABELS] = {".xml", ".XML"},
                                            [KIT_LABEL_MAPS] = {".png", ".PNG"}};

typedef struct {
    char text[2 * PATH_MAX];
} path_text;

static void write_mirrored(const char *path, const char *mirror, path_text *out) {
    const char *last = NULL;
    for (const char *at = path; (at = strstr(at, PICTURE_FOLDER)); at++)
        if (at == path || at[-1] == '/') last = at;
    if (last)
        snprintf(out->text, sizeof out->text, "%.*s%s/%s", (int)(last - path), path, mirror,
                 last + strlen(PICTURE_FOLDER));
    else
        snprintf(out->text, sizeof out->text, "%s", path);
}

/* A PNG picture is never its own label map. */
static bool exists_with_extension(const kit_dataset_image *image, kit_label_format format,
                                  path_text *path) {
    size_t stem = besra_path_stem_length(path->text);
    for (size_t i = 0; i < 2; i++) {
        snprintf(path->text + stem, sizeof path->text - stem, "%s", extensions[format][i]);
        if (besra_file_exists(path->text) && !kit_is_same_file(path->text, image->path))
            return true;
    }
    return false;
}

/* In a folder, it is in the same subfolder as the picture, or else at the top. */
static bool find_label_file(const kit_dataset_image *image, kit_label_place place,
                            path_text *path) {
    if (!place.folder) {
        write_mirrored(image->path, place.mirror, path);
        return exists_with_extension(image, place.format, path);
    }
    snprintf(path->text, sizeof path->text, "%s/%s", place.folder, image->file);
    if (exists_with_extension(image, place.format, path)) return true;
    snprintf(path->text, sizeof path->text, "%s/%s", place.folder, besra_path_name(image->file));
    return exists_with_extension(image, place.format, path);
}

bool kit_has_label_files(const kit_dataset *d, kit_label_place place) {
    path_text path;
    for (size_t i = 0; i < d->image_count; i++)
        if (find_label_file(&d->images[i], place, &path)) return true;
    return false;
}

static int by_path(const void *left, const void *right) { return strcmp(left, right); }

static besra_status take_label_file(kit_dataset *d, kit_dataset_image *image, const char *path,
                                    besra_error *error) {
    BESRA_TRY(kit_dataset_add_file(d, path, error));
    image->label_path = d->files[d->file_count - 1];
    const char *const *entry = tsearch(image->label_path, &d->label_paths, by_path);
    if (!entry) return BESRA_OUT_OF_MEMORY(error);
    if (*entry == image->label_path) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s: is ambiguous, since %s and another image both have its name", path,
                      image->path);
}

besra_status kit_pair_label_files(kit_dataset *d, kit_label_place place,
                                  const besra_observer *observer, besra_error *error) {
    d->format = place.format;
    if (!d->image_count)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: the folder or list of its pictures has none", d->path);
    size_t unlabelled = 0;
    for (kit_dataset_image *image = d->images; image < d->images + d->image_count; image++) {
        BESRA_TRY(kit_check_cancelled(observer, error));
        path_text path;
        if (find_label_file(image, place, &path))
            BESRA_TRY(take_label_file(d, image, path.text, error));
        else
            unlabelled++;
    }
    if (unlabelled == d->image_count)
        return BESRA_FAIL(
            error, BESRA_ERR_MALFORMED,
            "%s: has labels for none of the %zu images; expected NAME%s for each NAME.jpg%s%s",
            d->path, d->image_count, extensions[place.format][0],
            place.folder ? "" : " of the images folder, in a folder called ",
            place.folder ? "" : place.mirror);
    if (unlabelled)
        kit_notice(observer, "%zu of %zu images have no label file, and %s", unlabelled,
                   d->image_count,
                   place.format == KIT_LABEL_MAPS ? "are left out" : "count as showing nothing");
    return BESRA_OK;
}

/* Lists and notes lie among YOLO labels too. */
static bool is_orphan(const kit_dataset *d, const char *path) {
    if (!besra_path_has_extension(path, extensions[d->format][0])) return false;
    if (tfind(path, &d->label_paths, by_path)) return false;
    return d->format != KIT_YOLO_LABELS || kit_holds_yolo_labels(path);
}

besra_status kit_count_orphans(kit_dataset *d, kit_label_place place, const char *pictures,
                               besra_error *error) {
    path_text folder, mirrored;
    snprintf(folder.text, sizeof folder.text, "%s/", place.folder ? place.folder : pictures);
    if (place.folder)
        mirrored = folder;
    else
        write_mirrored(folder.text, place.mirror, &mirrored);
    FTS *walk = fts_open((char *[]){mirrored.text, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!walk) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = BESRA_OK;
    for (FTSENT *entry; status == BESRA_OK && (entry = fts_read(walk));) {
        bool is_hidden = entry->fts_level > 0 && entry->fts_name[0] == '.';
        if (is_hidden) fts_set(walk, entry, FTS_SKIP);
        if (is_hidden || entry->fts_info != FTS_F || !is_orphan(d, entry->fts_path)) continue;
        status = kit_dataset_add_file(d, entry->fts_path, error);
        if (status == BESRA_OK && d->orphan_count++ == 0)
            d->first_orphan = d->files[d->file_count - 1];
    }
    fts_close(walk);
    return status;
}
