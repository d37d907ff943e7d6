/* A stand-in for NVIDIA's driver, which runs Besra's kernels on the CPU. docs/kernels.md says what
 * it checks and what it cannot. This is what its files share. */
#pragma once

#include <cuda.h>

#include <functional>
#include <mutex>
#include <vector>

#include "block.h"

namespace emulator {

constexpr int MOST_THREADS = 1024;
constexpr int DEFAULT_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 227 << 10;
constexpr size_t MEMORY_BYTES = size_t{8} << 30;
constexpr int POISON = 0xff; /* A NaN in FP16 and FP32. */

/* Every call of the driver holds it. Kernels run inside the call that waits for them. */
extern std::recursive_mutex lock;
bool has_context();

#define DRIVER_CALL std::lock_guard<std::recursive_mutex> held(emulator::lock)
#define DRIVER_CALL_IN_CONTEXT                                                                     \
    DRIVER_CALL;                                                                                   \
    if (!emulator::has_context()) return CUDA_ERROR_INVALID_CONTEXT

/* The allocations, modules, streams, events and graphs that exist. */
extern int live_objects;
struct Counted {
    Counted() { live_objects++; }
    Counted(const Counted &) = delete;
    ~Counted() { live_objects--; }
};

struct Launch {
    const CUfunc_st *function;
    Index grid;
    unsigned threads, shared_bytes;
    std::vector<char> parameters;
    bool starts_early; /* It may start before the launch ahead of it in its row has ended. */
};

/* Copies the parameters, if the hardware would take the launch. */
CUresult describe_launch(const CUDA_KERNEL_NODE_PARAMS &given, Launch *launch);
void run_in_a_row(const std::vector<const Launch *> &launches);

/* Work runs only when something waits for it. */
CUresult enqueue(CUstream stream, std::function<void()> work);
void finish_all_work();

/* Whether the bytes lie in one allocation, on the device or page-locked. */
bool is_allocated(const void *data, size_t size);

/* While it lives, this thread can touch device memory. */
struct DeviceAccess {
    DeviceAccess();
    ~DeviceAccess();
};

} // namespace emulator

struct CUfunc_st {
    const emulator::Kernel *kernel;
    const char *name;
    int most_shared_bytes;
};
