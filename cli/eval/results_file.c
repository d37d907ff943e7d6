/* Detections from a file: COCO results, or the jsonl of `besra detect`. */
#include <math.h>

#include "cli/eval/categories.h"
#include "cli/load.h"
#include "cli/output/formats.h"
#include "cli/paths.h"

typedef struct {
    eval_json json;
    eval_dataset *dataset;
    eval_dataset aliases; /* For YOLO labels: the images under the ids that their names give. */
    int32_t *map;         /* For jsonl: each class's category, once it has been seen. */
    cli_key_set seen;     /* For jsonl: the images that have had their line. */
    size_t unknown;       /* Detections of no category. */
    bool has_category_zero;
} results_reader;

enum { NOT_SEEN = -2 };

/* An alias's width is its image's place. */
static void make_aliases(results_reader *r) {
    for (uint32_t i = 0; i < r->dataset->image_count; i++) {
        const char *name = cli_file_name(r->dataset->images[i].file);
        eval_image alias = {.file = cli_format("%.*s", (int)(cli_extension(name) - name), name),
                            .width = i};
        if (!eval_number_in_name(name, &alias.id.number)) alias.id.text = alias.file;
        CLI_PUSH(r->aliases.images, r->aliases.image_count, alias);
    }
    eval_index_images(&r->aliases);
}

static const eval_image *find_image(results_reader *r, eval_id id) {
    const eval_dataset *d = r->dataset, *aliases = &r->aliases;
    const eval_image *image = eval_find_image(d->is_yolo ? aliases : d, id);
    if (!image) return id.text ? eval_find_file(d, id.text) : NULL;
    if (!d->is_yolo) return image;
    if ((image > aliases->images && !eval_compare_ids(&image[-1].id, &image->id)) ||
        (image + 1 < aliases->images + aliases->image_count &&
         !eval_compare_ids(&image[1].id, &image->id)))
        eval_json_fail(
            &r->json,
            "an image_id is ambiguous, since several images are named %s; use jsonl results",
            image->file);
    return &d->images[image->width];
}

static void add(results_reader *r, eval_box detection, int32_t category) {
    detection.category = (uint32_t)category, detection.area = detection.box[2] * detection.box[3];
    if (category < 0)
        r->unknown++;
    else
        CLI_PUSH(r->dataset->detections, r->dataset->detection_count, detection);
}

static void read_coco_result(results_reader *r) {
    eval_json *json = &r->json;
    eval_box detection = {.box = {NAN}, .score = NAN};
    eval_id id = {""};
    int64_t category_id = INT64_MIN;
    eval_json_enter(json, '{', "a result");
    for (const char *key; (key = eval_json_next_key(json));) {
        if (!strcmp(key, "image_id"))
            id = eval_json_id(json, key);
        else if (!strcmp(key, "category_id"))
            category_id = eval_json_integer(json, key);
        else if (!strcmp(key, "bbox"))
            eval_json_box(json, key, detection.box);
        else if (!strcmp(key, "score"))
            detection.score = eval_json_number(json, key);
        else
            eval_json_skip(json);
    }
    if ((id.text && !*id.text) || category_id == INT64_MIN || isnan(detection.box[0]) ||
        isnan(detection.score)) {
        eval_json_fail(json, "a result lacks one of `image_id`, `category_id`, `bbox` and `score`");
        return;
    }
    const eval_image *image = find_image(r, id);
    if (!image && id.text) {
        eval_json_fail(json, "the image_id \"%s\" is not in %s", id.text, r->dataset->path);
        return;
    }
    if (!image) {
        eval_json_fail(json, "the image_id %lld is not in %s", (long long)id.number,
                       r->dataset->path);
        return;
    }
    const eval_category *category = eval_find_category(r->dataset, category_id);
    r->has_category_zero |= category_id == 0;
    detection.image = (uint32_t)(image - r->dataset->images);
    add(r, detection, category ? (int32_t)(category - r->dataset->categories) : -1);
}

static int32_t category_of(results_reader *r, int64_t class_id, const char *label) {
    eval_dataset *d = r->dataset;
    r->has_category_zero |= class_id == 0;
    if (r->map[class_id] != NOT_SEEN) return r->map[class_id];
    bool is_unnamed = strncmp(label, "class ", 6) == 0 && strtoll(label + 6, NULL, 10) == class_id;
    if (is_unnamed && !d->is_yolo)
        eval_json_fail(&r->json, "the class has no name to find its category by; detect with "
                                 "--names, or with --format coco");
    if (!d->is_yolo || (d->category_count && d->categories[0].name && !is_unnamed))
        return r->map[class_id] = eval_category_named(d, label, (size_t)class_id);
    while (d->category_count <= (size_t)class_id)
        CLI_PUSH(d->categories, d->category_count, (eval_category){(int64_t)d->category_count});
    return r->map[class_id] = (int32_t)class_id;
}

