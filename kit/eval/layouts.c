#include "eval/layouts.h"

#include <sys/stat.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"
#include "eval/images.h"
#include "eval/measures.h"
#include "eval/splits.h"
#include "formats/labels/class_names.h"
#include "formats/labels/data_yaml.h"
#include "formats/labels/label_files.h"
#include "formats/labels/readers.h"

#define EXPECTED_LABELS                                                                            \
    "give `data`, a dataset's YAML file; or give `labels`, a COCO .json file or a folder of "      \
    "labels"

typedef struct {
    const besra_evaluation_options *options;
    const char *split;
    besra_task task;
    kit_dataset *dataset;
    kit_layout *layout;
    besra_sources *pictures;
    const besra_observer *observer;
    besra_error *error;
} dataset_reader;

static bool is_folder(const char *path) {
    struct stat facts;
    return path && stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

/* NULL unless it exists. */
static const char *find_in(const dataset_reader *r, const char *folder, const char *name) {
    const char *path = besra_region_format(&r->dataset->strings, "%s/%s", folder, name);
    return is_folder(path) || (path && besra_file_exists(path)) ? path : NULL;
}

static besra_status keep_path(const dataset_reader *r, const char *path, const char **kept) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    *kept = besra_region_copy(&r->dataset->strings, path, length);
    return *kept ? BESRA_OK : BESRA_OUT_OF_MEMORY(r->error);
}

static besra_status list_pictures(const dataset_reader *r, const char *path) {
    BESRA_TRY(keep_path(r, path, &r->layout->images));
    BESRA_TRY(kit_dataset_add_file(r->dataset, path, r->error));
    return besra_sources_add(r->pictures, &path, 1, r->error);
}

/* ---- A label file for each picture ----------------------------------------------------------- */

/* Takes the first of the places that suits the task and has any labels. */
static kit_label_place choose_place(const dataset_reader *r, const kit_label_place *places,
                                    size_t count) {
    const kit_label_place *suitable = NULL;
    for (const kit_label_place *place = places; place < places + count; place++) {
        bool is_map = place->format == KIT_LABEL_MAPS;
        if (r->task != BESRA_TASK_NONE && is_map != (r->task == BESRA_TASK_SEMANTIC)) continue;
        if (kit_has_label_files(r->dataset, *place)) return *place;
        if (!suitable) suitable = place;
    }
    return suitable ? *suitable : *places;
}

/* Ultralytics' maps of one class have 0 for the background, and 1 for that class. */
static besra_status add_background(kit_dataset *d, besra_error *error) {
    if (d->category_count != 1) return BESRA_OK;
    BESRA_TRY(kit_dataset_pad_categories(d, 2, error));
    d->categories[1].name = d->categories[0].name;
    if (d->categories[0].name) d->categories[0].name = "background";
    return BESRA_OK;
}

static besra_status read_label_files(const dataset_reader *r, kit_label_place place) {
    kit_dataset *d = r->dataset;
    BESRA_TRY(kit_dataset_index(d, r->error));
    BESRA_TRY(kit_pair_label_files(d, place, r->observer, r->error));
    if (place.folder)
        BESRA_TRY(
            kit_find_class_names(d, place.folder, r->options->names_path, r->observer, r->error));
    if (place.format == KIT_LABEL_MAPS) return add_background(d, r->error);
    if (place.format == KIT_YOLO_LABELS) return kit_read_yolo_labels(d, r->observer, r->error);
    d->lacks_category_ids = !d->category_count;
    return kit_read_voc_labels(d, r->observer, r->error);
}

/* A list file chooses among the pictures, so the labels of the others are no fault. */
static void report_orphans(const dataset_reader *r, bool is_fault) {
    const kit_dataset *d = r->dataset;
    if (!d->orphan_count) return;
    kit_notice(r->observer, "%s has no picture for %zu of the label files, such as %s",
               r->layout->images, d->orphan_count, d->first_orphan);
    if (is_fault) r->layout->missing_pictures = d->orphan_count;
}

static besra_status read_label_folder(const dataset_reader *r) {
    kit_dataset *d = r->dataset;
    BESRA_TRY(keep_path(r, r->options->labels, &d->path));
    BESRA_TRY(list_pictures(r, r->options->images));
    BESRA_TRY(kit_adopt_pictures(d, r->pictures, r->layout->images, r->error));
    const kit_label_place places[] = {{.format = KIT_YOLO_LABELS, .folder = d->path},
                                      {.format = KIT_VOC_LABELS, .folder = d->path},
                                      {.format = KIT_LABEL_MAPS, .folder = d->path}};
    kit_label_place place = choose_place(r, places, BESRA_COUNT(places));
    BESRA_TRY(read_label_files(r, place));
    BESRA_TRY(kit_count_orphans(d, place, NULL, r->error));
    report_orphans(r, is_folder(r->layout->images));
    return BESRA_OK;
}

