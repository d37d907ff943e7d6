#include "formats/labels/categories.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/observer.h"
#include "base/portable.h"

#define DIGITS "0123456789"

enum { IMAGENET_CLASSES = 1000, WORDNET_ID_BYTES = 9 };
enum { COCO_CLASSES = 80, LAST_COCO_ID = 90, MAX_NAME_BYTES = 128, MAX_LISTED_BYTES = 300 };

/* A few of COCO's categories, from all over its list, are enough to know it by. */
static const kit_category landmarks[] = {
    {1, "person"}, {18, "dog"}, {47, "cup"}, {62, "chair"}, {90, "toothbrush"}};

int64_t kit_coco_id(kit_coco_numbering numbering, int32_t class_id) {
    static const int gaps[] = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
    if (numbering == KIT_NOT_COCO || numbering == KIT_COCO_IDS) return class_id;
    int64_t id = (int64_t)class_id + 1;
    if (numbering == KIT_COCO_WITHOUT_GAPS)
        for (size_t i = 0; i < BESRA_COUNT(gaps); i++) id += id >= gaps[i];
    return id;
}

typedef struct {
    char text[MAX_NAME_BYTES];
} plain_name;

static plain_name plain(const char *name) {
    static const char *const synonyms[][2] = {{"motorbike", "motorcycle"},
                                              {"aeroplane", "airplane"},
                                              {"sofa", "couch"},
                                              {"tvmonitor", "tv"},
                                              {"hairdryer", "hairdrier"}};
    plain_name result = {""};
    for (size_t length = 0; *name && length + 1 < sizeof result.text; name++) {
        /* Not tolower, which follows the caller's locale. */
        int letter = *name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a' : *name;
        bool is_sign = letter == '-' && length == 0;
        /* These include what a class's name loses when it becomes a folder's. */
        bool is_spacing = strchr(" _-/\\~", letter) || (letter == '.' && length == 0);
        if (is_sign || !is_spacing) result.text[length++] = (char)letter;
    }
    for (size_t i = 0; i < BESRA_COUNT(synonyms); i++)
        if (strcmp(result.text, synonyms[i][0]) == 0)
            snprintf(result.text, sizeof result.text, "%s", synonyms[i][1]);
    return result;
}

static bool is_same_name(const char *a, const char *b) {
    return a && b && strcmp(plain(a).text, plain(b).text) == 0;
}

bool kit_is_coco_class(kit_coco_numbering numbering, int64_t class_id, const char *name) {
    for (size_t i = 0; i < BESRA_COUNT(landmarks); i++)
        if (kit_coco_id(numbering, (int32_t)class_id) == landmarks[i].id)
            return is_same_name(name, landmarks[i].name);
    return false;
}

static size_t count_classes(const besra_model *model) {
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    return BESRA_MIN(info.class_count, KIT_MAX_CLASSES);
}

static bool has_names(const besra_model *model) {
    size_t count = count_classes(model);
    for (size_t i = 0; i < count; i++)
        if (besra_model_class_name(model, (int32_t)i)) return true;
    return false;
}

static bool has_coco_names(const besra_model *model, kit_coco_numbering numbering) {
    size_t found = 0;
    for (int32_t i = 0; i <= LAST_COCO_ID; i++)
        found += kit_is_coco_class(numbering, i, besra_model_class_name(model, i));
    return found == BESRA_COUNT(landmarks);
}

static bool finds_coco_poses(const besra_model *model) {
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    return info.keypoint_count == KIT_COCO_KEYPOINTS &&
           is_same_name(besra_model_class_name(model, 0), landmarks[0].name);
}

kit_coco_numbering kit_coco_numbering_of(const besra_model *model) {
    size_t count = count_classes(model);
    if (count == 1 && finds_coco_poses(model)) return KIT_COCO_WITHOUT_GAPS;
    kit_coco_numbering numbering = KIT_NOT_COCO;
    if (count == COCO_CLASSES) numbering = KIT_COCO_WITHOUT_GAPS;
    if (count == LAST_COCO_ID) numbering = KIT_COCO_LESS_ONE;
    if (count == LAST_COCO_ID + 1 || count == LAST_COCO_ID + 2) numbering = KIT_COCO_IDS;
    return !has_names(model) || has_coco_names(model, numbering) ? numbering : KIT_NOT_COCO;
}

/* All of COCO's categories, or some, under their own ids. */
static bool has_coco_ids(const kit_dataset *d) {
    size_t found = 0;
    for (size_t i = 0; i < BESRA_COUNT(landmarks); i++) {
        const kit_category *category = kit_dataset_find_category(d, landmarks[i].id);
        if (category && !is_same_name(category->name, landmarks[i].name)) return false;
        found += category != NULL;
    }
    return found > 0 && d->format == KIT_COCO_LABELS &&
           d->categories[d->category_count - 1].id <= LAST_COCO_ID;
}

