/* The published models that have a name of their own. */
#ifndef HUB_MODELS_H
#define HUB_MODELS_H

#include <besra/kit/hub.h>

typedef struct {
    const char *name;   /* In the model's folder. */
    const char *url;    /* NULL for the file of that name in the model's repository. */
    const char *sha256; /* NULL if none is known. */
} hub_file;

typedef struct {
    besra_hub_model about;
    const char *repository, *commit; /* On Hugging Face, or NULL. */
    hub_file files[4];               /* The one to load comes first. Ends with a NULL name. */
} hub_model;

const hub_model *hub_model_named(const char *name); /* NULL if there is none. */

#endif
