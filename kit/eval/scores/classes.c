#include "eval/scores/classes.h"

#include <stdlib.h>

#include "base/observer.h"
#include "base/portable.h"
#include "formats/labels/categories.h"
#include "media/pictures/label_map.h"

enum { NO_CATEGORY_COLUMN = KIT_MAP_VALUES };

/* ---- Pictures -------------------------------------------------------------------------------- */

/* Keeps running means, from the -1 that they begin with. */
static void count_picture(kit_figures *f, bool is_first, bool is_among_best) {
    double before = (double)f->accuracy.objects++;
    f->top_1 = (f->top_1 * before + is_first) / (before + 1);
    f->top_5 = (f->top_5 * before + is_among_best) / (before + 1);
}

besra_status kit_score_classes(const kit_dataset *d, kit_scores *scores, besra_error *error) {
    for (const kit_dataset_image *image = d->images; image < d->images + d->image_count; image++) {
        if (image->is_left_out) continue;
        int32_t first = image->best_count ? image->best[0] : KIT_NO_CATEGORY;
        bool is_among_best = false;
        for (size_t i = 0; i < image->best_count; i++)
            is_among_best |= image->best[i] == image->category;
        count_picture(&scores->categories[image->category], first == image->category,
                      is_among_best);
        count_picture(&scores->overall, first == image->category, is_among_best);
        BESRA_TRY(kit_add_confusion(scores, image->category, first, 1, error));
    }
    kit_merge_confusion(scores);
    return BESRA_OK;
}

/* ---- Pixels ---------------------------------------------------------------------------------- */

static besra_status count_pixels(kit_pixel_tally *tally, kit_dataset *d, const char *path,
                                 const uint8_t *labels, kit_class_map map, besra_error *error) {
    /* Labels and stored maps that name no classes have as many as turn up. */
    bool may_grow = !map.categories && !(d->category_count && d->categories[0].name);
    int classes = may_grow ? KIT_MAP_VALUES : (int)BESRA_MIN(d->category_count, KIT_MAP_VALUES);
    int highest = 0;
    for (size_t i = 0; i < (size_t)map.width * map.height; i++) {
        int labelled = d->rules.map_classes[labels[i]];
        if (labelled == KIT_IGNORED_PIXEL) {
            tally->ignored++;
            continue;
        }
        if (labelled >= classes)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s: has the class %d; expected 0 to %d. If it marks pixels that are "
                              "not scored, set `ignore_label=%d`",
                              path, labelled, classes - 1, labels[i]);
        int predicted = map.categories ? map.categories[map.values[i]] : map.values[i];
        bool is_known = predicted != KIT_NO_CATEGORY && predicted < classes;
        tally->counts[labelled][is_known ? predicted : NO_CATEGORY_COLUMN]++;
        highest = BESRA_MAX(highest, BESRA_MAX(labelled, is_known ? predicted : 0));
    }
    return kit_dataset_pad_categories(d, (size_t)highest + 1, error);
}

static bool read_map(const char *path, media_label_map *map, const besra_observer *observer) {
    besra_error why;
    if (media_read_label_map(path, map, &why) == BESRA_OK) return true;
    kit_notice(observer, "%s", why.message);
    return false;
}

besra_status kit_tally_map(kit_pixel_tally *tally, kit_dataset *d, kit_dataset_image *image,
                           kit_class_map map, const besra_observer *observer, besra_error *error) {
    if (!tally->counts) tally->counts = calloc(KIT_MAP_VALUES, sizeof *tally->counts);
    if (!tally->counts) return BESRA_OUT_OF_MEMORY(error);
    media_label_map labels;
    image->is_left_out = !image->label_path || !read_map(image->label_path, &labels, observer);
    if (image->is_left_out) return BESRA_OK;
    besra_status status = BESRA_OK;
    image->is_left_out = labels.width != map.width || labels.height != map.height;
    if (image->is_left_out)
        kit_notice(observer, "%s: is %u x %u; its picture is %u x %u. Was one resized?",
                   image->label_path, labels.width, labels.height, map.width, map.height);
    else
        status = count_pixels(tally, d, image->label_path, labels.values, map, error);
    free(labels.values);
    return status;
}

besra_status kit_tally_stored_maps(kit_pixel_tally *tally, kit_dataset *d,
                                   const besra_observer *observer, besra_error *error) {
    for (kit_dataset_image *image = d->images; image < d->images + d->image_count; image++) {
        BESRA_TRY(kit_check_cancelled(observer, error));
        media_label_map stored;
        if (!image->map_path || !read_map(image->map_path, &stored, observer))
            image->is_left_out = true;
        if (image->is_left_out) continue;
        kit_class_map map = {
            .values = stored.values, .width = stored.width, .height = stored.height};
        besra_status status = kit_tally_map(tally, d, image, map, observer, error);
        free(stored.values);
        BESRA_TRY(status);
    }
    return BESRA_OK;
}

/* A class that is neither labelled nor predicted has no IoU, and is left out of the mean. */
static besra_status score_class(const kit_pixel_tally *tally, int category, kit_scores *scores,
                                besra_error *error) {
    uint64_t labelled = 0, predicted = 0, right = tally->counts[category][category];
    for (int other = 0; other <= NO_CATEGORY_COLUMN; other++) {
        uint64_t count = tally->counts[category][other];
        bool is_known = other != NO_CATEGORY_COLUMN;
        labelled += count;
        if (is_known) predicted += tally->counts[other][category];
        if (count)
            BESRA_TRY(kit_add_confusion(scores, category, is_known ? other : KIT_NO_CATEGORY, count,
                                        error));
    }
    kit_figures *f = &scores->categories[category];
    f->accuracy.objects = labelled;
    if (labelled) f->pixel_accuracy = (double)right / (double)labelled;
    if (labelled || predicted) f->iou = (double)right / (double)(labelled + predicted - right);
    return BESRA_OK;
}

besra_status kit_score_maps(const kit_dataset *d, const kit_pixel_tally *tally, kit_scores *scores,
                            besra_error *error) {
    uint64_t right = 0, *pixels = &scores->overall.accuracy.objects;
    for (int i = 0; i < (int)BESRA_MIN(d->category_count, KIT_MAP_VALUES); i++) {
        BESRA_TRY(score_class(tally, i, scores, error));
        right += tally->counts[i][i];
        *pixels += scores->categories[i].accuracy.objects;
    }
    /* Masks of one class are often drawn in black and white. */
    if (!*pixels || (tally->ignored && scores->categories[0].accuracy.objects == *pixels))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: is ambiguous, since its label maps hold only class 0 and the value "
                          "that is ignored. If that value is a class, write label_mapping: "
                          "{255: 1} in the dataset's data.yaml",
                          d->path);
    scores->overall.pixel_accuracy = (double)right / (double)*pixels;
    kit_average_categories(scores, d->category_count);
    kit_merge_confusion(scores);
    return BESRA_OK;
}
