/* The seam between the engine and a device: target, compile, bind, submit, poll, wait.
 *
 * A backend knows no task. It compiles a plan, and has a kernel for each kind of stage. The engine
 * says which stages a batch goes through, in what order, and owns the memory that they write. */
#ifndef BESRA_BACKEND_BACKEND_H
#define BESRA_BACKEND_BACKEND_H

#include "backend/services.h"
#include "plan/plan.h"
#include "post/stages.h"

/* Each has a job in src/post, except the network. */
typedef enum {
    BESRA_STAGE_RESIZE,
    BESRA_STAGE_FURTHER_INPUT,
    BESRA_STAGE_NETWORK, /* The plan's steps of detecting. */
    BESRA_STAGE_SELECT,
    BESRA_STAGE_GATHER,
    BESRA_STAGE_MASKS,
    BESRA_STAGE_MAP,
    BESRA_STAGE_NMS, /* Of one list of keys. */
    BESRA_STAGE_CASCADE
} besra_stage_kind;

typedef struct {
    besra_stage_kind kind;
    const void *job;
} besra_stage;

/* Resizes into an input after the first. */
typedef struct {
    besra_resize_job resize;
    int input;
} besra_input_job;

/* Checked frames, with their defaults filled in. The jobs point into the frames' own memory.
 * A batch of none is one that an earlier stage has described on the device. It may be submitted to
 * a slot that is busy, and runs after the slot's other work. */
typedef struct {
    const besra_frame *frames;
    const besra_frame_job *jobs;
    int count;
} besra_batch;

/* Frames past the images of the first input are for further inputs. */
static inline int besra_batch_capacity(const besra_plan *plan, int image_count) {
    return plan->graph->input_count > 1 ? 2 * image_count : image_count;
}

static inline int besra_pixel_size(besra_pixel_format format) {
    if (format == BESRA_PIXELS_RGBA || format == BESRA_PIXELS_BGRA) return 4;
    return format == BESRA_PIXELS_RGB || format == BESRA_PIXELS_BGR ? 3 : 1;
}

typedef struct {
    int index; /* Among the backend's devices. */
    int threads;
    int slot_count;   /* A slot holds one batch in flight. */
    int side_by_side; /* As the engine's option. */
    besra_precision precision;
} besra_open_options;

typedef struct {
    const besra_plan *plan; /* It outlives the program. */
    int image_count;        /* Of the plan's first input. */
    const char *tuning_folder;
    bool may_run_rarely; /* Preparation that pays only after several runs is deferred. */
} besra_compile_options;

typedef struct {
    const besra_stage *stages; /* The first resizes. */
    int count;
    /* From 1. Stages that were bound with the same program, slot and version are the same. */
    uint64_t version;
} besra_stage_list;

/* Where a slot's stages find the network's values and the batch's frames, on the device. */
typedef struct {
    char *arena;
    const besra_frame_job *frames;
} besra_slot_memory;

typedef struct {
    double milliseconds;
    besra_flags not_finite; /* Valid until the slot's next batch. */
} besra_completion;

typedef struct besra_backend besra_backend;

/* A device with its threads, slots and packed weights, which all its programs share. A backend's
 * own state begins with this. */
typedef struct {
    const besra_backend *backend;
    void *services_device; /* For the services' allocate and release. */
    char device[16], device_name[128];
    bool is_host;             /* Its memory is the host's. */
    besra_type default_type;  /* Of the feature maps. */
    besra_type narrow_type;   /* Of the maps, in any precision but FP32. */
    uint64_t fast_precisions; /* Of the CPU, as in besra_device_info. */
    int threads, slot_count;
    bool shares_out_slots; /* Of a CPU: several run at once. */
} besra_runner;

/* A plan compiled for a runner. Likewise. */
typedef struct {
    besra_runner *runner;
    const char *kernels;
    int timed_step_count; /* By tuning, for want of a stored result. */
    size_t weight_bytes;
} besra_program;

struct besra_backend {
    /* Fails, with the reason, if there is no device. */
    besra_status (*count)(int *count, besra_error *error);
    besra_status (*describe)(int index, besra_device_info *info, besra_error *error);
    const besra_services *services;

    besra_status (*open)(const besra_open_options *options, besra_runner **out, besra_error *error);
    void (*close)(besra_runner *runner); /* After its programs have been discarded. */
    besra_target (*target)(const besra_runner *runner, besra_type type);

    /* Other programs may be in flight during these two. */
    besra_status (*compile)(besra_runner *runner, const besra_compile_options *options,
                            besra_program **out, besra_error *error);
    void (*discard)(besra_program *program);
    const char *(*kernel_name)(const besra_program *program, int node);

    /* Makes an idle slot large enough for the program. If it grows, it must be bound again. */
    besra_status (*reserve)(besra_program *program, int slot, besra_slot_memory *memory,
                            besra_error *error);
    /* Blocks. The slot is idle, and no other work of the process is waited for. */
    besra_status (*copy)(besra_runner *runner, int slot, void *to, const void *from, size_t size,
                         besra_error *error);
    /* Gives a reserved slot its program and stages, which must last until the next call. If it
     * fails, the slot takes no batch until it has succeeded. */
    besra_status (*bind)(besra_program *program, int slot, besra_stage_list stages,
                         besra_error *error);
    besra_status (*submit)(besra_runner *runner, int slot, besra_batch batch, besra_error *error);
    bool (*poll)(besra_runner *runner, int slot); /* Whether waiting would not block. */
    besra_status (*wait)(besra_runner *runner, int slot, besra_completion *completion,
                         besra_error *error);

    /* These two use the first slot, which is reserved, and bound if there are frames. They block.
     * Running gives the graph's outputs but for the planes. With frames, the first stage fills the
     * first input. It sets *not_finite to the first output that holds an infinity or a NaN, or to
     * -1. */
    besra_status (*run)(besra_program *program, const besra_batch *frames,
                        const besra_tensor *inputs, const besra_tensor *outputs, int *not_finite,
                        besra_error *error);
    /* The times are of the first stage, each of the network's nodes, and all later stages. */
    besra_status (*profile)(besra_program *program, besra_batch batch, double *times,
                            besra_error *error);
};

/* In a build without nvcc, the CUDA backend has only `count`, which fails. */
extern const besra_backend besra_cpu_backend, besra_cuda_backend;

#endif
