/* Decides what may be replaced. */
#include "base/files.h"

#include <besra/kit/video.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/address.h"
#include "base/checkpoint.h"
#include "base/error.h"
#include "base/ownership.h"
#include "base/portable.h"

#define ADVICE "; choose another name, or replace it with `overwrite`"

struct besra_files {
    bool overwrite;
    bool keeps_checkpoint;
    void *protected_files; /* A tsearch tree of file_identity. */
    besra_protect_callback *protect_more;
    void *context;
};

typedef struct {
    uint64_t device, inode;
} file_identity;

static int compare_identities(const void *a, const void *b) {
    return memcmp(a, b, sizeof(file_identity));
}

static bool identify(const char *path, file_identity *out) {
    struct stat found;
    if (!path || stat(path, &found) != 0 || !S_ISREG(found.st_mode)) return false;
    *out = (file_identity){.device = found.st_dev, .inode = found.st_ino};
    return true;
}

besra_status besra_files_create(int overwrite, besra_files **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = calloc(1, sizeof **out);
    if (!*out) return BESRA_OUT_OF_MEMORY(error);
    (*out)->overwrite = overwrite != 0;
    return BESRA_OK;
}

void besra_files_destroy(besra_files *files) {
    if (files) tdestroy(files->protected_files, free);
    free(files);
}

bool besra_files_overwrites(const besra_files *files) { return files->overwrite; }

void besra_files_keep_checkpoint(besra_files *files) { files->keeps_checkpoint = true; }

bool besra_files_hold_other_job(const besra_files *files, const char *path,
                                besra_path_origin origin) {
    return origin == BESRA_PATH_GIVEN && !files->keeps_checkpoint && kit_job_is_unfinished(path);
}

besra_status besra_files_protect(besra_files *files, const char *path, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, files);
    file_identity identity;
    if (!identify(path, &identity)) return BESRA_OK;
    file_identity *copy = malloc(sizeof *copy);
    if (!copy) return BESRA_OUT_OF_MEMORY(error);
    *copy = identity;
    file_identity **node = tsearch(copy, &files->protected_files, compare_identities);
    if (!node || *node != copy) free(copy);
    return node ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

besra_status besra_files_protect_model(besra_files *files, const besra_model *model,
                                       besra_error *error) {
    BESRA_REQUIRE_POINTER(error, model);
    for (size_t i = 0; besra_model_file(model, i); i++)
        BESRA_TRY(besra_files_protect(files, besra_model_file(model, i), error));
    return BESRA_OK;
}

void besra_files_protect_later(besra_files *files, besra_protect_callback *protect, void *context) {
    files->protect_more = protect;
    files->context = context;
}

besra_status besra_files_is_protected(besra_files *files, const char *path, bool *out,
                                      besra_error *error) {
    *out = false;
    file_identity identity;
    if (!identify(path, &identity)) return BESRA_OK;
    if (files->protect_more) BESRA_TRY(files->protect_more(files->context, files, error));
    files->protect_more = NULL;
    *out = tfind(&identity, &files->protected_files, compare_identities) != NULL;
    return BESRA_OK;
}

int besra_file_is_own(const char *path) {
    struct stat found;
    if (!path || lstat(path, &found) != 0 || !S_ISREG(found.st_mode)) return 0;
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return 0;
    bool is_own = besra_ownership_holds(file, path);
    close(file);
    return is_own;
}

int besra_path_descriptor(const char *path) {
    if (strcmp(path, "/dev/stdout") == 0) return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0) return STDERR_FILENO;
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < BESRA_COUNT(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) != 0) continue;
        const char *digits = path + strlen(folders[i]);
        char *end;
        unsigned long number = strtoul(digits, &end, 10);
        if (end != digits && !*end && number <= INT_MAX) return (int)number;
    }
    return -1;
}

bool besra_path_is_stream(const char *path) {
    struct stat found;
    if (besra_path_descriptor(path) >= 0) return true;
    return stat(path, &found) == 0 && (S_ISCHR(found.st_mode) || S_ISFIFO(found.st_mode));
}

/* What keeps an existing file from being replaced without `overwrite`, or NULL. */
static const char *objection(const besra_files *files, const char *path, besra_path_origin origin,
                             const struct stat *found) {
    if (S_ISLNK(found->st_mode)) return "is a symbolic link, which Besra does not write through";
    if (!(found->st_mode & S_IWUSR)) return "is read-only";
    /* Such as mktemp leaves. An empty label file, though, says that its picture has no objects. */
    if (origin == BESRA_PATH_GIVEN && found->st_size == 0) return NULL;
    if (besra_files_hold_other_job(files, path, origin)) return "holds an unfinished job";
    if (besra_file_is_own(path)) return NULL;
    return "exists, and Besra did not write it or it was changed since";
}

besra_status besra_refuse_address(const char *path, besra_error *error) {
    if (!path || !kit_is_address(path)) return BESRA_OK;
    char shown[sizeof error->message];
    besra_address_show(path, shown, sizeof shown);
    return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                      "%s: is an address; expected a path, since Besra writes only files", shown);
}

besra_status besra_files_check(besra_files *files, const char *path, besra_path_origin origin,
                               besra_error *error) {
    BESRA_REQUIRE_POINTER(error, files);
    BESRA_REQUIRE(error, path && *path, "an output's path is empty");
    BESRA_TRY(besra_refuse_address(path, error));
    struct stat found;
    if (lstat(path, &found) != 0)
        return errno == ENOENT ? BESRA_OK : besra_cannot_write(path, error);
    bool is_protected;
    BESRA_TRY(besra_files_is_protected(files, path, &is_protected, error));
    if (!is_protected && origin == BESRA_PATH_GIVEN && besra_path_is_stream(path)) return BESRA_OK;
    const char *reason = files->overwrite ? NULL : objection(files, path, origin, &found);
    if (is_protected)
        return BESRA_FAIL(
            error, BESRA_ERR_EXISTS,
            "%s: would overwrite an input or a file of the model; choose another name", path);
    if (!S_ISREG(found.st_mode) && !S_ISLNK(found.st_mode))
        return BESRA_FAIL(error, BESRA_ERR_EXISTS, "%s: is a %s; expected a file's name", path,
                          S_ISDIR(found.st_mode) ? "folder" : "device, a pipe or a socket");
    return reason ? BESRA_FAIL(error, BESRA_ERR_EXISTS, "%s: %s" ADVICE, path, reason) : BESRA_OK;
}

size_t besra_write_all(int file, const void *data, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t count = write(file, (const char *)data + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = file, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}

bool besra_was_written(int file) {
    int copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) == 0;
}

besra_status besra_cannot_write(const char *path, besra_error *error) {
    int cause = errno;
    besra_error_write(error, "%s: cannot be written: %s", path, strerror(cause));
    errno = cause;
    return BESRA_ERR_IO;
}
