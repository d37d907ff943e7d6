#include "pipeline/sources.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/sized.h"

/* It is followed by the rest of the path and, for a failure, its cause, each with a NUL. */
typedef struct {
    uint16_t kind;
    uint16_t shared_length; /* With the path before. */
    uint16_t name_offset;
} source_header;

void besra_sources_options_init(besra_sources_options *options, size_t size) {
    besra_sized_init(options, size, &(besra_sources_options){0}, sizeof(besra_sources_options));
}

besra_status besra_sources_create(const besra_sources_options *options, besra_sources **out,
                                  besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    besra_sources_options given = {0};
    if (options)
        BESRA_TRY(besra_sized_read(&given, sizeof given, options, "besra_sources_options", error));
    besra_sources *sources = calloc(1, sizeof *sources);
    if (sources) sources->packer = open_memstream(&sources->packed, &sources->packed_size);
    if (!sources || !sources->packer) {
        free(sources);
        return BESRA_OUT_OF_MEMORY(error);
    }
    sources->options = given;
    if (given.observer) sources->observer = *given.observer;
    *out = sources;
    return BESRA_OK;
}

void besra_sources_destroy(besra_sources *sources) {
    if (!sources) return;
    fclose(sources->packer);
    free(sources->packed);
    for (size_t i = 0; i < sources->info.list_file_count; i++) free(sources->list_files[i]);
    free(sources->list_files);
    free(sources);
}

static size_t *count_of(besra_sources_info *info, besra_source_kind kind) {
    switch (kind) {
    case BESRA_SOURCE_PICTURE: return &info->pictures;
    case BESRA_SOURCE_VIDEO: return &info->videos;
    case BESRA_SOURCE_ADDRESS: return &info->addresses;
    case BESRA_SOURCE_CAMERA: return &info->cameras;
    case BESRA_SOURCE_PIPE: return &info->pipes;
    default: return &info->failed;
    }
}

/* Too long a path is cut, which only a failure's may be. */
static void pack(besra_sources *sources, besra_source_kind kind, const char *path,
                 size_t name_offset) {
    size_t length = strnlen(path, PIPELINE_MAX_SOURCE_BYTES - 1), shared = 0;
    while (shared < length && sources->last_path[shared] == path[shared]) shared++;
    memcpy(sources->last_path + shared, path + shared, length - shared);
    sources->last_path[length] = '\0';
    source_header header = {.kind = (uint16_t)kind,
                            .shared_length = (uint16_t)shared,
                            .name_offset = (uint16_t)(name_offset < length ? name_offset : length)};
    fwrite(&header, sizeof header, 1, sources->packer);
    fwrite(sources->last_path + shared, 1, length - shared + 1, sources->packer);
    sources->info.count++;
    ++*count_of(&sources->info, kind);
}

void pipeline_sources_put_failure(besra_sources *sources, const char *path, const char *format,
                                  ...) {
    char *shown = kit_address_show(path);
    pack(sources, BESRA_SOURCE_FAILED, shown ? shown : "", SIZE_MAX);
    free(shown);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(sources->packer, format, arguments);
    va_end(arguments);
    fputc('\0', sources->packer);
}

void pipeline_sources_put(besra_sources *sources, besra_source_kind kind, const char *path,
                          size_t name_offset) {
    if (strlen(path) < PIPELINE_MAX_SOURCE_BYTES)
        pack(sources, kind, path, name_offset);
    else
        pipeline_sources_put_failure(sources, path, "has %zu bytes; expected a path of at most %d",
                                     strlen(path), PIPELINE_MAX_SOURCE_BYTES - 1);
}

besra_status pipeline_sources_commit(besra_sources *sources, besra_error *error) {
    if (fflush(sources->packer) == 0 && !ferror(sources->packer)) return BESRA_OK;
    sources->packed_size = 0; /* Its last source may be cut short. */
    return BESRA_OUT_OF_MEMORY(error);
}

bool pipeline_sources_next(const besra_sources *sources, pipeline_cursor *cursor,
                           besra_source *source) {
    if (cursor->offset >= sources->packed_size) return false;
    source_header header;
    memcpy(&header, sources->packed + cursor->offset, sizeof header);
    const char *rest = sources->packed + cursor->offset + sizeof header;
    size_t rest_size = strlen(rest) + 1;
    memcpy(cursor->path + header.shared_length, rest, rest_size);
    cursor->offset += sizeof header + rest_size;
    cursor->index++;
    *source = (besra_source){
        .path = cursor->path, .name = cursor->path + header.name_offset, .kind = header.kind};
    if (source->kind == BESRA_SOURCE_FAILED) {
        source->failure = rest + rest_size;
        cursor->offset += strlen(source->failure) + 1;
    }
    return true;
}

void besra_sources_get_info(const besra_sources *sources, besra_sources_info *info, size_t size) {
    besra_sources_info ours = {0};
    if (sources) {
        ours = sources->info;
        ours.list_files = (const char *const *)sources->list_files;
    }
    besra_sized_write(info, size, &ours, sizeof ours);
}

besra_status besra_sources_get(besra_sources *sources, size_t index, besra_source *source,
                               size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, sources);
    BESRA_REQUIRE_POINTER(error, source);
    pipeline_cursor *cursor = &sources->cursor;
    if (index < cursor->index) {
        cursor->offset = 0;
        cursor->index = 0;
    }
    besra_source found;
    do {
        BESRA_REQUIRE(error, pipeline_sources_next(sources, cursor, &found),
                      "there is no source %zu; the list has %zu", index, sources->info.count);
    } while (cursor->index <= index);
    besra_sized_write(source, size, &found, sizeof found);
    return BESRA_OK;
}
