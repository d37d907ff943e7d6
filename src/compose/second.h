/* A second model, which is given the box of each of the first one's detections. */
#ifndef BESRA_COMPOSE_SECOND_H
#define BESRA_COMPOSE_SECOND_H

#include "engine/engine.h"

/* Whether the two models and the classes go together. */
besra_status besra_second_check(const besra_network *first, const besra_engine_options *options,
                                besra_error *error);
/* The engine takes over the second one, even if this fails. */
besra_status besra_second_add(besra_engine *engine, besra_engine *second,
                              const besra_engine_options *options, besra_error *error);

#endif
