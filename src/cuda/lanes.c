/* Queuing a plan's lanes on streams of their own, which a capture turns into a graph's branches. */
#include "cuda/lanes.h"

#include <stdlib.h>

typedef struct {
    const besra_cuda_device *device;
    const besra_plan *plan;
    CUstream streams[BESRA_MOST_LANES];
    CUevent
        *done; /* For the launch before the steps, then for each step that another lane awaits. */
    int awaited[BESRA_MOST_LANES][BESRA_MOST_LANES]; /* By a lane, of another: the latest event. */
} forks;

static besra_status create_forks(forks *f, besra_error *error) {
    const besra_plan *plan = f->plan;
    int last[BESRA_MOST_LANES] = {0};
    for (int lane = 1; lane < plan->lane_count; lane++)
        BESRA_CUDA_TRY(error, cuStreamCreate, &f->streams[lane], CU_STREAM_NON_BLOCKING);
    for (int step = 0; step < plan->detect_step_count; step++) {
        const besra_turn *turn = &plan->turns[step];
        last[turn->lane] = step;
        for (int lane = 0; lane < plan->lane_count; lane++) {
            CUevent *event = &f->done[1 + turn->after[lane]];
            if (lane != turn->lane && !*event)
                BESRA_CUDA_TRY(error, cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
        }
    }
    for (int lane = 1; lane < plan->lane_count; lane++)
        if (!f->done[1 + last[lane]])
            BESRA_CUDA_TRY(error, cuEventCreate, &f->done[1 + last[lane]], CU_EVENT_DISABLE_TIMING);
    return BESRA_OK;
}

static besra_status enqueue_step(forks *f, int step, const besra_cuda_launch *launch,
                                 besra_error *error) {
    const besra_turn *turn = &f->plan->turns[step];
    CUstream stream = f->streams[turn->lane];
    bool opens_lane = turn->lane > 0 && turn->after[turn->lane] < 0, joins = false;
    for (int lane = 0; lane < f->plan->lane_count; lane++) {
        int event = 1 + turn->after[lane], *awaited = &f->awaited[turn->lane][lane];
        if (lane == turn->lane || (event <= *awaited && !(opens_lane && lane == 0))) continue;
        BESRA_CUDA_TRY(error, cuStreamWaitEvent, stream, f->done[event], 0);
        *awaited = event, joins = true;
    }
    BESRA_TRY(besra_cuda_launch_on(f->device, launch, !joins, stream, error));
    return f->done[1 + step] ? BESRA_CUDA(error, cuEventRecord, f->done[1 + step], stream)
                             : BESRA_OK;
}

static besra_status enqueue_all(forks *f, const besra_cuda_launch *launches, int count,
                                besra_error *error) {
    int steps = f->plan->detect_step_count, last[BESRA_MOST_LANES] = {0};
    BESRA_TRY(besra_cuda_launch_on(f->device, launches, false, f->streams[0], error));
    if (f->done[0]) BESRA_CUDA_TRY(error, cuEventRecord, f->done[0], f->streams[0]);
    for (int step = 0; step < steps; step++) {
        BESRA_TRY(enqueue_step(f, step, &launches[1 + step], error));
        last[f->plan->turns[step].lane] = step;
    }
    for (int lane = 1; lane < f->plan->lane_count; lane++)
        BESRA_CUDA_TRY(error, cuStreamWaitEvent, f->streams[0], f->done[1 + last[lane]], 0);
    return besra_cuda_enqueue(f->device, launches + 1 + steps, count - 1 - steps, f->streams[0],
                              error);
}

besra_status besra_cuda_frame_graph_create(const besra_cuda_device *device,
                                           const besra_cuda_queue *queue, const besra_plan *plan,
                                           const besra_cuda_launch *launches, int count,
                                           CUgraphExec *graph, besra_error *error) {
    if (!plan->turns) return besra_cuda_graph_create(device, queue, launches, count, graph, error);
    forks f = {device,
               plan,
               {queue->stream},
               calloc((size_t)plan->detect_step_count + 1, sizeof(CUevent))};
    if (!f.done) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = create_forks(&f, error);
    if (status == BESRA_OK) status = besra_cuda_capture_begin(queue, graph, error);
    if (status == BESRA_OK)
        status =
            besra_cuda_capture_end(queue, enqueue_all(&f, launches, count, error), graph, error);
    for (int lane = 1; lane < plan->lane_count; lane++)
        if (f.streams[lane]) besra_driver.cuStreamDestroy(f.streams[lane]);
    for (int i = 0; i <= plan->detect_step_count; i++)
        if (f.done[i]) besra_driver.cuEventDestroy(f.done[i]);
    free(f.done);
    return status;
}
