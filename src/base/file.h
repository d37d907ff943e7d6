/* Whole files, mapped read-only. */
#ifndef BESRA_BASE_FILE_H
#define BESRA_BASE_FILE_H

#include <stdbool.h>

#include "base/error.h"

typedef struct {
    const uint8_t *data;
    size_t size;
} besra_bytes;

besra_status besra_file_map(const char *path, besra_bytes *out, besra_error *error);
void besra_file_unmap(besra_bytes *file); /* A zeroed struct is allowed. */
/* Takes the whole pages of a part of a mapped file out of this process's memory. */
void besra_file_forget(besra_bytes part);
bool besra_file_exists(const char *path);
/* The last component of a path. */
const char *besra_path_name(const char *path);
/* The length of a path without the extension of its last component. */
size_t besra_path_stem_length(const char *path);

/* What a failed download left in place of a file ("an HTML page"), or NULL if it is none. */
const char *besra_bytes_impostor(besra_bytes bytes);

#endif
