/* MTCNN: a pyramid and three stages, for a model that has a cascade. */
#ifndef BESRA_COMPOSE_MTCNN_H
#define BESRA_COMPOSE_MTCNN_H

#include "engine/engine.h"

/* Does nothing for an engine that cannot detect. */
besra_status besra_mtcnn_add(besra_engine *engine, const besra_engine_options *options,
                             besra_error *error);

#endif
