/* A folder of YOLO labels: for each image a file of lines `class x y width height`, in fractions.
 */
#include <fts.h>
#include <search.h>
#include <stdio.h>
#include <strings.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"
#include "formats/labels/class_names.h"
#include "formats/labels/readers.h"

#define BLANKS " \t\xc2\xa0"

enum { CLASS, CENTRE_X, CENTRE_Y, WIDTH, HEIGHT, FIELDS, MAX_FIELD_BYTES = 64 };

/* Returns how many there are, or 0 if one is no number. A comma that does not separate is a
 * decimal comma. */
static size_t read_numbers(const char *line, const char *separators, double *values) {
    size_t count = 0;
    for (line += strspn(line, separators); *line; line += strspn(line, separators)) {
        char field[MAX_FIELD_BYTES];
        size_t length = strcspn(line, separators);
        if (length >= sizeof field) return 0;
        snprintf(field, sizeof field, "%.*s", (int)length, line);
        char *comma = strchr(field, ',');
        if (comma) *comma = '.';
        double value;
        const char *end = besra_text_number(field, &value);
        if (!end || *end) return 0;
        if (count < FIELDS) values[count] = value;
        count++;
        line += length;
    }
    return count;
}

/* Returns what is wrong, or NULL. */
static const char *read_object(const char *line, kit_labelled_box *object) {
    double v[FIELDS] = {0};
    size_t count = read_numbers(line, BLANKS ";", v);
    if (count != FIELDS) count = read_numbers(line, BLANKS ";,", v);
    if (count == FIELDS + 1) return "six numbers, as detections with a score have";
    if (count > FIELDS) return "more than five numbers, as polygons and keypoints have";
    if (count < FIELDS) return "something other than five numbers";
    if (v[CLASS] != floor(v[CLASS]) || v[CLASS] < 0 || v[CLASS] >= KIT_MAX_CLASSES)
        return "a class that is no integer from 0 to 65535";
    if (v[WIDTH] < 0 || v[HEIGHT] < 0) return "a negative size";
    for (int i = CENTRE_X; i < FIELDS; i++)
        if (fabs(v[i] - 0.5) > 1)
            return "a number far outside 0 to 1, as pixels or percentages would be";
    *object = (kit_labelled_box){
        .category = (uint32_t)v[CLASS],
        .box = {v[CENTRE_X] - v[WIDTH] / 2, v[CENTRE_Y] - v[HEIGHT] / 2, v[WIDTH], v[HEIGHT]}};
    return NULL;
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

static besra_status read_objects(kit_dataset *d, const char *path, char *text, uint32_t image,
                                 besra_error *error) {
    size_t number = 0;
    for (const char *line; (line = next_label(&text, &number));) {
        kit_labelled_box object;
        const char *fault = read_object(line, &object);
        if (fault)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s line %zu: \"%.60s\" has %s; expected class, x, y, width and "
                              "height, in fractions of the image",
                              path, number, line, fault);
        if (d->category_count && object.category >= d->category_count)
            return BESRA_FAIL(
                error, BESRA_ERR_MALFORMED,
                "%s line %zu: has class %u; expected 0 to %zu, for the classes that are named",
                path, number, object.category, d->category_count - 1);
        object.image = image;
        BESRA_TRY(KIT_APPEND(d->objects, d->object_count, object, error));
    }
    return BESRA_OK;
}

static besra_status read_label_file(kit_dataset *d, const char *path, uint32_t image,
                                    besra_error *error) {
    besra_region scratch = {0};
    char *text;
    besra_status status = besra_text_read(&scratch, path, &text, error);
    if (status == BESRA_OK) status = read_objects(d, path, text, image, error);
    besra_region_free(&scratch);
    return status;
}

/* In the same subfolder as the image, or else directly in the folder. Windows may have left its
 * extension in capitals. */
static const char *label_path(kit_dataset *d, const char *file) {
    char *path = besra_region_format(&d->strings, "%s/%.*s.txt", d->path,
                                     (int)besra_path_stem_length(file), file);
    if (path && !besra_file_exists(path)) memcpy(strrchr(path, '.'), ".TXT", sizeof ".TXT");
    if (!path || !strchr(file, '/') || besra_file_exists(path)) return path;
    return label_path(d, besra_path_name(file));
}

