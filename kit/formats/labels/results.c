/* Results from a file: COCO results (https://cocodataset.org/#format-results), or jsonl. */
#include <stdio.h>

#include "base/array.h"
#include "base/observer.h"
#include "formats/labels/categories.h"
#include "formats/labels/readers.h"
#include "formats/labels/shapes.h"

/* The fields that a result and a detection share come first. */
enum { BOX, SCORE, MASK, KEYPOINTS, ORIENTED_BOX, SHARED_FIELDS };
enum { RESULT_IMAGE = SHARED_FIELDS, RESULT_CATEGORY };
enum { DETECTION_CLASS = SHARED_FIELDS, DETECTION_LABEL };
enum { RANKED_CLASS, RANKED_LABEL };
enum { LINE_SOURCE, LINE_ERROR, LINE_DETECTIONS, LINE_CLASSES, LINE_MAP };
enum { NOT_SEEN = -2 };

/* Only COCO's labels have ids. With others, COCO results name an image by its file's stem or
 * number. */
typedef struct {
    kit_image_id id;
    kit_dataset_image *image;
} image_alias;

typedef struct {
    kit_dataset *dataset;
    const besra_observer *observer;
    image_alias *aliases;
    int32_t *categories; /* Of each class of a jsonl, once it has been seen. */
    size_t first_of_line, line_count;
    kit_dataset_image ranked; /* Holds the best classes of the line that is being read. */
    size_t unknown_count;     /* Detections of no category. */
    bool has_class_zero, has_coco_ids, has_known_class;
} results_reader;

static int by_alias(const void *left, const void *right) {
    return kit_compare_image_ids(&((const image_alias *)left)->id,
                                 &((const image_alias *)right)->id);
}

static besra_status make_aliases(results_reader *r, besra_error *error) {
    kit_dataset *d = r->dataset;
    r->aliases = BESRA_NEW(&d->strings, image_alias, d->image_count);
    if (!r->aliases) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < d->image_count; i++) {
        image_alias *alias = &r->aliases[i];
        const char *name = besra_path_name(d->images[i].file);
        alias->image = &d->images[i];
        if (kit_number_in_name(name, &alias->id.number)) continue;
        alias->id.text = besra_region_copy(&d->strings, name, besra_path_stem_length(name));
        if (!alias->id.text) return BESRA_OUT_OF_MEMORY(error);
    }
    qsort(r->aliases, d->image_count, sizeof *r->aliases, by_alias);
    return BESRA_OK;
}

static besra_status find_alias(const results_reader *r, kit_image_id id, kit_dataset_image **image,
                               besra_error *error) {
    const image_alias *first = r->aliases, *last = first + r->dataset->image_count - 1;
    image_alias key = {.id = id};
    if (id.text && !strpbrk(id.text, "./") && kit_number_in_name(id.text, &key.id.number))
        key.id.text = NULL;
    const image_alias *found = bsearch(&key, first, r->dataset->image_count, sizeof key, by_alias);
    *image = found ? found->image : NULL;
    if (!found) return BESRA_OK;
    if ((found > first && by_alias(found - 1, found) == 0) ||
        (found < last && by_alias(found + 1, found) == 0))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "an image_id is ambiguous, since several images are named as %s is; use "
                          "jsonl results",
                          found->image->file);
    return BESRA_OK;
}

static besra_status find_image(const results_reader *r, kit_image_id id, kit_dataset_image **image,
                               besra_error *error) {
    const kit_dataset *d = r->dataset;
    if (r->aliases)
        BESRA_TRY(find_alias(r, id, image, error));
    else
        *image = kit_dataset_find_image(d, id);
    if (!*image && id.text) *image = kit_dataset_find_file(d, id.text);
    if (*image) return BESRA_OK;
    if (id.text)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "the image_id \"%s\" is not in %s", id.text,
                          d->path);
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "the image_id %lld is not in %s",
                      (long long)id.number, d->path);
}

static besra_status add_detection(results_reader *r, kit_labelled_box detection, int32_t category,
                                  besra_error *error) {
    if (category == KIT_NO_CATEGORY) {
        r->unknown_count++;
        return BESRA_OK;
    }
    detection.category = (uint32_t)category;
    return KIT_APPEND(r->dataset->detections, r->dataset->detection_count, detection, error);
}

