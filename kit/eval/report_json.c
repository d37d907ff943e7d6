#include "base/escape.h"
#include "eval/report.h"

enum { DIGITS = 10 };

/* Jansson's calls take NULL for what could not be allocated, and then fail in their turn. */
static json_t *accuracy_json(const besra_accuracy_info *accuracy) {
    json_t *object = json_object();
    int failed = 0;
    for (size_t i = 0; i < BESRA_METRIC_COUNT; i++)
        failed |=
            json_object_set_new(object, besra_metric_name(i), json_real(accuracy->metrics[i]));
    failed |= json_object_update_new(
        object, json_pack("{sf sf sf sf sI}", "precision", accuracy->precision, "recall",
                          accuracy->recall, "F1", accuracy->f1, "conf", accuracy->score_threshold,
                          "objects", (json_int_t)accuracy->objects));
    if (!failed) return object;
    json_decref(object);
    return NULL;
}

char *kit_report_json(const kit_dataset *d, const kit_scores *scores,
                      const besra_evaluation_info *info) {
    json_t *classes = json_array();
    int failed = 0;
    for (size_t i = 0; i < d->category_count; i++) {
        const besra_accuracy_info *accuracy = &scores->categories[i].accuracy;
        if (!accuracy->objects) continue;
        json_t *one = json_pack("{sI so}", "category_id", (json_int_t)accuracy->category_id,
                                "label", besra_json_name(accuracy->label));
        failed |= json_object_update_new(one, accuracy_json(accuracy));
        failed |= json_array_append_new(classes, one);
    }
    json_t *whole = accuracy_json(&scores->overall.accuracy);
    failed |= json_object_update_new(
        whole, json_pack("{sI sI sI so}", "images", (json_int_t)info->images, "images_left_out",
                         (json_int_t)info->images_left_out, "images_without_results",
                         (json_int_t)info->images_without_results, "classes", classes));
    char *text = failed ? NULL : besra_json_dump(whole, JSON_COMPACT | JSON_REAL_PRECISION(DIGITS));
    json_decref(whole);
    return text;
}
