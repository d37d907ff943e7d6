/* A model with static shapes: imported, simplified, and with its head found in the graph. */
#ifndef BESRA_ENGINE_INSTANCE_H
#define BESRA_ENGINE_INSTANCE_H

#include "model/model.h"

/* Fills a zeroed instance. Release it whether this fails or not. */
besra_status besra_instance_create(const besra_model *model, besra_binding binding,
                                   besra_instance *instance, besra_error *error);

#endif
