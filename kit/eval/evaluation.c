/* An evaluation, from its labels to its figures. */
#include <besra/kit/picture.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/sized.h"
#include "eval/images.h"
#include "eval/report.h"
#include "formats/labels/categories.h"
#include "formats/labels/readers.h"

struct besra_evaluation {
    enum { HAS_LABELS, HAS_DETECTIONS, HAS_SCORES, HAS_FAILED } stage;
    besra_observer observer;
    kit_dataset dataset;
    const char *images_path; /* NULL if none was given. */

    /* With a model: */
    const int32_t *categories; /* Of each class. */
    besra_sources *pictures;
    size_t next_image;

    kit_scores scores;
    besra_evaluation_info info;
};

void besra_evaluation_options_init(besra_evaluation_options *options, size_t size) {
    besra_sized_init(options, size, &(besra_evaluation_options){0}, sizeof *options);
}

static bool is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static besra_status create_sources(besra_evaluation *e, besra_sources **out, besra_error *error) {
    besra_sources_options options = {.struct_size = sizeof options, .observer = &e->observer};
    return besra_sources_create(&options, out, error);
}

/* A list file chooses among the pictures, so the labels of the others are no fault. */
static void report_orphans(besra_evaluation *e) {
    kit_dataset *d = &e->dataset;
    if (!d->orphan_count) return;
    kit_notice(&e->observer, "%s has no picture for %zu of the label files, such as %s",
               e->images_path, d->orphan_count, d->first_orphan);
    if (is_folder(e->images_path)) e->info.images_left_out = d->orphan_count;
}

static besra_status read_labels(besra_evaluation *e, const besra_evaluation_options *options,
                                besra_sources *pictures, besra_error *error) {
    kit_dataset *d = &e->dataset;
    if (options->images) {
        e->images_path = besra_region_format(&d->strings, "%s", options->images);
        if (!e->images_path) return BESRA_OUT_OF_MEMORY(error);
        BESRA_TRY(besra_sources_add(pictures, &e->images_path, 1, error));
    }
    if (is_folder(options->labels)) {
        BESRA_REQUIRE(error, options->images, "YOLO labels need their pictures; give `images`");
        BESRA_TRY(kit_adopt_pictures(d, pictures, error));
        BESRA_TRY(
            kit_read_yolo_labels(options->labels, options->names_path, d, &e->observer, error));
        report_orphans(e);
    } else {
        BESRA_TRY(kit_read_coco_labels(options->labels, d, &e->observer, error));
        if (options->images)
            BESRA_TRY(kit_locate_images(d, options->images, pictures, &e->observer, error));
    }
    if (!d->object_count)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: marks no objects, so there is nothing to score", d->path);
    if (e->images_path) BESRA_TRY(KIT_APPEND(d->files, d->file_count, e->images_path, error));
    for (size_t i = 0; i < d->image_count; i++)
        if (d->images[i].path)
            BESRA_TRY(KIT_APPEND(d->files, d->file_count, d->images[i].path, error));
    return BESRA_OK;
}

besra_status besra_evaluation_open(const besra_evaluation_options *given, besra_evaluation **out,
                                   besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, given);
    besra_evaluation_options options = {0};
    BESRA_TRY(besra_sized_read(&options, sizeof options, given, "options", error));
    BESRA_REQUIRE(error, options.labels,
                  "give `labels`: a COCO .json file, or a folder of YOLO .txt files");
    besra_evaluation *e = calloc(1, sizeof *e);
    if (!e) return BESRA_OUT_OF_MEMORY(error);
    if (options.observer) e->observer = *options.observer;

    besra_sources *pictures;
    besra_status status = create_sources(e, &pictures, error);
    if (status == BESRA_OK) status = read_labels(e, &options, pictures, error);
    besra_sources_destroy(pictures);
    if (status == BESRA_OK)
        *out = e;
    else
        besra_evaluation_close(e);
    return status;
}

