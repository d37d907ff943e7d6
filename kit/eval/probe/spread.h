#ifndef KIT_EVAL_PROBE_SPREAD_H
#define KIT_EVAL_PROBE_SPREAD_H

#include <besra/kit/picture.h>

/* besra_trial.spread, for an FP32 engine of the model, on the first few pictures. */
besra_status kit_measure_spread(const besra_model *model, const besra_engine *engine,
                                const besra_picture *pictures, size_t count, double *spread,
                                besra_error *error);

#endif