static int by_path(const void *left, const void *right) { return strcmp(left, right); }

/* `used` is a tree of the paths that were read. */
static besra_status read_label_files(kit_dataset *d, void **used, const besra_observer *observer,
                                     besra_error *error) {
    size_t unlabelled = 0;
    for (uint32_t i = 0; i < d->image_count; i++) {
        BESRA_TRY(kit_check_cancelled(observer, error));
        const char *path = label_path(d, d->images[i].file);
        if (!path) return BESRA_OUT_OF_MEMORY(error);
        if (!besra_file_exists(path)) {
            unlabelled++;
            continue;
        }
        const char *const *entry = tsearch(path, used, by_path);
        if (!entry) return BESRA_OUT_OF_MEMORY(error);
        if (*entry != path)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s: is ambiguous, since %s and another image both have its name",
                              path, d->images[i].path);
        BESRA_TRY(KIT_APPEND(d->files, d->file_count, path, error));
        BESRA_TRY(read_label_file(d, path, i, error));
    }
    if (unlabelled == d->image_count)
        return BESRA_FAIL(
            error, BESRA_ERR_MALFORMED,
            "%s: has labels for none of the %zu images; expected NAME.txt for each NAME.jpg",
            d->path, d->image_count);
    if (unlabelled)
        kit_notice(observer, "%zu of %zu images have no label file, and count as showing nothing",
                   unlabelled, d->image_count);
    return BESRA_OK;
}

/* Lists and notes lie among the labels too. */
static bool holds_labels(const char *path) {
    if (strcasecmp(path + besra_path_stem_length(path), ".txt") != 0) return false;
    besra_region scratch = {0};
    char *text;
    const char *line = NULL;
    size_t number = 0;
    if (besra_text_read(&scratch, path, &text, NULL) == BESRA_OK) line = next_label(&text, &number);
    double values[FIELDS];
    bool is_label = line && read_numbers(line, BLANKS ";,", values) >= FIELDS;
    besra_region_free(&scratch);
    return is_label;
}

static besra_status count_orphans(kit_dataset *d, void *const *used, besra_error *error) {
    FTS *walk = fts_open((char *[]){(char *)d->path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!walk) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = BESRA_OK;
    for (FTSENT *entry; status == BESRA_OK && (entry = fts_read(walk));) {
        bool is_hidden = entry->fts_level > 0 && entry->fts_name[0] == '.';
        if (is_hidden) fts_set(walk, entry, FTS_SKIP);
        if (is_hidden || entry->fts_info != FTS_F) continue;
        if (tfind(entry->fts_path, used, by_path) || !holds_labels(entry->fts_path)) continue;
        status = kit_dataset_add_file(d, entry->fts_path, error);
        if (status == BESRA_OK && d->orphan_count++ == 0)
            d->first_orphan = d->files[d->file_count - 1];
    }
    fts_close(walk);
    return status;
}

static void keep_path(void *path) { (void)path; }

besra_status kit_read_yolo_labels(const char *folder, const char *names_path, kit_dataset *d,
                                  const besra_observer *observer, besra_error *error) {
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/') length--;
    d->path = besra_region_copy(&d->strings, folder, length);
    if (!d->path) return BESRA_OUT_OF_MEMORY(error);
    d->is_yolo = true;
    BESRA_TRY(kit_dataset_index(d, error));
    BESRA_TRY(kit_find_class_names(d, names_path, observer, error));
    void *used = NULL;
    besra_status status = read_label_files(d, &used, observer, error);
    if (status == BESRA_OK) status = count_orphans(d, &used, error);
    tdestroy(used, keep_path);
    BESRA_TRY(status);
    for (size_t i = 0; i < d->object_count; i++)
        BESRA_TRY(kit_dataset_pad_categories(d, (size_t)d->objects[i].category + 1, error));
    return BESRA_OK;
}

void kit_scale_yolo_labels(kit_dataset *d) {
    for (size_t i = 0; i < d->object_count; i++) {
        double *box = d->objects[i].box;
        const kit_dataset_image *image = &d->images[d->objects[i].image];
        box[0] *= image->width;
        box[1] *= image->height;
        box[2] *= image->width;
        box[3] *= image->height;
        d->objects[i].area = box[2] * box[3];
    }
}
