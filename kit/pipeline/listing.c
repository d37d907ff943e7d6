#include "pipeline/listing.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/address.h"
#include "base/array.h"
#include "base/observer.h"
#include "base/text.h"
#include "pipeline/folders.h"
#include "pipeline/recognise.h"

#define FILE_SCHEME "file://"

enum {
    VIDEO4LINUX_MAJOR = 81,
    FEW_PATHS = 256 /* Looking inside that many files takes no time that anyone would notice. */
};

/* What a path came with. */
typedef enum { ALONE, AMONG_FEW, AMONG_MANY } company;

static size_t name_offset_of(const char *path) { return (size_t)(besra_path_name(path) - path); }

static void put_unreadable(besra_sources *sources, const char *path) {
    pipeline_sources_put_failure(sources, path, "cannot be opened: %s", strerror(errno));
}

/* A file that was asked for is never passed over: its reader says what is wrong with it. */
static void put_file(besra_sources *sources, const char *path, const struct stat *status,
                     company with) {
    pipeline_file_kind kind = pipeline_recognise_file(path, with == AMONG_MANY);
    if (kind == FILE_UNREADABLE)
        put_unreadable(sources, path);
    else if (kind == FILE_PICTURE || status->st_size == 0)
        pipeline_sources_put(sources, BESRA_SOURCE_PICTURE, path, name_offset_of(path));
    else
        pipeline_sources_put(sources, BESRA_SOURCE_VIDEO, path, name_offset_of(path));
}

static const char *without_file_scheme(const char *path) {
    return strncmp(path, FILE_SCHEME, strlen(FILE_SCHEME)) == 0 ? path + strlen(FILE_SCHEME) : path;
}

