/* A .weights file: a header, then bare floats in the order in which the layers take them. */
#ifndef BESRA_IMPORT_DARKNET_WEIGHTS_H
#define BESRA_IMPORT_DARKNET_WEIGHTS_H

#include "import/darknet/cfg.h"
#include "model/model.h"

typedef enum {
    BESRA_PART_BIAS,
    BESRA_PART_SCALE,
    BESRA_PART_MEAN,
    BESRA_PART_VARIANCE,
    BESRA_PART_KERNEL,
    BESRA_PART_SHORTCUT
} besra_part_role;

/* One array of the file. */
typedef struct besra_weight_part {
    besra_part_role role;
    int layer;
    int64_t count;
    int64_t rows; /* A kernel's filters. */
    struct besra_weight_part *next;
} besra_weight_part;

/* What the importer keeps in the model. */
typedef struct {
    besra_cfg cfg;
    besra_weight_part *parts;
    besra_head head;
    int *head_inputs; /* For each level of the head, the layer that it reads. */
    const float *floats;
} besra_darknet;

/* Checks a file against the parts, and points `floats` into it. */
besra_status besra_darknet_read_weights(besra_darknet *darknet, const besra_model *model,
                                        besra_bytes file, const char *name, besra_error *error);
besra_status besra_darknet_invent_weights(besra_darknet *darknet, besra_model *model,
                                          besra_error *error);

#endif
