#include "formats/names.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/fingerprint.h"

/* A path is known by its fingerprint, which takes less memory. */
typedef struct {
    besra_fingerprint path;
    /* The last copy of it that was given out or tried. 0 if it is only reserved. */
    size_t copies;
} claim;

/* FOLDER/STEM[-COPY]ENDING */
typedef struct {
    const char *folder, *stem, *ending;
    int stem_length;
} path_pattern;

bool kit_has_extension(const char *path, const char *choices) {
    const char *extension = path + besra_path_stem_length(path);
    while (*choices) {
        size_t length = 1 + strcspn(choices + 1, ".");
        if (strlen(extension) == length && strncasecmp(extension, choices, length) == 0)
            return true;
        choices += length;
    }
    return false;
}

static path_pattern pattern_of(const kit_names *names, kit_saved_kind kind, const char *name,
                               bool is_video) {
    size_t length = is_video ? strlen(name) : besra_path_stem_length(name);
    const char *ending = "";
    if (kind == KIT_SAVED_LABELS) ending = is_video ? ".frames" : ".txt";
    if (kind == KIT_SAVED_MAPS) ending = is_video ? ".frames" : names->map_extension;
    if (kind == KIT_SAVED_DRAWING && names->cuts_out && !is_video) {
        ending = ".png";
    } else if (kind == KIT_SAVED_DRAWING) {
        bool keeps_extension = kit_has_extension(name, is_video ? ".mp4" : ".png.jpg.jpeg");
        length = keeps_extension ? besra_path_stem_length(name) : strlen(name);
        ending = is_video ? ".mp4" : ".jpg";
        if (keeps_extension) ending = name + length;
    }
    return (path_pattern){.folder = kind == KIT_SAVED_CROPS ? "" : names->folders[kind],
                          .stem = name,
                          .stem_length = (int)length,
                          .ending = ending};
}

static besra_status make_path(path_pattern pattern, size_t copy, char **path, besra_error *error) {
    char suffix[24] = "";
    if (copy > 1) snprintf(suffix, sizeof suffix, "-%zu", copy);
    free(*path);
    if (asprintf(path, "%s%s%.*s%s%s", pattern.folder, *pattern.folder ? "/" : "",
                 pattern.stem_length, pattern.stem, suffix, pattern.ending) >= 0)
        return BESRA_OK;
    *path = NULL;
    return BESRA_OUT_OF_MEMORY(error);
}

static int compare_claims(const void *a, const void *b) {
    return memcmp(a, b, sizeof(besra_fingerprint));
}

/* Finds a path's claim, or reserves it. */
static besra_status find_claim(kit_names *names, const char *path, claim **out, bool *is_new,
                               besra_error *error) {
    claim *fresh = calloc(1, sizeof *fresh);
    if (!fresh) return BESRA_OUT_OF_MEMORY(error);
    fresh->path = besra_fingerprint_text(path);
    claim **node = tsearch(fresh, &names->claims, compare_claims);
    *is_new = node && *node == fresh;
    if (!*is_new) free(fresh);
    if (!node) return BESRA_OUT_OF_MEMORY(error);
    *out = *node;
    return BESRA_OK;
}

static besra_status reserve(kit_names *names, const besra_source *source, besra_error *error) {
    besra_status status = BESRA_OK;
    char *path = NULL;
    for (int kind = 0; status == BESRA_OK && kind < KIT_SAVED_KINDS; kind++) {
        if (!names->folders[kind]) continue;
        claim *reserved;
        bool is_new;
        bool is_video = source->kind == BESRA_SOURCE_VIDEO;
        status = make_path(pattern_of(names, kind, source->name, is_video), 1, &path, error);
        if (status == BESRA_OK) status = find_claim(names, path, &reserved, &is_new, error);
    }
    free(path);
    return status;
}

/* Tools pair labels with pictures by name, so a-2.txt must never go to a second a.jpg while there
 * is an a-2.jpg to come. */
static besra_status reserve_own_names(kit_names *names, besra_error *error) {
    if (names->has_reserved || !names->sources) return BESRA_OK;
    names->has_reserved = true;
    besra_sources_info info;
    besra_sources_get_info(names->sources, &info, sizeof info);
    for (size_t i = 0; i < info.count; i++) {
        besra_source source;
        BESRA_TRY(besra_sources_get(names->sources, i, &source, sizeof source, error));
        if (*source.name) BESRA_TRY(reserve(names, &source, error));
    }
    return BESRA_OK;
}

besra_status kit_names_may_be_input(kit_names *names, const char *path, bool *out,
                                    besra_error *error) {
    besra_sources_info info = {0};
    if (names->sources) besra_sources_get_info(names->sources, &info, sizeof info);
    if (!info.pipes || !kit_has_extension(path, ".jpg.jpeg.png.mp4"))
        return besra_files_is_protected(names->files, path, out, error);
    *out = besra_file_exists(path);
    return BESRA_OK;
}

static besra_status is_usable(kit_names *names, kit_saved_kind kind, const char *path, bool *out,
                              besra_error *error) {
    bool is_taken = names->results && strcmp(path, names->results) == 0;
    if (!is_taken && kind != KIT_SAVED_CROPS)
        BESRA_TRY(kit_names_may_be_input(names, path, &is_taken, error));
    *out = !is_taken;
    return BESRA_OK;
}

/* The first claim counts the copies, so the thousandth 1.jpg need not try a thousand names. */
static besra_status claim_path(kit_names *names, kit_saved_kind kind, path_pattern pattern,
                               kit_saved_paths *saved, besra_error *error) {
    char **path = &saved->paths[kind];
    claim *first, *copy;
    bool is_new, is_found = false;
    BESRA_TRY(make_path(pattern, 1, path, error));
    BESRA_TRY(find_claim(names, *path, &first, &is_new, error));
    if (++first->copies == 1) BESRA_TRY(is_usable(names, kind, *path, &is_found, error));
    if (is_found) return BESRA_OK;
    saved->is_renamed[kind] = true;
    BESRA_TRY(reserve_own_names(names, error));
    if (first->copies == 1) first->copies++;
    for (;; first->copies++) {
        BESRA_TRY(make_path(pattern, first->copies, path, error));
        BESRA_TRY(find_claim(names, *path, &copy, &is_new, error));
        if (!is_new) continue;
        copy->copies = 1;
        BESRA_TRY(is_usable(names, kind, *path, &is_found, error));
        if (is_found) return BESRA_OK;
    }
}

besra_status kit_names_claim(kit_names *names, const char *name, bool is_video,
                             kit_saved_paths *saved, besra_error *error) {
    *saved = (kit_saved_paths){0};
    /* The name may be the sources' own text, which changes when they are looked through. */
    char *copy = strdup(name);
    besra_status status = copy ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
    for (int kind = 0; status == BESRA_OK && kind < KIT_SAVED_KINDS; kind++)
        if (names->folders[kind])
            status = claim_path(names, kind, pattern_of(names, kind, copy, is_video), saved, error);
    free(copy);
    return status;
}

void kit_saved_paths_free(kit_saved_paths *saved) {
    for (int kind = 0; kind < KIT_SAVED_KINDS; kind++) free(saved->paths[kind]);
}

void kit_names_reset(kit_names *names) {
    tdestroy(names->claims, free);
    names->claims = NULL;
    names->has_reserved = false;
}
