/* A COCO annotation file. */
#include <math.h>

#include "cli/eval/dataset.h"
#include "cli/input/text_file.h"
#include "cli/load.h"

/* The lists may come in any order, so ids are looked up afterwards. */
typedef struct {
    eval_id image;
    int64_t category;
    size_t line;
} reference;

typedef struct {
    eval_json json;
    eval_dataset *dataset;
    reference *references; /* One for each object. */
    size_t reference_count;
    bool has_id_zero;
} coco_reader;

static uint32_t read_side(eval_json *json, const char *key) {
    if (eval_json_peek(json) == 'n') return eval_json_skip(json), 0;
    return (uint32_t)fmin(fmax(eval_json_number(json, key), 0), UINT32_MAX);
}

static void read_image(coco_reader *r) {
    eval_json *json = &r->json;
    eval_image image = {0};
    const char *file = "";
    bool has_id = false;
    eval_json_enter(json, '{', "an image");
    for (const char *key; (key = eval_json_next_key(json));) {
        if (!strcmp(key, "id"))
            image.id = eval_json_id(json, key), has_id = true;
        else if (!strcmp(key, "file_name"))
            file = eval_json_string(json, key);
        else if (!strcmp(key, "width"))
            image.width = read_side(json, key);
        else if (!strcmp(key, "height"))
            image.height = read_side(json, key);
        else
            eval_json_skip(json);
    }
    if (!has_id) eval_json_fail(json, "an image has no `id`");
    image.file = cli_format("%s", *file ? cli_trim((char *)file) : "");
    for (char *at = image.file; (at = strchr(at, '\\'));) *at = '/';
    CLI_PUSH(r->dataset->images, r->dataset->image_count, image);
}

static void read_category(coco_reader *r) {
    eval_json *json = &r->json;
    eval_category category = {-1};
    const char *name = "";
    eval_json_enter(json, '{', "a category");
    for (const char *key; (key = eval_json_next_key(json));) {
        if (!strcmp(key, "id"))
            category.id = eval_json_integer(json, key);
        else if (!strcmp(key, "name"))
            name = eval_json_string(json, key);
        else
            eval_json_skip(json);
    }
    if (category.id < 0) eval_json_fail(json, "a category has no `id` from 0 up");
    if (*name) category.name = cli_format("%s", cli_trim((char *)name));
    CLI_PUSH(r->dataset->categories, r->dataset->category_count, category);
}

static void read_annotation(coco_reader *r) {
    eval_json *json = &r->json;
    eval_box object = {.box = {NAN}, .area = NAN};
    reference names = {.category = -1};
    bool has_image = false;
    eval_json_enter(json, '{', "an annotation");
    names.line = json->line;
    for (const char *key; (key = eval_json_next_key(json));) {
        char first = eval_json_peek(json);
        if (first == 'n')
            eval_json_skip(json); /* null */
        else if (!strcmp(key, "image_id"))
            names.image = eval_json_id(json, key), has_image = true;
        else if (!strcmp(key, "category_id"))
            names.category = eval_json_integer(json, key);
        else if (!strcmp(key, "bbox"))
            eval_json_box(json, key, object.box);
        else if (!strcmp(key, "area"))
            object.area = eval_json_number(json, key);
        else if (!strcmp(key, "iscrowd"))
            object.is_crowd = eval_json_number(json, key) != 0;
        else
            r->has_id_zero |= first == '0' && !strcmp(key, "id"), eval_json_skip(json);
    }
    if (!has_image || names.category < 0 || isnan(object.box[0]))
        eval_json_fail(json, "an annotation lacks one of `image_id`, `category_id` and `bbox`");
    if (object.box[2] < 0 || object.box[3] < 0)
        eval_json_fail(json, "a bbox has a negative size; expected x, y, width, height");
    if (isnan(object.area)) object.area = object.box[2] * object.box[3];
    CLI_PUSH(r->dataset->objects, r->dataset->object_count, object);
    CLI_PUSH(r->references, r->reference_count, names);
}

static int read_lists(coco_reader *r) {
    eval_json *json = &r->json;
    if (eval_json_peek(json) == '[')
        eval_json_fail(
            json, "is a list, as results are; expected COCO annotations, an object with `images`, "
                  "`annotations` and `categories`");
    eval_json_enter(json, '{', "COCO annotations");
    for (const char *key; (key = eval_json_next_key(json));) {
        void (*read)(coco_reader *) = !strcmp(key, "images")        ? read_image
                                      : !strcmp(key, "categories")  ? read_category
                                      : !strcmp(key, "annotations") ? read_annotation
                                                                    : NULL;
        if (!read)
            eval_json_skip(json);
        else
            for (eval_json_enter(json, '[', key); eval_json_next_item(json);) read(r);
    }
    return eval_json_finish(json);
}

static int by_id(const void *left, const void *right) {
    int64_t a = ((const eval_category *)left)->id, b = ((const eval_category *)right)->id;
    return (a > b) - (a < b);
}

static int order_by_ids(eval_dataset *d) {
    if (!d->image_count || !d->category_count)
        return cli_say(EXIT_FAILED, "%s: has no `%s`; expected COCO annotations", d->path,
                       d->image_count ? "categories" : "images");
    eval_index_images(d);
    qsort(d->categories, d->category_count, sizeof *d->categories, by_id);
    for (size_t i = 1; i < d->image_count; i++)
        if (eval_compare_ids(&d->images[i - 1].id, &d->images[i].id) == 0)
            return cli_say(EXIT_FAILED,
                           "%s: the images `%s` and `%s` have the same id; were two files joined?",
                           d->path, d->images[i - 1].file, d->images[i].file);
    for (size_t i = 1; i < d->category_count; i++)
        if (d->categories[i - 1].id == d->categories[i].id)
            return cli_say(EXIT_FAILED, "%s: two categories have the id %lld", d->path,
                           (long long)d->categories[i].id);
    return EXIT_DONE;
}

static int resolve(const coco_reader *r) {
    eval_dataset *d = r->dataset;
    CLI_TRY(order_by_ids(d));
    for (size_t i = 0; i < r->reference_count; i++) {
        const eval_image *image = eval_find_image(d, r->references[i].image);
        const eval_category *category = eval_find_category(d, r->references[i].category);
        if (!image || !category)
            return cli_say(EXIT_FAILED, "%s line %zu: annotation %zu has %s", d->path,
                           r->references[i].line, i + 1,
                           image ? "a category_id that is not in `categories`"
                                 : "an image_id that is not in `images`");
        d->objects[i].image = (uint32_t)(image - d->images),
        d->objects[i].category = (uint32_t)(category - d->categories);
    }
    if (r->has_id_zero)
        cli_say(
            EXIT_DONE,
            "warning: %s has an annotation with id 0. pycocotools counts a match with it as false, "
            "so its figures will be a little lower",
            d->path);
    return EXIT_DONE;
}

int eval_read_coco(const char *path, eval_dataset *dataset) {
    coco_reader r = {.dataset = dataset};
    dataset->path = path;
    int status = eval_json_open(&r.json, path) ? read_lists(&r) : EXIT_FAILED;
    dataset->own_text = r.json.text;
    if (status == EXIT_DONE) status = resolve(&r);
    free(r.references);
    return status;
}
