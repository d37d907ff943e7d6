/* Write-then-rename for users' files. A draft has no name at all where the file system allows that
 * (O_TMPFILE), so that a killed job leaves nothing behind. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checkpoint.h"
#include "base/file.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/ownership.h"
#include "base/replace.h"

typedef enum { DRAFT_UNNAMED, DRAFT_NAMED, DRAFT_IN_PLACE } draft_state;

enum { COPY_SUFFIX_BYTES = 24 }; /* For a number after the path's stem. */

struct besra_draft {
    besra_files *files;
    besra_path_origin origin;
    draft_state state;
    int file;
    char current[PATH_MAX]; /* What opens the file until it is in place. */
    char path[];
};

static int folder_length(const besra_draft *draft) {
    return (int)(besra_path_name(draft->path) - draft->path);
}

static bool open_unnamed(besra_draft *draft) {
    snprintf(draft->current, PATH_MAX, "%.*s.", folder_length(draft), draft->path);
    draft->file = open(draft->current, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (draft->file < 0) return false;
    /* It can be given a name only through /proc, as open(2) describes. */
    snprintf(draft->current, PATH_MAX, "/proc/self/fd/%d", draft->file);
    if (access(draft->current, F_OK) == 0) return true;
    close(draft->file);
    draft->file = -1;
    return false;
}

static bool open_temporary(besra_draft *draft) {
    if (open_unnamed(draft)) return true;
    if (!besra_temporary_name(draft->path, draft->current)) return false;
    draft->file = open(draft->current, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    if (draft->file >= 0) draft->state = DRAFT_NAMED;
    return draft->file >= 0;
}

static bool open_stream(besra_draft *draft) {
    int descriptor = besra_path_descriptor(draft->path);
    draft->state = DRAFT_IN_PLACE;
    draft->file = descriptor >= 0 ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0)
                                  : open(draft->path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    return draft->file >= 0;
}

static bool open_draft(besra_draft *draft) {
    if (draft->origin == BESRA_PATH_GIVEN && besra_path_is_stream(draft->path))
        return open_stream(draft);
    if (open_temporary(draft)) return true;
    return errno == ENOENT && besra_make_folders_for(draft->path) && open_temporary(draft);
}

static besra_status create_unchecked(besra_files *files, const char *path, besra_path_origin origin,
                                     besra_draft **out, besra_error *error) {
    size_t size = strlen(path) + 1;
    besra_draft *draft = malloc(sizeof *draft + size + COPY_SUFFIX_BYTES);
    if (!draft) return BESRA_OUT_OF_MEMORY(error);
    *draft = (besra_draft){.files = files, .origin = origin, .file = -1};
    memcpy(draft->path, path, size);
    if (!open_draft(draft)) {
        besra_draft_destroy(draft);
        return besra_cannot_write(path, error);
    }
    *out = draft;
    return BESRA_OK;
}

besra_status besra_draft_create(besra_files *files, const char *path, besra_path_origin origin,
                                besra_draft **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_TRY(besra_files_check(files, path, origin, error));
    return create_unchecked(files, path, origin, out, error);
}

besra_status besra_draft_write(besra_draft *draft, const void *data, size_t size,
                               besra_error *error) {
    BESRA_REQUIRE_POINTER(error, draft);
    if (besra_write_all(draft->file, data, size) == size) return BESRA_OK;
    return besra_cannot_write(draft->path, error);
}

int besra_draft_descriptor(const besra_draft *draft) { return draft->file; }

const char *besra_draft_path(const besra_draft *draft) {
    return draft->state == DRAFT_IN_PLACE ? draft->path : draft->current;
}

static bool link_as(const besra_draft *draft, const char *path) {
    return linkat(AT_FDCWD, draft->current, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* In one step, so that nothing which has appeared meanwhile is lost. */
static bool take_free_name(const besra_draft *draft, besra_fingerprint content) {
    if (access(draft->path, F_OK) == 0) return false;
    besra_ownership_record(draft->file, draft->path, content);
    if (draft->state == DRAFT_UNNAMED) return link_as(draft, draft->path);
    return renameat2(AT_FDCWD, draft->current, AT_FDCWD, draft->path, RENAME_NOREPLACE) == 0;
}

static bool replace(besra_draft *draft) {
    /* A file that was made private stays so. Not every file system has permissions. */
    struct stat old;
    if (lstat(draft->path, &old) == 0 && S_ISREG(old.st_mode))
        fchmod(draft->file, (old.st_mode & ACCESSPERMS) | S_IWUSR);
    if (draft->state == DRAFT_UNNAMED) {
        char name[PATH_MAX];
        if (!besra_temporary_name(draft->path, name) || !link_as(draft, name)) return false;
        memcpy(draft->current, name, sizeof name);
        draft->state = DRAFT_NAMED;
    }
    return rename(draft->current, draft->path) == 0;
}

besra_status besra_draft_commit(besra_draft *draft, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, draft);
    if (draft->state == DRAFT_IN_PLACE) return BESRA_OK;
    besra_fingerprint content;
    if (!besra_was_written(draft->file) || !besra_fingerprint_file(draft->file, &content))
        return besra_cannot_write(draft->path, error);
    if (!take_free_name(draft, content)) {
        BESRA_TRY(besra_files_check(draft->files, draft->path, draft->origin, error));
        besra_ownership_record(draft->file, draft->path, content);
        if (!replace(draft)) return besra_cannot_write(draft->path, error);
    }
    if (besra_files_hold_other_job(draft->files, draft->path, draft->origin))
        kit_job_forget(draft->path);
    draft->state = DRAFT_IN_PLACE;
    return BESRA_OK;
}

besra_status besra_draft_commit_beside(besra_draft *draft, besra_error *error) {
    besra_fingerprint content;
    if (!besra_was_written(draft->file) || !besra_fingerprint_file(draft->file, &content))
        return besra_cannot_write(draft->path, error);
    char *stem_end = draft->path + besra_path_stem_length(draft->path);
    char extension[NAME_MAX + 1];
    size_t space =
        (size_t)snprintf(extension, sizeof extension, "%s", stem_end) + COPY_SUFFIX_BYTES;
    for (size_t copy = 2; !take_free_name(draft, content); copy++) {
        struct stat other;
        if (lstat(draft->path, &other) != 0) return besra_draft_commit(draft, error);
        snprintf(stem_end, space, "-%zu%s", copy, extension);
    }
    draft->state = DRAFT_IN_PLACE;
    return BESRA_OK;
}

void besra_draft_destroy(besra_draft *draft) {
    if (!draft) return;
    int cause = errno;
    if (draft->state == DRAFT_NAMED) unlink(draft->current);
    if (draft->file >= 0) close(draft->file);
    free(draft);
    errno = cause;
}

besra_status besra_files_write(besra_files *files, const char *path, besra_path_origin origin,
                               const void *data, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, files);
    BESRA_REQUIRE_POINTER(error, path);
    /* Committing applies the rule, which reads the old file. Only a stream is written before. */
    if (origin == BESRA_PATH_GIVEN) BESRA_TRY(besra_files_check(files, path, origin, error));
    besra_draft *draft = NULL;
    BESRA_TRY(create_unchecked(files, path, origin, &draft, error));
    besra_status status = besra_draft_write(draft, data, size, error);
    if (status == BESRA_OK) status = besra_draft_commit(draft, error);
    besra_draft_destroy(draft);
    return status;
}
