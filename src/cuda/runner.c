/* The CUDA backend: its life cycle, and the way into the device's context. */
#include "cuda/runner.h"

#include <stdio.h>
#include <stdlib.h>

#include "cuda/target.h"
#include "cuda/tuning.h"

besra_status besra_cuda_stage(besra_cuda_staging *staging, size_t size, besra_error *error) {
    if (size <= staging->size) return BESRA_OK;
    size = BESRA_MAX(size, staging->size + staging->size / 2);
    besra_cuda_release(BESRA_MEMORY_DEVICE, staging->data);
    staging->size = 0;
    BESRA_TRY(besra_cuda_allocate(BESRA_MEMORY_DEVICE, size, "data from the host", &staging->data,
                                  error));
    staging->size = size;
    return BESRA_OK;
}

static void release_slot(besra_cuda_slot *slot) {
    besra_cuda_queue_release(&slot->queue);
    besra_cuda_graph_release(&slot->graph);
    besra_cuda_workspace_release(&slot->workspace);
    besra_cuda_release(BESRA_MEMORY_DEVICE, slot->staging.data);
    besra_cuda_release(BESRA_MEMORY_DEVICE, slot->device_memory);
    besra_cuda_release(BESRA_MEMORY_HOST, slot->host_memory);
    free(slot->steps);
}

static void cuda_close(besra_runner *base) {
    besra_cuda_runner *runner = (besra_cuda_runner *)base;
    if (runner->device.context && besra_cuda_enter(&runner->device, NULL) == BESRA_OK) {
        for (int i = 0; runner->slots && i < runner->network->in_flight; i++)
            release_slot(&runner->slots[i]);
        besra_cuda_graph_release(&runner->network_graph);
        besra_cuda_release(BESRA_MEMORY_HOST, runner->not_finite);
        besra_cuda_program_release(&runner->program);
        besra_cuda_leave(BESRA_OK);
    }
    besra_cuda_device_close(&runner->device);
    free(runner->slots);
    free(runner);
}

static besra_target cuda_target(const besra_runner *base, besra_type type) {
    return besra_cuda_target(&((const besra_cuda_runner *)base)->device, type);
}

static bool cuda_poll(besra_runner *base, int slot) {
    return besra_driver.cuEventQuery(((besra_cuda_runner *)base)->slots[slot].queue.end) !=
           CUDA_ERROR_NOT_READY;
}

static besra_status cuda_open(int index, int threads, besra_runner **out, besra_error *error) {
    (void)threads;
    besra_cuda_runner *runner = calloc(1, sizeof *runner);
    if (!runner) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = besra_cuda_device_open(&runner->device, index, true, error);
    if (status != BESRA_OK) {
        cuda_close(&runner->base);
        return status;
    }
    runner->base = (besra_runner){.backend = &besra_cuda_backend,
                                  .has_half = true,
                                  .prefers_half = runner->device.architecture >= 70};
    snprintf(runner->base.device, sizeof runner->base.device, "cuda:%hu", (unsigned short)index);
    snprintf(runner->base.device_name, sizeof runner->base.device_name, "%s", runner->device.name);
    *out = &runner->base;
    return BESRA_OK;
}

static besra_status load_program(besra_cuda_runner *runner, const besra_cuda_queue *queue,
                                 besra_error *error) {
    besra_cuda_program *program = &runner->program;
    const char *folder = runner->network->tuning_folder;
    if (folder && !besra_cuda_tuning_read(program, folder)) {
        BESRA_TRY(besra_cuda_program_load(program, queue->stream, error));
        BESRA_TRY(besra_cuda_tune(program, queue, &runner->base.timed_step_count, error));
        BESRA_TRY(besra_cuda_tuning_write(program, folder, error));
    }
    return besra_cuda_program_load(program, queue->stream, error);
}

