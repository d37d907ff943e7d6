/* Timing each stage of a frame. */
#include "cuda/state.h"

enum { REPEATS = 8, PREFIX_RUNS = 5, SHORT_FRAME_MS = 2, MOST_LAUNCHES_TOGETHER = 12 };

/* Launches run once for their result, then in a row, and the difference from that one run is their
 * time. */
static besra_status time_alone(const besra_cuda_runner *runner, const besra_cuda_launch *launches,
                               int count, double *time, besra_error *error) {
    const besra_cuda_queue *queue = &runner->slots->queue;
    besra_cuda_launch row[REPEATS * MOST_LAUNCHES_TOGETHER];
    for (int i = 0; i < REPEATS * count; i++) row[i] = launches[i % count];
    double once[2];
    double many[2];
    BESRA_TRY(besra_cuda_time(&runner->device, queue, row, count, once, 2, error));
    BESRA_TRY(besra_cuda_time(&runner->device, queue, row, REPEATS * count, many, 2, error));
    *time = BESRA_MAX(many[1] - once[1], 0) / (REPEATS - 1);
    return BESRA_OK;
}

static besra_status time_prefix(const besra_cuda_runner *runner, const besra_cuda_launch *launches,
                                int count, double *time, besra_error *error) {
    double times[PREFIX_RUNS];
    BESRA_TRY(besra_cuda_time(&runner->device, &runner->slots->queue, launches, count, times,
                              PREFIX_RUNS, error));
    *time = INFINITY;
    for (int i = 0; i < PREFIX_RUNS; i++) *time = BESRA_MIN(*time, times[i]);
    return BESRA_OK;
}

/* Decoding adds to a tally, so it is repeated after a resize of no pixels, which clears that. */
static besra_status time_after_network(const besra_cuda_runner *runner,
                                       const besra_cuda_binding *binding, int first, double *time,
                                       besra_error *error) {
    besra_cuda_launch launches[MOST_LAUNCHES_TOGETHER] = {binding->launches[0]};
    launches[0].grid_x = 1;
    launches[0].params.preprocess.input.h = 0;
    int count = BESRA_MIN(1 + binding->launch_count - first, MOST_LAUNCHES_TOGETHER);
    for (int i = 1; i < count; i++) launches[i] = binding->launches[first + i - 1];
    return time_alone(runner, launches, count, time, error);
}

/* A short stage takes longer among its neighbours, with cold weights, than alone. So its time is
 * what it adds to the stages before it. In a long frame, noise would swamp that. */
static besra_status time_launches(besra_cuda_executable *executable, besra_batch batch,
                                  double *times, besra_error *error) {
    besra_cuda_runner *runner = besra_cuda_runner_of(executable);
    const besra_cuda_binding *binding = executable->bindings;
    const besra_cuda_launch *launches = binding->launches;
    int last = executable->code.plan->detect_step_count + 1;
    double after;
    BESRA_TRY(besra_cuda_send_frames(runner, 0, batch, error));
    BESRA_TRY(time_prefix(runner, launches, binding->launch_count, &after, error));
    if (after < SHORT_FRAME_MS) {
        for (int stage = last; stage > 0; stage--) {
            double before;
            BESRA_TRY(time_prefix(runner, launches, stage, &before, error));
            times[stage] = BESRA_MAX(after - before, 0);
            after = before;
        }
        times[0] = after;
        return BESRA_OK;
    }
    for (int stage = 0; stage < last; stage++)
        BESRA_TRY(time_alone(runner, &launches[stage], 1, &times[stage], error));
    return time_after_network(runner, binding, last, &times[last], error);
}

/* A step's time goes to its last node. */
besra_status besra_cuda_profile(besra_cuda_executable *executable, besra_batch batch, double *times,
                                besra_error *error) {
    const besra_plan *plan = executable->code.plan;
    BESRA_TRY(time_launches(executable, batch, times, error));
    double *of_node = &times[plan->detect_node_count + 1];
    *of_node = times[plan->detect_step_count + 1];
    for (int step = plan->detect_step_count - 1; step >= 0; step--) {
        *--of_node = times[step + 1];
        for (int i = 1; i < plan->steps[step].node_count; i++) *--of_node = 0;
    }
    return BESRA_OK;
}
