/* The paths of the files that are saved for each source. No two sources get the same, and none
 * gets an input's. */
#ifndef KIT_FORMATS_NAMES_H
#define KIT_FORMATS_NAMES_H

#include <besra/kit/pipeline.h>

#include "base/files.h"

typedef enum {
    KIT_SAVED_DRAWING,
    KIT_SAVED_LABELS,
    KIT_SAVED_CROPS,
    KIT_SAVED_MAPS,
    KIT_SAVED_KINDS
} kit_saved_kind;

/* Fill in the first six, and leave the rest zero. */
typedef struct {
    besra_files *files;
    besra_sources *sources;         /* Or NULL. */
    char *folders[KIT_SAVED_KINDS]; /* Their real paths; NULL for what is not saved. */
    const char *results;            /* The real path of the results file, or NULL. */
    const char *map_extension;
    bool cuts_out; /* A picture is drawn as a transparent PNG. */
    void *claims;  /* A tsearch tree. */
    bool has_reserved;
} kit_names;

/* A video's labels and maps are a folder of files named for the frames. For crops it is the start
 * of a path below each class's folder. */
typedef struct {
    char *paths[KIT_SAVED_KINDS];
    bool is_renamed[KIT_SAVED_KINDS];
} kit_saved_paths;

/* `name` is as in besra_item. Free the paths whether it fails or not. */
besra_status kit_names_claim(kit_names *names, const char *name, bool is_video,
                             kit_saved_paths *saved, besra_error *error);
void kit_saved_paths_free(kit_saved_paths *saved);
/* With a list on a pipe, any picture or video that exists may yet turn out to be an input. */
besra_status kit_names_may_be_input(kit_names *names, const char *path, bool *out,
                                    besra_error *error);
/* Forgets all claims, and frees them. */
void kit_names_reset(kit_names *names);

/* In any case. The choices are written as in ".jpg.png". */
bool kit_has_extension(const char *path, const char *choices);

#endif
