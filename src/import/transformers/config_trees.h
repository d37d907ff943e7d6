/* The configs beside a model, as they were read. */
#ifndef BESRA_IMPORT_TRANSFORMERS_CONFIG_TREES_H
#define BESRA_IMPORT_TRANSFORMERS_CONFIG_TREES_H

#include "base/json.h"

/* Either tree is NULL if its file is not there. The paths are where they were looked for. */
typedef struct {
    const besra_json *model, *processor;
    const char *model_path, *processor_path;
} besra_configs;

/* How timm prepares pictures; NULL if the config is not timm's. */
static inline const besra_json *besra_configs_of_timm(const besra_configs *configs) {
    return besra_json_get(configs->model, "pretrained_cfg");
}

#endif