/* ---- Whole datasets -------------------------------------------------------------------------- */

static besra_status read_class_folders(const dataset_reader *r, const char *folder) {
    kit_dataset *d = r->dataset;
    BESRA_TRY(list_pictures(r, folder));
    d->path = r->layout->images;
    BESRA_TRY(kit_adopt_pictures(d, r->pictures, r->layout->images, r->error));
    return kit_label_by_folders(d, r->error);
}

static besra_status list_split(const dataset_reader *r, kit_texts entries) {
    BESRA_TRY(besra_sources_add(r->pictures, entries.items, entries.count, r->error));
    besra_sources_info info;
    besra_sources_get_info(r->pictures, &info, sizeof info);
    if (info.addresses)
        return BESRA_FAIL(r->error, BESRA_ERR_UNSUPPORTED,
                          "%s: its %s split lists addresses; expected files. Besra does not "
                          "download datasets",
                          r->dataset->path, r->split);
    for (size_t i = 0; i < entries.count; i++)
        BESRA_TRY(kit_dataset_add_file(r->dataset, entries.items[i], r->error));
    return kit_adopt_pictures(r->dataset, r->pictures, NULL, r->error);
}

static besra_status read_ultralytics(const dataset_reader *r, kit_yaml *yaml) {
    kit_dataset *d = r->dataset;
    kit_texts entries;
    BESRA_TRY(kit_yaml_find_split(yaml, r->split, &d->strings, &entries, r->observer, r->error));
    const char *task = r->options->task;
    if (!task) task = kit_yaml_text(kit_yaml_get(yaml, "task"));
    if (task && strcmp(task, besra_task_name(BESRA_TASK_CLASSIFY)) == 0 && entries.count == 1)
        return read_class_folders(r, entries.items[0]);
    r->layout->images = d->path;
    BESRA_TRY(kit_yaml_describe_dataset(yaml, d, r->error));
    BESRA_TRY(list_split(r, entries));
    const char *masks = kit_yaml_text(kit_yaml_get(yaml, "masks_dir"));
    const kit_label_place places[] = {
        {.format = KIT_YOLO_LABELS, .mirror = "labels"},
        {.format = KIT_LABEL_MAPS, .mirror = masks ? masks : "masks"}};
    kit_label_place place = choose_place(r, places, BESRA_COUNT(places));
    BESRA_TRY(read_label_files(r, place));
    for (size_t i = 0; i < entries.count; i++)
        if (is_folder(entries.items[i]))
            BESRA_TRY(kit_count_orphans(d, place, entries.items[i], r->error));
    report_orphans(r, true);
    return BESRA_OK;
}

static besra_status read_yaml_dataset(const dataset_reader *r, const char *path) {
    kit_dataset *d = r->dataset;
    BESRA_TRY(keep_path(r, path, &d->path));
    BESRA_TRY(kit_dataset_add_file(d, path, r->error));
    kit_yaml yaml;
    BESRA_TRY(kit_yaml_open(d->path, &yaml, r->error));
    besra_status status = read_ultralytics(r, &yaml);
    kit_yaml_close(&yaml);
    return status;
}

static besra_status read_voc_dataset(const dataset_reader *r, const char *pictures) {
    kit_dataset *d = r->dataset;
    BESRA_TRY(list_pictures(r, pictures));
    BESRA_TRY(kit_adopt_pictures(d, r->pictures, r->layout->images, r->error));
    const kit_label_place places[] = {
        {.format = KIT_VOC_LABELS,
         .folder = besra_region_format(&d->strings, "%s/Annotations", d->path)},
        {.format = KIT_LABEL_MAPS,
         .folder = besra_region_format(&d->strings, "%s/SegmentationClass", d->path)}};
    if (!places[0].folder || !places[1].folder) return BESRA_OUT_OF_MEMORY(r->error);
    kit_label_place place = choose_place(r, places, BESRA_COUNT(places));
    const char *list =
        besra_region_format(&d->strings, "%s/ImageSets/%s/%s.txt", d->path,
                            place.format == KIT_LABEL_MAPS ? "Segmentation" : "Main", r->split);
    if (!list) return BESRA_OUT_OF_MEMORY(r->error);
    bool has_splits = r->options->split || find_in(r, d->path, "ImageSets");
    if (has_splits)
        BESRA_TRY(kit_keep_listed(d, list, &r->layout->missing_pictures, r->observer, r->error));
    BESRA_TRY(read_label_files(r, place));
    if (!has_splits) BESRA_TRY(kit_count_orphans(d, place, NULL, r->error));
    report_orphans(r, true);
    return BESRA_OK;
}

