/* The CUDA backend's state. All of these functions run inside the device's context. */
#ifndef BESRA_CUDA_STATE_H
#define BESRA_CUDA_STATE_H

#include "backend/backend.h"
#include "cuda/program.h"

/* The launches of one program in one slot. They are kept while the slot runs other programs. */
typedef struct {
    uint64_t stages_version, memory_version; /* Those that it was made for; 0 if it is not made. */
    besra_cuda_launch *launches;
    int launch_count;
    int further_input_count; /* Their launches lie after the others, and run before the graph. */
    CUgraphExec graph;
    int runs_without_graph;
} besra_cuda_binding;

typedef struct {
    besra_program base;
    besra_cuda_program code;
    int image_count;
    bool defers_graphs;
    /* For raw tensors, which use the first slot. */
    CUgraphExec network_graph;
    uint64_t network_memory_version;
    besra_cuda_binding bindings[]; /* For each slot. */
} besra_cuda_executable;

/* All that one batch in flight needs for itself. */
typedef struct {
    besra_cuda_queue queue;
    besra_cuda_workspace workspace;
    besra_cuda_buffer staging;         /* On the device, for the caller's host memory. */
    besra_cuda_buffer jobs, sent_jobs; /* The frames' descriptions, and a copy on the host. */
    int sent_count;                    /* So many are equal in both. */
    besra_cuda_executable *executable; /* That it is bound to. */
} besra_cuda_slot;

typedef struct {
    besra_runner base;
    besra_cuda_device device;
    besra_cuda_shared_weights weights;
    besra_cuda_queue loading;     /* For packing and tuning, while the slots are busy. */
    besra_cuda_buffer not_finite; /* On the host: a flag for each raw output. */
    besra_cuda_slot slots[];
} besra_cuda_runner;

static inline besra_cuda_runner *besra_cuda_runner_of(const besra_cuda_executable *executable) {
    return (besra_cuda_runner *)executable->base.runner;
}

/* These do what the backend's functions of the same names promise. */
besra_status besra_cuda_reserve(besra_cuda_executable *executable, int slot,
                                besra_slot_memory *memory, besra_error *error);
besra_status besra_cuda_bind(besra_cuda_executable *executable, int slot, besra_stage_list stages,
                             besra_error *error);
besra_status besra_cuda_submit(besra_cuda_runner *runner, int slot, besra_batch batch,
                               besra_error *error);
besra_status besra_cuda_profile(besra_cuda_executable *executable, besra_batch batch, double *times,
                                besra_error *error);
besra_status besra_cuda_run(besra_cuda_executable *executable, const besra_batch *frames,
                            const besra_tensor *inputs, const besra_tensor *outputs,
                            int *not_finite, besra_error *error);

void besra_cuda_binding_release(besra_cuda_binding *binding);
besra_status besra_cuda_binding_make_graph(besra_cuda_executable *executable, int slot,
                                           besra_error *error);
/* Queues the copies of a batch's pixels and descriptions, for a bound slot. */
besra_status besra_cuda_send_frames(besra_cuda_runner *runner, int slot, besra_batch batch,
                                    besra_error *error);

extern const besra_services besra_cuda_services;

#endif
