/* The files that are made for each source: its drawing, its labels, its crops and its maps. */
#ifndef KIT_FORMATS_SAVER_H
#define KIT_FORMATS_SAVER_H

#include <besra/kit/formats.h>
#include <besra/kit/picture.h>
#include <limits.h>

#include "formats/names.h"

enum { KIT_FRAME_PATH_MAX = PATH_MAX + 32 };

typedef struct kit_saved_source kit_saved_source;

/* Start from zeros, and free it whether opening fails or not. */
typedef struct {
    const besra_writer_options *options;
    kit_names names;
    char *results_path;
    kit_saved_source *open; /* Live sources are open side by side. */
    size_t open_count;
    uint64_t failures;                 /* Files that could not be saved. */
    char map_path[KIT_FRAME_PATH_MAX]; /* Of the latest item. */
} kit_saver;

/* Refuses if a file of the sources from `first_source` on may not be replaced. The sources before
 * it take their names, so that the later ones get those that they would in one run. */
besra_status kit_saver_open(kit_saver *saver, const besra_writer_options *options, besra_task task,
                            besra_files *files, besra_sources *sources, size_t first_source,
                            besra_error *error);
/* Call these in this order for every item. They fail only if the job cannot go on. `record` is
 * NULL for an item without results. The first sets its map_path. */
besra_status kit_save_map(kit_saver *saver, const besra_item *item, besra_record *record,
                          besra_error *error);
besra_status kit_save_before_drawing(kit_saver *saver, const besra_item *item,
                                     const besra_record *record, besra_error *error);
besra_status kit_save_after_drawing(kit_saver *saver, const besra_item *item, besra_error *error);
/* Whether the drawing is a cut-out, which is saved before drawing. */
static inline bool kit_saver_cuts_out(const kit_saver *saver, const besra_item *item) {
    return saver->names.cuts_out && !item->is_video;
}
/* Ends the videos that are still open. */
besra_status kit_saver_finish(kit_saver *saver, besra_error *error);
void kit_saver_free(kit_saver *saver);

static inline besra_picture kit_item_picture(const besra_item *item) {
    return (besra_picture){.pixels = item->pixels,
                           .buffer = item->pixels,
                           .width = item->width,
                           .height = item->height};
}

#endif
