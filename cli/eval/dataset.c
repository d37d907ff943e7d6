#include "cli/eval/dataset.h"

#include <stdio.h>

#include "cli/paths.h"

void eval_dataset_free(eval_dataset *d) {
    for (size_t i = 0; i < d->image_count; i++) free(d->images[i].file), free(d->images[i].path);
    for (size_t i = 0; i < d->category_count; i++) free(d->categories[i].name);
    free(d->images), free(d->categories), free(d->objects), free(d->detections);
    free(d->by_name), free(d->own_text.data);
}

eval_id eval_json_id(eval_json *json, const char *what) {
    return eval_json_peek(json) == '"' ? (eval_id){eval_json_string(json, what)}
                                       : (eval_id){NULL, eval_json_integer(json, what)};
}

int eval_compare_ids(const eval_id *a, const eval_id *b) {
    if (a->text && b->text) return strcmp(a->text, b->text);
    if (a->text || b->text) return a->text ? 1 : -1;
    return (a->number > b->number) - (a->number < b->number);
}

bool eval_number_in_name(const char *path, int64_t *number) {
    const char *start = cli_file_name(path), *end = cli_extension(path);
    if (strncmp(start, "COCO_", 5) == 0) start = strrchr(start, '_') + 1;
    size_t digits = strspn(start, "0123456789");
    *number = strtoll(start, NULL, 10);
    return digits >= 1 && start + digits == end && *number < (int64_t)1 << 53;
}

static int by_id(const void *left, const void *right) {
    return eval_compare_ids(&((const eval_image *)left)->id, &((const eval_image *)right)->id);
}

static int by_file_name(const void *left, const void *right, void *images) {
    return strcmp(cli_file_name(((eval_image *)images)[*(const size_t *)left].file),
                  cli_file_name(((eval_image *)images)[*(const size_t *)right].file));
}

void eval_index_images(eval_dataset *d) {
    if (d->image_count) qsort(d->images, d->image_count, sizeof *d->images, by_id);
    d->by_name = cli_allocate(d->image_count, sizeof *d->by_name);
    for (size_t i = 0; i < d->image_count; i++) d->by_name[i] = i;
    qsort_r(d->by_name, d->image_count, sizeof *d->by_name, by_file_name, d->images);
}

static eval_image *find_exactly(const eval_dataset *d, eval_id id) {
    return d->image_count
               ? bsearch(&(eval_image){id}, d->images, d->image_count, sizeof *d->images, by_id)
               : NULL;
}

/* One tool writes 139 where another writes "139". */
eval_image *eval_find_image(const eval_dataset *d, eval_id id) {
    eval_image *image = find_exactly(d, id);
    if (image) return image;
    char digits[24];
    int64_t number = id.text ? strtoll(id.text, NULL, 10) : id.number;
    snprintf(digits, sizeof digits, "%lld", (long long)number);
    if (!id.text) return find_exactly(d, (eval_id){digits});
    return strcmp(id.text, digits) == 0 ? find_exactly(d, (eval_id){NULL, number}) : NULL;
}

/* How many names two paths share, counting from their ends. */
static size_t shared_names(const char *a, const char *b) {
    size_t shared = 0, i = strlen(a), j = strlen(b);
    for (; i && j && a[i - 1] == b[j - 1]; i--, j--) shared += a[i - 1] == '/';
    return shared + ((!i || a[i - 1] == '/') && (!j || b[j - 1] == '/'));
}

eval_image *eval_find_file(const eval_dataset *d, const char *path) {
    const char *name = cli_file_name(path);
    size_t low = 0, most_shared = 0;
    for (size_t high = d->image_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(cli_file_name(d->images[d->by_name[middle]].file), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    eval_image *best = NULL;
    for (;
         low < d->image_count && strcmp(cli_file_name(d->images[d->by_name[low]].file), name) == 0;
         low++) {
        eval_image *image = &d->images[d->by_name[low]];
        size_t shared = shared_names(image->file, path);
        if (shared >= most_shared) best = shared > most_shared ? image : NULL, most_shared = shared;
    }
    return best;
}

static int by_category_id(const void *id, const void *category) {
    int64_t a = *(const int64_t *)id, b = ((const eval_category *)category)->id;
    return (a > b) - (a < b);
}

eval_category *eval_find_category(const eval_dataset *d, int64_t id) {
    return d->category_count ? bsearch(&id, d->categories, d->category_count, sizeof *d->categories,
                                       by_category_id)
                             : NULL;
}
