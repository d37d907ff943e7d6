/* Detecting with a model whose last nodes, its NMS among them, run on the host. */
#ifndef BESRA_ENGINE_TAIL_H
#define BESRA_ENGINE_TAIL_H

#include "engine/network.h"
#include "engine/results.h"

/* Refuses thresholds that the model's own NMS cannot be given. */
besra_status besra_tail_check_thresholds(const besra_model *model, besra_tail_thresholds wanted,
                                         besra_error *error);
/* Adds the batch's frames and time to the results. The runner's first slot must be bound. */
besra_status besra_tail_detect(const besra_network *network, const besra_detect_options *options,
                               besra_batch batch, besra_results *results, besra_error *error);

#endif
