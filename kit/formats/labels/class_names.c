#include "formats/labels/class_names.h"

#include <dirent.h>
#include <fnmatch.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"
#include "formats/labels/data_yaml.h"

/* Ultralytics has DATASET/labels/val, and Roboflow DATASET/valid/labels. */
enum { FOLDERS_ABOVE = 2 };

typedef struct {
    const char *path; /* NULL if the file names no classes. */
    kit_texts names;
    bool is_yaml;
} class_list;

static besra_status read_lines(besra_region *region, const char *path, class_list *list,
                               besra_error *error) {
    char *text;
    BESRA_TRY(besra_text_read(region, path, &text, error));
    size_t lines = 1;
    for (const char *at = text; *at; at++) lines += *at == '\n';
    *list = (class_list){.path = path, .names.items = BESRA_NEW(region, const char *, lines)};
    if (!list->names.items) return BESRA_OUT_OF_MEMORY(error);
    for (char *line; (line = besra_text_next_line(&text));) {
        line = besra_text_trim(line);
        if (*line) list->names.items[list->names.count++] = line;
    }
    return BESRA_OK;
}

/* A file under another name than the usual ones counts only if it reads as a dataset's. */
static besra_status read_yaml(besra_region *region, const char *path, class_list *list,
                              besra_error *error) {
    bool has_usual_name = fnmatch("data?(set).y?(a)ml", besra_path_name(path), FNM_EXTMATCH) == 0;
    *list = (class_list){0};
    kit_yaml yaml;
    besra_status status = kit_yaml_open(path, &yaml, error);
    if (status != BESRA_OK) return has_usual_name ? status : BESRA_OK;
    bool has_splits = kit_yaml_get(&yaml, "train") || kit_yaml_get(&yaml, "val");
    if (kit_yaml_get(&yaml, "names") && (has_usual_name || has_splits)) {
        *list = (class_list){.path = path, .is_yaml = true};
        status = kit_yaml_class_names(&yaml, region, &list->names, error);
    }
    kit_yaml_close(&yaml);
    return status;
}

static bool are_same_lists(const kit_texts *a, const kit_texts *b) {
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (strcmp(a->items[i], b->items[i]) != 0) return false;
    return a->count == b->count;
}

static int is_yaml_file(const struct dirent *entry) {
    return fnmatch("*.y?(a)ml", entry->d_name, FNM_EXTMATCH | FNM_PERIOD) == 0;
}

/* LabelImg and Label Studio write the first; CVAT and Roboflow's Darknet exports, the others. */
static int names_classes(const struct dirent *entry) {
    return is_yaml_file(entry) || fnmatch("@(classes.txt|classes.names|obj.names|_darknet.labels)",
                                          entry->d_name, FNM_EXTMATCH) == 0;
}

static besra_status consider_file(besra_region *region, const char *folder,
                                  const struct dirent *entry, class_list *found,
                                  besra_error *error) {
    const char *path = besra_region_format(region, "%s/%s", folder, entry->d_name);
    if (!path) return BESRA_OUT_OF_MEMORY(error);
    class_list list;
    BESRA_TRY((is_yaml_file(entry) ? read_yaml : read_lines)(region, path, &list, error));
    if (!found->path) *found = list;
    if (!list.path) return BESRA_OK;
    if (are_same_lists(&found->names, &list.names)) {
        if (list.is_yaml) *found = list; /* It may say more. */
        return BESRA_OK;
    }
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s and %s name different classes; list the right ones in classes.txt beside "
                      "the labels",
                      found->path, path);
}

static besra_status search_folder(besra_region *region, const char *folder, class_list *found,
                                  besra_error *error) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, names_classes, versionsort);
    besra_status status = BESRA_OK;
    for (int i = 0; i < count; i++) {
        if (status == BESRA_OK) status = consider_file(region, folder, entries[i], found, error);
        free(entries[i]);
    }
    free(entries);
    return status;
}

besra_status kit_find_class_names(kit_dataset *d, const char *folder, const char *names_path,
                                  const besra_observer *observer, besra_error *error) {
    besra_region *region = &d->strings;
    class_list list = {0};
    const char *beside_labels = besra_region_format(region, "%s/classes.txt", folder);
    if (!beside_labels) return BESRA_OUT_OF_MEMORY(error);
    if (besra_file_exists(beside_labels))
        BESRA_TRY(read_lines(region, beside_labels, &list, error));
    for (int above = 0; above <= FOLDERS_ABOVE && !list.path; above++) {
        BESRA_TRY(search_folder(region, folder, &list, error));
        if (list.path) kit_notice(observer, "the labels' classes are named by %s", list.path);
        folder = besra_region_format(region, "%s/..", folder);
        if (!folder) return BESRA_OUT_OF_MEMORY(error);
    }
    if (!list.path && names_path) BESRA_TRY(read_lines(region, names_path, &list, error));
    if (list.path) BESRA_TRY(kit_dataset_add_file(d, list.path, error));
    for (size_t i = 0; i < list.names.count; i++)
        BESRA_TRY(kit_dataset_add_category(d, list.names.items[i], error));
    if (!list.is_yaml) return BESRA_OK;
    kit_yaml yaml;
    BESRA_TRY(kit_yaml_open(list.path, &yaml, error));
    besra_status status = kit_yaml_describe_labels(&yaml, d, error);
    kit_yaml_close(&yaml);
    return status;
}