static besra_status read_whole_dataset(const dataset_reader *r) {
    kit_dataset *d = r->dataset;
    BESRA_REQUIRE(r->error, !r->options->labels && !r->options->images,
                  "a dataset names its own pictures and labels; with `data`, leave out `images` "
                  "and `labels`");
    if (!is_folder(r->options->data)) return read_yaml_dataset(r, r->options->data);
    BESRA_TRY(keep_path(r, r->options->data, &d->path));
    const char *yaml = find_in(r, d->path, "data.yaml");
    if (!yaml) yaml = find_in(r, d->path, "dataset.yaml");
    if (yaml) return read_yaml_dataset(r, yaml);
    const char *pictures = find_in(r, d->path, "JPEGImages");
    if (pictures) return read_voc_dataset(r, pictures);
    static const char *const other_names_of_val[] = {"validation", "valid"};
    pictures = find_in(r, d->path, r->split);
    for (size_t i = 0; strcmp(r->split, "val") == 0 && i < BESRA_COUNT(other_names_of_val); i++)
        if (!pictures) pictures = find_in(r, d->path, other_names_of_val[i]);
    if (pictures && (r->task == BESRA_TASK_NONE || r->task == BESRA_TASK_CLASSIFY))
        return read_class_folders(r, pictures);
    return BESRA_FAIL(r->error, BESRA_ERR_IO,
                      "%s: is no dataset that Besra knows; expected data.yaml in it, VOC's "
                      "JPEGImages, or for a classifier a folder called %s. For COCO's annotations, "
                      "give `images` and `labels`",
                      d->path, r->split);
}

/* ---- Choosing among them --------------------------------------------------------------------- */

static besra_status read_coco_dataset(const dataset_reader *r) {
    const char *images = r->options->images;
    BESRA_TRY(kit_read_coco_labels(r->options->labels, r->dataset, r->observer, r->error));
    if (!images) return BESRA_OK;
    BESRA_TRY(list_pictures(r, images));
    return kit_locate_images(r->dataset, images, r->pictures, r->observer, r->error);
}

static besra_status read_any_layout(const dataset_reader *r) {
    const char *labels = r->options->labels, *images = r->options->images;
    if (r->options->data) return read_whole_dataset(r);
    BESRA_REQUIRE(r->error, !r->options->split, "to choose a split, give `data`");
    BESRA_REQUIRE(r->error, labels || is_folder(images), EXPECTED_LABELS);
    if (labels && !is_folder(labels)) return read_coco_dataset(r);
    bool classifies = r->task == BESRA_TASK_CLASSIFY;
    if (labels && images && !(classifies && kit_is_same_file(labels, images)))
        return read_label_folder(r);
    if (classifies) return read_class_folders(r, labels ? labels : images);
    if (r->task == BESRA_TASK_NONE && read_class_folders(r, labels ? labels : images) == BESRA_OK)
        return BESRA_OK;
    return BESRA_FAIL(r->error, BESRA_ERR_ARGUMENT, "%s",
                      labels ? "a folder of labels needs its pictures; give `images`"
                             : EXPECTED_LABELS);
}

static besra_status read_ignore_label(const char *text, kit_label_rules *rules,
                                      besra_error *error) {
    for (int i = 0; i < KIT_MAP_VALUES; i++) rules->map_classes[i] = (int16_t)i;
    if (text && strcmp(text, "none") == 0) return BESRA_OK;
    double value = UINT8_MAX;
    const char *end = text ? besra_text_number(text, &value) : "";
    BESRA_REQUIRE(error, end && !*end && value == floor(value) && value >= 0 && value <= UINT8_MAX,
                  "`ignore_label` is \"%s\"; expected 0 to 255, or none", text);
    rules->map_classes[(int)value] = KIT_IGNORED_PIXEL;
    return BESRA_OK;
}

besra_status kit_read_dataset(const besra_evaluation_options *options, kit_dataset *d,
                              kit_layout *layout, besra_error *error) {
    dataset_reader r = {.options = options,
                        .split = options->split ? options->split : "val",
                        .dataset = d,
                        .layout = layout,
                        .observer = options->observer,
                        .error = error};
    BESRA_TRY(kit_scored_task(options->task, &r.task, error));
    BESRA_TRY(read_ignore_label(options->ignore_label, &d->rules, error));
    besra_sources_options listing = {.struct_size = sizeof listing, .observer = r.observer};
    BESRA_TRY(besra_sources_create(&listing, &r.pictures, error));
    besra_status status = read_any_layout(&r);
    besra_sources_destroy(r.pictures);
    BESRA_TRY(status);
    if (!d->object_count && d->format != KIT_LABEL_MAPS && d->format != KIT_CLASS_FOLDERS)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: marks no objects, so there is nothing to score", d->path);
    for (size_t i = 0; i < d->image_count; i++)
        if (d->images[i].path)
            BESRA_TRY(KIT_APPEND(d->files, d->file_count, d->images[i].path, error));
    return BESRA_OK;
}
