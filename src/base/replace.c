#include "base/replace.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/file.h"

bool besra_temporary_name(const char *path, char name[PATH_MAX]) {
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) != sizeof number) return false;
    int folder_length = (int)(besra_path_name(path) - path);
    int length =
        snprintf(name, PATH_MAX, "%.*s.besra-%016" PRIx64 ".part", folder_length, path, number);
    if (length >= PATH_MAX) errno = ENAMETOOLONG;
    return length < PATH_MAX;
}

bool besra_file_replace(const char *path, void (*print)(FILE *file, const void *content),
                        const void *content) {
    char name[PATH_MAX];
    FILE *file = besra_temporary_name(path, name) ? fopen(name, "wxe") : NULL;
    if (!file) return false;
    print(file, content);
    bool is_written = fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
    if (fclose(file) == 0 && is_written && rename(name, path) == 0) return true;
    int cause = errno;
    unlink(name);
    errno = cause;
    return false;
}
