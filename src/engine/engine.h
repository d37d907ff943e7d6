/* An engine: its detect options, its batches in flight, and its networks. */
#ifndef BESRA_ENGINE_ENGINE_H
#define BESRA_ENGINE_ENGINE_H

#include "engine/results.h"
#include "engine/shapes.h"

/* A value of -1 or BESRA_MODELS_OWN in them stands for the model's. */
extern const besra_detect_options besra_default_detect_options;

besra_status besra_engine_open(const besra_engine_spec *spec, besra_engine **out,
                               besra_error *error);
void besra_engine_close(besra_engine *engine); /* Waits for what is in flight. NULL is allowed. */
/* Of its first size. */
const besra_network *besra_engine_network(const besra_engine *engine);
const besra_shapes *besra_engine_shapes(const besra_engine *engine);
besra_status besra_engine_require_idle(const besra_engine *engine, besra_error *error);

/* These do what besra_engine_set_detect_options, submit, poll, wait and profile promise. The
 * options are checked, and the frames are as the caller gave them. */
besra_status besra_engine_configure(besra_engine *engine, const besra_detect_options *options,
                                    besra_error *error);
besra_status besra_engine_enqueue(besra_engine *engine, const besra_frame *frames, size_t count,
                                  besra_error *error);
bool besra_engine_is_ready(besra_engine *engine);
besra_status besra_engine_dequeue(besra_engine *engine, besra_results *results, besra_error *error);
besra_status besra_engine_time_stages(besra_engine *engine, const besra_frame *frames, size_t count,
                                      double *times, besra_error *error);

/* As the backend's run, from one frame, for an idle engine with one input. */
besra_status besra_engine_run_frame(besra_engine *engine, const besra_frame *frame,
                                    const besra_tensor *outputs, int *not_finite,
                                    besra_error *error);
/* As besra_engine_run, for an idle engine and checked tensors. */
besra_status besra_engine_run_tensors(besra_engine *engine, const besra_tensor *inputs,
                                      const besra_tensor *outputs, besra_error *error);

#endif
