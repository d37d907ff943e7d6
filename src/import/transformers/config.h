/* The files that the transformers library saves beside a model. */
#ifndef BESRA_IMPORT_TRANSFORMERS_CONFIG_H
#define BESRA_IMPORT_TRANSFORMERS_CONFIG_H

#include "base/json.h"
#include "model/model.h"

/* Either tree is NULL if its file is not there. The paths are where they were looked for. */
typedef struct {
    const besra_json *model, *processor;
    const char *model_path, *processor_path;
} besra_configs;

/* From the model's folder; or if that is named onnx and has none, from the one above. */
besra_status besra_configs_read(besra_model *model, const char *path, besra_configs *configs,
                                besra_error *error);
/* Sets the model's preprocessing and class names, as far as the files have them. A model whose size
 * is open gets theirs. Its head must be known. */
besra_status besra_configs_apply(const besra_configs *configs, besra_model *model,
                                 besra_error *error);

/* The family that the config names, where a graph alone looks like another's; or NULL. */
const char *besra_configs_head(const besra_configs *configs);

#endif
