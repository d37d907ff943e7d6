/* How a frame lies in a network's input. */
#ifndef BESRA_ENGINE_GEOMETRY_H
#define BESRA_ENGINE_GEOMETRY_H

#include "engine/network.h"

typedef struct {
    int width, height;
} besra_input_size;

/* The size that a source is resized to, within an input. */
besra_input_size besra_fit_source(const besra_preprocess *rule, int64_t width, int64_t height,
                                  besra_input_size input);
besra_normaliser besra_normaliser_of(const besra_model *model);
/* For a checked frame. The options give the thresholds that it does not have. */
void besra_frame_describe(const besra_network *network, const besra_frame *frame,
                          const besra_detect_options *options, besra_frame_job *job);

#endif
