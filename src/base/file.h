/* Reading files into memory of our own. A mapped file would change under its reader, or end it
 * with SIGBUS, when someone rewrites it. */
#ifndef BESRA_BASE_FILE_H
#define BESRA_BASE_FILE_H

#include <stdbool.h>
#include <time.h>

#include "base/error.h"

typedef struct {
    const uint8_t *data;
    size_t size;
} besra_bytes;

/* A regular file that is open. A zeroed struct is a closed one. */
typedef struct {
    const char *path;
    int descriptor;
    size_t size;
    struct timespec modified;
} besra_file;

/* `path` must outlive the file. */
besra_status besra_file_open(const char *path, besra_file *file, besra_error *error);
/* Fails if the file has been written to since it was opened. */
besra_status besra_file_read_at(const besra_file *file, size_t offset, void *to, size_t size,
                                besra_error *error);
void besra_file_close(besra_file *file);

/* So much of a file's start tells what kind it is. */
enum { BESRA_SIGNATURE_BYTES = 1 << 16 };
/* The whole file, or its first `most` bytes. They start on a page. */
besra_status besra_file_load(const char *path, besra_bytes *out, besra_error *error);
besra_status besra_file_load_start(const char *path, size_t most, besra_bytes *out,
                                   besra_error *error);
void besra_file_unload(besra_bytes *loaded); /* A zeroed struct is allowed. */
/* Frees the whole pages inside a part of a loaded file, which then read as zeros. */
void besra_file_discard(besra_bytes part);

bool besra_file_exists(const char *path);
/* The last component of a path. */
const char *besra_path_name(const char *path);
/* The length of a path without the extension of its last component. */
size_t besra_path_stem_length(const char *path);
/* Whatever its case. `extension` has its dot. */
bool besra_path_has_extension(const char *path, const char *extension);

/* What a failed download left in place of a file ("an HTML page"), or NULL if it is none. */
const char *besra_bytes_impostor(besra_bytes bytes);

#endif
