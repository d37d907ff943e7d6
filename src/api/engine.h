/* What the engine's public functions share. */
#ifndef BESRA_API_ENGINE_H
#define BESRA_API_ENGINE_H

#include "backend/backend.h"
#include "base/clock.h"
#include "base/sized.h"
#include "engine/instance.h"

enum { BESRA_MOST_OTHER_SIZES = 8 };

/* A change to the graph, between fusing and lowering. */
typedef struct {
    besra_status (*apply)(void *context, besra_graph *graph, besra_error *error);
    void *context;
    uint64_t *weights_hash; /* If not NULL, it gets the model's. */
} besra_graph_edit;

struct besra_engine {
    const besra_model *model;
    int64_t batch, width, height;
    besra_precision precision;
    besra_instance instance; /* Its graph's region also holds the engine's other arrays. */
    besra_target target;
    besra_plan plan;
    besra_network network;
    besra_runner *runner;
    const char *fallback, *calibration_path;
    const char **descriptions; /* Of each step. */
    besra_tensor *tensors;     /* The inputs and outputs of the run under way. */

    const char *cannot_detect;    /* Why not; NULL if it can. */
    besra_detect_options options; /* With their defaults filled in. */
    besra_region options_memory;
    bool has_selection;
    int64_t row_count;
    besra_frame *frames; /* The batch being submitted, with its defaults filled in. */
    besra_frame_job *jobs;
    int oldest, pending; /* The slots in flight. */

    /* For each slot, the detections of a batch that was done as it was submitted; or no frames. */
    besra_results *finished;
    besra_tensor *boundary; /* With a tail: the graph's outputs on the host. */
    bool follows_pictures;  /* Its input should have each picture's shape. */
    besra_engine *other_sizes[BESRA_MOST_OTHER_SIZES];
};

/* With an edit, INT8 reads no calibration. */
besra_status besra_engine_create_edited(const besra_model *model, const char *device,
                                        const besra_engine_options *options,
                                        const besra_graph_edit *edit, besra_engine **out,
                                        besra_error *error);
/* Fuses the graph, and gives it the steps of the options' calibration or else of the model's file.
 */
besra_status besra_engine_fuse_for_int8(besra_engine *engine, besra_binding binding,
                                        besra_error *error);
/* Describes the model's preprocessing and head to the backend, or sets cannot_detect. */
besra_status besra_engine_prepare_detection(besra_engine *engine, bool has_chosen_outputs,
                                            besra_error *error);
/* Checks the caller's frames and fills engine->frames and engine->jobs. */
besra_status besra_engine_take_frames(besra_engine *engine, const besra_frame *frames, size_t count,
                                      besra_batch *batch, besra_error *error);
besra_status besra_engine_prepare_tail(besra_engine *engine, besra_error *error);
/* As the backend's run, and then the tail. */
besra_status besra_engine_run_with_tail(besra_engine *engine, const besra_batch *frames,
                                        const besra_tensor *inputs, int *not_finite,
                                        besra_error *error);
besra_status besra_engine_detect_with_tail(besra_engine *engine, besra_batch batch,
                                           besra_results *results, besra_error *error);
bool besra_engine_needs_other_sizes(const besra_engine *engine, besra_batch batch);
besra_status besra_engine_detect_at_other_sizes(besra_engine *engine, besra_batch batch,
                                                besra_results *results, besra_error *error);
/* The outputs that the caller sees. */
const besra_port *besra_engine_outputs(const besra_engine *engine, int *count);
size_t besra_port_size(const besra_port *port);
besra_status besra_engine_require_idle(const besra_engine *engine, besra_error *error);
besra_status besra_engine_require_detection(const besra_engine *engine, besra_error *error);
/* Fails with BESRA_ERR_NUMERIC. `where` names the frame or the output. */
besra_status besra_engine_not_finite(const besra_engine *engine, const char *where,
                                     besra_error *error);

#endif
