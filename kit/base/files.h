/* What the kit's own writers need beyond <besra/kit/files.h>. */
#ifndef BESRA_KIT_BASE_FILES_H
#define BESRA_KIT_BASE_FILES_H

#include <besra/kit/files.h>

#include <stdbool.h>

/* Has `protect` called when an output first turns out to exist. Most jobs write only new files, and
 * so never have to look at each of a million inputs. NULL withdraws it. */
typedef besra_status besra_protect_callback(void *context, besra_files *files, besra_error *error);
void besra_files_protect_later(besra_files *files, besra_protect_callback *protect, void *context);
besra_status besra_files_is_protected(besra_files *files, const char *path, bool *out,
                                      besra_error *error);
bool besra_files_overwrites(const besra_files *files);
/* For a job that has a checkpoint of its own, and so decides itself about an unfinished one. */
void besra_files_keep_checkpoint(besra_files *files);
bool besra_files_hold_other_job(const besra_files *files, const char *path,
                                besra_path_origin origin);

/* Commits a draft under the first free name of NAME.EXT, NAME-2.EXT and so on, which
 * besra_draft_path then gives. */
besra_status besra_draft_commit_beside(besra_draft *draft, besra_error *error);

/* The open descriptor that a path such as /dev/stdout or /dev/fd/3 stands for, or -1. */
int besra_path_descriptor(const char *path);
/* Whether a path is such a descriptor, a device or a pipe: nothing that can be replaced. */
bool besra_path_is_stream(const char *path);

/* Returns how much was written. If that is not all, errno says why. */
size_t besra_write_all(int file, const void *data, size_t size);
/* Network file systems report a failed write only when a descriptor is closed. This asks now. */
bool besra_was_written(int file);
/* Fails with errno's message, and keeps errno. */
besra_status besra_cannot_write(const char *path, besra_error *error);
/* An output's path that is an address would become folders named after its password. NULL passes.
 */
besra_status besra_refuse_address(const char *path, besra_error *error);

#endif
