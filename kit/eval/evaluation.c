/* An evaluation, from its labels to its figures. */
#include <besra/kit/picture.h>
#include <besra/kit/record.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/sized.h"
#include "eval/layouts.h"
#include "eval/measures.h"
#include "eval/report/report.h"
#include "eval/scores/classes.h"
#include "formats/labels/categories.h"
#include "formats/labels/readers.h"
#include "formats/labels/shapes.h"

struct besra_evaluation {
    enum { HAS_LABELS, HAS_DETECTIONS, HAS_SCORES, HAS_FAILED } stage;
    besra_observer observer;
    kit_dataset dataset;
    kit_layout layout;
    kit_pixel_tally pixels;

    /* With a model: */
    const int32_t *categories; /* Of each class. */
    bool *is_kept;             /* For each category; NULL if all are. */
    besra_sources *pictures;
    size_t next_image;
    size_t unscored_count; /* Of detections whose class has no category. */

    kit_scores scores[KIT_MEASURES];
    size_t measure_count;
    besra_evaluation_info info;
};

void besra_evaluation_options_init(besra_evaluation_options *options, size_t size) {
    besra_sized_init(options, size, &(besra_evaluation_options){0}, sizeof *options);
}

besra_status besra_evaluation_open(const besra_evaluation_options *given, besra_evaluation **out,
                                   besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, given);
    besra_evaluation_options options = {0};
    BESRA_TRY(besra_sized_read(&options, sizeof options, given, "options", error));
    besra_evaluation *e = calloc(1, sizeof *e);
    if (!e) return BESRA_OUT_OF_MEMORY(error);
    if (options.observer) e->observer = *options.observer;
    options.observer = &e->observer;
    besra_status status = kit_read_dataset(&options, &e->dataset, &e->layout, error);
    if (status == BESRA_OK)
        *out = e;
    else
        besra_evaluation_close(e);
    return status;
}

void besra_evaluation_close(besra_evaluation *e) {
    if (!e) return;
    besra_sources_destroy(e->pictures);
    for (size_t i = 0; i < e->measure_count; i++) kit_scores_free(&e->scores[i]);
    free(e->pixels.counts);
    kit_dataset_free(&e->dataset);
    free(e);
}

const char *besra_evaluation_file(const besra_evaluation *e, size_t index) {
    return e && index < e->dataset.file_count ? e->dataset.files[index] : NULL;
}

/* Until the step that follows has succeeded, the evaluation is of no use. */
static besra_status start_detections(besra_evaluation *e, besra_error *error) {
    BESRA_REQUIRE(error, e && e->stage == HAS_LABELS,
                  "the evaluation is NULL, or was given results or a model already");
    e->stage = HAS_FAILED;
    return BESRA_OK;
}

static bool has_labelled_size(const besra_evaluation *e, const kit_dataset_image *image,
                              uint32_t width, uint32_t height) {
    if (!image->width || !image->height) return true;
    if (image->width == width && image->height == height) return true;
    bool is_transposed = image->width == height && image->height == width;
    kit_notice(&e->observer, "%s: is %u x %u; its labels are for %u x %u. %s", image->path, width,
               height, image->width, image->height,
               is_transposed ? "Were they drawn without its EXIF rotation?" : "Was it resized?");
    return false;
}

static besra_status measure_pictures(besra_evaluation *e, besra_error *error) {
    kit_dataset *d = &e->dataset;
    for (kit_dataset_image *image = d->images; image < d->images + d->image_count; image++) {
        BESRA_TRY(kit_check_cancelled(&e->observer, error));
        uint32_t width = 0, height = 0;
        besra_error why;
        bool is_readable = besra_picture_measure(image->path, &width, &height, &why) == BESRA_OK;
        if (!is_readable) kit_notice(&e->observer, "%s", why.message);
        image->is_left_out = !is_readable || !has_labelled_size(e, image, width, height);
        image->width = width;
        image->height = height;
    }
    return BESRA_OK;
}

