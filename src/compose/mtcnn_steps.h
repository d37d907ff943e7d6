/* What runs around each of MTCNN's networks, and the memory that it needs. */
#ifndef BESRA_COMPOSE_MTCNN_STEPS_H
#define BESRA_COMPOSE_MTCNN_STEPS_H

#include "compose/mtcnn_stage.h"

enum { BESRA_MTCNN_MOST_STEPS = 8 };

/* One network's stages, as a backend takes them. */
typedef struct {
    besra_stage stages[BESRA_MTCNN_MOST_STEPS];
    union {
        besra_resize_job resize;
        besra_cascade_job cascade;
        besra_nms_job nms;
    } jobs[BESRA_MTCNN_MOST_STEPS];
    int count;
} besra_mtcnn_step_list;

/* Start from zeros and the two buffers' runner and memory. It must not move. */
typedef struct {
    besra_growing_buffer on_device, on_host;
    besra_cascade_job shared; /* What the jobs of all steps have in common. */
    besra_mtcnn_step_list lists[BESRA_MTCNN_STAGES];
    uint64_t version;
} besra_mtcnn_steps;

/* Makes them serve so many of P-Net's cells and so many candidates of O-Net, unless they do. */
besra_status besra_mtcnn_steps_reserve(besra_mtcnn_steps *steps,
                                       const besra_mtcnn_network *networks, int32_t cell_count,
                                       int32_t face_count, besra_error *error);
/* Queues one network with its steps. */
besra_status besra_mtcnn_steps_submit(const besra_mtcnn_steps *steps, besra_mtcnn_network *networks,
                                      int number, besra_error *error);
void besra_mtcnn_steps_release(besra_mtcnn_steps *steps);

#endif
