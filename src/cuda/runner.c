/* The CUDA backend: its life cycle, and the way into the device's context. */
#include "cuda/state.h"

#include <stdio.h>
#include <stdlib.h>

#include "cuda/target.h"
#include "cuda/tuning.h"

static besra_cuda_runner *own_runner(besra_runner *runner) { return (besra_cuda_runner *)runner; }

static besra_cuda_executable *own_program(besra_program *program) {
    return (besra_cuda_executable *)program;
}

#define WITHIN(runner, error, call) BESRA_CUDA_WITHIN(&own_runner(runner)->device, error, call)

static void release_slot(besra_cuda_slot *slot) {
    besra_cuda_queue_release(&slot->queue);
    besra_cuda_workspace_release(&slot->workspace);
    besra_cuda_release(BESRA_MEMORY_DEVICE, slot->staging.data);
    besra_cuda_release(BESRA_MEMORY_DEVICE, slot->jobs.data);
    besra_cuda_release(BESRA_MEMORY_HOST, slot->sent_jobs.data);
}

static void cuda_close(besra_runner *base) {
    besra_cuda_runner *runner = own_runner(base);
    if (runner->device.context && besra_cuda_enter(&runner->device, NULL) == BESRA_OK) {
        for (int i = 0; i < base->slot_count; i++) release_slot(&runner->slots[i]);
        besra_cuda_queue_release(&runner->loading);
        besra_cuda_release(BESRA_MEMORY_DEVICE, runner->weights.staging.data);
        besra_cuda_release(BESRA_MEMORY_HOST, runner->not_finite.data);
        besra_cuda_leave(BESRA_OK);
    }
    besra_cuda_device_close(&runner->device);
    free(runner);
}

static besra_status create_queues(besra_cuda_runner *runner, besra_error *error) {
    for (int i = 0; i < runner->base.slot_count; i++)
        BESRA_TRY(besra_cuda_queue_create(&runner->slots[i].queue, error));
    return besra_cuda_queue_create(&runner->loading, error);
}

static besra_status open_runner(besra_cuda_runner *runner, const besra_open_options *options,
                                besra_error *error) {
    besra_cuda_device *device = &runner->device;
    besra_runner *base = &runner->base;
    BESRA_TRY(besra_cuda_device_open(device, options->index, true, error));
    *base = (besra_runner){.backend = &besra_cuda_backend,
                           .services_device = device,
                           .default_type = besra_cuda_has_fast_fp16(device) ? BESRA_F16 : BESRA_F32,
                           .narrow_type = BESRA_F16,
                           .slot_count = options->slot_count};
    snprintf(base->device, sizeof base->device, "cuda:%hu", (unsigned short)options->index);
    snprintf(base->device_name, sizeof base->device_name, "%s", device->name);
    return WITHIN(base, error, create_queues(runner, error));
}

static besra_status cuda_open(const besra_open_options *options, besra_runner **out,
                              besra_error *error) {
    besra_cuda_runner *runner =
        calloc(1, sizeof *runner + (size_t)options->slot_count * sizeof *runner->slots);
    if (!runner) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = open_runner(runner, options, error);
    if (status == BESRA_OK)
        *out = &runner->base;
    else
        cuda_close(&runner->base);
    return status;
}

static besra_target cuda_target(const besra_runner *base, besra_type type) {
    return besra_cuda_target(&((const besra_cuda_runner *)base)->device, type);
}

static besra_status compile(besra_cuda_executable *executable, const besra_compile_options *options,
                            besra_error *error) {
    besra_cuda_runner *runner = besra_cuda_runner_of(executable);
    const besra_cuda_queue *queue = &runner->loading;
    besra_cuda_program *code = &executable->code;
    besra_program *base = &executable->base;
    BESRA_TRY(besra_cuda_program_choose(code, &runner->device, options->plan, error));
    const char *folder = options->tuning_folder;
    if (folder && !besra_cuda_tuning_read(code, folder)) {
        BESRA_TRY(besra_cuda_program_load(code, queue->stream, error));
        BESRA_TRY(besra_cuda_tune(code, queue, &base->timed_step_count, error));
        BESRA_TRY(besra_cuda_tuning_write(code, folder, error));
    }
    if (options->plan->graph->store)
        BESRA_TRY(besra_cuda_program_load_shared(code, &runner->weights, queue->stream, error));
    else
        BESRA_TRY(besra_cuda_program_load(code, queue->stream, error));
    besra_cuda_family fastest = BESRA_FAMILY_SIMT;
    for (int i = 0; i < options->plan->step_count; i++)
        fastest = BESRA_MAX(fastest, code->steps[i].kernel->family);
    base->kernels = besra_cuda_family_names[fastest];
    base->weight_bytes = code->constant_bytes;
    return BESRA_OK;
}

