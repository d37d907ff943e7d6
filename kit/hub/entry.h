/* A model's name, and its place in the cache. The format's version is the top folder's name:
 *
 *     v1/models/NAME/FILE             a model without a repository
 *     v1/hf/OWNER/REPO/COMMIT/FILE    a repository's files
 *     v1/hf/OWNER/REPO/HASH.ready     a link to the file that a name stands for
 *     tuning/                         the engine's, with a version of its own
 *
 * The link is made last, so a model that has one is complete. */
#ifndef HUB_ENTRY_H
#define HUB_ENTRY_H

#include "hub/models.h"
#include "hub/text.h"

enum { HUB_MAX_NAME = 256 };

typedef struct {
    const char *name;
    const hub_model *known; /* NULL for an hf: name. */
    hub_text repository;    /* OWNER/REPO, or empty. */
    hub_text revision;      /* As in an address; empty for the default branch. */
    const char *file;       /* What an hf: name chooses; it may be empty. */
    hub_text folder, link;
} hub_entry;

/* Whether it is a listed name, or begins with "hf:". */
bool hub_is_name(const char *name);
/* The name must outlive the entry. */
besra_status hub_locate(const char *name, hub_entry *entry, besra_error *error);
besra_status hub_cache_folder(const char *part, hub_text *folder, besra_error *error);
/* Whether a path stays inside the folder that it is joined to. */
bool hub_is_plain_path(const char *path);
/* Fails with errno's message. */
besra_status hub_cannot_store(const char *path, besra_error *error);

#endif
