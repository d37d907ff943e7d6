/* What the pipeline's threads run. Each ends with the inputs, or when the job stops. */
#ifndef KIT_PIPELINE_STAGES_H
#define KIT_PIPELINE_STAGES_H

#include "pipeline/ring.h"

void *pipeline_feed(void *ring);
void *pipeline_decode(void *ring);
void *pipeline_decode_on_gpu(void *worker);
void *pipeline_detect(void *worker);

/* Gives a detected slot its RGB picture if it has none yet, unless its frame was pushed. */
besra_status pipeline_make_pixels(const pipeline_ring *ring, pipeline_slot *slot,
                                  media_converter **converter, besra_error *error);

#endif
