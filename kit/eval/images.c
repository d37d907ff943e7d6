#include "eval/images.h"

#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "base/observer.h"

static size_t count_sources(const besra_sources *sources) {
    besra_sources_info info;
    besra_sources_get_info(sources, &info, sizeof info);
    return info.count;
}

/* A source that failed has no name of its own. */
static const char *name_in(const char *folder, const besra_source *source) {
    if (source->kind != BESRA_SOURCE_FAILED) return source->name;
    size_t length = strlen(folder);
    if (strncmp(source->path, folder, length) != 0 || source->path[length] != '/')
        return besra_path_name(source->path);
    return source->path + length + strspn(source->path + length, "/");
}

besra_status kit_adopt_pictures(kit_dataset *d, besra_sources *pictures, const char *folder,
                                besra_error *error) {
    size_t count = count_sources(pictures);
    for (size_t i = 0; i < count; i++) {
        besra_source source;
        BESRA_TRY(besra_sources_get(pictures, i, &source, sizeof source, error));
        /* A picture that is missing fails again when it is read, and is then left out. */
        bool has_failed = source.kind == BESRA_SOURCE_FAILED;
        if (has_failed && !besra_is_picture_name(source.path))
            return BESRA_FAIL(error, BESRA_ERR_IO, "%s: %s", source.path, source.failure);
        if (!has_failed && source.kind != BESRA_SOURCE_PICTURE) continue;
        kit_dataset_image image = {.id.number = (int64_t)d->image_count,
                                   .path = besra_region_format(&d->strings, "%s", source.path)};
        image.file =
            folder ? besra_region_format(&d->strings, "%s", name_in(folder, &source)) : image.path;
        if (!image.file || !image.path) return BESRA_OUT_OF_MEMORY(error);
        BESRA_TRY(KIT_APPEND(d->images, d->image_count, image, error));
    }
    return BESRA_OK;
}

typedef enum { NOT_FOUND, FOUND_BY_PATH, FOUND_BY_NAME, AMBIGUOUS } search_state;

besra_status kit_locate_images(kit_dataset *d, const char *folder, besra_sources *pictures,
                               const besra_observer *observer, besra_error *error) {
    search_state *states = BESRA_NEW(&d->strings, search_state, d->image_count);
    if (!states) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < d->image_count; i++) {
        const char *path = besra_region_format(&d->strings, "%s/%s", folder, d->images[i].file);
        if (!path) return BESRA_OUT_OF_MEMORY(error);
        if (!besra_file_exists(path)) continue;
        d->images[i].path = path;
        states[i] = FOUND_BY_PATH;
    }
    /* file_name often holds the folders of the machine on which the labels were made. */
    size_t count = count_sources(pictures);
    for (size_t i = 0; i < count; i++) {
        besra_source source;
        BESRA_TRY(besra_sources_get(pictures, i, &source, sizeof source, error));
        if (source.kind != BESRA_SOURCE_PICTURE) continue;
        kit_dataset_image *image = kit_dataset_find_file(d, source.path);
        if (!image) continue;
        search_state *state = &states[image - d->images];
        if (*state == FOUND_BY_NAME) {
            kit_notice(observer, "%s is ambiguous: it could be %s or %s", image->file, image->path,
                       source.path);
            image->path = NULL;
            *state = AMBIGUOUS;
        } else if (*state == NOT_FOUND) {
            image->path = besra_region_format(&d->strings, "%s", source.path);
            if (!image->path) return BESRA_OUT_OF_MEMORY(error);
            *state = FOUND_BY_NAME;
        }
    }
    return BESRA_OK;
}
