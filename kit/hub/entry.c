#include "hub/entry.h"

#include <errno.h>

#define PREFIX "hf:"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool hub_is_name(const char *name) { return hub_model_named(name) || starts_with(name, PREFIX); }

bool hub_is_plain_path(const char *path) {
    hub_text enclosed = hub_format("/%s/", path);
    return strlen(path) < HUB_MAX_NAME && !strstr(enclosed.text, "//") &&
           !strstr(enclosed.text, "/.");
}

/* Returns what follows it, or NULL. As in huggingface_hub, a slash ends it, except in the hub's own
 * references; one in a branch's name is written %2F. */
static const char *take_revision(const char *text, hub_text *revision) {
    const char *escaped_start = "";
    if (starts_with(text, "refs/pr/")) {
        escaped_start = "refs%2Fpr%2F";
        text += strlen("refs/pr/");
    } else if (starts_with(text, "refs/convert/")) {
        escaped_start = "refs%2Fconvert%2F";
        text += strlen("refs/convert/");
    }
    size_t length = strspn(text, NAME_LETTERS "%+");
    *revision = hub_format("%s%.*s", escaped_start, (int)length, text);
    return length && *text != '.' ? text + length : NULL;
}

static bool split_name(const char *text, hub_entry *entry) {
    const char *slash = text + strspn(text, NAME_LETTERS);
    if (*slash != '/' || !hub_is_plain_path(text)) return false;
    const char *end = slash + 1 + strspn(slash + 1, NAME_LETTERS);
    if (end == slash + 1) return false;
    entry->repository = hub_format("%.*s", (int)(end - text), text);
    if (*end == '@') end = take_revision(end + 1, &entry->revision);
    if (!end || (*end && *end != '/')) return false;
    entry->file = end + (*end == '/');
    return true;
}

besra_status hub_cache_folder(const char *part, hub_text *folder, besra_error *error) {
    const char *own = hub_environment("BESRA_CACHE");
    hub_text root = own ? hub_format("%s", own) : hub_user_cache("besra");
    *folder = hub_format("%s/%s", root.text, part);
    if (*root.text && *folder->text) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_IO,
                      "HOME is not set, or the cache's path is too long; name a folder in "
                      "BESRA_CACHE");
}

besra_status hub_locate(const char *name, hub_entry *entry, besra_error *error) {
    *entry = (hub_entry){.name = name, .known = hub_model_named(name), .file = ""};
    if (!hub_is_name(name))
        return BESRA_FAIL(error, BESRA_ERR_IO,
                          "%s: no model has this name; `besra models` lists them", name);
    if (!entry->known && !split_name(name + strlen(PREFIX), entry))
        return BESRA_FAIL(error, BESRA_ERR_IO, "%s: expected hf:OWNER/REPO[@REVISION][/FILE]",
                          name);
    if (entry->known && entry->known->repository)
        entry->repository = hub_format("%s", entry->known->repository);
    hub_text part = *entry->repository.text ? hub_format("v1/hf/%s", entry->repository.text)
                                            : hub_format("v1/models/%s", name);
    BESRA_TRY(hub_cache_folder(part.text, &entry->folder, error));
    entry->link = hub_format("%s/%s.ready", entry->folder.text, hub_short_hash(name).text);
    return BESRA_OK;
}

besra_status hub_cannot_store(const char *path, besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_IO,
                      "%s cannot be stored: %s. Free some space, or set BESRA_CACHE to a folder "
                      "that can be written",
                      path, strerror(errno));
}