besra_status besra_evaluation_read_results(besra_evaluation *e, const char *path,
                                           besra_error *error) {
    BESRA_REQUIRE_POINTER(error, path);
    BESRA_TRY(start_detections(e, error));
    kit_dataset *d = &e->dataset;
    if (d->format == KIT_YOLO_LABELS || d->format == KIT_VOC_LABELS)
        BESRA_TRY(measure_pictures(e, error));
    BESRA_TRY(kit_dataset_add_file(d, path, error));
    BESRA_TRY(kit_read_results(path, d, &e->observer, error));
    BESRA_TRY(kit_prepare_labels(d, path, &e->observer, error));
    if (d->format == KIT_LABEL_MAPS)
        BESRA_TRY(kit_tally_stored_maps(&e->pixels, d, &e->observer, error));
    e->stage = HAS_DETECTIONS;
    return BESRA_OK;
}

static besra_status list_pictures(besra_evaluation *e, besra_error *error) {
    kit_dataset *d = &e->dataset;
    besra_sources_options listing = {.struct_size = sizeof listing, .observer = &e->observer};
    BESRA_TRY(besra_sources_create(&listing, &e->pictures, error));
    size_t missing = 0;
    const char *example = NULL;
    for (kit_dataset_image *image = d->images; image < d->images + d->image_count; image++) {
        image->is_left_out = true; /* Until it has been run. */
        if (image->path)
            BESRA_TRY(besra_sources_add_picture(e->pictures, image->path, error));
        else if (missing++ == 0)
            example = image->file;
    }
    if (!missing) return BESRA_OK;
    besra_error why;
    besra_error_write(&why, "%s lacks %zu of the %zu images in %s, such as %s", e->layout.images,
                      missing, d->image_count, d->path, example);
    if (missing == d->image_count) return BESRA_FAIL(error, BESRA_ERR_IO, "%s", why.message);
    kit_notice(&e->observer, "%s", why.message);
    return BESRA_OK;
}

besra_status besra_evaluation_begin(besra_evaluation *e, const besra_model *model,
                                    const besra_sources **pictures, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, model);
    BESRA_REQUIRE_POINTER(error, pictures);
    BESRA_TRY(start_detections(e, error));
    BESRA_REQUIRE(error, e->layout.images, "a model needs the labels' pictures; give `images`");
    BESRA_TRY(kit_expect_model(&e->dataset, model, &e->observer, error));
    BESRA_TRY(kit_prepare_labels(&e->dataset, "the model", &e->observer, error));
    BESRA_TRY(list_pictures(e, error));
    BESRA_TRY(kit_map_classes(&e->dataset, model, &e->categories, &e->observer, error));
    *pictures = e->pictures;
    e->stage = HAS_DETECTIONS;
    return BESRA_OK;
}

besra_status besra_evaluation_keep_classes(besra_evaluation *e, const int32_t *class_ids,
                                           size_t count, besra_error *error) {
    BESRA_REQUIRE(error, e && e->stage == HAS_DETECTIONS && e->pictures,
                  "classes are chosen between besra_evaluation_begin and besra_evaluation_score");
    if (!count) return BESRA_OK;
    BESRA_REQUIRE_POINTER(error, class_ids);
    kit_dataset *d = &e->dataset;
    BESRA_REQUIRE(error, d->object_count,
                  "classes and class maps are scored whole; leave out `classes`");
    e->is_kept = BESRA_NEW(&d->strings, bool, d->category_count);
    if (!e->is_kept) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        if (class_ids[i] < 0 || class_ids[i] >= KIT_MAX_CLASSES) continue;
        int32_t category = e->categories[class_ids[i]];
        if (category != KIT_NO_CATEGORY) e->is_kept[category] = true;
    }
    for (size_t i = 0; i < d->object_count; i++)
        if (e->is_kept[d->objects[i].category]) return BESRA_OK;
    e->stage = HAS_FAILED;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s: marks no objects of the chosen classes, so there is nothing to score",
                      d->path);
}

static int32_t category_of(const besra_evaluation *e, int32_t class_id) {
    return class_id < KIT_MAX_CLASSES ? e->categories[class_id] : KIT_NO_CATEGORY;
}

static besra_status copy_keypoints(kit_dataset *d, const besra_record *record, size_t row,
                                   kit_labelled_box *detection, besra_error *error) {
    size_t count = record->keypoint_count * KIT_KEYPOINT_NUMBERS;
    double *numbers = BESRA_NEW(&d->strings, double, count);
    if (!numbers) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++) numbers[i] = record->keypoints[row * count + i];
    detection->keypoints = numbers;
    detection->keypoint_count = (uint32_t)record->keypoint_count;
    return BESRA_OK;
}