static besra_status compile(besra_cuda_runner *runner, const besra_network *network,
                            besra_error *error) {
    besra_cuda_program *program = &runner->program;
    int steps = network->plan->step_count;
    runner->network = network;
    runner->slots = calloc((size_t)network->in_flight, sizeof *runner->slots);
    if (!runner->slots) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(besra_cuda_program_choose(program, &runner->device, network->plan, error));
    for (besra_cuda_slot *slot = runner->slots; slot < runner->slots + network->in_flight; slot++) {
        BESRA_TRY(besra_cuda_queue_create(&slot->queue, error));
        if (slot == runner->slots) BESRA_TRY(load_program(runner, &slot->queue, error));
        BESRA_TRY(
            besra_cuda_workspace_create(&slot->workspace, program, slot->queue.stream, error));
        slot->steps =
            calloc(2 * (size_t)steps + BESRA_LAUNCHES_AROUND_NETWORK, sizeof *slot->steps);
        if (!slot->steps) return BESRA_OUT_OF_MEMORY(error);
        besra_cuda_program_emit(program, &slot->workspace, slot->steps);
        slot->launches = slot->steps + steps;
        memcpy(slot->launches + 1, slot->steps, (size_t)steps * sizeof *slot->steps);
    }
    besra_cuda_family fastest = BESRA_FAMILY_SIMT;
    for (int i = 0; i < steps; i++) fastest = BESRA_MAX(fastest, program->steps[i].kernel->family);
    runner->base.kernels = besra_cuda_family_names[fastest];
    runner->base.weight_bytes = program->constant_bytes;
    return BESRA_OK;
}

static besra_status cuda_compile(besra_runner *base, const besra_network *network,
                                 besra_error *error) {
    besra_cuda_runner *runner = (besra_cuda_runner *)base;
    return BESRA_CUDA_WITHIN(&runner->device, error, compile(runner, network, error));
}

static const char *cuda_kernel_name(const besra_runner *base, int step) {
    return ((const besra_cuda_runner *)base)->program.steps[step].kernel->name;
}

static besra_status cuda_select(besra_runner *base, const besra_selection *selection,
                                besra_error *error) {
    besra_cuda_runner *runner = (besra_cuda_runner *)base;
    return BESRA_CUDA_WITHIN(&runner->device, error, besra_cuda_select(runner, selection, error));
}

static besra_status cuda_submit(besra_runner *base, int slot, besra_batch batch,
                                besra_error *error) {
    besra_cuda_runner *runner = (besra_cuda_runner *)base;
    return BESRA_CUDA_WITHIN(&runner->device, error,
                             besra_cuda_submit(runner, &runner->slots[slot], batch, error));
}

static besra_status cuda_wait(besra_runner *base, int slot, besra_results *results,
                              besra_error *error) {
    besra_cuda_runner *runner = (besra_cuda_runner *)base;
    return BESRA_CUDA_WITHIN(&runner->device, error,
                             besra_cuda_wait(&runner->slots[slot], results, error));
}

static besra_status cuda_run(besra_runner *base, const besra_batch *frames,
                             const besra_tensor *inputs, const besra_tensor *outputs,
                             int *not_finite, besra_error *error) {
    besra_cuda_runner *runner = (besra_cuda_runner *)base;
    return BESRA_CUDA_WITHIN(&runner->device, error,
                             besra_cuda_run(runner, frames, inputs, outputs, not_finite, error));
}

static besra_status cuda_profile(besra_runner *base, besra_batch batch, double *times,
                                 besra_error *error) {
    besra_cuda_runner *runner = (besra_cuda_runner *)base;
    return BESRA_CUDA_WITHIN(&runner->device, error,
                             besra_cuda_profile(runner, batch, times, error));
}

const besra_backend besra_cuda_backend = {
    .count = besra_cuda_count,
    .describe = besra_cuda_describe,
    .services = &besra_cuda_services,
    .open = cuda_open,
    .close = cuda_close,
    .target = cuda_target,
    .poll = cuda_poll,
    .compile = cuda_compile,
    .kernel_name = cuda_kernel_name,
    .select = cuda_select,
    .submit = cuda_submit,
    .wait = cuda_wait,
    .run = cuda_run,
    .profile = cuda_profile,
};
