/* What the engine's public functions share. */
#ifndef BESRA_API_ENGINE_H
#define BESRA_API_ENGINE_H

#include "api/sized.h"
#include "backend/backend.h"
#include "import/model.h"

struct besra_engine {
    const besra_model *model;
    besra_binding binding;
    besra_precision precision;
    besra_graph graph; /* Its region also holds the engine's other arrays. */
    besra_plan plan;
    besra_network network;
    besra_runner *runner;
    const char *fallback;
    const char **descriptions; /* Of each step. */
    besra_tensor *tensors;     /* The inputs and outputs of the run under way. */

    const char *cannot_detect; /* Why not; NULL if it can. */
    bool has_selection;
    int64_t row_count;
    besra_frame *frames; /* The batch being submitted, with its defaults filled in. */
    besra_frame_job *jobs;
    int oldest, pending; /* The slots in flight. */
};

/* Describes the model's preprocessing and head to the backend, or sets cannot_detect. */
besra_status besra_engine_prepare_detection(besra_engine *engine, bool has_chosen_outputs,
                                            besra_error *error);
/* Checks the caller's frames and fills engine->frames and engine->jobs. */
besra_status besra_engine_take_frames(besra_engine *engine, const besra_frame *frames, size_t count,
                                      besra_batch *batch, besra_error *error);
besra_status besra_engine_require_idle(const besra_engine *engine, besra_error *error);
besra_status besra_engine_require_detection(const besra_engine *engine, besra_error *error);
/* Fails with BESRA_ERR_NUMERIC. `where` names the frame or the output. */
besra_status besra_engine_not_finite(const besra_engine *engine, const char *where,
                                     besra_error *error);

#endif
