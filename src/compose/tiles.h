/* Sliced inference: a frame is seen whole and in overlapping tiles. */
#ifndef BESRA_COMPOSE_TILES_H
#define BESRA_COMPOSE_TILES_H

#include "engine/engine.h"

besra_status besra_tiles_add(besra_engine *engine, const besra_engine_options *options,
                             besra_error *error);

#endif
