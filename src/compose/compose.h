/* Engines that look at a frame more than once: in tiles, or with a second model. */
#ifndef BESRA_COMPOSE_COMPOSE_H
#define BESRA_COMPOSE_COMPOSE_H

#include "engine/engine.h"

/* As besra_engine_open, with the composers that the options ask for. */
besra_status besra_compose_engine(const besra_engine_spec *spec, besra_engine **out,
                                  besra_error *error);

#endif
