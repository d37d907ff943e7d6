#include "formats/datasets/earlier.h"

#include <besra/kit/pipeline.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/portable.h"
#include "media/pictures/containers.h"

static int compare_stems(const char *a, const char *b) {
    size_t a_length = besra_path_stem_length(a), b_length = besra_path_stem_length(b);
    int order = memcmp(a, b, BESRA_MIN(a_length, b_length));
    return order ? order : (a_length > b_length) - (a_length < b_length);
}

static int is_picture(const struct dirent *entry) { return besra_is_picture_name(entry->d_name); }

static int by_stem(const struct dirent **a, const struct dirent **b) {
    return compare_stems((*a)->d_name, (*b)->d_name);
}

static int name_against_entry(const void *name, const void *entry) {
    return compare_stems(name, (*(struct dirent *const *)entry)->d_name);
}

void kit_earlier_pictures_list(kit_earlier_pictures *pictures, const char *folder) {
    pictures->count = scandir(folder, &pictures->entries, is_picture, by_stem);
}

const char *kit_earlier_namesake(const kit_earlier_pictures *pictures, const char *file_name) {
    if (pictures->count <= 0) return NULL;
    struct dirent *const *found = bsearch(file_name, pictures->entries, (size_t)pictures->count,
                                          sizeof(struct dirent *), name_against_entry);
    return found ? (*found)->d_name : NULL;
}

void kit_earlier_pictures_free(kit_earlier_pictures *pictures) {
    for (int i = 0; i < pictures->count; i++) free(pictures->entries[i]);
    free(pictures->entries);
}

besra_status kit_check_same_picture(const char *path, const kit_picture_file *file,
                                    const char *source, besra_error *error) {
    if (!besra_file_exists(path)) return BESRA_OK;
    uint8_t *data = NULL;
    size_t size = 0;
    besra_status status = media_picture_read_bytes(path, &data, &size, error);
    bool is_same = status == BESRA_OK && size == file->size && memcmp(data, file->data, size) == 0;
    free(data);
    if (is_same || status == BESRA_ERR_MEMORY) return status;
    return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                      "%s: holds another picture, so %s is not added; give it another name or "
                      "another dataset, or replace the earlier one with `overwrite`",
                      path, source);
}

besra_status kit_check_outside_subfolders(const char *folder, const char *source,
                                          besra_error *error) {
    char parent[PATH_MAX];
    char outer[PATH_MAX];
    char inner[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", source);
    if (!realpath(folder, outer) || !realpath(dirname(parent), inner)) return BESRA_OK;
    size_t length = strlen(outer);
    if (strncmp(inner, outer, length) != 0 || inner[length] != '/') return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                      "%s: is in a subfolder of %s, and only the pictures in that folder itself "
                      "are labelled in place; choose another folder for the dataset",
                      source, folder);
}
