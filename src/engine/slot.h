/* One batch in flight: the stages that it goes through, and the memory that they write. */
#ifndef BESRA_ENGINE_SLOT_H
#define BESRA_ENGINE_SLOT_H

#include "engine/network.h"
#include "engine/results.h"

/* Detect options with their thresholds filled in. */
typedef struct {
    besra_detect_options options;
    uint64_t version; /* From 1. It changes with all that slots are bound to: not the thresholds. */
} besra_selection;

typedef struct besra_slot besra_slot;

/* For one of the runner's slots, and at most `batch` frames at a time. */
besra_status besra_slot_create(besra_runner *runner, int index, int batch, besra_slot **out,
                               besra_error *error);
void besra_slot_destroy(besra_slot *slot); /* It is idle, or NULL. */

/* These three take an idle slot. The first readies it for raw tensors. */
besra_status besra_slot_reserve(besra_slot *slot, const besra_network *network, besra_error *error);
/* Costs nothing if the slot has this network and version already. */
besra_status besra_slot_bind(besra_slot *slot, besra_network *network,
                             const besra_selection *selection, besra_error *error);
/* Takes checked frames for the bound network. `batch` may be NULL; it is valid until the next call.
 */
besra_status besra_slot_describe(besra_slot *slot, const besra_detect_options *options,
                                 const besra_frame *frames, int count, besra_batch *batch,
                                 besra_error *error);

besra_status besra_slot_submit(besra_slot *slot, besra_error *error); /* The frames it was given. */
/* Adds the batch's frames and time to the results. */
besra_status besra_slot_wait(besra_slot *slot, besra_results *results, besra_error *error);

#endif
