#include "base/folders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool besra_make_folders_for(const char *path) {
    char *prefix = strdup(path);
    if (!prefix) return false;
    int cause = 0;
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        /* Only the last folder counts: an earlier one may exist where nothing can be made. */
        cause = mkdir(prefix, 0777) == 0 || errno == EEXIST ? 0 : errno;
        *slash = '/';
    }
    free(prefix);
    errno = cause;
    return cause == 0;
}
