/* scandir rather than fts, which must stat every file to follow links: on a folder of pictures that
 * takes five times as long, and four times the memory. */
#include "pipeline/folders.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/observer.h"
#include "pipeline/recognise.h"

typedef struct {
    besra_sources *sources;
    char path[PATH_MAX + NAME_MAX + 2];
    size_t name_offset;
    /* Files that are not text, and so might be media of a kind that is not known here. */
    size_t unknown_count;
    char first_unknown[PATH_MAX + NAME_MAX + 2];
} folder_walk;

typedef struct ancestor {
    struct stat status;
    const struct ancestor *parent;
} ancestor;

static void put_media(folder_walk *walk, besra_source_kind kind) {
    const besra_sources_options *options = &walk->sources->options;
    if (options->leave_out && options->leave_out(options->context, walk->path))
        walk->sources->info.left_out++;
    else
        pipeline_sources_put(walk->sources, kind, walk->path, walk->name_offset);
}

static void put_unreadable(folder_walk *walk) {
    pipeline_sources_put_failure(walk->sources, walk->path, "cannot be opened: %s",
                                 strerror(errno));
}

static void pass_over_unknown(folder_walk *walk) {
    walk->sources->info.passed_over++;
    if (walk->unknown_count++ == 0) memcpy(walk->first_unknown, walk->path, sizeof walk->path);
}

static void visit_file(folder_walk *walk) {
    switch (pipeline_recognise_file(walk->path, true)) {
    case FILE_PICTURE: put_media(walk, BESRA_SOURCE_PICTURE); break;
    case FILE_VIDEO: put_media(walk, BESRA_SOURCE_VIDEO); break;
    case FILE_UNREADABLE: put_unreadable(walk); break;
    case FILE_TEXT: walk->sources->info.passed_over++; break;
    case FILE_OTHER: pass_over_unknown(walk); break;
    }
}

static void visit_folder(folder_walk *walk, const ancestor *self);

/* A link back up would never end. */
static bool is_visiting(const ancestor *folder, const struct stat *status) {
    for (; folder; folder = folder->parent)
        if (folder->status.st_dev == status->st_dev && folder->status.st_ino == status->st_ino)
            return true;
    return false;
}

static void visit_entry(folder_walk *walk, const struct dirent *entry, const ancestor *parent) {
    ancestor self = {.status.st_mode = S_IFREG, .parent = parent};
    if (entry->d_name[0] == '.')
        walk->sources->info.hidden++;
    else if (entry->d_type != DT_REG && stat(walk->path, &self.status) != 0)
        put_unreadable(walk);
    else if (S_ISREG(self.status.st_mode))
        visit_file(walk);
    else if (!S_ISDIR(self.status.st_mode))
        pass_over_unknown(walk);
    else if (!is_visiting(parent, &self.status))
        visit_folder(walk, &self);
}

static int is_child(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* Not alphasort, which follows the locale. */
static int by_bytes(const struct dirent **left, const struct dirent **right) {
    return strcmp((*left)->d_name, (*right)->d_name);
}

static void visit_folder(folder_walk *walk, const ancestor *self) {
    struct dirent **entries;
    int count = scandir(walk->path, &entries, is_child, by_bytes);
    if (count < 0) {
        pipeline_sources_put_failure(walk->sources, walk->path, "cannot be listed: %s",
                                     strerror(errno));
        return;
    }
    /* scandir has refused any path of PATH_MAX bytes, so a name fits after this one. */
    size_t length = strlen(walk->path);
    if (walk->path[length - 1] != '/') walk->path[length++] = '/';
    for (int i = 0; i < count; i++) {
        snprintf(walk->path + length, sizeof walk->path - length, "%s", entries[i]->d_name);
        if (!kit_is_cancelled(&walk->sources->observer)) visit_entry(walk, entries[i], self);
        free(entries[i]);
    }
    free(entries);
}

static void tell_of_unknown_files(const folder_walk *walk) {
    const besra_observer *observer = &walk->sources->observer;
    if (walk->unknown_count == 1)
        kit_notice(observer, "%s: passed over, as it is no picture or video", walk->first_unknown);
    else if (walk->unknown_count > 1)
        kit_notice(observer, "%s and %zu more: passed over, as they are no pictures or videos",
                   walk->first_unknown, walk->unknown_count - 1);
}

void pipeline_sources_put_folder(besra_sources *sources, const char *folder, bool keeps_name) {
    folder_walk walk = {.sources = sources};
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/') length--;
    snprintf(walk.path, sizeof walk.path, "%.*s", (int)length, folder);
    const char *name = besra_path_name(walk.path);
    if (keeps_name && *name != '.')
        walk.name_offset = (size_t)(name - walk.path);
    else
        walk.name_offset = length + (*name != '\0');
    ancestor top = {0};
    stat(folder, &top.status);
    besra_sources_info before = sources->info;
    visit_folder(&walk, &top);
    tell_of_unknown_files(&walk);
    if (sources->info.count > before.count) return;
    pipeline_sources_put_failure(
        sources, folder, "is a folder with no pictures or videos%s",
        sources->info.left_out > before.left_out ? " but for earlier outputs" : "");
}
