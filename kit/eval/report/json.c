#include "base/escape.h"
#include "eval/report/report.h"

enum { DIGITS = 10 };

/* Jansson's calls take NULL for what could not be allocated, and then fail in their turn. These
 * functions return non-zero if any did. */
static int add_figures(json_t *object, const kit_scores *scores, const kit_figures *figures) {
    int failed = 0;
    kit_figure f;
    for (size_t place = 0; kit_next_figure(scores, figures, &place, &f);)
        failed |= json_object_set_new(
            object, f.name, f.is_count ? json_integer((json_int_t)f.value) : json_real(f.value));
    return failed;
}

static int add_classes(json_t *object, const kit_scores *scores, size_t category_count) {
    json_t *classes = json_array();
    int failed = 0;
    for (const kit_figures *f = scores->categories; f < scores->categories + category_count; f++) {
        if (!kit_is_reported(f)) continue;
        json_t *one = json_pack("{sI so}", "category_id", (json_int_t)f->accuracy.category_id,
                                "label", besra_json_name(f->accuracy.label));
        failed |= add_figures(one, scores, f);
        failed |= json_array_append_new(classes, one);
    }
    return failed | json_object_set_new(object, "classes", classes);
}

static json_t *label_json(const kit_scores *scores, int32_t category) {
    return category < 0 ? json_null()
                        : besra_json_name(scores->categories[category].accuracy.label);
}

static int add_confusion(json_t *object, const kit_scores *scores) {
    json_t *cells = json_array();
    int failed = 0;
    for (size_t i = 0; i < scores->confusion_count; i++) {
        const kit_confusion *cell = &scores->confusion[i];
        failed |= json_array_append_new(
            cells,
            json_pack("{so so sI}", "labelled", label_json(scores, cell->labelled), "predicted",
                      label_json(scores, cell->predicted), "count", (json_int_t)cell->count));
    }
    return failed | json_object_set_new(object, "confusion", cells);
}

/* The first measure's figures are at the top, and each other's are under its name. */
char *kit_report_json(kit_report report) {
    const besra_evaluation_info *info = report.info;
    json_t *whole =
        json_pack("{ss sI sI sI}", "measure", besra_measure_name(report.scores->measure), "images",
                  (json_int_t)info->images, "images_left_out", (json_int_t)info->images_left_out,
                  "images_without_results", (json_int_t)info->images_without_results);
    int failed = 0;
    for (size_t i = 0; i < report.measure_count; i++) {
        const kit_scores *scores = &report.scores[i];
        json_t *part = i ? json_object() : whole;
        failed |= add_figures(part, scores, &scores->overall);
        failed |= add_classes(part, scores, report.dataset->category_count);
        failed |= add_confusion(part, scores);
        if (i) failed |= json_object_set_new(whole, besra_measure_name(scores->measure), part);
    }
    char *text = failed ? NULL : besra_json_dump(whole, JSON_COMPACT | JSON_REAL_PRECISION(DIGITS));
    json_decref(whole);
    return text;
}