void besra_evaluation_close(besra_evaluation *e) {
    if (!e) return;
    besra_sources_destroy(e->pictures);
    besra_region_free(&e->scores.memory);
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

besra_status besra_evaluation_read_results(besra_evaluation *e, const char *path,
                                           besra_error *error) {
    BESRA_REQUIRE_POINTER(error, path);
    BESRA_TRY(start_detections(e, error));
    kit_dataset *d = &e->dataset;
    for (size_t i = 0; d->is_yolo && i < d->image_count; i++) {
        BESRA_TRY(kit_check_cancelled(&e->observer, error));
        kit_dataset_image *image = &d->images[i];
        besra_error why;
        if (besra_picture_measure(image->path, &image->width, &image->height, &why) == BESRA_OK)
            continue;
        kit_notice(&e->observer, "%s", why.message);
        image->is_left_out = true;
    }
    BESRA_TRY(kit_dataset_add_file(d, path, error));
    BESRA_TRY(kit_read_results(path, d, &e->observer, error));
    e->stage = HAS_DETECTIONS;
    return BESRA_OK;
}

static besra_status list_pictures(besra_evaluation *e, besra_error *error) {
    kit_dataset *d = &e->dataset;
    BESRA_TRY(create_sources(e, &e->pictures, error));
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
    besra_error_write(&why, "%s lacks %zu of the %zu images in %s, such as %s", e->images_path,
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
    BESRA_REQUIRE(error, e->images_path, "a model needs the labels' pictures; give `images`");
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
    bool *is_kept = BESRA_NEW(&d->strings, bool, d->category_count);
    if (!is_kept) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        if (class_ids[i] < 0 || class_ids[i] >= KIT_MAX_CLASSES) continue;
        int32_t category = e->categories[class_ids[i]];
        if (category != KIT_NO_CATEGORY) is_kept[category] = true;
    }
    size_t kept = 0;
    for (size_t i = 0; i < d->object_count; i++)
        if (is_kept[d->objects[i].category]) d->objects[kept++] = d->objects[i];
    d->object_count = kept;
    if (kept) return BESRA_OK;
    e->stage = HAS_FAILED;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s: marks no objects of the chosen classes, so there is nothing to score",
                      d->path);
}

static bool has_labelled_size(const besra_evaluation *e, const kit_dataset_image *image,
                              const besra_item *item) {
    if (!image->width || !image->height) return true;
    if (image->width == item->width && image->height == item->height) return true;
    bool is_transposed = image->width == item->height && image->height == item->width;
    kit_notice(&e->observer, "%s: is %u x %u; its labels are for %u x %u. %s", item->source,
               item->width, item->height, image->width, image->height,
               is_transposed ? "Were they drawn without its EXIF rotation?" : "Was it resized?");
    return false;
}

static besra_status add_detections(besra_evaluation *e, uint32_t image,
                                   const besra_results *results, besra_error *error) {
    kit_dataset *d = &e->dataset;
    size_t count;
    const besra_detection *found = besra_results_detections(results, 0, &count);
    for (size_t i = 0; i < count; i++) {
        if (found[i].class_id >= KIT_MAX_CLASSES) continue;
        int32_t category = e->categories[found[i].class_id];
        if (category == KIT_NO_CATEGORY) continue;
        kit_labelled_box detection = {
            .image = image, .category = (uint32_t)category, .score = found[i].score};
        kit_coco_box(&found[i], detection.box);
        detection.area = detection.box[2] * detection.box[3];
        BESRA_TRY(KIT_APPEND(d->detections, d->detection_count, detection, error));
    }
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
    if (!item->results || !has_labelled_size(e, image, item)) return BESRA_OK;
    image->width = item->width;
    image->height = item->height;
    image->is_left_out = false;
    image->has_results = true;
    return add_detections(e, index, item->results, error);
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
    e->info.category_count = d->category_count;
    if (!e->info.images) return BESRA_FAIL(error, BESRA_ERR_IO, "no image could be used");
    if (d->is_yolo) kit_scale_yolo_labels(d);
    BESRA_TRY(kit_score(d, &e->scores, &e->observer, error));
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
    const kit_figures *f = is_overall ? &e->scores.overall : &e->scores.categories[category_index];
    besra_sized_write(info, size, &f->accuracy, sizeof f->accuracy);
    return BESRA_OK;
}

/* Takes `text`, which is NULL if memory ran out. */
static besra_status keep_text(besra_evaluation *e, char *text, const char **out,
                              besra_error *error) {
    *out = text ? besra_region_copy(&e->scores.memory, text, strlen(text)) : NULL;
    free(text);
    return *out ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

besra_status besra_evaluation_json(besra_evaluation *e, const char **json, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, json);
    BESRA_TRY(require_scores(e, error));
    return keep_text(e, kit_report_json(&e->dataset, &e->scores, &e->info), json, error);
}

besra_status besra_evaluation_report(besra_evaluation *e, const char *subject, const char **html,
                                     besra_error *error) {
    BESRA_REQUIRE_POINTER(error, subject);
    BESRA_REQUIRE_POINTER(error, html);
    BESRA_TRY(require_scores(e, error));
    return keep_text(e, kit_report_html(&e->dataset, &e->scores, &e->info, subject), html, error);
}
