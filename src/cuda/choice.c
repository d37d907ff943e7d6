#include "cuda/choice.h"

#include "base/hash.h"

static besra_status choose(besra_cuda_step *step, besra_error *error) {
    double least = INFINITY;
    for (besra_cuda_step trial = *step; besra_cuda_next_choice(&trial);) {
        if (trial.kernel->suits && !trial.kernel->suits(&trial)) continue;
        if (!trial.kernel->cost) {
            *step = trial;
            break;
        }
        bool is_slower = step->kernel && trial.kernel->family < step->kernel->family;
        if (is_slower && step->kernel->family == BESRA_FAMILY_WGMMA)
            break; /* Those lie together. */
        if (is_slower) continue;
        double cost = trial.kernel->cost(&trial);
        if (cost < least) *step = trial;
        least = BESRA_MIN(least, cost);
    }
    if (step->kernel) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: no GPU kernel runs this %s; use the CPU",
                      step->node->output->name, step->node->op->name);
}

/* All that a kernel's `supports` and `cost` may ask of a value. */
static uint64_t value_key(uint64_t key, const besra_value *value) {
    if (!value) return besra_hash_word(key, 0);
    const uint64_t facts[] = {(uint64_t)value->type, value->arena_offset % BESRA_ARENA_ALIGNMENT,
                              value->constant != NULL, value->base != NULL, value->scale != 0};
    size_t size = (size_t)value->shape.rank * sizeof *value->strides;
    key = besra_hash_bytes(key, facts, sizeof facts);
    key = besra_hash_bytes(key, value->shape.dims, size);
    return besra_hash_bytes(key, value->strides, size);
}

/* A convolution has hundreds of choices to cost, and most are like an earlier one of this network
 * or of another input size. */
besra_status besra_cuda_choose(besra_cuda_device *device, besra_cuda_step *step,
                               besra_error *error) {
    const besra_node *node = step->node;
    if (node->op != &besra_op_conv) return choose(step, error);
    uint64_t key = besra_hash_bytes(device->family, node->attrs, node->op->attrs_size);
    key = value_key(key, node->output);
    for (int i = 0; i < node->input_count; i++) key = value_key(key, node->inputs[i]);
    besra_cuda_choice *cached = &device->choices[key % BESRA_CACHED_CHOICES];
    if (!cached->kernel || cached->key != key) {
        BESRA_TRY(choose(step, error));
        *cached = (besra_cuda_choice){.key = key, .kernel = step->kernel, .split_k = step->split_k};
    }
    step->kernel = cached->kernel;
    step->split_k = cached->split_k;
    return BESRA_OK;
}
