/* YOLO's label files. A line is a class, and then in fractions of the image: a box's centre and
 * size; the same with keypoints; or the corners of a polygon, of which an oriented box has four. */
#include <search.h>
#include <stdio.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"
#include "formats/labels/readers.h"
#include "formats/labels/shapes.h"

#define MAX_KEYPOINT_REACH 4 /* From the centre, in sides of the picture. */
#define BLANKS " \t\xc2\xa0"

enum { CENTRE_X, CENTRE_Y, WIDTH, HEIGHT, BOX_NUMBERS, MAX_FIELD_BYTES = 64 };

/* An object's line, whose meaning may depend on the model. */
struct kit_label_line {
    double *numbers; /* After the class. */
    size_t count, line;
    bool is_polygon;
};

/* ---- Reading --------------------------------------------------------------------------------- */

/* Returns how many there are, or 0 if one is no number. A comma that does not separate is a
 * decimal comma. `values` may be NULL. */
static size_t read_numbers(const char *line, const char *separators, double *values) {
    size_t count = 0;
    for (line += strspn(line, separators); *line; line += strspn(line, separators)) {
        char field[MAX_FIELD_BYTES];
        size_t length = strcspn(line, separators);
        if (length >= sizeof field) return 0;
        memcpy(field, line, length);
        field[length] = '\0';
        char *comma = strchr(field, ',');
        if (comma) *comma = '.';
        double value;
        const char *end = besra_text_number(field, &value);
        if (!end || *end) return 0;
        if (values) values[count] = value;
        count++;
        line += length;
    }
    return count;
}

static const char *separators_of(const char *line) {
    bool has_decimal_commas =
        strchr(line, ',') && read_numbers(line, BLANKS ";", NULL) > BOX_NUMBERS;
    return has_decimal_commas ? BLANKS ";" : BLANKS ";,";
}

/* The next line that is neither blank nor a comment, or NULL. */
static const char *next_label(char **text, size_t *line_number) {
    for (char *line; (line = besra_text_next_line(text));) {
        ++*line_number;
        line[strcspn(line, "#")] = '\0';
        line = besra_text_trim(line);
        if (*line) return line;
    }
    return NULL;
}

typedef struct {
    kit_dataset *dataset;
    uint32_t image;
    besra_region scratch;
    void *rows; /* A tsearch tree of the file's. */
    size_t repeated_count;
} label_reader;

typedef struct {
    const double *numbers;
    size_t count;
} label_row;

static int compare_rows(const void *left, const void *right) {
    const label_row *a = left;
    const label_row *b = right;
    if (a->count != b->count) return a->count < b->count ? -1 : 1;
    for (size_t i = 0; i < a->count; i++)
        if (a->numbers[i] != b->numbers[i]) return a->numbers[i] < b->numbers[i] ? -1 : 1;
    return 0;
}

static void leave_row(void *row) { (void)row; }

/* As in Ultralytics, a row that a file repeats is one object. */
static besra_status add_object(label_reader *r, double *numbers, size_t count, size_t line,
                               besra_error *error) {
    label_row *row = BESRA_NEW(&r->scratch, label_row, 1);
    if (row) *row = (label_row){.numbers = numbers, .count = count};
    label_row *const *first = row ? tsearch(row, &r->rows, compare_rows) : NULL;
    if (!first) return BESRA_OUT_OF_MEMORY(error);
    if (*first != row) {
        r->repeated_count++;
        return BESRA_OK;
    }
    kit_dataset *d = r->dataset;
    struct kit_label_line kept = {.numbers = numbers + 1, .count = count - 1, .line = line};
    kit_labelled_box object = {.image = r->image, .category = (uint32_t)numbers[0]};
    BESRA_TRY(KIT_APPEND(d->lines, d->line_count, kept, error));
    return KIT_APPEND(d->objects, d->object_count, object, error);
}

