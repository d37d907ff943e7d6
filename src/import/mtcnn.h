/* MTCNN (Zhang et al., 2016) is three networks: P-Net proposes faces, R-Net refines them, and O-Net
 * gives the boxes with five landmarks. Its model is P-Net's, with this beside it. */
#ifndef BESRA_IMPORT_MTCNN_H
#define BESRA_IMPORT_MTCNN_H

#include "model/model.h"
#include "post/cascade.h"

typedef struct {
    const char *name;
    const void *source; /* For the model's importer. */
    uint64_t parameter_count;
    const char *const *outputs;
    int output_count;
} besra_mtcnn_stage;

struct besra_cascade {
    besra_mtcnn_stage stages[BESRA_MTCNN_STAGES];
    bool has_random_weights;
};

#endif
