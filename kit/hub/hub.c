#include "hub/hub.h"

#include <besra/kit/hub.h>
#include <stdlib.h>

#include "base/observer.h"
#include "base/sized.h"

size_t besra_hub_model_count(void) {
    size_t count = 0;
    while (hub_models[count].name) count++;
    return count;
}

besra_status besra_hub_get_model(size_t index, besra_hub_model *model, size_t size,
                                 besra_error *error) {
    BESRA_REQUIRE(error, index < besra_hub_model_count(), "there is no model %zu", index);
    const hub_model *known = &hub_models[index];
    besra_hub_model ours = {known->name, known->licence, known->accuracy, known->megabytes,
                            known->is_tested};
    besra_sized_write(model, size, &ours, sizeof ours);
    return BESRA_OK;
}

const char *besra_hub_default_model(void) { return HUB_DEFAULT_MODEL; }

static bool progress(void *observer, const char *file, uint64_t done, uint64_t total) {
    kit_progress(observer, file, done, total);
    return !kit_is_cancelled(observer);
}

static void notice(void *observer, const char *message) { kit_notice(observer, "%s", message); }

static besra_status status_of(const char *path, const besra_observer *observer,
                              besra_error *error) {
    if (path) return BESRA_OK;
    BESRA_TRY(kit_check_cancelled(observer, error));
    return BESRA_ERR_IO;
}

besra_status besra_hub_resolve(const char *name, const besra_observer *observer, char **path,
                               besra_error *error) {
    *path = hub_find_model(name ? name : HUB_DEFAULT_MODEL,
                           &(hub_listener){progress, notice, (void *)observer},
                           error ? error : &(besra_error){""});
    return status_of(*path, observer, error);
}

besra_status besra_hub_download(const char *name, const besra_observer *observer, char **path,
                                besra_error *error) {
    *path = hub_fetch(name ? name : HUB_DEFAULT_MODEL,
                      &(hub_listener){progress, notice, (void *)observer},
                      error ? error : &(besra_error){""});
    return status_of(*path, observer, error);
}

int besra_hub_is_cached(const char *name) {
    char *path = hub_find_in_cache(name);
    int is_cached = path != NULL;
    free(path);
    return is_cached;
}

besra_status besra_hub_tuning_folder(char **path, besra_error *error) {
    *path = hub_tuning_folder(error ? error : &(besra_error){""});
    return status_of(*path, NULL, error);
}
