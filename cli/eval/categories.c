#include "cli/eval/categories.h"

#include <ctype.h>

#include "cli/options.h"

enum { COCO_CLASSES = 80, LAST_COCO_ID = 90 };

int64_t eval_coco_id(size_t class_id) {
    static const int unused[] = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
    int64_t id = (int64_t)class_id + 1;
    for (size_t i = 0; i < CLI_COUNT(unused); i++) id += id >= unused[i];
    return class_id < COCO_CLASSES ? id : -1;
}

typedef struct {
    char text[128];
} plain_name;

static plain_name plain(const char *name) {
    static const char *const synonyms[][2] = {{"motorbike", "motorcycle"},
                                              {"aeroplane", "airplane"},
                                              {"sofa", "couch"},
                                              {"tvmonitor", "tv"},
                                              {"hairdryer", "hairdrier"}};
    plain_name result = {""};
    for (size_t length = 0; name && *name && length + 1 < sizeof result.text; name++)
        if (!strchr(" _-", *name)) result.text[length++] = (char)tolower((unsigned char)*name);
    for (size_t i = 0; i < CLI_COUNT(synonyms); i++)
        if (strcmp(result.text, synonyms[i][0]) == 0)
            snprintf(result.text, sizeof result.text, "%s", synonyms[i][1]);
    return result;
}

static bool is_same_name(const char *a, const char *b) {
    return a && b && strcmp(plain(a).text, plain(b).text) == 0;
}

static const char *name_of(const cli_classes *classes, size_t class_id) {
    return besra_model_class_name(classes->model, (int32_t)class_id);
}

/* A few of COCO's classes, from all over its list, are enough to know it by. */
static const struct {
    size_t class_id;
    const char *name;
} landmarks[] = {{0, "person"}, {16, "dog"}, {41, "cup"}, {56, "chair"}, {79, "toothbrush"}};

static bool has_coco_names(const cli_classes *classes, bool at_coco_ids) {
    for (size_t i = 0; i < CLI_COUNT(landmarks); i++) {
        size_t place =
            at_coco_ids ? (size_t)eval_coco_id(landmarks[i].class_id) : landmarks[i].class_id;
        if (!is_same_name(name_of(classes, place), landmarks[i].name)) return false;
    }
    return true;
}

bool eval_are_coco_classes(const cli_classes *classes) {
    return classes->count == COCO_CLASSES &&
           (!name_of(classes, 0) || has_coco_names(classes, false));
}

/* All of COCO's categories, or some, under their own ids. */
static bool has_coco_ids(const eval_dataset *d) {
    size_t found = 0;
    for (size_t i = 0; i < CLI_COUNT(landmarks); i++) {
        const eval_category *category = eval_find_category(d, eval_coco_id(landmarks[i].class_id));
        if (category && !is_same_name(category->name, landmarks[i].name)) return false;
        found += category != NULL;
    }
    return found && d->categories[d->category_count - 1].id <= LAST_COCO_ID;
}

int32_t eval_category_named(const eval_dataset *d, const char *name, size_t likely_place) {
    if (likely_place < d->category_count && is_same_name(d->categories[likely_place].name, name))
        return (int32_t)likely_place;
    /* Roboflow's exports begin with an empty parent category, which may have a real one's name. */
    for (size_t i = d->category_count; i-- > 0;)
        if (is_same_name(d->categories[i].name, name)) return (int32_t)i;
    return -1;
}

static int adopt_classes(eval_dataset *d, const cli_classes *classes, int32_t *map) {
    if (has_coco_names(classes, true))
        return cli_say(
            EXIT_FAILED,
            "%s: is ambiguous, since this model numbers COCO's classes from 1 to 90, and YOLO "
            "labels usually from 0 to 79; list the labels' classes in classes.txt there",
            d->path);
    if (classes->count && d->category_count > classes->count)
        return cli_say(
            EXIT_FAILED,
            "%s: has class %zu, and the model's end at %u; if they are numbered differently, "
            "list the labels' classes in classes.txt there",
            d->path, d->category_count - 1, classes->count - 1);
    while (d->category_count < classes->count)
        CLI_PUSH(d->categories, d->category_count, (eval_category){(int64_t)d->category_count});
    for (size_t i = 0; i < d->category_count; i++) {
        map[i] = (int32_t)i;
        if (name_of(classes, i)) d->categories[i].name = cli_format("%s", name_of(classes, i));
    }
    return EXIT_DONE;
}

static void warn_of_unmatched(const eval_dataset *d, const int32_t *map) {
    bool *is_settled = cli_allocate(d->category_count, sizeof *is_settled);
    for (size_t i = 0; i < EVAL_MOST_CLASSES; i++)
        if (map[i] >= 0) is_settled[map[i]] = true;
    cli_text names = {0};
    for (size_t i = 0; i < d->object_count; i++) {
        const eval_category *category = &d->categories[d->objects[i].category];
        if (!is_settled[d->objects[i].category] && names.size < 300)
            cli_text_printf(&names, "%s%s", names.size ? ", " : "",
                            category->name ? category->name : "one without a name");
        is_settled[d->objects[i].category] = true;
    }
    if (names.size)
        cli_say(EXIT_DONE,
                "warning: the model has no class for these categories, which score 0: %s",
                names.data);
    free(names.data), free(is_settled);
}

int eval_map_classes(eval_dataset *d, const cli_classes *classes, int32_t **out) {
    int32_t *map = *out = cli_allocate(EVAL_MOST_CLASSES, sizeof *map);
    memset(map, -1, EVAL_MOST_CLASSES * sizeof *map);
    if (d->is_yolo && (!d->category_count || !d->categories[0].name))
        return adopt_classes(d, classes, map);
    size_t matched = 0, count = CLI_MIN(classes->count, EVAL_MOST_CLASSES);
    bool is_coco = eval_are_coco_classes(classes) && !name_of(classes, 0) && has_coco_ids(d);
    for (size_t i = 0; i < count; i++) {
        const eval_category *category = is_coco ? eval_find_category(d, eval_coco_id(i)) : NULL;
        map[i] = category              ? (int32_t)(category - d->categories)
                 : name_of(classes, i) ? eval_category_named(d, name_of(classes, i), i)
                                       : -1;
        matched += map[i] >= 0;
    }
    if (!matched && count != d->category_count)
        return cli_say(
            EXIT_FAILED,
            "none of the model's %zu classes has the name of one of the %zu categories in %s, "
            "such as `%s`; name the classes with --names",
            count, d->category_count, d->path, d->categories[0].name ? d->categories[0].name : "");
    if (!matched)
        cli_say(EXIT_DONE,
                "warning: no class has the name of a category in %s, so they are paired in order",
                d->path);
    for (size_t i = 0; !matched && i < count; i++) map[i] = (int32_t)i;
    warn_of_unmatched(d, map);
    return EXIT_DONE;
}
