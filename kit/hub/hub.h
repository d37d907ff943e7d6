/* Published models, downloaded on first use into the user's cache. Nothing here prints. Processes
 * and threads may fetch the same model at once. */
#ifndef HUB_HUB_H
#define HUB_HUB_H

#include <besra/besra.h>
#include <stdbool.h>

#define HUB_DEFAULT_MODEL "detr-resnet-50"

typedef struct {
    const char *name;   /* In the model's folder. */
    const char *url;    /* NULL for the file of that name in the model's repository. */
    const char *sha256; /* NULL if none is known. */
} hub_file;

typedef struct {
    const char *name, *licence, *accuracy;
    uint32_t megabytes;
    bool is_tested;                  /* The project has run this very download. */
    const char *repository, *commit; /* On Hugging Face, or NULL. */
    hub_file files[4];               /* The one to load comes first. Ends with a NULL name. */
} hub_model;

/* Ends with a NULL name. */
extern const hub_model hub_models[];

/* Whether it is a name in hub_models, or begins with "hf:". */
bool hub_is_name(const char *name);

/* Any callback may be NULL. */
typedef struct {
    /* Called as a file arrives; total is 0 if unknown. Return false to give up. */
    bool (*progress)(void *context, const char *file, uint64_t done, uint64_t total);
    void (*notice)(void *context, const char *message);
    void *context;
} hub_listener;

/* These return the path to pass to besra_model_load, which the caller frees, or NULL. The name is
 * one in hub_models, or hf:OWNER/REPO[/FILE]. A model in the cache needs no network. */
char *hub_fetch(const char *name, const hub_listener *listener, besra_error *error);
char *hub_find_in_cache(const char *name);
/* As hub_fetch, but the name may be a path too, and a file of that name wins. */
char *hub_find_model(const char *name, const hub_listener *listener, besra_error *error);
/* The cache's folder for besra_engine_options.tuning_folder. It may not exist yet. */
char *hub_tuning_folder(besra_error *error);

#endif
