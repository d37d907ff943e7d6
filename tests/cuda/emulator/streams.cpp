/* Streams and events. Work runs as late as the rules allow, so that a missing wait shows. */
#include <chrono>
#include <deque>
#include <list>
#include <memory>

#include "emulator.h"

using namespace emulator;
using Clock = std::chrono::steady_clock;

namespace {
/* A function, or a kernel, which is kept apart since the next one may overlap it. */
struct Work {
    std::function<void()> function;
    std::shared_ptr<Launch> launch;
};

struct Queue {
    std::deque<Work> pending;
    uint64_t queued = 0;

    uint64_t done() const { return queued - pending.size(); }

    void run_until(uint64_t count) {
        while (done() < count) {
            std::vector<std::shared_ptr<Launch>> kept;
            std::vector<const Launch *> row;
            for (; done() < count && pending.front().launch; pending.pop_front()) {
                kept.push_back(pending.front().launch);
                row.push_back(kept.back().get());
            }
            run_in_a_row(row);
            if (done() == count) return;
            Work work = std::move(pending.front());
            pending.pop_front();
            work.function();
        }
    }
};

/* One recording of an event. */
struct Mark {
    std::shared_ptr<Queue> queue;
    uint64_t count;
    Clock::time_point time;
    bool was_polled;

    bool is_reached() const { return queue->done() >= count; }
};

/* The newest first, and last the default stream, which Besra's own do not wait for. */
auto &queues = *new std::list<std::shared_ptr<Queue>>{std::make_shared<Queue>()};

void finish(Queue &queue, uint64_t count) {
    DeviceAccess access;
    queue.run_until(count);
}
} // namespace

struct CUstream_st : Counted {
    std::shared_ptr<Queue> queue = std::make_shared<Queue>();
};

struct CUevent_st : Counted {
    std::shared_ptr<Mark> mark;
};

static std::shared_ptr<Queue> queue_of(CUstream stream) {
    bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    return is_default ? queues.back() : stream->queue;
}

static CUresult add_work(CUstream stream, Work work) {
    std::shared_ptr<Queue> queue = queue_of(stream);
    queue->pending.push_back(std::move(work));
    queue->queued++;
    return CUDA_SUCCESS;
}

CUresult emulator::enqueue(CUstream stream, std::function<void()> work) {
    return add_work(stream, {std::move(work), nullptr});
}

void emulator::finish_all_work() {
    for (const auto &queue : queues) finish(*queue, queue->queued);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    DRIVER_CALL_IN_CONTEXT;
    if (flags != CU_STREAM_NON_BLOCKING) fail("only non-blocking streams are emulated");
    *stream = new CUstream_st;
    queues.push_front((*stream)->queue);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    DRIVER_CALL_IN_CONTEXT;
    finish(*queue_of(stream), queue_of(stream)->queued);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    DRIVER_CALL_IN_CONTEXT;
    cuStreamSynchronize(stream);
    queues.remove(stream->queue);
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    DRIVER_CALL_IN_CONTEXT;
    if (!event->mark) return CUDA_SUCCESS;
    return enqueue(stream, [mark = event->mark] { mark->queue->run_until(mark->count); });
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    DRIVER_CALL_IN_CONTEXT;
    *event = new CUevent_st;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    DRIVER_CALL_IN_CONTEXT;
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    DRIVER_CALL_IN_CONTEXT;
    std::shared_ptr<Queue> queue = queue_of(stream);
    event->mark = std::make_shared<Mark>(Mark{queue, queue->queued + 1, {}, false});
    return enqueue(stream, [mark = event->mark] { mark->time = Clock::now(); });
}

CUresult cuEventSynchronize(CUevent event) {
    DRIVER_CALL;
    if (event->mark) finish(*event->mark->queue, event->mark->count);
    return CUDA_SUCCESS;
}

/* Pending work is not ready when it is first asked about, and has ended the second time. */
CUresult cuEventQuery(CUevent event) {
    DRIVER_CALL;
    Mark *mark = event->mark.get();
    if (!mark || mark->is_reached() || mark->was_polled) return cuEventSynchronize(event);
    mark->was_polled = true;
    return CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    DRIVER_CALL_IN_CONTEXT;
    if (!start->mark || !end->mark) return CUDA_ERROR_INVALID_HANDLE;
    if (!start->mark->is_reached() || !end->mark->is_reached()) return CUDA_ERROR_NOT_READY;
    *milliseconds =
        std::chrono::duration<float, std::milli>(end->mark->time - start->mark->time).count();
    return CUDA_SUCCESS;
}

/* Besra asks for this symbol, which CUDA 13's header renames. */
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return cuEventElapsedTime_v2(milliseconds, start, end);
}
#endif

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **) {
    DRIVER_CALL_IN_CONTEXT;
    CUDA_KERNEL_NODE_PARAMS given = {};
    given.func = function;
    given.gridDimX = config->gridDimX;
    given.gridDimY = config->gridDimY;
    given.gridDimZ = config->gridDimZ;
    given.blockDimX = config->blockDimX;
    given.blockDimY = config->blockDimY;
    given.blockDimZ = config->blockDimZ;
    given.sharedMemBytes = config->sharedMemBytes;
    given.kernelParams = parameters;
    auto launch = std::make_shared<Launch>();
    if (CUresult refusal = describe_launch(given, launch.get())) return refusal;
    for (unsigned i = 0; i < config->numAttrs; i++) {
        if (config->attrs[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            return CUDA_ERROR_NOT_SUPPORTED;
        launch->starts_early = config->attrs[i].value.programmaticStreamSerializationAllowed;
    }
    return add_work(config->hStream, {nullptr, launch});
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x, block_y,
                             block_z, shared_bytes, stream, nullptr, 0};
    return cuLaunchKernelEx(&config, function, parameters, extra);
}