static bool is_exact_name(const char *a, const char *b) { return a && strcmp(a, b) == 0; }

static int32_t find_category(const kit_dataset *d, const char *name, size_t likely_index,
                             bool (*matches)(const char *, const char *)) {
    if (likely_index < d->category_count && matches(d->categories[likely_index].name, name))
        return (int32_t)likely_index;
    /* Roboflow's exports begin with an empty parent category, which may have a real one's name. */
    for (size_t i = d->category_count; i-- > 0;)
        if (matches(d->categories[i].name, name)) return (int32_t)i;
    return KIT_NO_CATEGORY;
}

int32_t kit_category_spelled(const kit_dataset *d, const char *name, size_t likely_index) {
    return find_category(d, name, likely_index, is_exact_name);
}

int32_t kit_category_named(const kit_dataset *d, const char *name, size_t likely_index) {
    int32_t exact = kit_category_spelled(d, name, likely_index);
    return exact != KIT_NO_CATEGORY ? exact : find_category(d, name, likely_index, is_same_name);
}

static bool is_wordnet_id(const char *name) {
    return name[0] == 'n' && strspn(name + 1, DIGITS) == WORDNET_ID_BYTES - 1;
}

int32_t kit_category_of_class(const kit_dataset *d, const char *name, int32_t class_id) {
    int32_t category = kit_category_named(d, name, (size_t)class_id);
    if (category != KIT_NO_CATEGORY || d->format != KIT_CLASS_FOLDERS) return category;
    if (!name[strspn(name, DIGITS)]) return KIT_NO_CATEGORY; /* Such folders are names, not ids. */
    /* A folder may be called by the id that begins "n01440764 tench", or by the class id. */
    char id[MAX_NAME_BYTES];
    snprintf(id, sizeof id, "%.*s", WORDNET_ID_BYTES, name);
    if (!is_wordnet_id(name)) snprintf(id, sizeof id, "%d", class_id);
    return kit_category_named(d, id, (size_t)class_id);
}

/* ImageNet's folders are called by WordNet's ids, and its models count them in that order.
 * TensorFlow's put a background class first. */
static bool map_by_folder_ids(const kit_dataset *d, const besra_model *model, int32_t *map) {
    size_t count = count_classes(model);
    size_t first = d->category_count == IMAGENET_CLASSES && count == IMAGENET_CLASSES + 1;
    if (count != first + d->category_count) return false;
    for (size_t i = 0; i < d->category_count; i++) {
        const char *name = besra_model_class_name(model, (int32_t)(first + i));
        if (!is_wordnet_id(d->categories[i].name) || (name && is_wordnet_id(name))) return false;
    }
    for (size_t i = 0; i < d->category_count; i++) map[first + i] = (int32_t)i;
    return true;
}

static besra_status adopt_classes(kit_dataset *d, const besra_model *model, int32_t *map,
                                  const besra_observer *observer, besra_error *error) {
    size_t count = count_classes(model);
    bool is_yolo = d->format == KIT_YOLO_LABELS;
    if (is_yolo &&
        (has_coco_names(model, KIT_COCO_IDS) || has_coco_names(model, KIT_COCO_LESS_ONE)))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: is ambiguous, since this model numbers COCO's classes up to 90, and "
                          "YOLO labels usually from 0 to 79; list the labels' classes in "
                          "classes.txt there",
                          d->path);
    if (count && d->category_count > count)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: has class %zu, and the model's end at %zu; if they are numbered "
                          "differently, list the labels' classes in classes.txt there",
                          d->path, d->category_count - 1, count - 1);
    /* Labels that reach the model's last class are evidence that both count alike. */
    if (is_yolo && d->category_count < count)
        kit_notice(observer,
                   "%s names no classes, so its ids, up to %zu, are taken as the first of the "
                   "model's %zu; if they are not, list the labels' classes in classes.txt there",
                   d->path, d->category_count - 1, count);
    BESRA_TRY(kit_dataset_pad_categories(d, count, error));
    for (size_t i = 0; i < d->category_count; i++) {
        map[i] = (int32_t)i;
        const char *name = besra_model_class_name(model, (int32_t)i);
        if (!name) continue;
        d->categories[i].name = besra_region_format(&d->strings, "%s", name);
        if (!d->categories[i].name) return BESRA_OUT_OF_MEMORY(error);
    }
    return BESRA_OK;
}