static void read_jsonl_detection(results_reader *r) {
    eval_json *json = &r->json;
    eval_box detection = {.score = NAN};
    double c[4] = {NAN};
    int64_t class_id = -1;
    const char *label = "";
    eval_json_enter(json, '{', "a detection");
    for (const char *key; (key = eval_json_next_key(json));) {
        if (!strcmp(key, "class_id"))
            class_id = eval_json_integer(json, key);
        else if (!strcmp(key, "label"))
            label = eval_json_string(json, key);
        else if (!strcmp(key, "box"))
            eval_json_box(json, key, c);
        else if (!strcmp(key, "score"))
            detection.score = eval_json_number(json, key);
        else
            eval_json_skip(json);
    }
    if (class_id < 0 || class_id >= EVAL_MOST_CLASSES || isnan(c[0]) || isnan(detection.score)) {
        eval_json_fail(json, "a detection lacks one of `class_id`, `score` and `box`");
        return;
    }
    cli_coco_box(&(besra_detection){(float)c[0], (float)c[1], (float)c[2], (float)c[3]},
                 detection.box);
    add(r, detection, category_of(r, class_id, label));
}

static void read_jsonl_line(results_reader *r) {
    eval_json *json = &r->json;
    eval_dataset *d = r->dataset;
    size_t first = d->detection_count;
    const char *source = NULL, *error = NULL;
    eval_json_enter(json, '{', "a line of results");
    for (const char *key; (key = eval_json_next_key(json));) {
        if (!strcmp(key, "source"))
            source = eval_json_string(json, key);
        else if (!strcmp(key, "error"))
            error = eval_json_string(json, key);
        else if (strcmp(key, "detections") != 0)
            eval_json_skip(json);
        else
            for (eval_json_enter(json, '[', key); eval_json_next_item(json);)
                read_jsonl_detection(r);
    }
    if (!source) {
        eval_json_fail(
            json,
            "has no `source`; expected a list of COCO results, or the jsonl of `besra detect`");
        return;
    }
    const eval_image *image = eval_find_file(d, source);
    if (!image) {
        eval_json_fail(json, "%s is not one of the images of %s, or is several of them", source,
                       d->path);
        return;
    }
    if (!cli_key_set_add(&r->seen, (uint64_t)(image - d->images) + 1)) {
        eval_json_fail(json, "%s is ambiguous, since an earlier line is for %s too", source,
                       image->file);
        return;
    }
    if (error) cli_say(EXIT_DONE, "warning: an image counts as having no detections: %s", error);
    for (size_t i = first; i < d->detection_count; i++)
        d->detections[i].image = (uint32_t)(image - d->images);
}

/* COCO's ids begin at 1 and have gaps, and would score against the wrong classes without a sign. */
static bool lacks_class_zero(const results_reader *r) {
    const eval_dataset *d = r->dataset;
    if (!d->is_yolo || r->has_category_zero || d->detection_count + r->unknown == 0) return false;
    for (size_t i = 0; i < d->object_count; i++)
        if (d->objects[i].category == 0) return true;
    return false;
}

static int read_all(results_reader *r) {
    eval_json *json = &r->json;
    if (eval_json_peek(json) == '{') {
        r->map = cli_allocate(EVAL_MOST_CLASSES, sizeof *r->map);
        for (size_t i = 0; i < EVAL_MOST_CLASSES; i++) r->map[i] = NOT_SEEN;
        while (eval_json_peek(json)) read_jsonl_line(r);
        CLI_TRY(eval_json_finish(json));
        if (lacks_class_zero(r) && !r->dataset->categories[0].name)
            cli_say(EXIT_DONE, "warning: the labels have class 0, and the results do not; if they "
                               "number the classes "
                               "differently, list the labels' classes in classes.txt");
        return EXIT_DONE;
    }
    if (r->dataset->is_yolo) make_aliases(r);
    for (eval_json_enter(json, '[', "COCO results"); eval_json_next_item(json);)
        read_coco_result(r);
    CLI_TRY(eval_json_finish(json));
    if (!lacks_class_zero(r)) return EXIT_DONE;
    return cli_say(
        EXIT_FAILED,
        "%s: is ambiguous, since the labels have class 0 and no result has category_id 0: "
        "are they COCO's ids? Use jsonl results, or COCO annotations",
        json->path);
}

int eval_read_results(const char *path, eval_dataset *dataset) {
    results_reader r = {.dataset = dataset};
    int status = eval_json_open(&r.json, path) ? read_all(&r) : EXIT_FAILED;
    if (status == EXIT_DONE && r.unknown)
        cli_say(EXIT_DONE,
                "warning: %zu results are of categories that %s lacks, and are not scored",
                r.unknown, dataset->path);
    free(r.json.text.data), free(r.map), free(r.seen.keys);
    eval_dataset_free(&r.aliases);
    return status;
}
