/* The cache. Its format's version is the name of its top folder:
 *
 *     v1/models/NAME/FILE             a model without a repository
 *     v1/hf/OWNER/REPO/COMMIT/FILE    a repository's files
 *     v1/hf/OWNER/REPO/HASH.ready     a link to the file that a name stands for
 *     tuning/HASH.txt                 the library's, with a version of its own
 *
 * The link is made last, so a model that has one is complete. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/digest.h"
#include "hub/download.h"
#include "hub/repository.h"

typedef struct {
    const hub_model *known; /* NULL for an hf: name. */
    hub_text repository, folder, link;
    const char *file;
} cache_entry;

static const hub_model *find_known(const char *name) {
    for (const hub_model *model = hub_models; model->name; model++)
        if (strcmp(model->name, name) == 0) return model;
    return NULL;
}

bool hub_is_name(const char *name) { return find_known(name) || strncmp(name, "hf:", 3) == 0; }

bool hub_is_plain_path(const char *path) {
    hub_text enclosed = hub_format("/%s/", path);
    return strlen(path) < HUB_MAX_NAME && !strstr(enclosed.text, "//") &&
           !strstr(enclosed.text, "/.");
}

static bool split_name(const char *name, cache_entry *entry, besra_error *error) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    if (strncmp(name, "hf:", 3) != 0)
        return hub_fail(error, "no model has this name; `besra models` lists them");
    const char *start = name + 3, *slash = start + strspn(start, letters);
    const char *end = *slash == '/' ? slash + 1 + strspn(slash + 1, letters) : slash;
    if (end == slash || (*end && *end != '/') || !hub_is_plain_path(start))
        return hub_fail(error, "expected hf:OWNER/REPO or hf:OWNER/REPO/FILE");
    entry->repository = hub_format("%.*s", (int)(end - start), start);
    entry->file = end + (*end == '/');
    return true;
}

static bool find_cache(const char *part, hub_text *folder, besra_error *error) {
    const char *own = hub_environment("BESRA_CACHE"), *shared = hub_environment("XDG_CACHE_HOME"),
               *home = hub_environment("HOME");
    if (!own && !shared && !home)
        return hub_fail(error, "HOME is not set; name a folder in BESRA_CACHE");
    *folder = own      ? hub_format("%s/%s", own, part)
              : shared ? hub_format("%s/besra/%s", shared, part)
                       : hub_format("%s/.cache/besra/%s", home, part);
    return true;
}

char *hub_tuning_folder(besra_error *error) {
    hub_text folder;
    char *copy = NULL;
    if (find_cache("tuning", &folder, error) && !(copy = strdup(folder.text)))
        hub_fail(error, "out of memory");
    return copy;
}

static bool locate(const char *name, cache_entry *entry, besra_error *error) {
    hub_text root;
    if (!find_cache("v1", &root, error)) return false;
    *entry = (cache_entry){.known = find_known(name)};
    if (!entry->known && !split_name(name, entry, error)) return false;
    if (entry->known && entry->known->repository)
        entry->repository = hub_format("%s", entry->known->repository);
    entry->folder = *entry->repository.text
                        ? hub_format("%s/hf/%s", root.text, entry->repository.text)
                        : hub_format("%s/models/%s", root.text, name);
    entry->link = hub_format("%s/%.16s.ready", entry->folder.text, hub_sha256(name).text);
    return (*root.text && *entry->folder.text) || hub_fail(error, "the cache's path is too long");
}

char *hub_find_in_cache(const char *name) {
    cache_entry entry;
    besra_error unused;
    return locate(name, &entry, &unused) ? realpath(entry.link.text, NULL) : NULL;
}

#ifdef HUB_CAN_DOWNLOAD

static bool cannot_store(const char *path, besra_error *error) {
    return hub_fail(error, "%s: %s. Set BESRA_CACHE to a folder that can be written", path,
                    strerror(errno));
}

/* Opening the file reports for them all. */
static void make_folders_for(hub_text path) {
    for (char *slash = path.text; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path.text, 0777);
        *slash = '/';
    }
}

static bool fetch_files(const cache_entry *entry, const char *commit, const hub_file *files,
                        const hub_listener *listener, besra_error *error) {
    /* Backwards, so that the small files show a fault before the large one is begun. */
    size_t count = 0;
    while (files[count].name) count++;
    for (const hub_file *file = files + count; file-- > files;) {
        hub_text path = hub_format("%s/%s/%s", entry->folder.text, commit, file->name);
        if (!*path.text) return hub_fail(error, "the cache's path is too long");
        if (access(path.text, F_OK) == 0) continue;
        make_folders_for(path);
        hub_text url = file->url ? hub_format("%s", file->url)
                                 : hub_file_url(entry->repository.text, commit, file->name);
        if (!hub_download(url.text, path.text, file->sha256, listener, error)) return false;
    }
    unlink(entry->link.text);
    return symlink(hub_format("%s/%s", commit, files->name).text, entry->link.text) == 0 ||
           cannot_store(entry->link.text, error);
}

static bool fetch_model(const cache_entry *entry, const hub_listener *listener,
                        besra_error *error) {
    const hub_model *known = entry->known;
    if (known)
        return fetch_files(entry, known->commit ? known->commit : ".", known->files, listener,
                           error);
    hub_selection selection = {0};
    hub_file files[HUB_MAX_FILES + 1] = {0};
    if (!hub_select_files(entry->repository.text, entry->file, &selection, error)) return false;
    for (size_t i = 0; i < selection.count; i++) files[i].name = selection.names[i];
    return fetch_files(entry, selection.commit, files, listener, error);
}

static bool fetch_alone(const char *name, const cache_entry *entry, const hub_listener *listener,
                        besra_error *error) {
    hub_text path = hub_format("%s/.lock", entry->folder.text);
    make_folders_for(path);
    int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) return cannot_store(entry->folder.text, error);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        hub_notice(listener, hub_format("waiting for another download of %s", name).text);
        while (flock(lock, LOCK_EX) != 0 && errno == EINTR) continue;
    }
    bool done = access(entry->link.text, F_OK) == 0;
    if (!done) {
        hub_notice(listener, hub_format("downloading %s into %s", name, entry->folder.text).text);
        done = fetch_model(entry, listener, error);
    }
    close(lock);
    return done;
}

#else

static bool fetch_alone(const char *name, const cache_entry *entry, const hub_listener *listener,
                        besra_error *error) {
    (void)name, (void)entry, (void)listener;
    return hub_fail(error, "this build lacks libcurl4-openssl-dev or libjansson-dev");
}

#endif

char *hub_fetch(const char *name, const hub_listener *listener, besra_error *error) {
    static const hub_listener silent;
    char *path = hub_find_in_cache(name);
    if (path) return path;
    cache_entry entry;
    besra_error why = {"it has gone from the cache"};
    if (!locate(name, &entry, &why)) return hub_fail(error, "%s: %s", name, why.message), NULL;
    if (fetch_alone(name, &entry, listener ? listener : &silent, &why) &&
        (path = hub_find_in_cache(name)))
        return path;
    hub_text source =
        *entry.repository.text
            ? hub_format("https://huggingface.co/%s", entry.repository.text)
            : hub_format("%s and %s", entry.known->files[0].url, entry.known->files[1].url);
    hub_fail(error,
             "%s could not be downloaded: %s.\nTo use a local file instead, copy the model's files "
             "from %s into one folder, and give its path, as in -m FOLDER/%s",
             name, why.message, source.text,
             entry.known ? entry.known->files[0].name : "model.onnx");
    return NULL;
}
