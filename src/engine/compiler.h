/* What all of an engine's networks have in common: the model, the device and the precision. */
#ifndef BESRA_ENGINE_COMPILER_H
#define BESRA_ENGINE_COMPILER_H

#include "backend/backend.h"
#include "graph/constants.h"
#include "model/model.h"

typedef struct besra_compiler besra_compiler;

typedef struct {
    const besra_compiler *compiler;
    besra_binding binding;
    besra_graph *graph;
} besra_fuse_request;

/* Takes the place of besra_passes_fuse, so that a layer above the engine can change the graph
 * before it is lowered. INT8 needs one. */
typedef struct {
    besra_status (*fuse)(void *context, const besra_fuse_request *request, besra_error *error);
    void *context;
} besra_fuser;

typedef struct {
    const besra_model *model;
    const char *device;           /* NULL is "auto". */
    besra_engine_options options; /* Checked. */
    besra_fuser fuser;            /* Optional. */
} besra_engine_spec;

struct besra_compiler {
    besra_region region;
    const besra_model *model;
    besra_fuser fuser;
    const char *tuning_folder, *calibration_path; /* Each may be NULL. */
    besra_runner *runner;
    const char *fallback; /* Why "auto" did not take a GPU, or NULL. */
    besra_precision precision;
    besra_target target;
    bool follows_pictures;       /* The input's size does. */
    besra_constant_store *store; /* NULL unless it may compile several networks. */
};

/* Fills a zeroed compiler, which must not move. Release it whether this fails or not. */
besra_status besra_compiler_open(besra_compiler *compiler, const besra_engine_spec *spec,
                                 besra_error *error);
void besra_compiler_release(besra_compiler *compiler); /* After its networks. */

#endif
