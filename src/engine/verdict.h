/* Checks that a network's results can be right, before a caller sees them. */
#ifndef BESRA_ENGINE_VERDICT_H
#define BESRA_ENGINE_VERDICT_H

#include "engine/network.h"
#include "engine/results.h"

/* A score outside 0..1 shows that a column was taken for what it is not. It clears the results. */
besra_status besra_require_probabilities(const besra_network *network, besra_results *results,
                                         besra_error *error);
besra_status besra_require_finite(const besra_network *network, const besra_results *results,
                                  besra_error *error);

#endif
