/* One GPU: its context, its limits, its code and its memory. */
#ifndef BESRA_CUDA_DEVICE_H
#define BESRA_CUDA_DEVICE_H

#include <stdbool.h>

#include "cuda/driver.h"
#include "cuda/fatbins.h"

typedef enum {
    BESRA_FAMILY_SIMT,
    BESRA_FAMILY_MMA75,
    BESRA_FAMILY_MMA,
    BESRA_FAMILY_WGMMA,
    BESRA_FAMILY_COUNT
} besra_cuda_family;
extern const char *const besra_cuda_family_names[BESRA_FAMILY_COUNT];

/* Direct-mapped caches, in which a new entry replaces whatever had its place. */
enum { BESRA_CACHED_CHOICES = 1024, BESRA_CACHED_FUNCTIONS = 256 };

typedef struct {
    uint64_t key; /* Of a convolution's shapes and attributes. */
    const struct besra_cuda_kernel *kernel;
    int split_k;
} besra_cuda_choice;

typedef struct {
    const char *name;
    CUfunction function;
} besra_cuda_named_function;

typedef struct {
    int index;
    CUdevice handle;
    CUcontext context; /* The primary one, which CUDA's runtime uses too. */
    char name[128];
    int architecture; /* 90 for sm_90. */
    int processors, block_shared_bytes, processor_shared_bytes;
    int clock_khz, memory_clock_khz, memory_bus_bits;

    /* Only if it was opened with code. */
    besra_cuda_family family; /* The fastest that may be used. */
    bool is_serial;           /* The user has asked for one kernel at a time. */
    bool overlaps_launches;   /* A kernel may start while the one ahead of it runs. */
    CUmodule modules[BESRA_MODULE_COUNT];
    besra_cuda_choice choices[BESRA_CACHED_CHOICES];
    besra_cuda_named_function functions[BESRA_CACHED_FUNCTIONS];
} besra_cuda_device;

besra_status besra_cuda_count(int *count, besra_error *error);
besra_status besra_cuda_describe(int index, besra_device_info *info, besra_error *error);

/* The fastest family for a GPU of this name and architecture, with code compiled for that one. */
besra_cuda_family besra_cuda_best_family(const char *name, int architecture, int compiled_for);

/* Close the device whether this fails or not. With code, it fails if none suits the GPU. */
besra_status besra_cuda_device_open(besra_cuda_device *device, int index, bool with_code,
                                    besra_error *error);
void besra_cuda_device_close(besra_cuda_device *device);

/* Everything below, and every use of the driver, goes between these two. `leave` returns the
 * status that it is given. */
besra_status besra_cuda_enter(const besra_cuda_device *device, besra_error *error);
besra_status besra_cuda_leave(besra_status status);
#define BESRA_CUDA_WITHIN(device, error, call)                                                     \
    (besra_cuda_enter(device, error) != BESRA_OK ? BESRA_ERR_DEVICE : besra_cuda_leave(call))

/* Loads the module if need be, and allows the kernel all of a block's shared memory. The name
 * counts up to its first slash. It is a string literal, since the cache goes by its address. */
besra_status besra_cuda_function(besra_cuda_device *device, besra_cuda_module module,
                                 const char *name, CUfunction *out, besra_error *error);

/* Host memory is page-locked, and kernels can reach it. `out` points to any pointer. */
besra_status besra_cuda_allocate(besra_memory memory, size_t size, const char *purpose, void *out,
                                 besra_error *error);
void besra_cuda_release(besra_memory memory, void *data); /* NULL is allowed. */
besra_status besra_cuda_copy(void *to, const void *from, size_t size, CUstream stream,
                             besra_error *error);
besra_status besra_cuda_copy_and_wait(void *to, const void *from, size_t size, CUstream stream,
                                      besra_error *error);
/* Memory that grows to the most that was asked of it. What it held is then lost. */
typedef struct {
    void *data;
    size_t size;
} besra_cuda_buffer;
besra_status besra_cuda_buffer_reserve(besra_cuda_buffer *buffer, besra_memory memory, size_t size,
                                       besra_error *error);
/* Whether this GPU's kernels can reach all of it. */
besra_status besra_cuda_check_memory(const besra_cuda_device *device, const void *data, size_t size,
                                     besra_error *error);

static inline bool besra_cuda_has_fast_fp16(const besra_cuda_device *device) {
    enum { FIRST_WITH_FAST_FP16 = 70 };
    return device->architecture >= FIRST_WITH_FAST_FP16;
}

#endif