static bool is_list(const char *path) {
    struct stat status;
    if (!pipeline_is_list_name(path) || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    return besra_picture_recognise_file(path) == BESRA_CONTENT_OTHER;
}

/* Anything but a list. */
static void put_path(besra_sources *sources, const char *path, company with) {
    struct stat status;
    if (kit_is_address(path))
        pipeline_sources_put(sources, BESRA_SOURCE_ADDRESS, path, SIZE_MAX);
    else if (stat(path, &status) != 0)
        put_unreadable(sources, path);
    else if (S_ISDIR(status.st_mode))
        pipeline_sources_put_folder(sources, path, with != ALONE);
    else if (S_ISREG(status.st_mode))
        put_file(sources, path, &status, with);
    else if (S_ISCHR(status.st_mode) && major(status.st_rdev) == VIDEO4LINUX_MAJOR)
        pipeline_sources_put(sources, BESRA_SOURCE_CAMERA, path, name_offset_of(path));
    else
        pipeline_sources_put(sources, BESRA_SOURCE_PIPE, path, name_offset_of(path));
}

static void put_entry(besra_sources *sources, const char *path) {
    if (is_list(path))
        pipeline_sources_put_failure(
            sources, path, "is a list inside a list; expected a picture, a folder or a video");
    else
        put_path(sources, path, sources->info.count < FEW_PATHS ? AMONG_FEW : AMONG_MANY);
}

/* Darknet reads a list's paths from the working folder, and others from the list's own. */
static void put_relative_entry(besra_sources *sources, const char *path, const char *list) {
    char beside[2 * PATH_MAX];
    snprintf(beside, sizeof beside, "%.*s%s", (int)name_offset_of(list), list, path);
    struct stat here, there;
    bool is_here = stat(path, &here) == 0, is_there = stat(beside, &there) == 0;
    if (is_here && is_there && (here.st_dev != there.st_dev || here.st_ino != there.st_ino))
        pipeline_sources_put_failure(sources, path,
                                     "is ambiguous, so write its full path in the list: it is in "
                                     "the working folder, and there is also %s",
                                     beside);
    else
        put_entry(sources, is_there && !is_here ? beside : path);
}

static bool exists(const char *path) { return access(path, F_OK) == 0; }

/* Undoes what editors, spreadsheets and Windows do to a path, unless a file has that very name. */
static char *tidy_line(char *line) {
    if (exists(line)) return line;
    line = besra_text_trim(line);
    size_t length = strlen(line);
    if (length >= 2 && strchr("\"'", *line) && line[length - 1] == *line) {
        line[length - 1] = '\0';
        line++;
    }
    if (kit_is_address(line) || exists(line)) return line;
    if (*line == '#') *line = '\0';
    for (char *at = line; (at = strchr(at, '\\'));) *at = '/';
    return line;
}

/* `list` is the path of the file that holds the lines, or NULL for a pipe. */
static void put_lines(besra_sources *sources, char *lines, const char *list) {
    char *cursor = besra_text_tidy(lines);
    for (char *line;
         !kit_is_cancelled(&sources->observer) && (line = besra_text_next_line(&cursor));) {
        const char *path = without_file_scheme(tidy_line(line));
        if (!*path) continue;
        if (list && *path != '/' && !kit_is_address(path))
            put_relative_entry(sources, path, list);
        else
            put_entry(sources, path);
    }
}

/* Not besra_text_read, whose limit a list of a million pictures would pass. */
static besra_status read_list(const char *path, char **text, besra_error *error) {
    besra_bytes file;
    BESRA_TRY(besra_file_load(path, &file, error));
    besra_status status = besra_text_check(file, path, error);
    if (status == BESRA_OK) *text = strndup(file.size ? (const char *)file.data : "", file.size);
    besra_file_unload(&file);
    return status == BESRA_OK && !*text ? BESRA_OUT_OF_MEMORY(error) : status;
}

static const char *after_path(const char *message, const char *path) {
    if (strncmp(message, path, strlen(path)) != 0) return message;
    message += strlen(path);
    return message + strspn(message, ",: ");
}

static besra_status put_list(besra_sources *sources, const char *path, besra_error *error) {
    char *copy = strdup(path);
    if (!copy || KIT_APPEND(sources->list_files, sources->info.list_file_count, copy, error)) {
        free(copy);
        return BESRA_OUT_OF_MEMORY(error);
    }
    size_t count_before = sources->info.count;
    besra_error cause = {"is an empty list; expected one picture, folder or video a line"};
    char *text = NULL;
    if (read_list(path, &text, &cause) == BESRA_OK) put_lines(sources, text, path);
    free(text);
    if (sources->info.count == count_before)
        pipeline_sources_put_failure(sources, path, "%s", after_path(cause.message, path));
    return BESRA_OK;
}

besra_status besra_sources_add(besra_sources *sources, const char *const *paths, size_t count,
                               besra_error *error) {
    BESRA_REQUIRE_POINTER(error, sources);
    for (size_t i = 0; i < count; i++) BESRA_REQUIRE_POINTER(error, paths && paths[i]);
    company with = count <= FEW_PATHS ? AMONG_FEW : AMONG_MANY;
    if (count == 1) with = ALONE;
    besra_status status = BESRA_OK;
    for (size_t i = 0; i < count && status == BESRA_OK; i++) {
        const char *path = without_file_scheme(paths[i]);
        if (strcmp(paths[i], "-") == 0)
            pipeline_sources_put(sources, BESRA_SOURCE_PIPE, path, 0);
        else if (is_list(path))
            status = put_list(sources, path, error);
        else
            put_path(sources, path, with);
        if (status == BESRA_OK) status = kit_check_cancelled(&sources->observer, error);
    }
    BESRA_TRY(pipeline_sources_commit(sources, error));
    return status;
}

besra_status besra_sources_add_picture(besra_sources *sources, const char *path,
                                       besra_error *error) {
    BESRA_REQUIRE_POINTER(error, sources);
    BESRA_REQUIRE_POINTER(error, path);
    pipeline_sources_put(sources, BESRA_SOURCE_PICTURE, path, name_offset_of(path));
    return pipeline_sources_commit(sources, error);
}

besra_status pipeline_sources_add_lines(besra_sources *sources, char *lines, besra_error *error) {
    put_lines(sources, lines, NULL);
    return pipeline_sources_commit(sources, error);
}
