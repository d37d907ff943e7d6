/* Files give their items in the order of the sources, though some are opened or read on threads of
 * their own. Each such source holds a turn until it is done, or has proved to be live. */
#ifndef KIT_PIPELINE_TURNS_H
#define KIT_PIPELINE_TURNS_H

#include "pipeline/ring.h"

/* For the feeder, in the order of the tags. It waits until fewer than `limit` are held. */
void pipeline_turn_take(pipeline_ring *ring, uint64_t tag, size_t limit);
void pipeline_turn_give_up(pipeline_ring *ring, uint64_t tag); /* If it holds one. */
/* Whether no earlier source holds one. */
bool pipeline_turn_has_come(pipeline_ring *ring, uint64_t tag);
void pipeline_turn_wait(pipeline_ring *ring, uint64_t tag);

/* An address has proved to be a file. */
void pipeline_turn_confirm(pipeline_ring *ring, uint64_t tag);
/* For the feeder: waits while a confirmed turn is held, and for so long while this one is. */
void pipeline_turn_wait_for_verdict(pipeline_ring *ring, uint64_t tag, double seconds);

#endif
