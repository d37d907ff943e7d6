/* Which files of a Hugging Face repository make up a model. */
#ifndef HUB_REPOSITORY_H
#define HUB_REPOSITORY_H

#include "hub/common.h"

enum { HUB_MAX_FILES = 16, HUB_MAX_NAME = 256 };

typedef struct {
    char commit[41];
    char names[HUB_MAX_FILES][HUB_MAX_NAME]; /* The one to load comes first. */
    size_t count;
} hub_selection;

/* Whether a path stays inside the folder that it is joined to. */
bool hub_is_plain_path(const char *path);
/* Asks the hub. With an empty `file`, it takes the repository's usual or only model. */
bool hub_select_files(const char *repository, const char *file, hub_selection *selection,
                      besra_error *error);
hub_text hub_file_url(const char *repository, const char *commit, const char *file);

#endif
