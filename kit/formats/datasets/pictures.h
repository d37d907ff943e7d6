/* A dataset's pictures: their names, and their bytes. */
#ifndef KIT_FORMATS_DATASETS_PICTURES_H
#define KIT_FORMATS_DATASETS_PICTURES_H

#include <besra/kit/pipeline.h>
#include <limits.h>

#include "formats/names.h"

typedef struct {
    char text[NAME_MAX + 1];
} kit_file_name;

/* One visible name in valid UTF-8, with space for a suffix, whatever the text holds. */
besra_status kit_plain_file_name(const char *text, kit_file_name *name, besra_error *error);

/* Gives each picture and frame a stem of its own. Start from zeros. */
typedef struct {
    kit_names names;
    struct kit_open_video *videos; /* Live sources are open side by side. */
    size_t video_count;
} kit_stems;

/* For every item in turn. The stem is set for one with results. */
besra_status kit_stems_take(kit_stems *stems, const besra_item *item, kit_file_name *stem,
                            besra_error *error);
void kit_stems_free(kit_stems *stems);

typedef struct {
    void *data; /* Release it with free(). */
    size_t size;
    const char *extension;
    bool is_copy;
} kit_picture_file;

/* With `may_copy`, the source's own bytes, if every reader sees them as Besra does. Otherwise the
 * item's pixels: as JPEG for a frame and for a JPEG, and else as PNG. */
besra_status kit_picture_file_make(const besra_item *item, bool may_copy, bool needs_jpeg,
                                   kit_picture_file *file, besra_error *error);

#endif
