/* Values that the configs of several frameworks have, from a JSON or YAML tree. */
#ifndef BESRA_IMPORT_CONFIG_VALUES_H
#define BESRA_IMPORT_CONFIG_VALUES_H

#include "base/json.h"
#include "model/model.h"

/* True is 1, and anything that is no number is NaN. */
double besra_config_number(const besra_json *object, const char *key, double fallback);
const char *besra_config_text(const besra_json *object, const char *key); /* "" if it has none. */
/* A list of so many finite numbers, or one that stands for them all. False for anything else. */
bool besra_config_numbers(const besra_json *given, float *values, int count);
/* Sets the rule's mean and std from lists that count in `unit`s of a pixel's 0..255. */
bool besra_config_normalising(const besra_json *mean, const besra_json *std, double unit,
                              besra_preprocess *rule);
/* From a list, or an object by class id, or NULL. Names that do not fit the head get a warning. */
besra_status besra_config_class_names(besra_model *model, const besra_json *labels,
                                      const char *source, besra_error *error);

#endif
