#include "formats/labels/data_yaml.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/address.h"
#include "base/json.h"
#include "base/observer.h"
#include "base/portable.h"

enum { MAX_KEYPOINTS = 1 << 16 };

/* ---- Classes and labels ---------------------------------------------------------------------- */

/* Ultralytics takes a list, or a mapping from the ids. */
besra_status kit_yaml_class_names(kit_yaml *yaml, besra_region *region, kit_texts *names,
                                  besra_error *error) {
    const yaml_node_t *node = kit_yaml_get(yaml, "names");
    *names = (kit_texts){.count = kit_yaml_count(node)};
    if (!node) return BESRA_OK;
    names->items = BESRA_NEW(region, const char *, names->count);
    if (!names->items) return BESRA_OUT_OF_MEMORY(error);
    size_t named = 0;
    for (; !kit_yaml_text(node) && named < BESRA_MIN(names->count, KIT_MAX_CLASSES); named++) {
        const yaml_node_t *key = kit_yaml_key(yaml, node, named);
        const char *name = kit_yaml_text(kit_yaml_item(yaml, node, named));
        int id = (int)named;
        if (key && !kit_yaml_integer(key, 0, (int)names->count - 1, &id)) break;
        if (!name || names->items[id]) break;
        names->items[id] = besra_region_format(region, "%s", name);
        if (!names->items[id]) return BESRA_OUT_OF_MEMORY(error);
    }
    if (named > 0 && named == names->count) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s line %zu: has other names than a list, or one for each id from 0 up; "
                      "correct them",
                      yaml->path, node->start_mark.line + 1);
}

static besra_status read_keypoint_shape(kit_yaml *yaml, kit_label_rules *rules,
                                        besra_error *error) {
    const yaml_node_t *shape = kit_yaml_get(yaml, "kpt_shape");
    if (!shape) return BESRA_OK;
    if (kit_yaml_count(shape) == 2 &&
        kit_yaml_integer(kit_yaml_item(yaml, shape, 0), 1, MAX_KEYPOINTS, &rules->keypoint_count) &&
        kit_yaml_integer(kit_yaml_item(yaml, shape, 1), 2, 3, &rules->keypoint_numbers))
        return BESRA_OK;
    return kit_yaml_refuse(yaml, shape, "kpt_shape",
                           "the count of keypoints and then 2 or 3, as in [17, 3]", error);
}

static besra_status read_sigmas(kit_yaml *yaml, kit_dataset *d, besra_error *error) {
    const yaml_node_t *list = kit_yaml_get(yaml, "kpt_oks_sigmas");
    size_t count = kit_yaml_count(list);
    if (!count) return BESRA_OK;
    double *sigmas = BESRA_NEW(&d->strings, double, count);
    if (!sigmas) return BESRA_OUT_OF_MEMORY(error);
    d->rules.sigmas = sigmas;
    for (size_t i = 0; i < count; i++)
        if (count != (size_t)d->rules.keypoint_count ||
            !kit_yaml_number(kit_yaml_item(yaml, list, i), &sigmas[i]) || sigmas[i] <= 0)
            return kit_yaml_refuse(yaml, list, "kpt_oks_sigmas",
                                   "a positive number for each keypoint of kpt_shape", error);
    return BESRA_OK;
}

static besra_status read_label_mapping(kit_yaml *yaml, kit_label_rules *rules, besra_error *error) {
    const yaml_node_t *mapping = kit_yaml_get(yaml, "label_mapping");
    for (size_t i = 0; i < kit_yaml_count(mapping); i++) {
        const yaml_node_t *value = kit_yaml_item(yaml, mapping, i);
        const char *text = kit_yaml_text(value);
        bool is_ignored = kit_yaml_is_null(value) || (text && strcmp(text, "ignore_label") == 0);
        int from, to = UINT8_MAX;
        if (!kit_yaml_integer(kit_yaml_key(yaml, mapping, i), INT_MIN, INT_MAX, &from) ||
            !(is_ignored || kit_yaml_integer(value, 0, UINT8_MAX, &to)))
            return kit_yaml_refuse(yaml, value, "label_mapping",
                                   "a class id or ignore_label for each pixel value", error);
        if (from >= 0 && from < KIT_MAP_VALUES)
            rules->map_classes[from] = (int16_t)(to == UINT8_MAX ? KIT_IGNORED_PIXEL : to);
    }
    return BESRA_OK;
}

besra_status kit_yaml_describe_labels(kit_yaml *yaml, kit_dataset *d, besra_error *error) {
    d->rules.is_described = true;
    BESRA_TRY(read_keypoint_shape(yaml, &d->rules, error));
    BESRA_TRY(read_sigmas(yaml, d, error));
    return read_label_mapping(yaml, &d->rules, error);
}

besra_status kit_yaml_describe_dataset(kit_yaml *yaml, kit_dataset *d, besra_error *error) {
    kit_texts names;
    BESRA_TRY(kit_yaml_class_names(yaml, &d->strings, &names, error));
    const yaml_node_t *nc = kit_yaml_get(yaml, "nc");
    if (!nc && !names.count)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: has neither names nor nc; expected an Ultralytics dataset's file",
                          yaml->path);
    int count = (int)names.count;
    if (nc && (!kit_yaml_integer(nc, 1, KIT_MAX_CLASSES, &count) ||
               (names.count && names.count != (size_t)count)))
        return kit_yaml_refuse(yaml, nc, "nc", "the count of the classes that names has", error);
    BESRA_TRY(kit_dataset_pad_categories(d, (size_t)count, error));
    for (size_t i = 0; i < names.count; i++) d->categories[i].name = names.items[i];
    return kit_yaml_describe_labels(yaml, d, error);
}