/* `image` may be NULL. */
static besra_status read_shapes(kit_dataset *d, const kit_json_value *values,
                                const kit_dataset_image *image, kit_labelled_box *detection,
                                besra_error *error) {
    const kit_json_value *keypoints = &values[KEYPOINTS], *oriented = &values[ORIENTED_BOX];
    BESRA_TRY(kit_set_json_mask(d, &values[MASK], image, detection, error));
    BESRA_TRY(kit_set_keypoints(d, keypoints->numbers, keypoints->count, detection, error));
    d->measures |= 1u << BESRA_MEASURE_BOXES;
    if (detection->mask) d->measures |= 1u << BESRA_MEASURE_MASKS;
    if (detection->keypoints) {
        d->measures |= 1u << BESRA_MEASURE_KEYPOINTS;
        d->keypoint_count = detection->keypoint_count;
    }
    if (!oriented->is_present) return BESRA_OK;
    if (oriented->count != KIT_ORIENTED_NUMBERS)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "\"obb\" has %zu numbers; expected the centre, the size and the angle",
                          oriented->count);
    float numbers[KIT_ORIENTED_NUMBERS];
    for (int i = 0; i < KIT_ORIENTED_NUMBERS; i++) numbers[i] = (float)oriented->numbers[i];
    d->measures |= 1u << BESRA_MEASURE_ORIENTED_BOXES;
    return kit_set_oriented_box(d, numbers, detection, error);
}

/* As pycocotools' loadRes completes a result that has no box. */
static besra_status read_box_and_area(const kit_json_value *box, kit_labelled_box *detection,
                                      besra_error *error) {
    if (box->is_present)
        memcpy(detection->box, box->box, sizeof detection->box);
    else if (detection->mask)
        kit_runs_box(detection->mask, detection->box);
    else if (detection->keypoints)
        kit_box_around(detection->keypoints,
                       (size_t)detection->keypoint_count * KIT_KEYPOINT_NUMBERS,
                       KIT_KEYPOINT_NUMBERS, detection->box);
    else
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "a result has no \"bbox\"; expected that, a segmentation or keypoints");
    detection->area = detection->box[2] * detection->box[3];
    if (!box->is_present && detection->mask) detection->area = (double)detection->mask->area;
    return BESRA_OK;
}

static besra_status take_result(void *reader, const kit_json_value *values, besra_error *error) {
    results_reader *r = reader;
    kit_dataset *d = r->dataset;
    if (d->lacks_category_ids)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "a category_id is ambiguous, since %s names its classes and does not "
                          "number them; use jsonl results",
                          d->path);
    kit_image_id id = {.text = values[RESULT_IMAGE].text, .number = values[RESULT_IMAGE].integer};
    kit_dataset_image *image;
    BESRA_TRY(find_image(r, id, &image, error));
    image->has_results = true;
    kit_labelled_box detection = {.image = (uint32_t)(image - d->images),
                                  .score = values[SCORE].number};
    BESRA_TRY(read_shapes(d, values, image, &detection, error));
    BESRA_TRY(read_box_and_area(&values[BOX], &detection, error));
    r->has_class_zero |= values[RESULT_CATEGORY].integer == 0;
    const kit_category *category = kit_dataset_find_category(d, values[RESULT_CATEGORY].integer);
    return add_detection(r, detection,
                         category ? (int32_t)(category - d->categories) : KIT_NO_CATEGORY, error);
}

/* By name where both sides have names, and otherwise by id. */
static besra_status pair_class(results_reader *r, int32_t class_id, const char *label,
                               besra_error *error) {
    kit_dataset *d = r->dataset;
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "class %d", class_id);
    bool has_name = label && strcmp(label, unnamed) != 0;
    if (!kit_numbers_classes(d) || (has_name && d->category_count && d->categories[0].name)) {
        r->categories[class_id] = kit_category_of_class(d, has_name ? label : unnamed, class_id);
        bool is_paired = r->categories[class_id] != KIT_NO_CATEGORY;
        if (has_name || is_paired || d->format == KIT_CLASS_FOLDERS) return BESRA_OK;
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "the class has no name to find its category by; detect with "
                          "`names_path`, or with `format=coco`");
    }
    r->has_class_zero |= class_id == 0;
    r->has_coco_ids |= kit_is_coco_class(KIT_COCO_IDS, class_id, label);
    r->categories[class_id] = class_id;
    return kit_dataset_pad_categories(d, (size_t)class_id + 1, error);
}

static besra_status find_category(results_reader *r, int64_t class_id, const char *label,
                                  int32_t *category, besra_error *error) {
    if (class_id < 0 || class_id >= KIT_MAX_CLASSES)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "a class_id is %lld; expected 0 to %d",
                          (long long)class_id, KIT_MAX_CLASSES - 1);
    if (r->categories[class_id] == NOT_SEEN)
        BESRA_TRY(pair_class(r, (int32_t)class_id, label, error));
    *category = r->categories[class_id];
    return BESRA_OK;
}

