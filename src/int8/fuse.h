/* Giving an engine's graph its INT8 scales. */
#ifndef BESRA_INT8_FUSE_H
#define BESRA_INT8_FUSE_H

#include "engine/compiler.h"

/* A besra_fuser: by the engine's calibration, or else by the scales that the file states. */
besra_status besra_fuse_for_int8(void *context, const besra_fuse_request *request,
                                 besra_error *error);

#endif
