/* What a user's word for a model stands for: a local file, one in the cache, or one to download. */
#include <sys/stat.h>

#include "base/folders.h"
#include "hub/fetch.h"

static besra_status copy_path(const char *text, char **path, besra_error *error) {
    *path = strdup(text);
    return *path ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status advise_local_file(const hub_entry *entry, const besra_error *why,
                                      besra_error *error) {
    const hub_model *known = entry->known;
    hub_text source = known && !known->repository
                          ? hub_format("%s and %s", known->files[0].url, known->files[1].url)
                          : hub_format("https://huggingface.co/%s", entry->repository.text);
    return BESRA_FAIL(error, BESRA_ERR_IO,
                      "%s could not be downloaded: %s.\nTo use a local file instead, copy the "
                      "model's files from %s into one folder, and give FOLDER/%s as the model",
                      entry->name, why->message, source.text,
                      known ? known->files[0].name : "model.onnx");
}

besra_status besra_hub_download(const char *name, const besra_observer *observer, char **path,
                                besra_error *error) {
    BESRA_REQUIRE_POINTER(error, path);
    *path = NULL;
    hub_entry entry;
    BESRA_TRY(hub_locate(name ? name : besra_hub_default_model(), &entry, error));
    *path = realpath(entry.link.text, NULL);
    if (*path) return BESRA_OK;
#ifdef KIT_HAS_CURL
    besra_error why = {"it has gone from the cache"};
    if (hub_fetch(&entry, observer, &why) == BESRA_ERR_CANCELLED)
        return BESRA_FAIL(error, BESRA_ERR_CANCELLED, "the download of %s was cancelled",
                          entry.name);
#else
    (void)observer;
    besra_error why = {"this build lacks libcurl4-openssl-dev"};
#endif
    *path = realpath(entry.link.text, NULL);
    return *path ? BESRA_OK : advise_local_file(&entry, &why, error);
}

/* A folder counts only if it holds a model: `yolov4` may well be one of results. */
static bool is_local_model(const char *name) {
    struct stat found;
    return stat(name, &found) == 0 &&
           (!S_ISDIR(found.st_mode) || stat(hub_format("%s/config.json", name).text, &found) == 0);
}

besra_status besra_hub_resolve(const char *name, const besra_observer *observer, char **path,
                               besra_error *error) {
    BESRA_REQUIRE_POINTER(error, path);
    *path = NULL;
    if (!name) name = besra_hub_default_model();
    if (hub_is_name(name) && !is_local_model(name))
        return besra_hub_download(name, observer, path, error);
    struct stat found;
    if (!strpbrk(name, "./") && stat(name, &found) != 0)
        return BESRA_FAIL(error, BESRA_ERR_IO,
                          "%s: is no file, and no published model; `besra models` lists those",
                          name);
    return copy_path(name, path, error);
}

int besra_hub_is_cached(const char *name) {
    hub_entry entry;
    struct stat found;
    return hub_locate(name ? name : besra_hub_default_model(), &entry, NULL) == BESRA_OK &&
           stat(entry.link.text, &found) == 0;
}

besra_status besra_hub_tuning_folder(char **path, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, path);
    *path = NULL;
    hub_text folder;
    BESRA_TRY(hub_cache_folder("tuning", &folder, error));
    if (!besra_make_folders_for(hub_format("%s/", folder.text).text))
        return hub_cannot_store(folder.text, error);
    return copy_path(folder.text, path, error);
}