static void cuda_discard(besra_program *program) {
    besra_cuda_executable *executable = own_program(program);
    if (besra_cuda_enter(&own_runner(program->runner)->device, NULL) == BESRA_OK) {
        for (int i = 0; i < program->runner->slot_count; i++)
            besra_cuda_binding_release(&executable->bindings[i]);
        besra_cuda_graph_release(&executable->network_graph);
        besra_cuda_program_release(&executable->code);
        besra_cuda_leave(BESRA_OK);
    }
    free(executable);
}

static besra_status cuda_compile(besra_runner *runner, const besra_compile_options *options,
                                 besra_program **out, besra_error *error) {
    besra_cuda_executable *executable =
        calloc(1, sizeof *executable + (size_t)runner->slot_count * sizeof *executable->bindings);
    if (!executable) return BESRA_OUT_OF_MEMORY(error);
    executable->base.runner = runner;
    executable->image_count = options->image_count;
    executable->defers_graphs = options->may_run_rarely;
    besra_status status = WITHIN(runner, error, compile(executable, options, error));
    if (status == BESRA_OK)
        *out = &executable->base;
    else
        cuda_discard(&executable->base);
    return status;
}

static const char *cuda_kernel_name(const besra_program *program, int node) {
    return besra_cuda_kernel_name(&((const besra_cuda_executable *)program)->code, node);
}

static besra_status cuda_reserve(besra_program *program, int slot, besra_slot_memory *memory,
                                 besra_error *error) {
    return WITHIN(program->runner, error,
                  besra_cuda_reserve(own_program(program), slot, memory, error));
}

static besra_status cuda_copy(besra_runner *runner, int slot, void *to, const void *from,
                              size_t size, besra_error *error) {
    CUstream stream = own_runner(runner)->slots[slot].queue.stream;
    return WITHIN(runner, error, besra_cuda_copy_and_wait(to, from, size, stream, error));
}

static besra_status cuda_bind(besra_program *program, int slot, besra_stage_list stages,
                              besra_error *error) {
    return WITHIN(program->runner, error,
                  besra_cuda_bind(own_program(program), slot, stages, error));
}

static besra_status cuda_submit(besra_runner *runner, int slot, besra_batch batch,
                                besra_error *error) {
    return WITHIN(runner, error, besra_cuda_submit(own_runner(runner), slot, batch, error));
}

static bool cuda_poll(besra_runner *runner, int slot) {
    return besra_driver.cuEventQuery(own_runner(runner)->slots[slot].queue.end) !=
           CUDA_ERROR_NOT_READY;
}

static besra_status cuda_wait(besra_runner *runner, int index, besra_completion *completion,
                              besra_error *error) {
    const besra_cuda_slot *slot = &own_runner(runner)->slots[index];
    completion->not_finite = slot->workspace.not_finite;
    return WITHIN(runner, error,
                  besra_cuda_queue_finish(&slot->queue, &completion->milliseconds, error));
}

static besra_status cuda_run(besra_program *program, const besra_batch *frames,
                             const besra_tensor *inputs, const besra_tensor *outputs,
                             int *not_finite, besra_error *error) {
    return WITHIN(program->runner, error,
                  besra_cuda_run(own_program(program), frames, inputs, outputs, not_finite, error));
}

static besra_status cuda_profile(besra_program *program, besra_batch batch, double *times,
                                 besra_error *error) {
    return WITHIN(program->runner, error,
                  besra_cuda_profile(own_program(program), batch, times, error));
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
    .discard = cuda_discard,
    .reserve = cuda_reserve,
    .copy = cuda_copy,
    .bind = cuda_bind,
    .submit = cuda_submit,
    .wait = cuda_wait,
    .run = cuda_run,
    .profile = cuda_profile,
};
