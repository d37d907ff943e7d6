#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/portable.h"

static besra_status map_descriptor(int descriptor, const char *path, besra_bytes *out,
                                   besra_error *error) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return BESRA_FAIL(error, BESRA_ERR_IO, "%s: %s", path, strerror(errno));
    if (!S_ISREG(facts.st_mode))
        return BESRA_FAIL(error, BESRA_ERR_IO, "%s: is %s; expected a file", path,
                          S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or device");
    if (facts.st_size == 0) {
        *out = (besra_bytes){(const uint8_t *)"", 0};
        return BESRA_OK;
    }
    void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return BESRA_FAIL(error, BESRA_ERR_IO, "%s: cannot map it: %s", path, strerror(errno));
    *out = (besra_bytes){data, (size_t)facts.st_size};
    return BESRA_OK;
}

besra_status besra_file_map(const char *path, besra_bytes *out, besra_error *error) {
    *out = (besra_bytes){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return BESRA_FAIL(error, BESRA_ERR_IO, "%s: %s", path, strerror(errno));
    besra_status status = map_descriptor(descriptor, path, out, error);
    close(descriptor);
    return status;
}

void besra_file_unmap(besra_bytes *file) {
    if (file->size) munmap((void *)file->data, file->size);
    *file = (besra_bytes){0};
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

const char *besra_bytes_impostor(besra_bytes bytes) {
    static const struct {
        const char *start, *what;
    } impostors[] = {
        {"<!doctype", "an HTML page"},
        {"<html", "an HTML page"},
        {"<head", "an HTML page"},
        {"<?xml", "an XML error page"},
        {"version https://git-lfs", "a Git LFS pointer (run `git lfs pull`)"},
        {"PK\x03\x04", "a ZIP archive or a PyTorch checkpoint"},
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

void besra_file_forget(besra_bytes part) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), before = (uintptr_t)part.data % page;
    size_t size = (before + part.size) / page * page;
    if (size) madvise((void *)(part.data - before), size, MADV_DONTNEED);
}