static besra_status read_object(label_reader *r, const char *text, size_t line,
                                besra_error *error) {
    kit_dataset *d = r->dataset;
    const char *path = d->images[r->image].label_path, *separators = separators_of(text);
    size_t count = read_numbers(text, separators, NULL);
    if (count <= BOX_NUMBERS)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s line %zu: \"%.60s\" has something other than five numbers or more; "
                          "expected class, x, y, width and height, in fractions of the image",
                          path, line, text);
    double *numbers = BESRA_NEW(&d->strings, double, count);
    if (!numbers) return BESRA_OUT_OF_MEMORY(error);
    read_numbers(text, separators, numbers);
    size_t classes = d->category_count ? d->category_count : KIT_MAX_CLASSES;
    if (numbers[0] != floor(numbers[0]) || numbers[0] < 0 || numbers[0] >= (double)classes)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s line %zu: has class %g; expected 0 to %zu%s", path, line, numbers[0],
                          classes - 1, d->category_count ? ", for the classes that are named" : "");
    return add_object(r, numbers, count, line, error);
}

static besra_status read_label_file(label_reader *r, besra_error *error) {
    const char *path = r->dataset->images[r->image].label_path;
    char *text;
    besra_status status = besra_text_read(&r->scratch, path, &text, error);
    size_t number = 0;
    for (const char *line; status == BESRA_OK && (line = next_label(&text, &number));)
        status = read_object(r, line, number, error);
    tdestroy(r->rows, leave_row);
    besra_region_free(&r->scratch);
    return status;
}

besra_status kit_read_yolo_labels(kit_dataset *d, const besra_observer *observer,
                                  besra_error *error) {
    size_t repeated_count = 0;
    const char *example = NULL;
    for (uint32_t i = 0; i < d->image_count; i++) {
        BESRA_TRY(kit_check_cancelled(observer, error));
        label_reader r = {.dataset = d, .image = i};
        if (d->images[i].label_path) BESRA_TRY(read_label_file(&r, error));
        if (r.repeated_count && !example) example = d->images[i].label_path;
        repeated_count += r.repeated_count;
    }
    if (example)
        kit_notice(observer, "%zu lines repeat an earlier one, as in %s, and are left out",
                   repeated_count, example);
    for (size_t i = 0; i < d->object_count; i++)
        BESRA_TRY(kit_dataset_pad_categories(d, (size_t)d->objects[i].category + 1, error));
    return BESRA_OK;
}

bool kit_holds_yolo_labels(const char *path) {
    besra_region scratch = {0};
    char *text;
    const char *line = NULL;
    size_t number = 0;
    if (besra_text_read(&scratch, path, &text, NULL) == BESRA_OK) line = next_label(&text, &number);
    bool is_label = line && read_numbers(line, BLANKS ";,", NULL) > BOX_NUMBERS;
    besra_region_free(&scratch);
    return is_label;
}

/* ---- What a line means ----------------------------------------------------------------------- */

/* How many numbers each keypoint of the line has: 2, 3, or 0 if it has no keypoints. */
static size_t numbers_per_keypoint(const kit_dataset *d, size_t count) {
    const kit_label_rules *rules = &d->rules;
    size_t points = rules->keypoint_count ? (size_t)rules->keypoint_count : d->keypoint_count;
    for (size_t each = 2; points && each <= KIT_KEYPOINT_NUMBERS; each++) {
        bool is_allowed = !rules->keypoint_count || each == (size_t)rules->keypoint_numbers;
        if (is_allowed && count == BOX_NUMBERS + points * each) return each;
    }
    return 0;
}

/* Returns what is wrong, or NULL. */
static const char *check_line(const kit_dataset *d, struct kit_label_line *line) {
    bool has_keypoints = numbers_per_keypoint(d, line->count) != 0;
    line->is_polygon = line->count > BOX_NUMBERS && !has_keypoints;
    if (line->count == BOX_NUMBERS + 1) return "six numbers, as detections with a score have";
    if (line->is_polygon && d->rules.keypoint_count) return "other keypoints than kpt_shape says";
    if (line->is_polygon && line->count % 2)
        return "neither a polygon nor the model's keypoints; for others, give `data` with "
               "kpt_shape";
    bool expects_polygons = d->rules.is_described || kit_has_measure(d, BESRA_MEASURE_MASKS) ||
                            kit_has_measure(d, BESRA_MEASURE_ORIENTED_BOXES);
    if (line->is_polygon && !expects_polygons)
        return "more than five numbers, as both polygons and keypoints have; give `data`, whose "
               "file tells them apart";
    if (!line->is_polygon && (line->numbers[WIDTH] < 0 || line->numbers[HEIGHT] < 0))
        return "a negative size";
    for (size_t i = 0; i < line->count; i++) {
        /* A keypoint may be -1 or lie outside the picture, and its flag is 0, 1 or 2. */
        double reach = has_keypoints && i >= BOX_NUMBERS ? MAX_KEYPOINT_REACH : 1;
        if (fabs(line->numbers[i] - 0.5) > reach)
            return "a number far outside 0 to 1, as pixels or percentages would be; expected "
                   "fractions of the image";
    }
    return NULL;
}

