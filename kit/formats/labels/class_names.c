#include "formats/labels/class_names.h"

#include <dirent.h>
#include <fnmatch.h>
#include <yaml.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"

/* Ultralytics has DATASET/labels/val, and Roboflow DATASET/valid/labels. */
enum { FOLDERS_ABOVE = 2 };

typedef struct {
    const char *path; /* NULL if the file names no classes. */
    const char **names;
    size_t count;
} class_list;

static besra_status read_lines(besra_region *region, const char *path, class_list *list,
                               besra_error *error) {
    char *text;
    BESRA_TRY(besra_text_read(region, path, &text, error));
    size_t lines = 1;
    for (const char *at = text; *at; at++) lines += *at == '\n';
    *list = (class_list){.path = path, .names = BESRA_NEW(region, const char *, lines)};
    if (!list->names) return BESRA_OUT_OF_MEMORY(error);
    for (char *line; (line = besra_text_next_line(&text));) {
        line = besra_text_trim(line);
        if (*line) list->names[list->count++] = line;
    }
    return BESRA_OK;
}

static const char *scalar_of(yaml_document_t *document, int index) {
    const yaml_node_t *node = yaml_document_get_node(document, index);
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static const yaml_node_t *find_key(yaml_document_t *document, const char *key) {
    const yaml_node_t *root = yaml_document_get_root_node(document);
    if (!root || root->type != YAML_MAPPING_NODE) return NULL;
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         pair < root->data.mapping.pairs.top; pair++) {
        const char *found = scalar_of(document, pair->key);
        if (found && strcmp(found, key) == 0) return yaml_document_get_node(document, pair->value);
    }
    return NULL;
}

/* Ultralytics takes a list, or a mapping from the ids. */
static besra_status take_yaml_names(besra_region *region, yaml_document_t *document,
                                    const yaml_node_t *names, class_list *list,
                                    besra_error *error) {
    bool is_mapping = names->type == YAML_MAPPING_NODE;
    if (is_mapping)
        list->count = (size_t)(names->data.mapping.pairs.top - names->data.mapping.pairs.start);
    if (names->type == YAML_SEQUENCE_NODE)
        list->count = (size_t)(names->data.sequence.items.top - names->data.sequence.items.start);
    list->names = BESRA_NEW(region, const char *, list->count);
    if (!list->names) return BESRA_OUT_OF_MEMORY(error);
    size_t named = 0;
    for (; named < list->count; named++) {
        double id = (double)named;
        const char *name;
        if (is_mapping) {
            const yaml_node_pair_t *pair = &names->data.mapping.pairs.start[named];
            const char *key = scalar_of(document, pair->key);
            if (!key || !besra_text_number(key, &id)) break;
            name = scalar_of(document, pair->value);
        } else {
            name = scalar_of(document, names->data.sequence.items.start[named]);
        }
        if (!name || id < 0 || id >= (double)list->count || list->names[(size_t)id]) break;
        list->names[(size_t)id] = besra_region_format(region, "%s", name);
        if (!list->names[(size_t)id]) return BESRA_OUT_OF_MEMORY(error);
    }
    if (named > 0 && named == list->count) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s line %zu: has other names than a list, or one for each id from 0 up; "
                      "correct them, or list the classes in classes.txt beside the labels",
                      list->path, names->start_mark.line + 1);
}

static besra_status parse_yaml(besra_region *region, const char *path, yaml_document_t *document,
                               besra_error *error) {
    char *text;
    BESRA_TRY(besra_text_read(region, path, &text, error));
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) return BESRA_OUT_OF_MEMORY(error);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    besra_status status = BESRA_OK;
    if (!yaml_parser_load(&parser, document))
        status = BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s line %zu: is not valid YAML (%s)", path,
                            parser.problem_mark.line + 1,
                            parser.problem ? parser.problem : "out of memory");
    yaml_parser_delete(&parser);
    return status;
}

/* A file under another name than the usual ones counts only if it reads as a dataset's. */
static besra_status read_yaml(besra_region *region, const char *path, class_list *list,
                              besra_error *error) {
    bool has_usual_name = fnmatch("data?(set).y?(a)ml", besra_path_name(path), FNM_EXTMATCH) == 0;
    *list = (class_list){0};
    yaml_document_t document;
    besra_status status = parse_yaml(region, path, &document, error);
    if (status != BESRA_OK) return has_usual_name ? status : BESRA_OK;
    const yaml_node_t *names = find_key(&document, "names");
    if (names && (has_usual_name || find_key(&document, "train") || find_key(&document, "val"))) {
        list->path = path;
        status = take_yaml_names(region, &document, names, list, error);
    }
    yaml_document_delete(&document);
    return status;
}

static bool are_same_lists(const class_list *a, const class_list *b) {
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (strcmp(a->names[i], b->names[i]) != 0) return false;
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
    if (!list.path || are_same_lists(found, &list)) return BESRA_OK;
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

besra_status kit_find_class_names(kit_dataset *d, const char *names_path,
                                  const besra_observer *observer, besra_error *error) {
    besra_region *region = &d->strings;
    class_list list = {0};
    const char *beside_labels = besra_region_format(region, "%s/classes.txt", d->path);
    if (!beside_labels) return BESRA_OUT_OF_MEMORY(error);
    if (besra_file_exists(beside_labels))
        BESRA_TRY(read_lines(region, beside_labels, &list, error));
    const char *folder = d->path;
    for (int above = 0; above <= FOLDERS_ABOVE && !list.path; above++) {
        BESRA_TRY(search_folder(region, folder, &list, error));
        if (list.path) kit_notice(observer, "the labels' classes are named by %s", list.path);
        folder = besra_region_format(region, "%s/..", folder);
        if (!folder) return BESRA_OUT_OF_MEMORY(error);
    }
    if (!list.path && names_path) BESRA_TRY(read_lines(region, names_path, &list, error));
    if (list.path) BESRA_TRY(kit_dataset_add_file(d, list.path, error));
    BESRA_TRY(kit_dataset_pad_categories(d, list.count, error));
    for (size_t i = 0; i < list.count; i++) d->categories[i].name = list.names[i];
    return BESRA_OK;
}
