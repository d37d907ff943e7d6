/* The CUDA backend's state. All of these functions run inside the device's context. */
#ifndef BESRA_CUDA_RUNNER_H
#define BESRA_CUDA_RUNNER_H

#include "backend/backend.h"
#include "cuda/program.h"

/* Device memory that grows to the most that was asked of it. */
typedef struct {
    char *data;
    size_t size;
} besra_cuda_staging;
besra_status besra_cuda_stage(besra_cuda_staging *staging, size_t size, besra_error *error);

/* All that one batch in flight needs for itself. */
typedef struct {
    besra_cuda_queue queue;
    besra_cuda_workspace workspace;
    besra_cuda_staging staging;
    besra_cuda_launch *steps; /* All of the plan's. */
    /* Preprocessing, the steps that detecting needs, gathering, the cut of each class, and NMS. */
    besra_cuda_launch *launches;
    CUgraphExec graph;

    char *device_memory, *host_memory; /* They hold the rest. */
    besra_frame_job *jobs;             /* On the device. */
    besra_frame_job *sent_jobs;        /* A copy on the host. */
    besra_nms_tally *tallies;          /* On the host. */
    besra_detection *detections;       /* On the host, unless there may be very many. */
    bool detections_on_host;
    int frame_count; /* 0 unless the device has sent_jobs. */
    int max_kept;
} besra_cuda_slot;

typedef struct {
    besra_runner base;
    besra_cuda_device device;
    const besra_network *network;
    besra_cuda_program program;
    besra_cuda_slot *slots;
    /* For raw tensors, which use the first slot. */
    CUgraphExec network_graph;
    uint32_t *not_finite; /* On the host: one for each output. */
} besra_cuda_runner;

enum { BESRA_LAUNCHES_AROUND_NETWORK = 4 };

besra_status besra_cuda_select(besra_cuda_runner *runner, const besra_selection *selection,
                               besra_error *error);
besra_status besra_cuda_send_frames(const besra_cuda_runner *runner, besra_cuda_slot *slot,
                                    besra_batch batch, besra_error *error);
besra_status besra_cuda_submit(besra_cuda_runner *runner, besra_cuda_slot *slot, besra_batch batch,
                               besra_error *error);
besra_status besra_cuda_wait(const besra_cuda_slot *slot, besra_results *results,
                             besra_error *error);
besra_status besra_cuda_profile(besra_cuda_runner *runner, besra_batch batch, double *times,
                                besra_error *error);
besra_status besra_cuda_run(besra_cuda_runner *runner, const besra_batch *frames,
                            const besra_tensor *inputs, const besra_tensor *outputs,
                            int *not_finite, besra_error *error);

extern const besra_services besra_cuda_services;

#endif
