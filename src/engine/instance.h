/* A model with static shapes: imported, simplified, and with its head found in the graph. */
#ifndef BESRA_ENGINE_INSTANCE_H
#define BESRA_ENGINE_INSTANCE_H

#include "model/model.h"

/* Fills a zeroed instance. Release it whether this fails or not. */
besra_status besra_instance_create(const besra_model *model, besra_binding binding,
                                   besra_instance *instance, besra_error *error);
/* Recognises the head of a model that is being loaded. A model whose head cannot be read still
 * gives tensors, so that is only its head's problem, unless the settings describe a head. */
besra_status besra_learn_head(besra_model *model, besra_error *error);

#endif
