/* A kernel's speed depends on how it overlaps its neighbours, so each is timed between them. */
#include "cuda/tuning.h"

#include <stdlib.h>

enum { MOST_TRIALS = 24, MOST_REPEATS = 8, NEIGHBOURS = 1, WINDOW = 1 + 2 * NEIGHBOURS, RUNS = 5 };
#define DEAREST_TRIAL 1.6 /* Times the cost that the model gives its own choice. */
#define LEAST_GAIN 0.99
#define ENOUGH_US 150.0

typedef struct {
    besra_cuda_program *program;
    const besra_cuda_queue *queue;
    besra_cuda_workspace workspace;
    besra_cuda_launch *launches;
    besra_error *error;
} tuner;

/* The cheapest other choices of the same family. Returns how many. */
static int list_trials(const besra_cuda_step *chosen, besra_cuda_step *trials) {
    double costs[MOST_TRIALS];
    int count = 0;
    if (!chosen->kernel->cost || !chosen->kernel->layout) return 0;
    double limit = DEAREST_TRIAL * chosen->kernel->cost(chosen);
    for (besra_cuda_step trial = {.device = chosen->device, .node = chosen->node};
         besra_cuda_next_choice(&trial);) {
        if (!trial.kernel->cost || trial.kernel->family != chosen->kernel->family ||
            (trial.kernel == chosen->kernel && trial.split_k == chosen->split_k))
            continue;
        double cost = trial.kernel->cost(&trial);
        if (cost > limit || (count == MOST_TRIALS && cost >= costs[count - 1])) continue;
        int at = count < MOST_TRIALS ? count++ : count - 1;
        for (; at > 0 && costs[at - 1] > cost; at--) {
            costs[at] = costs[at - 1];
            trials[at] = trials[at - 1];
        }
        costs[at] = cost;
        trials[at] = trial;
    }
    return count;
}

/* Timing needs no right weights, so a trial reads those that are packed for another kernel. False
 * if there are too few. */
static bool borrow_weights(const besra_cuda_program *program, const besra_cuda_step *loaded,
                           besra_cuda_step *trial) {
    for (int input = BESRA_CONV_WEIGHTS; input <= BESRA_CONV_BIAS; input++) {
        size_t size = besra_cuda_stored_size(trial, input);
        size_t used = (size_t)((char *)loaded->constants[input] - program->constants);
        if (size > program->constant_bytes) return false;
        trial->constants[input] =
            used + size <= program->constant_bytes ? loaded->constants[input] : program->constants;
    }
    return true;
}

static besra_status place_trial(tuner *t, int index, besra_cuda_step *trial) {
    besra_cuda_launch *launch = &t->launches[index];
    *launch = (besra_cuda_launch){0};
    trial->kernel->emit(trial, &t->workspace, launch);
    besra_cuda_spread(trial, launch, index + 1 < t->program->plan->step_count ? launch + 1 : NULL);
    return besra_cuda_function(t->program->device, trial->kernel->module, trial->kernel->name,
                               &launch->function, t->error);
}

static besra_status time_window(tuner *t, int index, int repeats, double *time) {
    int first = BESRA_MAX(index - NEIGHBOURS, 0);
    int length = BESRA_MIN(index + NEIGHBOURS + 1, t->program->plan->step_count) - first;
    besra_cuda_launch row[WINDOW * MOST_REPEATS];
    double times[RUNS];
    for (int i = 0; i < length * repeats; i++) row[i] = t->launches[first + i % length];
    BESRA_TRY(besra_cuda_time(t->program->device, t->queue, row, length * repeats, times, RUNS,
                              t->error));
    *time = INFINITY;
    for (int i = 0; i < RUNS; i++) *time = BESRA_MIN(*time, times[i]);
    return BESRA_OK;
}

static besra_status tune_step(tuner *t, int index, besra_cuda_step *trials, int count) {
    besra_cuda_step *step = &t->program->steps[index], best = *step;
    int repeats = (int)fmin(ceil(ENOUGH_US / (WINDOW * step->kernel->cost(step))), MOST_REPEATS);
    double least, time;
    BESRA_TRY(place_trial(t, index, step));
    BESRA_TRY(time_window(t, index, repeats, &least));
    least *= LEAST_GAIN;
    for (besra_cuda_step *trial = trials; trial < trials + count; trial++) {
        if (!borrow_weights(t->program, step, trial)) continue;
        BESRA_TRY(place_trial(t, index, trial));
        BESRA_TRY(time_window(t, index, repeats, &time));
        if (time < least) {
            best = *trial;
            least = time;
        }
    }
    *step = best;
    return place_trial(t, index, step);
}

static besra_status tune_steps(tuner *t, int *timed_steps) {
    besra_cuda_program *program = t->program, enlarged = *program;
    besra_cuda_step trials[MOST_TRIALS];
    for (int i = 0; i < program->plan->step_count; i++)
        for (int trial = list_trials(&program->steps[i], trials) - 1; trial >= 0; trial--)
            besra_cuda_program_reserve_partials(&enlarged, &trials[trial]);
    BESRA_TRY(besra_cuda_workspace_create(&t->workspace, &enlarged, t->queue->stream, t->error));
    besra_cuda_program_emit(&enlarged, &t->workspace, t->launches);
    for (int i = program->plan->step_count - 1; i >= 0; i--) {
        int count = list_trials(&program->steps[i], trials);
        if (count) BESRA_TRY(tune_step(t, i, trials, count));
        *timed_steps += count > 0;
    }
    return BESRA_OK;
}

besra_status besra_cuda_tune(besra_cuda_program *program, const besra_cuda_queue *queue,
                             int *timed_steps, besra_error *error) {
    tuner t = {.program = program,
               .queue = queue,
               .launches = calloc((size_t)program->plan->step_count + 1, sizeof(besra_cuda_launch)),
               .error = error};
    besra_status status = t.launches ? tune_steps(&t, timed_steps) : BESRA_OUT_OF_MEMORY(error);
    besra_driver.cuStreamSynchronize(queue->stream);
    besra_cuda_workspace_release(&t.workspace);
    free(t.launches);
    return status;
}
