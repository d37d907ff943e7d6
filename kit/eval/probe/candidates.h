#ifndef KIT_EVAL_PROBE_CANDIDATES_H
#define KIT_EVAL_PROBE_CANDIDATES_H

#include "eval/probe/trial.h"

enum { KIT_MAX_TRIALS = 64 };

/* The model's own preprocessing, then its family's, then the other known ones, each in both channel
 * orders and with what the options give. Returns how many trials it began. */
size_t kit_list_candidates(const besra_model *model, const besra_model_options *given,
                           kit_trial trials[KIT_MAX_TRIALS]);

#endif