static besra_status take_detection(void *reader, const kit_json_value *values, besra_error *error) {
    results_reader *r = reader;
    int32_t category;
    BESRA_TRY(find_category(r, values[DETECTION_CLASS].integer, values[DETECTION_LABEL].text,
                            &category, error));
    const double *c = values[BOX].box;
    besra_detection corners = {
        .x1 = (float)c[0], .y1 = (float)c[1], .x2 = (float)c[2], .y2 = (float)c[3]};
    kit_labelled_box detection = {.score = values[SCORE].number};
    kit_coco_box(&corners, detection.box);
    detection.area = detection.box[2] * detection.box[3];
    BESRA_TRY(read_shapes(r->dataset, values, NULL, &detection, error));
    return add_detection(r, detection, category, error);
}

static besra_status take_class(void *reader, const kit_json_value *values, besra_error *error) {
    results_reader *r = reader;
    r->dataset->measures |= 1u << BESRA_MEASURE_CLASSES;
    if (r->ranked.best_count == KIT_BEST_CLASSES) return BESRA_OK;
    int32_t *category = &r->ranked.best[r->ranked.best_count++];
    BESRA_TRY(
        find_category(r, values[RANKED_CLASS].integer, values[RANKED_LABEL].text, category, error));
    r->has_known_class |= *category != KIT_NO_CATEGORY;
    return BESRA_OK;
}

static besra_status take_frame_fields(results_reader *r, const kit_json_value *map,
                                      kit_dataset_image *image, besra_error *error) {
    memcpy(image->best, r->ranked.best, sizeof image->best);
    image->best_count = r->ranked.best_count;
    r->ranked.best_count = 0;
    if (!map->text) return BESRA_OK;
    kit_dataset *d = r->dataset;
    d->measures |= 1u << BESRA_MEASURE_CLASS_MAPS;
    BESRA_TRY(kit_dataset_add_file(d, map->text, error));
    image->map_path = d->files[d->file_count - 1];
    return BESRA_OK;
}

static besra_status take_line(void *reader, const kit_json_value *values, besra_error *error) {
    results_reader *r = reader;
    kit_dataset *d = r->dataset;
    const char *source = values[LINE_SOURCE].text;
    kit_dataset_image *image = kit_dataset_find_file(d, source);
    if (!image)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s is not one of the images of %s, or is several of them", source,
                          d->path);
    if (image->has_results)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s is ambiguous, since an earlier line is for %s too", source,
                          image->file);
    image->has_results = true;
    if (values[LINE_ERROR].is_present) {
        kit_notice(r->observer, "%s", values[LINE_ERROR].text);
        image->is_left_out = true;
    }
    for (size_t i = r->first_of_line; i < d->detection_count; i++)
        d->detections[i].image = (uint32_t)(image - d->images);
    r->first_of_line = d->detection_count;
    r->line_count++;
    return take_frame_fields(r, &values[LINE_MAP], image, error);
}

static const kit_json_record result_record = {
    .name = "a result",
    .take = take_result,
    .fields = {[RESULT_IMAGE] = {"image_id", KIT_JSON_ID, .is_required = true},
               [RESULT_CATEGORY] = {"category_id", KIT_JSON_INTEGER, .is_required = true},
               [BOX] = {"bbox", KIT_JSON_BOX},
               [SCORE] = {"score", KIT_JSON_NUMBER, .is_required = true},
               [MASK] = {"segmentation", KIT_JSON_MASK, .items = &kit_rle_record},
               [KEYPOINTS] = {"keypoints", KIT_JSON_NUMBERS},
               [ORIENTED_BOX] = {"obb", KIT_JSON_NUMBERS}},
};

static const kit_json_record detection_record = {
    .name = "a detection",
    .take = take_detection,
    .fields = {[DETECTION_CLASS] = {"class_id", KIT_JSON_INTEGER, .is_required = true},
               [DETECTION_LABEL] = {"label", KIT_JSON_TEXT},
               [BOX] = {"box", KIT_JSON_BOX, .is_required = true},
               [SCORE] = {"score", KIT_JSON_NUMBER, .is_required = true},
               [MASK] = {"mask", KIT_JSON_MASK, .items = &kit_rle_record},
               [KEYPOINTS] = {"keypoints", KIT_JSON_NUMBERS},
               [ORIENTED_BOX] = {"obb", KIT_JSON_NUMBERS}},
};

static const kit_json_record class_record = {
    .name = "a class",
    .take = take_class,
    .fields = {[RANKED_CLASS] = {"class_id", KIT_JSON_INTEGER, .is_required = true},
               [RANKED_LABEL] = {"label", KIT_JSON_TEXT}},
};

