/* The rule for every file that Besra writes: it replaces only what it wrote itself and nobody has
 * changed since. `overwrite` lifts that, but never for a protected file: an input, or a part of a
 * model. A file appears whole or not at all, and is never written through a symbolic link. */
#ifndef BESRA_KIT_FILES_H
#define BESRA_KIT_FILES_H

#include <besra/besra.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What one job may write. One thread at a time. A refusal is BESRA_ERR_EXISTS. */
typedef struct besra_files besra_files;
BESRA_API besra_status besra_files_create(int overwrite, besra_files **out, besra_error *error);
BESRA_API void besra_files_destroy(besra_files *files); /* NULL is allowed. */

/* Protects a file under all its names. NULL, and a path that names no file, are ignored. */
BESRA_API besra_status besra_files_protect(besra_files *files, const char *path,
                                           besra_error *error);
/* Protects every file that the model was read from. */
BESRA_API besra_status besra_files_protect_model(besra_files *files, const besra_model *model,
                                                 besra_error *error);

/* Who chose an output's path. */
typedef int32_t besra_path_origin;
enum {
    BESRA_PATH_DERIVED, /* The program did, as for a file in a folder of outputs. */
    BESRA_PATH_GIVEN    /* The user did. It may also be an empty file, a device or a pipe. */
};

/* Refuses now what writing would refuse, so that no work is wasted. It changes nothing. */
BESRA_API besra_status besra_files_check(besra_files *files, const char *path,
                                         besra_path_origin origin, besra_error *error);
/* Writes a whole file, and makes its folders. After BESRA_ERR_IO, errno says why. */
BESRA_API besra_status besra_files_write(besra_files *files, const char *path,
                                         besra_path_origin origin, const void *data, size_t size,
                                         besra_error *error);

/* The same in steps: a file that nobody sees until it is committed. `files` must outlive it. */
typedef struct besra_draft besra_draft;
BESRA_API besra_status besra_draft_create(besra_files *files, const char *path,
                                          besra_path_origin origin, besra_draft **out,
                                          besra_error *error);
BESRA_API besra_status besra_draft_write(besra_draft *draft, const void *data, size_t size,
                                         besra_error *error);
/* For a writer that reads, seeks or truncates. It stays the draft's to close. */
BESRA_API int besra_draft_descriptor(const besra_draft *draft);
/* A path that opens the same file, for a writer that takes no descriptor. */
BESRA_API const char *besra_draft_path(const besra_draft *draft);
/* Applies the rule again, and moves the file into place. Destroy the draft either way. */
BESRA_API besra_status besra_draft_commit(besra_draft *draft, besra_error *error);
BESRA_API void besra_draft_destroy(besra_draft *draft); /* NULL is allowed. */

/* Whether Besra wrote this file and nobody has changed it since. Any thread may ask. Only files
 * that carry Besra's record are read. */
BESRA_API int besra_file_is_own(const char *path);

/* Names of files and classes come from anywhere. In every style, a byte that is not UTF-8 becomes
 * the four characters \xNN. */
typedef int32_t besra_escape_style;
enum {
    /* For data. A backslash that would read as such an escape becomes \x5c, so different names stay
     * different, and replacing each \xNN by its byte gives the name back. */
    BESRA_ESCAPE_NAME,
    /* For a terminal: control characters and bidirectional overrides become \xNN too. Escaping
     * twice changes nothing. */
    BESRA_ESCAPE_LINE,
    BESRA_ESCAPE_LINES, /* The same, but line feeds and tabs stay. */
    BESRA_ESCAPE_JSON   /* The NAME as a JSON string, with its quotes, and safe for a terminal. */
};
/* Returns a copy to release with free(), or NULL if memory ran out. */
BESRA_API char *besra_escape(const char *text, besra_escape_style style);

#ifdef __cplusplus
}
#endif
#endif