static besra_status report_unmatched(const kit_dataset *d, const int32_t *map,
                                     const besra_observer *observer, besra_error *error) {
    bool *is_settled = calloc(d->category_count, sizeof *is_settled);
    if (!is_settled) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < KIT_MAX_CLASSES; i++)
        if (map[i] != KIT_NO_CATEGORY) is_settled[map[i]] = true;
    char names[MAX_LISTED_BYTES] = "";
    size_t length = 0;
    bool has_objects = d->object_count > 0;
    size_t count = has_objects ? d->object_count : d->category_count;
    for (size_t i = 0; i < count && length < sizeof names; i++) {
        size_t category = has_objects ? d->objects[i].category : i;
        if (is_settled[category]) continue;
        is_settled[category] = true;
        const char *name = d->categories[category].name;
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%s",
                                   length ? ", " : "", name ? name : "one without a name");
    }
    free(is_settled);
    if (length)
        kit_notice(observer, "the model has no class for these categories, which score 0: %s",
                   names);
    return BESRA_OK;
}

static void map_by_coco_ids(const kit_dataset *d, const besra_model *model, int32_t *map) {
    kit_coco_numbering numbering = kit_coco_numbering_of(model);
    size_t count = count_classes(model);
    for (size_t i = 0; i < count; i++) {
        int64_t id = kit_coco_id(numbering, (int32_t)i);
        const kit_category *category = kit_dataset_find_category(d, id);
        if (category) map[i] = (int32_t)(category - d->categories);
    }
}

/* A model may tell "A" from "a", where the labels have only one of them. */
static bool belongs_to_other_class(const kit_category *category, const besra_model *model,
                                   const char *name) {
    if (!name || is_exact_name(category->name, name)) return false;
    size_t count = count_classes(model);
    for (size_t i = 0; i < count; i++)
        if (is_exact_name(besra_model_class_name(model, (int32_t)i), category->name)) return true;
    return false;
}

/* Returns how many classes have a category. */
static size_t map_by_names(const kit_dataset *d, const besra_model *model, int32_t *map) {
    size_t matched = 0, count = count_classes(model);
    for (size_t i = 0; i < count; i++) {
        const char *name = besra_model_class_name(model, (int32_t)i);
        char unnamed[MAX_NAME_BYTES];
        snprintf(unnamed, sizeof unnamed, "class %zu", i);
        map[i] = kit_category_of_class(d, name ? name : unnamed, (int32_t)i);
        if (map[i] != KIT_NO_CATEGORY &&
            belongs_to_other_class(&d->categories[map[i]], model, name))
            map[i] = KIT_NO_CATEGORY;
        matched += map[i] != KIT_NO_CATEGORY;
    }
    return matched;
}

/* Training frameworks count class folders in the order of their names, unless those are ids. */
static bool has_known_order(const kit_dataset *d) {
    if (d->format != KIT_CLASS_FOLDERS) return !d->lacks_category_ids;
    return kit_category_of_class(d, "class 0", 0) == KIT_NO_CATEGORY;
}

besra_status kit_map_classes(kit_dataset *d, const besra_model *model, const int32_t **out,
                             const besra_observer *observer, besra_error *error) {
    int32_t *map = BESRA_NEW(&d->strings, int32_t, KIT_MAX_CLASSES);
    if (!map) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < KIT_MAX_CLASSES; i++) map[i] = KIT_NO_CATEGORY;
    *out = map;
    bool has_category_names = d->category_count && d->categories[0].name;
    /* A model that ends in an argmax does not tell how many classes it has. */
    if (d->format == KIT_LABEL_MAPS && !count_classes(model)) {
        if (!has_category_names) BESRA_TRY(kit_dataset_pad_categories(d, KIT_MAP_VALUES, error));
        for (size_t i = 0; i < d->category_count; i++) map[i] = (int32_t)i;
        return BESRA_OK;
    }
    if (kit_numbers_classes(d) && !has_category_names)
        return adopt_classes(d, model, map, observer, error);
    if (d->format == KIT_CLASS_FOLDERS && map_by_folder_ids(d, model, map))
        return report_unmatched(d, map, observer, error);

    size_t count = count_classes(model);
    bool has_class_names = has_names(model);
    if (!has_class_names && kit_coco_numbering_of(model) != KIT_NOT_COCO && has_coco_ids(d)) {
        map_by_coco_ids(d, model, map);
    } else if (!(has_class_names && has_category_names) && count == d->category_count &&
               has_known_order(d)) {
        kit_notice(observer,
                   "without names on both sides, classes are paired in order with the "
                   "categories of %s",
                   d->path);
        for (size_t i = 0; i < count; i++) map[i] = (int32_t)i;
    } else if (map_by_names(d, model, map) == 0) {
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "none of the model's %zu classes has the name of one of the %zu "
                          "categories of %s, such as \"%s\"; give the model their names with "
                          "`names_path`",
                          count, d->category_count, d->path,
                          has_category_names ? d->categories[0].name : "");
    }
    return report_unmatched(d, map, observer, error);
}
