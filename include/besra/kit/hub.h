/* Models by name, downloaded on first use into the user's cache. docs/downloads.md has the names
 * and the environment variables. Threads and processes may ask for the same model at once.
 *
 * Release each path that is returned with free(). On failure it is NULL. */
#ifndef BESRA_KIT_HUB_H
#define BESRA_KIT_HUB_H

#include <besra/kit/job.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Its strings are static. */
typedef struct {
    const char *name, *licence;
    const char *accuracy; /* As published, on COCO: "42.0 AP". */
    uint32_t megabytes;
    uint32_t is_tested; /* The project has run this very download. */
} besra_hub_model;

BESRA_API size_t besra_hub_model_count(void);
BESRA_API besra_status besra_hub_get_model(size_t index, besra_hub_model *model, size_t size,
                                           besra_error *error);
/* The name to use when the user gives none. */
BESRA_API const char *besra_hub_default_model(void);

/* The path for besra_model_load. `name` is a path, a listed name, or
 * hf:OWNER/REPO[@REVISION][/FILE]; NULL is the default model. A local file wins over a name, and a
 * model in the cache needs no network. Progress counts the bytes of the file that its stage names.
 */
BESRA_API besra_status besra_hub_resolve(const char *name, const besra_observer *observer,
                                         char **path, besra_error *error);
/* The same, but never a local file. */
BESRA_API besra_status besra_hub_download(const char *name, const besra_observer *observer,
                                          char **path, besra_error *error);
BESRA_API int besra_hub_is_cached(const char *name);

/* The cache's folder for besra_engine_options.tuning_folder. It is made if need be. */
BESRA_API besra_status besra_hub_tuning_folder(char **path, besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
