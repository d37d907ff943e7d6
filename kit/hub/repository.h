/* Which files of a Hugging Face repository make up a model. */
#ifndef HUB_REPOSITORY_H
#define HUB_REPOSITORY_H

#include "hub/entry.h"

enum { HUB_MAX_FILES = 16 };

typedef struct {
    char commit[HUB_SHA1_DIGITS + 1];
    char names[HUB_MAX_FILES][HUB_MAX_NAME]; /* The one to load comes first. */
    size_t count;
} hub_selection;

hub_text hub_file_url(const char *repository, const char *commit, const char *file);
/* Asks the hub for the files of an hf: name. The selection starts from zeros. */
besra_status hub_select_files(const hub_entry *entry, const besra_observer *observer,
                              hub_selection *selection, besra_error *error);

#endif