static besra_status add_detection(besra_evaluation *e, uint32_t image, const besra_record *record,
                                  size_t row, besra_error *error) {
    kit_dataset *d = &e->dataset;
    const besra_detection *found = &record->detections[row];
    int32_t category = category_of(e, found->class_id);
    e->unscored_count += category == KIT_NO_CATEGORY;
    if (category == KIT_NO_CATEGORY) return BESRA_OK;
    kit_labelled_box detection = {
        .image = image, .category = (uint32_t)category, .score = found->score};
    kit_coco_box(found, detection.box);
    detection.area = detection.box[2] * detection.box[3];
    besra_mask mask;
    if (besra_record_mask(record, row, &mask))
        BESRA_TRY(kit_set_model_mask(d, &mask, &d->images[image], &detection, error));
    if (record->keypoints) BESRA_TRY(copy_keypoints(d, record, row, &detection, error));
    if (record->oriented_boxes)
        BESRA_TRY(kit_set_oriented_box(d, record->oriented_boxes + row * KIT_ORIENTED_NUMBERS,
                                       &detection, error));
    return KIT_APPEND(d->detections, d->detection_count, detection, error);
}

static besra_status add_results(besra_evaluation *e, uint32_t index, const besra_results *results,
                                besra_error *error) {
    kit_dataset_image *image = &e->dataset.images[index];
    besra_record record;
    besra_record_from_results(NULL, results, 0, &record, sizeof record);
    if (e->dataset.format == KIT_LABEL_MAPS) {
        kit_class_map map = {.values = record.class_map,
                             .width = record.map_width,
                             .height = record.map_height,
                             .categories = e->categories};
        return kit_tally_map(&e->pixels, &e->dataset, image, map, &e->observer, error);
    }
    image->best_count = (uint32_t)besra_record_best_classes(&record, image->best, KIT_BEST_CLASSES);
    for (size_t i = 0; i < image->best_count; i++) image->best[i] = category_of(e, image->best[i]);
    for (size_t i = 0; i < record.count; i++) BESRA_TRY(add_detection(e, index, &record, i, error));
    return BESRA_OK;
}

besra_status besra_evaluation_add(besra_evaluation *e, const besra_item *item, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, item);
    BESRA_REQUIRE(error, e && e->stage == HAS_DETECTIONS && e->pictures,
                  "items are added between besra_evaluation_begin and besra_evaluation_score");
    kit_dataset *d = &e->dataset;
    if (!item->is_last) return BESRA_OK;
    while (e->next_image < d->image_count && !d->images[e->next_image].path) e->next_image++;
    BESRA_REQUIRE(error, e->next_image < d->image_count, "there are more items than pictures");
    uint32_t index = (uint32_t)e->next_image++;
    kit_dataset_image *image = &d->images[index];
    if (item->is_video && !item->failure)
        kit_notice(&e->observer, "%s: is an animation; expected one picture", item->source);
    if (!item->results || !has_labelled_size(e, image, item->width, item->height)) return BESRA_OK;
    image->width = item->width;
    image->height = item->height;
    image->is_left_out = false;
    image->has_results = true;
    return add_results(e, index, item->results, error);
}

static void drop_other_classes(besra_evaluation *e) {
    kit_dataset *d = &e->dataset;
    size_t kept = 0;
    for (size_t i = 0; i < d->object_count; i++)
        if (e->is_kept[d->objects[i].category]) d->objects[kept++] = d->objects[i];
    d->object_count = kept;
}

static besra_status score_measure(besra_evaluation *e, besra_measure measure, besra_error *error) {
    const kit_dataset *d = &e->dataset;
    kit_scores *scores = &e->scores[e->measure_count++];
    BESRA_TRY(kit_scores_begin(d, measure, scores, error));
    if (measure == BESRA_MEASURE_CLASSES) return kit_score_classes(d, scores, error);
    if (measure == BESRA_MEASURE_CLASS_MAPS) return kit_score_maps(d, &e->pixels, scores, error);
    BESRA_TRY(kit_score_objects(d, scores, &e->observer, error));
    return kit_sort_out_mistakes(d, scores, &e->observer, error);
}