static const kit_json_record line_record = {
    .name = "a line",
    .take = take_line,
    .fields = {[LINE_SOURCE] = {"source", KIT_JSON_TEXT, .is_required = true},
               [LINE_ERROR] = {"error", KIT_JSON_TEXT},
               [LINE_DETECTIONS] = {"detections", KIT_JSON_RECORDS, .items = &detection_record},
               [LINE_CLASSES] = {"classes", KIT_JSON_RECORDS, .items = &class_record},
               [LINE_MAP] = {"map", KIT_JSON_TEXT}},
};

static const kit_json_layout layout = {
    .in_list = &result_record,
    .alone = &line_record,
    .description = "a list of COCO results, or Besra's jsonl",
};

/* Whether the labelled classes get more of the results' scores if those ids are COCO's. */
static besra_status suit_as_coco_ids(kit_dataset *d, bool *do_suit, besra_error *error) {
    double *scores = BESRA_NEW(&d->strings, double, d->category_count + 1);
    if (!scores) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < d->detection_count; i++)
        scores[d->detections[i].category] += d->detections[i].score;
    double as_given = 0;
    double as_coco = 0;
    bool has_class_zero = false;
    for (size_t i = 0; i < d->object_count; i++) {
        uint32_t class_id = d->objects[i].category;
        size_t coco_id = (size_t)kit_coco_id(KIT_COCO_WITHOUT_GAPS, (int32_t)class_id);
        has_class_zero |= class_id == 0;
        as_given += scores[class_id];
        if (coco_id < d->category_count) as_coco += scores[coco_id];
    }
    *do_suit = has_class_zero || as_coco > as_given;
    return BESRA_OK;
}

/* COCO's ids begin at 1 and have gaps, and would score against the wrong classes without a sign. */
static besra_status check_numbering(const results_reader *r, const char *path, besra_error *error) {
    const kit_dataset *d = r->dataset;
    bool may_have_coco_ids =
        r->line_count ? r->has_coco_ids : d->detection_count + r->unknown_count > 0;
    if (d->format == KIT_COCO_LABELS || r->has_class_zero || !may_have_coco_ids) return BESRA_OK;
    bool is_ambiguous = false;
    BESRA_TRY(suit_as_coco_ids(r->dataset, &is_ambiguous, error));
    if (!is_ambiguous) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "%s: is ambiguous, since the labels count classes from 0 and no result has "
                      "that class: are its ids COCO's? Use jsonl results, and list the labels' "
                      "classes in classes.txt",
                      path);
}

/* A jsonl has a line for each picture that was run. COCO results cannot tell a picture that was not
 * run from one that shows nothing, so it is scored as the second, as by pycocotools. */
static void report_absent_images(const results_reader *r, const char *path) {
    kit_dataset *d = r->dataset;
    size_t count = 0;
    const char *example = NULL;
    for (kit_dataset_image *image = d->images; image < d->images + d->image_count; image++) {
        if (image->has_results) continue;
        if (count++ == 0) example = image->file;
        if (r->line_count) image->is_left_out = true;
    }
    if (count)
        kit_notice(r->observer, "%s has no results for %zu of the %zu images, such as %s; %s", path,
                   count, d->image_count, example,
                   r->line_count ? "they are left out" : "their objects count as missed");
}

besra_status kit_read_results(const char *path, kit_dataset *d, const besra_observer *observer,
                              besra_error *error) {
    results_reader r = {.dataset = d,
                        .observer = observer,
                        .categories = BESRA_NEW(&d->strings, int32_t, KIT_MAX_CLASSES)};
    if (!r.categories) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < KIT_MAX_CLASSES; i++) r.categories[i] = NOT_SEEN;
    if (d->format != KIT_COCO_LABELS) BESRA_TRY(make_aliases(&r, error));
    BESRA_TRY(kit_json_read(path, &layout, &r, observer, error));
    BESRA_TRY(check_numbering(&r, path, error));
    if (d->format == KIT_CLASS_FOLDERS && kit_has_measure(d, BESRA_MEASURE_CLASSES) &&
        !r.has_known_class)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: none of its classes has the name of a folder of %s; detect with "
                          "`names_path`",
                          path, d->path);
    if (r.unknown_count && !d->detection_count)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: none of its %zu results is of a category of %s; are they for these "
                          "labels?",
                          path, r.unknown_count, d->path);
    if (r.unknown_count)
        kit_notice(observer, "%zu results are of categories that %s lacks, and are not scored",
                   r.unknown_count, d->path);
    report_absent_images(&r, path);
    return BESRA_OK;
}
