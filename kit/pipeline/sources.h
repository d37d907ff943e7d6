/* A list of sources. Each path is stored as its difference from the one before, in a few bytes. */
#ifndef KIT_PIPELINE_SOURCES_H
#define KIT_PIPELINE_SOURCES_H

#include <besra/kit/pipeline.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

/* Longer than any path, to leave space for signed addresses. */
enum { PIPELINE_MAX_SOURCE_BYTES = 4 * PATH_MAX };

/* Start from zeros. */
typedef struct {
    size_t offset, index;
    char path[PIPELINE_MAX_SOURCE_BYTES];
} pipeline_cursor;

struct besra_sources {
    besra_sources_options options;
    besra_observer observer;
    besra_sources_info info;
    char **list_files;
    FILE *packer; /* Writes to `packed`. */
    char *packed;
    size_t packed_size;
    char last_path[PIPELINE_MAX_SOURCE_BYTES];
    pipeline_cursor cursor; /* For besra_sources_get. */
};

/* The source's name is its path from name_offset on. */
void pipeline_sources_put(besra_sources *sources, besra_source_kind kind, const char *path,
                          size_t name_offset);
void pipeline_sources_put_failure(besra_sources *sources, const char *path, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Makes what was put readable. Fails if memory ran out at any time. */
besra_status pipeline_sources_commit(besra_sources *sources, besra_error *error);

/* The source is valid until the cursor moves on. False after the last. */
bool pipeline_sources_next(const besra_sources *sources, pipeline_cursor *cursor,
                           besra_source *source);

#endif