besra_status kit_check_yolo_labels(kit_dataset *d, besra_error *error) {
    for (size_t i = 0; i < d->object_count; i++) {
        const char *fault = check_line(d, &d->lines[i]);
        if (fault)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s line %zu: has %s",
                              d->images[d->objects[i].image].label_path, d->lines[i].line, fault);
    }
    return BESRA_OK;
}

static besra_status place_polygon(kit_dataset *d, const struct kit_label_line *line,
                                  kit_labelled_box *object, besra_error *error) {
    const kit_dataset_image *image = &d->images[object->image];
    for (size_t i = 0; i < line->count; i++)
        line->numbers[i] *= i % 2 ? image->height : image->width;
    kit_box_around(line->numbers, line->count, 2, object->box);
    if (kit_has_measure(d, BESRA_MEASURE_ORIENTED_BOXES) && line->count == KIT_CORNER_NUMBERS)
        BESRA_TRY(kit_set_corners(d, line->numbers, object, error));
    if (!kit_has_measure(d, BESRA_MEASURE_MASKS)) return BESRA_OK;
    kit_polygons polygon = {.numbers = line->numbers, .ends = &line->count, .count = 1};
    return kit_set_polygon_mask(d, polygon, image, object, error);
}

/* Without a third number, a negative coordinate marks a point that is not labelled. */
static besra_status place_keypoints(kit_dataset *d, const struct kit_label_line *line,
                                    kit_labelled_box *object, besra_error *error) {
    size_t each = numbers_per_keypoint(d, line->count);
    if (!each) return BESRA_OK;
    size_t count = (line->count - BOX_NUMBERS) / each;
    double *points = BESRA_NEW(&d->strings, double, count *KIT_KEYPOINT_NUMBERS);
    if (!points) return BESRA_OUT_OF_MEMORY(error);
    object->keypoints = points;
    object->keypoint_count = (uint32_t)count;
    const double *given = line->numbers + BOX_NUMBERS;
    for (size_t i = 0; i < count; i++, given += each, points += KIT_KEYPOINT_NUMBERS) {
        points[0] = given[0] * d->images[object->image].width;
        points[1] = given[1] * d->images[object->image].height;
        points[2] = each == KIT_KEYPOINT_NUMBERS ? given[2] : given[0] >= 0 && given[1] >= 0;
    }
    return BESRA_OK;
}

static void place_box(const kit_dataset_image *image, const double *numbers, double box[4]) {
    box[0] = (numbers[CENTRE_X] - numbers[WIDTH] / 2) * image->width;
    box[1] = (numbers[CENTRE_Y] - numbers[HEIGHT] / 2) * image->height;
    box[2] = numbers[WIDTH] * image->width;
    box[3] = numbers[HEIGHT] * image->height;
}

besra_status kit_place_yolo_labels(kit_dataset *d, const besra_observer *observer,
                                   besra_error *error) {
    for (size_t i = 0; i < d->object_count; i++) {
        BESRA_TRY(kit_check_cancelled(observer, error));
        kit_labelled_box *object = &d->objects[i];
        if (d->lines[i].is_polygon) {
            BESRA_TRY(place_polygon(d, &d->lines[i], object, error));
        } else {
            place_box(&d->images[object->image], d->lines[i].numbers, object->box);
            BESRA_TRY(place_keypoints(d, &d->lines[i], object, error));
        }
        object->area = object->box[2] * object->box[3];
    }
    return BESRA_OK;
}
