#include "formats/labels/dataset.h"

#include <math.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/file.h"
#include "base/portable.h"

#define MAX_EXACT_JSON_INTEGER ((int64_t)1 << 53)
#define COCO_STEPS_PER_PIXEL 1000

static void keep_path(void *path) { (void)path; }

void kit_dataset_free(kit_dataset *d) {
    tdestroy(d->label_paths, keep_path);
    free(d->lines);
    free(d->images);
    free(d->categories);
    free(d->objects);
    free(d->detections);
    free(d->files);
    besra_region_free(&d->strings);
}

besra_status kit_dataset_add_file(kit_dataset *d, const char *path, besra_error *error) {
    const char *copy = besra_region_format(&d->strings, "%s", path);
    return copy ? KIT_APPEND(d->files, d->file_count, copy, error) : BESRA_OUT_OF_MEMORY(error);
}

besra_status kit_dataset_pad_categories(kit_dataset *d, size_t count, besra_error *error) {
    while (d->category_count < count) {
        kit_category unnamed = {.id = (int64_t)d->category_count};
        BESRA_TRY(KIT_APPEND(d->categories, d->category_count, unnamed, error));
    }
    return BESRA_OK;
}

besra_status kit_dataset_add_category(kit_dataset *d, const char *name, besra_error *error) {
    if (d->category_count == KIT_MAX_CLASSES)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: has more than %d classes", d->path,
                          KIT_MAX_CLASSES);
    kit_category category = {.id = (int64_t)d->category_count,
                             .name = besra_region_format(&d->strings, "%s", name)};
    if (!category.name) return BESRA_OUT_OF_MEMORY(error);
    return KIT_APPEND(d->categories, d->category_count, category, error);
}

bool kit_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

uint32_t kit_side_of(double number) { return (uint32_t)fmin(fmax(number, 0), UINT32_MAX); }

int kit_compare_image_ids(const kit_image_id *a, const kit_image_id *b) {
    if (a->text && b->text) return strcmp(a->text, b->text);
    if (a->text || b->text) return a->text ? 1 : -1;
    return (a->number > b->number) - (a->number < b->number);
}

bool kit_number_in_name(const char *path, int64_t *number) {
    const char *start = besra_path_name(path);
    const char *end = path + besra_path_stem_length(path);
    if (strncmp(start, "COCO_", strlen("COCO_")) == 0) start = strrchr(start, '_') + 1;
    size_t digits = strspn(start, "0123456789");
    *number = strtoll(start, NULL, 10);
    return digits >= 1 && start + digits == end && *number < MAX_EXACT_JSON_INTEGER;
}

void kit_coco_box(const besra_detection *d, double box[4]) {
    const double exact[] = {d->x1, d->y1, (double)d->x2 - d->x1, (double)d->y2 - d->y1};
    for (int i = 0; i < 4; i++)
        box[i] = nearbyint(exact[i] * COCO_STEPS_PER_PIXEL) / COCO_STEPS_PER_PIXEL;
}

static int by_image_id(const void *left, const void *right) {
    const kit_dataset_image *a = left, *b = right;
    return kit_compare_image_ids(&a->id, &b->id);
}

static int by_category_id(const void *left, const void *right) {
    const kit_category *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

/* From their ends, so that paths which end alike are neighbours. */
static int compare_backwards(const char *a, const char *b) {
    size_t i = strlen(a), j = strlen(b);
    for (; i > 0 && j > 0; i--, j--)
        if (a[i - 1] != b[j - 1]) {
            /* A name's end sorts first, next to the path that is only that name. */
            int first = a[i - 1] == '/' ? 0 : (unsigned char)a[i - 1];
            int second = b[j - 1] == '/' ? 0 : (unsigned char)b[j - 1];
            return first - second;
        }
    return (i > 0) - (j > 0);
}

static int by_file(const void *left, const void *right, void *dataset) {
    const kit_dataset *d = dataset;
    return compare_backwards(d->images[*(const size_t *)left].file,
                             d->images[*(const size_t *)right].file);
}

besra_status kit_dataset_index(kit_dataset *d, besra_error *error) {
    if (d->image_count) qsort(d->images, d->image_count, sizeof *d->images, by_image_id);
    if (d->category_count)
        qsort(d->categories, d->category_count, sizeof *d->categories, by_category_id);
    d->by_name = BESRA_NEW(&d->strings, size_t, d->image_count);
    if (!d->by_name) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < d->image_count; i++) d->by_name[i] = i;
    qsort_r(d->by_name, d->image_count, sizeof *d->by_name, by_file, d);
    return BESRA_OK;
}

static kit_dataset_image *find_exactly(const kit_dataset *d, kit_image_id id) {
    if (!d->image_count) return NULL;
    kit_dataset_image key = {.id = id};
    return bsearch(&key, d->images, d->image_count, sizeof key, by_image_id);
}

/* One tool writes 139 where another writes "139". */
kit_dataset_image *kit_dataset_find_image(const kit_dataset *d, kit_image_id id) {
    kit_dataset_image *image = find_exactly(d, id);
    if (image) return image;
    char digits[24];
    int64_t number = id.text ? strtoll(id.text, NULL, 10) : id.number;
    snprintf(digits, sizeof digits, "%lld", (long long)number);
    if (!id.text) return find_exactly(d, (kit_image_id){.text = digits});
    if (strcmp(id.text, digits) != 0) return NULL;
    return find_exactly(d, (kit_image_id){.number = number});
}

/* How many components two paths share, counting from their ends. */
static size_t shared_components(const char *a, const char *b) {
    size_t shared = 0, i = strlen(a), j = strlen(b);
    for (; i > 0 && j > 0 && a[i - 1] == b[j - 1]; i--, j--) shared += a[i - 1] == '/';
    bool ends_a_component = (i == 0 || a[i - 1] == '/') && (j == 0 || b[j - 1] == '/');
    return shared + ends_a_component;
}

static const char *file_at(const kit_dataset *d, size_t place) {
    return d->images[d->by_name[place]].file;
}

/* The first place in by_name whose file does not sort before the path. */
static size_t place_of(const kit_dataset *d, const char *path) {
    size_t low = 0;
    for (size_t high = d->image_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_backwards(file_at(d, middle), path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const char *last_components(const char *path, size_t count) {
    const char *start = path + strlen(path);
    while (start > path && (start[-1] != '/' || --count > 0)) start--;
    return start;
}

kit_dataset_image *kit_dataset_find_file(const kit_dataset *d, const char *path) {
    size_t place = place_of(d, path), shared = 0;
    if (place > 0) shared = shared_components(file_at(d, place - 1), path);
    if (place < d->image_count)
        shared = BESRA_MAX(shared, shared_components(file_at(d, place), path));
    if (shared == 0) return NULL;
    /* Of the files that share as much, the first is that ending and no more, if any is. */
    const char *ending = last_components(path, shared);
    size_t first = place_of(d, ending), second = first + 1;
    bool has_rival =
        second < d->image_count && shared_components(file_at(d, second), path) == shared;
    if (has_rival &&
        (strcmp(file_at(d, first), ending) != 0 || strcmp(file_at(d, second), ending) == 0))
        return NULL;
    return &d->images[d->by_name[first]];
}

kit_category *kit_dataset_find_category(const kit_dataset *d, int64_t id) {
    if (!d->category_count) return NULL;
    kit_category key = {.id = id};
    return bsearch(&key, d->categories, d->category_count, sizeof key, by_category_id);
}
