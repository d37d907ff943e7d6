/* A PNG whose pixels are class ids, in grey or as indices of a palette. */
#ifndef MEDIA_PICTURES_LABEL_MAP_H
#define MEDIA_PICTURES_LABEL_MAP_H

#include "base/error.h"

typedef struct {
    uint8_t *values; /* Release them with free(). */
    uint32_t width, height;
} media_label_map;

/* Messages begin with the path. After a failure there is nothing to free. */
#ifdef MEDIA_HAS_PNG
besra_status media_read_label_map(const char *path, media_label_map *map, besra_error *error);
#else
static inline besra_status media_read_label_map(const char *path, media_label_map *map,
                                                besra_error *error) {
    *map = (media_label_map){0};
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "%s: this build cannot read PNG; install libpng-dev, and build again", path);
}
#endif

#endif
