/* The seam between the engine and a device. */
#ifndef BESRA_BACKEND_BACKEND_H
#define BESRA_BACKEND_BACKEND_H

#include "backend/frame.h"
#include "backend/results.h"
#include "plan/plan.h"
#include "post/compact.h"
#include "post/decode.h"

/* Where in the arena a level's planes start. */
typedef struct {
    size_t of[BESRA_PLANE_COUNT];
} besra_plane_offsets;

/* A network ready to be compiled. It outlives the runner. */
typedef struct {
    const besra_plan *plan;
    int batch, threads, in_flight;
    const char *tuning_folder; /* As in the engine's options. */

    /* For detecting on the device; level_count is 0 otherwise. */
    besra_normaliser normaliser;
    const besra_level *levels; /* Without their planes' data. */
    const besra_plane_offsets *plane_offsets;
    int level_count;
} besra_network;

static inline besra_level besra_network_level(const besra_network *network, int index,
                                              const char *arena) {
    besra_level level = network->levels[index];
    for (int i = 0; i < BESRA_PLANE_COUNT; i++)
        level.planes[i].data = arena + network->plane_offsets[index].of[i];
    return level;
}

/* Which candidates become detections. The job's pointers are for the backend to fill in. */
typedef struct {
    besra_picker picker;
    besra_nms_job nms;
} besra_selection;

/* A checked batch. */
typedef struct {
    const besra_frame *frames;
    const besra_frame_job *jobs;
    int count;
} besra_batch;

typedef struct besra_backend besra_backend;

/* A backend's own state begins with this. */
typedef struct {
    const besra_backend *backend;
    char device[16], device_name[128];
    const char *kernels;
    bool has_half, prefers_half;
    int timed_step_count; /* By tuning, for want of a stored result. */
    int threads;
    size_t weight_bytes;
} besra_runner;

/* A whole call of besra_nms, checked. */
typedef struct {
    int batch;
    besra_nms_job job;
    besra_nms_source source;
    besra_nms_sink sink;
} besra_nms_call;

/* The device's memory, and the steps of post.h. `device` is what open gave. */
typedef struct {
    besra_status (*open)(int index, bool with_kernels, void **device, besra_error *error);
    void (*close)(void *device);
    besra_status (*allocate)(void *device, besra_memory memory, size_t size, void **out,
                             besra_error *error);
    void (*release)(void *device, besra_memory memory, void *data);
    besra_status (*copy)(void *device, void *to, const void *from, size_t size, besra_error *error);
    /* Whether kernels can reach all of it. */
    besra_status (*check)(void *device, const void *data, size_t size, besra_error *error);
    besra_status (*decode)(void *device, const besra_decode_job *job, void *stream,
                           besra_error *error);
    besra_status (*compact)(void *device, const besra_compact_job *job, int batch, void *stream,
                            besra_error *error);
    besra_status (*nms)(void *device, const besra_nms_call *call, void *stream, besra_error *error);
    besra_status (*time_nms)(void *device, const besra_nms_call *call, double *times, size_t count,
                             besra_error *error);
} besra_services;

struct besra_backend {
    /* Fails, with the reason, if there is no device. */
    besra_status (*count)(int *count, besra_error *error);
    besra_status (*describe)(int index, besra_device_info *info, besra_error *error);
    const besra_services *services;

    besra_status (*open)(int index, int threads, besra_runner **out, besra_error *error);
    void (*close)(besra_runner *runner);
    besra_target (*target)(const besra_runner *runner, besra_type type);
    bool (*poll)(besra_runner *runner, int slot);
    besra_status (*compile)(besra_runner *runner, const besra_network *network, besra_error *error);
    const char *(*kernel_name)(const besra_runner *runner, int step);
    /* If it fails, the runner must not detect until it has succeeded. */
    besra_status (*select)(besra_runner *runner, const besra_selection *selection,
                           besra_error *error);
    /* Slots count up to in_flight. */
    besra_status (*submit)(besra_runner *runner, int slot, besra_batch batch, besra_error *error);
    besra_status (*wait)(besra_runner *runner, int slot, besra_results *results,
                         besra_error *error);
    /* Gives the graph's outputs but for the planes. With frames, those fill the first input. Sets
     * *not_finite to the first output that holds an infinity or a NaN, or to -1. */
    besra_status (*run)(besra_runner *runner, const besra_batch *frames, const besra_tensor *inputs,
                        const besra_tensor *outputs, int *not_finite, besra_error *error);
    besra_status (*profile)(besra_runner *runner, besra_batch batch, double *times,
                            besra_error *error);
};

/* In a build without nvcc, the CUDA backend has only `count`, which fails. */
extern const besra_backend besra_cpu_backend, besra_cuda_backend;

#endif
