/* What a user's word for a model stands for: a local file, or a published one. */
#include <sys/stat.h>

#include "hub/common.h"

/* A folder counts only if it holds a model: `yolov4` may well be one of results. */
static bool is_local(const char *name) {
    struct stat found;
    return stat(name, &found) == 0 &&
           (!S_ISDIR(found.st_mode) || stat(hub_format("%s/config.json", name).text, &found) == 0);
}

char *hub_find_model(const char *name, const hub_listener *listener, besra_error *error) {
    if (hub_is_name(name) && !is_local(name)) return hub_fetch(name, listener, error);
    struct stat found;
    char *path = NULL;
    if (!strpbrk(name, "./") && stat(name, &found) != 0)
        hub_fail(error, "%s: is no file, and no published model; `besra models` lists those", name);
    else if (!(path = strdup(name)))
        hub_fail(error, "out of memory");
    return path;
}