/* ---- Splits ---------------------------------------------------------------------------------- */

/* An absolute `path` stands alone. NULL if either is NULL, or memory ran out. */
static char *join(besra_region *region, const char *folder, const char *path) {
    if (!folder || !path) return NULL;
    if (*path == '/' || strcmp(folder, ".") == 0) folder = "";
    if (*folder && strncmp(path, "./", 2) == 0) path += 2;
    char *joined = besra_region_format(region, "%s%s%s", folder, *folder ? "/" : "", path);
    if (!joined) return NULL;
    char *added = joined + strlen(folder);
    for (char *at = added; (at = strchr(at, '\\'));) *at = '/';
    for (char *end = strchr(added, '\0'); end > added + 1 && end[-1] == '/';) *--end = '\0';
    return joined;
}

static bool exists(const char *path) { return path && stat(path, &(struct stat){0}) == 0; }

/* NULL if it is not there. Roboflow writes ../valid/images for a folder beside the file. */
static const char *find_entry(besra_region *region, const char *root, const char *entry) {
    const char *path = join(region, root, entry);
    if (!exists(path) && strncmp(entry, "../", strlen("../")) == 0)
        path = join(region, root, entry + strlen("../"));
    return exists(path) ? path : NULL;
}

/* Where Ultralytics keeps the datasets that it downloads, by its own settings. */
static const char *ultralytics_datasets(besra_region *region) {
    const char *config = getenv("YOLO_CONFIG_DIR");
    if (!config) config = getenv("XDG_CONFIG_HOME");
    if (!config) config = join(region, getenv("HOME"), ".config");
    const char *path = join(region, config, "Ultralytics/settings.json");
    const besra_json *settings;
    if (!path || besra_json_read(region, path, &settings, NULL) != BESRA_OK) return NULL;
    const besra_json *folder = besra_json_get(settings, "datasets_dir");
    return folder ? folder->text : NULL;
}

/* The root is the folder that holds the split's first entry. Datasets are often moved without
 * their `path` being changed, so the file's own folder is the last resort. */
static besra_status find_root(kit_yaml *yaml, const char *entry, besra_region *region,
                              const char **root, const besra_observer *observer,
                              besra_error *error) {
    int length = (int)(besra_path_name(yaml->path) - yaml->path);
    const char *own = length ? besra_region_format(region, "%.*s", length - 1, yaml->path) : ".";
    if (!own) return BESRA_OUT_OF_MEMORY(error);
    *root = *own ? own : "/";
    const yaml_node_t *node = kit_yaml_get(yaml, "path");
    const char *path = kit_yaml_text(node);
    if (node && !path) return kit_yaml_refuse(yaml, node, "path", "a folder", error);
    if (!path || !*path || strcmp(path, ".") == 0) {
        if (!path || find_entry(region, *root, entry)) return BESRA_OK;
        path = ".";
    }
    const char *roots[] = {join(region, *root, path), join(region, ".", path),
                           join(region, ultralytics_datasets(region), path)};
    const char *beside = find_entry(region, roots[0], entry);
    const char *here = find_entry(region, roots[1], entry);
    if (beside && here && !kit_is_same_file(beside, here))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: its path is ambiguous, since there are both %s and %s; write the "
                          "full path",
                          yaml->path, beside, here);
    for (size_t i = 0; i < BESRA_COUNT(roots); i++) {
        if (!find_entry(region, roots[i], entry)) continue;
        *root = roots[i];
        return BESRA_OK;
    }
    if (!find_entry(region, *root, entry))
        return BESRA_FAIL(error, BESRA_ERR_IO,
                          "%s: %s is not in its path, %s, nor beside the file; set path to the "
                          "dataset's folder. Besra does not download datasets",
                          yaml->path, entry, path);
    kit_notice(observer, "%s: %s is not in its path, %s, so the one beside the file is used",
               yaml->path, entry, path);
    return BESRA_OK;
}

besra_status kit_yaml_find_split(kit_yaml *yaml, const char *split, besra_region *region,
                                 kit_texts *paths, const besra_observer *observer,
                                 besra_error *error) {
    const yaml_node_t *list = kit_yaml_get(yaml, split);
    if (!list && strcmp(split, "val") == 0) list = kit_yaml_get(yaml, "validation");
    *paths = (kit_texts){.count = kit_yaml_count(list)};
    if (!paths->count)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: has no %s split; choose one that it has, with `split`", yaml->path,
                          split);
    paths->items = BESRA_NEW(region, const char *, paths->count);
    if (!paths->items) return BESRA_OUT_OF_MEMORY(error);
    const char *root = NULL;
    for (size_t i = 0; i < paths->count; i++) {
        const yaml_node_t *item = kit_yaml_item(yaml, list, i);
        const char *entry = kit_yaml_text(item);
        if (!entry || !*entry)
            return kit_yaml_refuse(yaml, item, split, "folders or list files", error);
        if (kit_is_address(entry))
            return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                              "%s line %zu: has an address; expected a folder or a list file. "
                              "Besra does not download datasets",
                              yaml->path, item->start_mark.line + 1);
        if (!root) BESRA_TRY(find_root(yaml, entry, region, &root, observer, error));
        paths->items[i] = find_entry(region, root, entry);
        if (!paths->items[i])
            return BESRA_FAIL(error, BESRA_ERR_IO,
                              "%s line %zu: %s is not in %s; correct it, or set path to the "
                              "dataset's folder. Besra does not download datasets",
                              yaml->path, item->start_mark.line + 1, entry, root);
    }
    return BESRA_OK;
}