besra_status besra_evaluation_score(besra_evaluation *e, besra_evaluation_info *info, size_t size,
                                    besra_error *error) {
    BESRA_REQUIRE(error, e && e->stage == HAS_DETECTIONS,
                  "an evaluation is scored once, after it was given results or a model");
    e->stage = HAS_FAILED;
    kit_dataset *d = &e->dataset;
    for (const kit_dataset_image *image = d->images; image < d->images + d->image_count; image++) {
        e->info.images += !image->is_left_out;
        e->info.images_left_out += image->is_left_out;
        e->info.images_without_results += !image->is_left_out && !image->has_results;
    }
    e->info.images_left_out += e->layout.missing_pictures;
    e->info.category_count = d->category_count;
    if (!e->info.images) return BESRA_FAIL(error, BESRA_ERR_IO, "no image could be used");
    if (e->unscored_count)
        kit_notice(&e->observer, "%zu detections are of classes that %s lacks, and are not scored",
                   e->unscored_count, d->path);
    if (d->format == KIT_YOLO_LABELS) BESRA_TRY(kit_place_yolo_labels(d, &e->observer, error));
    if (e->is_kept) drop_other_classes(e);
    BESRA_TRY(kit_settle_measures(d, &e->observer, error));
    e->info.measures = d->measures;
    for (besra_measure measure = 0; measure < KIT_MEASURES; measure++)
        if (kit_has_measure(d, measure)) BESRA_TRY(score_measure(e, measure, error));
    besra_sized_write(info, size, &e->info, sizeof e->info);
    e->stage = HAS_SCORES;
    return BESRA_OK;
}

static besra_status require_scores(const besra_evaluation *e, besra_error *error) {
    BESRA_REQUIRE(error, e && e->stage == HAS_SCORES, "call besra_evaluation_score first");
    return BESRA_OK;
}

besra_status besra_evaluation_get_accuracy(const besra_evaluation *e, int32_t category_index,
                                           besra_accuracy_info *info, size_t size,
                                           besra_error *error) {
    BESRA_TRY(require_scores(e, error));
    bool is_overall = category_index == BESRA_ALL_CATEGORIES;
    BESRA_REQUIRE(error, is_overall || (size_t)category_index < e->dataset.category_count,
                  "category_index is %d; expected less than %zu", category_index,
                  e->dataset.category_count);
    const kit_figures *f =
        is_overall ? &e->scores->overall : &e->scores->categories[category_index];
    besra_sized_write(info, size, &f->accuracy, sizeof f->accuracy);
    return BESRA_OK;
}

double besra_evaluation_get_figure(const besra_evaluation *e, besra_measure measure,
                                   int32_t category_index, const char *name) {
    if (!e || e->stage != HAS_SCORES || !name) return -1;
    for (const kit_scores *scores = e->scores; scores < e->scores + e->measure_count; scores++) {
        if (scores->measure != measure) continue;
        if (category_index == BESRA_ALL_CATEGORIES)
            return kit_figure_named(scores, &scores->overall, name);
        if ((size_t)category_index < e->dataset.category_count)
            return kit_figure_named(scores, &scores->categories[category_index], name);
    }
    return -1;
}

static kit_report report_of(const besra_evaluation *e) {
    return (kit_report){.dataset = &e->dataset,
                        .scores = e->scores,
                        .measure_count = e->measure_count,
                        .info = &e->info};
}

/* Takes `text`, which is NULL if memory ran out. */
static besra_status keep_text(besra_evaluation *e, char *text, const char **out,
                              besra_error *error) {
    *out = text ? besra_region_copy(&e->dataset.strings, text, strlen(text)) : NULL;
    free(text);
    return *out ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

besra_status besra_evaluation_json(besra_evaluation *e, const char **json, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, json);
    BESRA_TRY(require_scores(e, error));
    return keep_text(e, kit_report_json(report_of(e)), json, error);
}

besra_status besra_evaluation_report(besra_evaluation *e, const char *subject, const char **html,
                                     besra_error *error) {
    BESRA_REQUIRE_POINTER(error, subject);
    BESRA_REQUIRE_POINTER(error, html);
    BESRA_TRY(require_scores(e, error));
    return keep_text(e, kit_report_html(report_of(e), subject), html, error);
}
