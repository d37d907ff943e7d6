/* How a frame lies in a network's input. */
#ifndef BESRA_ENGINE_GEOMETRY_H
#define BESRA_ENGINE_GEOMETRY_H

#include "engine/network.h"

besra_normaliser besra_normaliser_of(const besra_model *model);
/* For a checked frame. The options give the thresholds that it does not have. */
void besra_frame_describe(const besra_network *network, const besra_frame *frame,
                          const besra_detect_options *options, besra_frame_job *job);

#endif
