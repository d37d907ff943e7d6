#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/portable.h"

static besra_status fail_with_errno(const char *path, besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_IO, "%s: %s", path, strerror(errno));
}

static besra_status examine(besra_file *file, besra_error *error) {
    struct stat facts;
    if (fstat(file->descriptor, &facts) != 0) return fail_with_errno(file->path, error);
    if (!S_ISREG(facts.st_mode))
        return BESRA_FAIL(error, BESRA_ERR_IO, "%s: is %s; expected a file", file->path,
                          S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or device");
    file->size = (size_t)facts.st_size;
    file->modified = facts.st_mtim;
    return BESRA_OK;
}

besra_status besra_file_open(const char *path, besra_file *file, besra_error *error) {
    *file = (besra_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return fail_with_errno(path, error);
    *file = (besra_file){.path = path, .descriptor = descriptor};
    besra_status status = examine(file, error);
    if (status != BESRA_OK) besra_file_close(file);
    return status;
}

besra_status besra_file_read_at(const besra_file *file, size_t offset, void *to, size_t size,
                                besra_error *error) {
    size_t done = 0;
    while (done < size) {
        ssize_t got =
            pread(file->descriptor, (char *)to + done, size - done, (off_t)(offset + done));
        if (got == 0) break;
        if (got > 0) done += (size_t)got;
        if (got < 0 && errno != EINTR) return fail_with_errno(file->path, error);
    }
    besra_file now = *file;
    BESRA_TRY(examine(&now, error));
    if (done == size && now.size == file->size && now.modified.tv_sec == file->modified.tv_sec &&
        now.modified.tv_nsec == file->modified.tv_nsec)
        return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_IO,
                      "%s: changed while it was being read. Try again once it is written",
                      file->path);
}

void besra_file_close(besra_file *file) {
    if (file->path) close(file->descriptor);
    *file = (besra_file){0};
}

static besra_status load(const besra_file *file, size_t size, besra_bytes *out,
                         besra_error *error) {
    if (size == 0) {
        *out = (besra_bytes){.data = (const uint8_t *)""};
        return BESRA_OK;
    }
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return BESRA_FAIL(error, BESRA_ERR_MEMORY, "%s: its %zu bytes do not fit in memory",
                          file->path, size);
    madvise(data, size, MADV_HUGEPAGE); /* Page faults are most of the time that reading takes. */
    *out = (besra_bytes){.data = data, .size = size};
    besra_status status = besra_file_read_at(file, 0, data, size, error);
    if (status != BESRA_OK) besra_file_unload(out);
    return status;
}

besra_status besra_file_load_start(const char *path, size_t most, besra_bytes *out,
                                   besra_error *error) {
    *out = (besra_bytes){0};
    besra_file file;
    BESRA_TRY(besra_file_open(path, &file, error));
    besra_status status = load(&file, BESRA_MIN(file.size, most), out, error);
    besra_file_close(&file);
    return status;
}

besra_status besra_file_load(const char *path, besra_bytes *out, besra_error *error) {
    return besra_file_load_start(path, SIZE_MAX, out, error);
}

void besra_file_unload(besra_bytes *loaded) {
    if (loaded->size) munmap((void *)loaded->data, loaded->size);
    *loaded = (besra_bytes){0};
}

void besra_file_discard(besra_bytes part) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t skipped = -(uintptr_t)part.data % page;
    if (part.size < skipped + page) return;
    madvise((void *)(part.data + skipped), (part.size - skipped) / page * page, MADV_DONTNEED);
}

bool besra_file_exists(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
}

const char *besra_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

size_t besra_path_stem_length(const char *path) {
    const char *dot = strrchr(besra_path_name(path), '.');
    return dot ? (size_t)(dot - path) : strlen(path);
}

bool besra_path_has_extension(const char *path, const char *extension) {
    return strcasecmp(path + besra_path_stem_length(path), extension) == 0;
}

const char *besra_bytes_impostor(besra_bytes bytes) {
    static const struct {
        const char *start, *what;
    } impostors[] = {
        {"<!doctype", "an HTML page"},
        {"<html", "an HTML page"},
        {"<head", "an HTML page"},
        {"<?xml", "an XML error page"},
        {"version https://git-lfs", "a Git LFS pointer (run `git lfs pull`)"},
        {"PK\x03\x04", "a ZIP archive"},
        {"\x1f\x8b\x08", "a gzip archive"},
    };
    if (bytes.size == 0) return "an empty file";
    size_t at = bytes.size >= 3 && memcmp(bytes.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (at < bytes.size && bytes.data[at] && strchr(" \t\r\n", bytes.data[at])) at++;
    for (size_t i = 0; i < BESRA_COUNT(impostors); i++) {
        size_t length = strlen(impostors[i].start);
        if (bytes.size - at >= length &&
            strncasecmp((const char *)bytes.data + at, impostors[i].start, length) == 0)
            return impostors[i].what;
    }
    return NULL;
}
