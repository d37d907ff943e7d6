/* A model's graph at one size, compiled for one device. */
#ifndef BESRA_ENGINE_NETWORK_H
#define BESRA_ENGINE_NETWORK_H

#include "engine/compiler.h"

enum { BESRA_MAX_BATCH = 16384 };

/* Only this file changes it, but for `users`. */
typedef struct {
    const besra_compiler *compiler;
    const besra_model *model; /* The compiler's. */
    besra_instance instance;  /* Its graph's region also holds the arrays below. */
    besra_plan plan;
    besra_program *program;
    int batch;       /* The most frames in one call. */
    int image_count; /* The graph's own batch, which is 1 for a model that detects on the host. */
    int width, height;
    const char *cannot_detect; /* Why not, or NULL. */
    const char **descriptions; /* Of each node. */
    besra_tensor *tensors;     /* A buffer for the caller's inputs and outputs. */
    besra_tensor *tail_inputs; /* With a tail: the graph's outputs, on the host. */
    int users;                 /* The slots that are bound to it. */
} besra_network;

/* An engine's first network is prepared in full; one for a picture's shape may run only once. */
typedef enum { BESRA_NETWORK_FIRST, BESRA_NETWORK_FOR_SHAPE } besra_network_role;

besra_status besra_network_create(const besra_compiler *compiler, besra_binding binding,
                                  besra_network_role role, besra_network **out, besra_error *error);
void besra_network_destroy(besra_network *network); /* NULL is allowed. */
besra_status besra_network_require_detection(const besra_network *network, besra_error *error);

/* What the caller sees: a tail's outputs, or else the graph's but for the planes. */
typedef struct {
    const besra_port *ports;
    const bool *is_variable; /* For each port; NULL if none is. */
    int count;
} besra_port_list;

besra_port_list besra_network_inputs(const besra_network *network);
besra_port_list besra_network_outputs(const besra_network *network);
size_t besra_port_size(const besra_port *port);

/* As the backend's run, and then the tail, whose results stay in its ports. */
besra_status besra_network_run_tail(const besra_network *network, const besra_batch *frames,
                                    const besra_tensor *inputs,
                                    const besra_tail_thresholds *thresholds, int *not_finite,
                                    besra_error *error);
/* As besra_engine_run, for checked tensors. The first slot is reserved for the network. */
besra_status besra_network_run(const besra_network *network, const besra_tensor *inputs,
                               const besra_tensor *outputs, besra_error *error);
/* Fails with BESRA_ERR_NUMERIC. `where` names the frame or the output. */
besra_status besra_network_not_finite(const besra_network *network, const char *where,
                                      besra_error *error);

#endif
