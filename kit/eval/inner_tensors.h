/* An engine that gives the tensors inside a network, for a picture. */
#ifndef KIT_EVAL_INNER_TENSORS_H
#define KIT_EVAL_INNER_TENSORS_H

#include <besra/kit/picture.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/region.h"

/* Start from {.model = model}, and close it whether opening fails or not. */
typedef struct {
    const besra_model *model;
    besra_engine *engine;
    besra_region memory;
    besra_tensor *inputs, *outputs; /* After a run, an output for each layer. */
    bool is_planar;                 /* After a run: the picture's input is NCHW. */
} kit_inner_tensors;

/* With the device, size, precision and threads of another engine. It fails for a layer that writes
 * a tensor of the engine's own making. */
besra_status kit_inner_tensors_open(kit_inner_tensors *inner, const besra_engine_info *like,
                                    const char *calibration_path, const besra_layer_info *layers,
                                    size_t count, besra_error *error);
/* The picture is stretched and normalised, which need not be what detecting would make of it. An
 * overflow is no failure. */
besra_status kit_inner_tensors_run(kit_inner_tensors *inner, const besra_picture *picture,
                                   besra_error *error);
void kit_inner_tensors_close(kit_inner_tensors *inner);

double kit_load_element(const void *data, besra_type type, size_t at);
size_t kit_count_elements(const int64_t *dims, uint32_t rank);

#endif
