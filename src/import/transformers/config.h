/* The files that the transformers and timm libraries save beside a model. */
#ifndef BESRA_IMPORT_TRANSFORMERS_CONFIG_H
#define BESRA_IMPORT_TRANSFORMERS_CONFIG_H

#include "import/transformers/config_trees.h"
#include "model/model.h"

/* From the model's folder; or if that is named onnx and has none, from the one above. */
besra_status besra_configs_read(besra_model *model, const char *path, besra_configs *configs,
                                besra_error *error);
/* Sets the model's preprocessing and class names, as far as the files have them. A model whose size
 * is open gets theirs. Its head must be known. */
besra_status besra_configs_apply(const besra_configs *configs, besra_model *model,
                                 besra_error *error);

/* Gives a classifier's or a map's size to a model that leaves it open. A ViT builds at no other, so
 * this comes before its head is looked for. */
void besra_configs_take_map_size(const besra_configs *configs, besra_model *model);
/* The task that the config names, and the family where a graph alone looks like another's. */
void besra_configs_give_hints(const besra_configs *configs, besra_hints *hints);

#endif
