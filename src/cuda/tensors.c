/* Raw tensors through the network. */
#include <stdlib.h>

#include "cuda/ops/ops.h"
#include "cuda/state.h"

static besra_status prepare(besra_cuda_executable *executable, besra_error *error) {
    besra_cuda_runner *runner = besra_cuda_runner_of(executable);
    const besra_cuda_workspace *workspace = &runner->slots->workspace;
    const besra_plan *plan = executable->code.plan;
    BESRA_TRY(besra_cuda_buffer_reserve(&runner->not_finite, BESRA_MEMORY_HOST,
                                        (size_t)plan->graph->output_count * sizeof(uint32_t),
                                        error));
    if (executable->network_memory_version == workspace->version || plan->step_count == 0)
        return BESRA_OK;
    besra_cuda_launch *launches = calloc((size_t)plan->step_count, sizeof *launches);
    if (!launches) return BESRA_OUT_OF_MEMORY(error);
    besra_cuda_program_emit(&executable->code, workspace, launches);
    besra_status status = besra_cuda_graph_create(&runner->device, launches, plan->step_count,
                                                  &executable->network_graph, error);
    free(launches);
    if (status == BESRA_OK) executable->network_memory_version = workspace->version;
    return status;
}

/* Host tensors take turns in the staging memory. */
static besra_status admit(besra_cuda_runner *runner, const char *role, const besra_tensor *tensors,
                          int count, besra_error *error) {
    besra_cuda_slot *slot = runner->slots;
    for (int i = 0; i < count; i++) {
        if (tensors[i].memory == BESRA_MEMORY_HOST) {
            BESRA_TRY(besra_cuda_buffer_reserve(&slot->staging, BESRA_MEMORY_DEVICE,
                                                tensors[i].size, error));
            continue;
        }
        besra_status status =
            besra_cuda_check_memory(&runner->device, tensors[i].data, tensors[i].size, error);
        if (status != BESRA_OK) besra_error_prefix(error, "%s[%d]", role, i);
        BESRA_TRY(status);
        BESRA_TRY(besra_cuda_queue_follow(&slot->queue, tensors[i].stream, error));
    }
    return BESRA_OK;
}

/* An output has a flag to raise if it is not finite; an input has none. */
static besra_status convert(besra_cuda_runner *runner, const besra_port *port,
                            const besra_tensor *tensor, uint32_t *not_finite, besra_error *error) {
    besra_cuda_slot *slot = runner->slots;
    CUstream stream = slot->queue.stream;
    bool is_staged = tensor->memory == BESRA_MEMORY_HOST;
    bool is_output = not_finite != NULL;
    besra_view inside = besra_port_view(port, slot->workspace.arena);
    besra_view outside =
        besra_dense_view(is_staged ? slot->staging.data : tensor->data, port->type, &inside.shape);
    besra_cuda_launch launch = {0};
    besra_walk walk;
    besra_walk_of_copy(&walk, is_output ? &inside : &outside, is_output ? &outside : &inside);
    walk.not_finite = not_finite;
    besra_cuda_emit_walk(&walk, &launch);
    BESRA_TRY(besra_cuda_function(&runner->device, BESRA_MODULE_walks, "walk_copy",
                                  &launch.function, error));
    if (is_staged && !is_output)
        BESRA_TRY(besra_cuda_copy(outside.data, tensor->data, tensor->size, stream, error));
    BESRA_TRY(besra_cuda_enqueue(&runner->device, &launch, 1, stream, error));
    return is_staged && is_output
               ? besra_cuda_copy(tensor->data, outside.data, tensor->size, stream, error)
               : BESRA_OK;
}

besra_status besra_cuda_run(besra_cuda_executable *executable, const besra_batch *frames,
                            const besra_tensor *inputs, const besra_tensor *outputs,
                            int *not_finite, besra_error *error) {
    besra_cuda_runner *runner = besra_cuda_runner_of(executable);
    const besra_graph *graph = executable->code.plan->graph;
    CUstream stream = runner->slots->queue.stream;
    BESRA_TRY(prepare(executable, error));
    uint32_t *flags = runner->not_finite.data;
    besra_flags_clear(&runner->slots->workspace.not_finite);
    int first = frames != NULL;
    int output_count = graph->output_count - graph->plane_count;
    BESRA_TRY(admit(runner, "inputs", inputs + first, graph->input_count - first, error));
    BESRA_TRY(admit(runner, "outputs", outputs, output_count, error));
    if (frames) {
        BESRA_TRY(besra_cuda_send_frames(runner, 0, *frames, error));
        BESRA_TRY(
            besra_cuda_enqueue(&runner->device, executable->bindings->launches, 1, stream, error));
    }
    for (int i = first; i < graph->input_count; i++)
        BESRA_TRY(convert(runner, &graph->inputs[i], &inputs[i], NULL, error));
    if (executable->network_graph)
        BESRA_CUDA_TRY(error, cuGraphLaunch, executable->network_graph, stream);
    for (int i = 0; i < output_count; i++) {
        flags[i] = 0;
        BESRA_TRY(convert(runner, &graph->outputs[i], &outputs[i], &flags[i], error));
    }
    BESRA_CUDA_TRY(error, cuStreamSynchronize, stream);
    *not_finite =
        besra_flags_any(&runner->slots->workspace.not_finite, frames ? frames->count : INT32_MAX)
            ? 0
            : -1;
    for (int i = output_count - 1; i >= 0; i--)
        if (flags[i]) *not_finite = i;
    return BESRA_OK;
}
