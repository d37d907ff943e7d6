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

/* Takes an engine's place in detecting, to run it or others several times for a frame. Its own
 * state begins with this. */
typedef struct besra_composer besra_composer;
struct besra_composer {
    /* Adds a frame to the empty results for each of the checked frames. It blocks. */
    besra_status (*detect)(besra_composer *composer, const besra_frame *frames, int count,
                           besra_results *results, besra_error *error);
    void (*close)(besra_composer *composer);
    besra_composer *inner; /* The one that the engine had before, or NULL. */
    besra_engine *engine;
};

/* The engine fills in the last two fields, and closes it in the end. */
void besra_engine_add_composer(besra_engine *engine, besra_composer *composer);
/* For a composer: adds any number of checked frames to the results, and blocks. A frame that is not
 * finite is only marked. The first goes round the engine's composers; the second only round this
 * one and those that were added after it. */
besra_status besra_engine_detect_plainly(besra_engine *engine, const besra_frame *frames,
                                         size_t count, besra_results *results, besra_error *error);
besra_status besra_composer_detect_inside(const besra_composer *composer, const besra_frame *frames,
                                          int count, besra_results *results, besra_error *error);
/* The same through all composers of another engine, which must take that many frames. */
besra_status besra_engine_detect_composed(besra_engine *engine, const besra_frame *frames,
                                          int count, besra_results *results, besra_error *error);
/* With their defaults filled in. */
const besra_detect_options *besra_engine_detect_options(const besra_engine *engine);
/* The caller's max_detections, or 0 if the model's own applies. */
uint32_t besra_engine_stated_limit(const besra_engine *engine);

/* Of its first size. */
const besra_network *besra_engine_network(const besra_engine *engine);
const besra_shapes *besra_engine_shapes(const besra_engine *engine);
besra_status besra_engine_require_idle(const besra_engine *engine, besra_error *error);

/* These do what besra_engine_set_detect_options, submit, detect, poll, wait and profile promise.
 * The options are checked, and the frames are as the caller gave them. */
besra_status besra_engine_configure(besra_engine *engine, const besra_detect_options *options,
                                    besra_error *error);
besra_status besra_engine_enqueue(besra_engine *engine, const besra_frame *frames, size_t count,
                                  besra_error *error);
besra_status besra_engine_detect_now(besra_engine *engine, const besra_frame *frames, size_t count,
                                     besra_results *results, besra_error *error);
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
