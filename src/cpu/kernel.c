#include "cpu/kernel.h"

#include "graph/constants.h"

enum { TASKS_PER_THREAD = 8, SCRATCH_ALIGNMENT = 256 };

/* At the end of each worker's scratch memory. */
typedef struct {
    int64_t runs, content;
} scratch_label;

static bool takes_type_of(const besra_cpu_kernel *kernel, const besra_value *value) {
    if (value->constant) return value->type == BESRA_F32;
    return value->type == kernel->type || (kernel->mixes_types && value->type == BESRA_F32);
}

bool besra_cpu_kernel_takes(const besra_cpu_kernel *kernel, const besra_node *node) {
    bool is_int8 = node->output->scale || besra_is_int8_conv(node);
    if (kernel->op != node->op || kernel->takes_int8 != is_int8) return false;
    if (is_int8) return kernel->supports(node);
    /* A resampling's other inputs are tables of taps. */
    int count = node->op == &besra_op_resample ? 1 : node->input_count;
    for (int i = 0; i < count; i++)
        if (node->inputs[i] && !takes_type_of(kernel, node->inputs[i])) return false;
    return takes_type_of(kernel, node->output) && kernel->supports(node);
}

size_t besra_cpu_scratch_stride(size_t most_needed) {
    return (size_t)besra_round_up((int64_t)(most_needed + sizeof(scratch_label)),
                                  SCRATCH_ALIGNMENT);
}

void besra_cpu_run_tasks(besra_cpu_program *program, int64_t count, besra_thread_task *task,
                         const void *context) {
    program->runs++;
    besra_threads_run(program->threads, count, task, context);
}

float *besra_cpu_weights(besra_cpu_layer *layer, int64_t count, bool *has_packed) {
    besra_cpu_program *program = layer->program;
    const besra_conv_attrs *attrs = layer->node->attrs;
    uint64_t key = besra_hash_word((uintptr_t)layer->kernel, (uint64_t)count);
    key = besra_hash_word(key, (uint64_t)attrs->groups);
    key = besra_hash_word(key, (uint64_t)attrs->window.x.stride);
    key = besra_hash_word(key, (uint64_t)attrs->window.x.dilation);
    key = besra_conv_constants_key(program->plan->graph, key, layer->node);
    /* Without a store the key says nothing of the constants, and only one plan shares them. */
    if (!program->plan->graph->store) key = besra_hash_word(key, (uintptr_t)layer->node);
    bool is_new;
    besra_packed_weights *packed = besra_weights_take(&program->weights, key, &is_new);
    *has_packed = !is_new;
    if (!packed) return NULL;
    if (is_new)
        packed->data =
            besra_region_alloc_aligned(&packed->block->region, (size_t)count, sizeof(float));
    program->weight_bytes += (size_t)count * sizeof(float);
    return packed->data;
}

int64_t besra_cpu_share(const besra_cpu_layer *layer, int64_t count, int64_t least) {
    int64_t threads = besra_threads_count(layer->program->threads);
    int64_t rounds = count / (BESRA_MAX(least, 1) * threads);
    if (rounds == 0) return BESRA_MAX(least, 1);
    return besra_ceil_div(count, threads * BESRA_MIN(rounds, TASKS_PER_THREAD));
}

int64_t besra_cpu_task_count(const besra_cpu_layer *layer, int64_t work, int64_t least) {
    int64_t threads = besra_threads_count(layer->program->threads);
    if (threads == 1 || work < least / 4) return 1;
    return threads * BESRA_MAX(BESRA_MIN(work / (least * threads), TASKS_PER_THREAD), 1);
}

bool besra_cpu_scratch_holds(const besra_cpu_layer *layer, int worker, int64_t content) {
    scratch_label *label = (scratch_label *)besra_cpu_scratch(layer, worker + 1) - 1;
    bool holds = label->runs == layer->program->runs && label->content == content;
    *label = (scratch_label){.runs = layer->program->runs, .content = content};
    return holds;
}
