/* Writing a file that appears complete or not at all. */
#ifndef BESRA_BASE_REPLACE_H
#define BESRA_BASE_REPLACE_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

/* A random, hidden name in the folder of `path`. On failure, these set errno. */
bool besra_temporary_name(const char *path, char name[PATH_MAX]);
/* `print` fills a temporary file, which is then renamed to `path`. */
bool besra_file_replace(const char *path, void (*print)(FILE *file, const void *content),
                        const void *content);

#endif
