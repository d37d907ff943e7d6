#include "import/config_values.h"

#include <stdlib.h>

double besra_config_number(const besra_json *object, const char *key, double fallback) {
    const besra_json *found = besra_json_get(object, key);
    if (!found) return fallback;
    return found->kind == BESRA_JSON_BOOL || found->kind == BESRA_JSON_NUMBER ? found->number : NAN;
}

const char *besra_config_text(const besra_json *object, const char *key) {
    const besra_json *found = besra_json_get(object, key);
    return found ? found->text : "";
}

bool besra_config_numbers(const besra_json *given, float *values, int count) {
    const double largest = 1e9;
    bool is_list = given && given->kind == BESRA_JSON_LIST;
    if (!given || (is_list && given->count != count && given->count != 1)) return false;
    const besra_json *item = is_list ? given->first : given;
    for (int i = 0; i < count; i++) {
        if (item->kind != BESRA_JSON_NUMBER || !(fabs(item->number) < largest)) return false;
        values[i] = (float)item->number;
        if (is_list && item->next) item = item->next;
    }
    return true;
}

bool besra_config_normalising(const besra_json *mean, const besra_json *std, double unit,
                              besra_preprocess *rule) {
    const float least_std = 1e-9f;
    if (!besra_config_numbers(mean, rule->mean, 3) || !besra_config_numbers(std, rule->std, 3))
        return false;
    for (int c = 0; c < 3; c++) {
        rule->mean[c] = (float)(rule->mean[c] * unit);
        rule->std[c] = (float)(rule->std[c] * unit);
        if (rule->std[c] < least_std) return false;
    }
    return true;
}

/* -1 if its key is no number. */
static long id_of(const besra_json *label) {
    char *end;
    long id = strtol(label->key, &end, 10);
    return end == label->key || *end ? -1 : id;
}

besra_status besra_config_class_names(besra_model *model, const besra_json *labels,
                                      const char *source, besra_error *error) {
    if (!labels || !labels->count) return BESRA_OK;
    bool is_list = labels->kind == BESRA_JSON_LIST;
    if (is_list && !model->head.class_count) model->head.class_count = labels->count;
    int class_count = model->head.class_count;
    if (is_list && labels->count != class_count) {
        besra_model_warn(model, "%s names %d classes, and the model has %d; its names are not used",
                         source, labels->count, class_count);
        return BESRA_OK;
    }
    const char **names = BESRA_NEW(&model->region, const char *, (size_t)class_count);
    if (!names) return BESRA_OUT_OF_MEMORY(error);
    long position = 0;
    BESRA_EACH_JSON (label, labels) {
        long id = is_list ? position++ : id_of(label);
        if (id < 0 || id >= class_count) {
            besra_model_warn(model,
                             "%s: `%s` has the id `%.20s`, and the model has %d classes; its names "
                             "are not used",
                             source, labels->key, label->key, class_count);
            return BESRA_OK;
        }
        names[id] = *label->text ? label->text : NULL;
    }
    model->class_names = names;
    model->names_source = source;
    return BESRA_OK;
}
