#include "cuda/ops/ops.h"

const besra_cuda_kernel *const besra_cuda_kernels[] = {besra_cuda_direct_kernels,
                                                       besra_cuda_small_kernels,
                                                       besra_cuda_wgmma_kernels,
                                                       besra_cuda_mma_kernels,
                                                       besra_cuda_simt_kernels,
                                                       besra_cuda_map_kernels,
                                                       besra_cuda_attention_kernels,
                                                       besra_cuda_token_kernels,
                                                       besra_cuda_expression_kernels,
                                                       besra_cuda_walk_kernels,
                                                       NULL};

static const besra_cuda_kernel *next_kernel(const besra_cuda_kernel *kernel) {
    if (!kernel) return besra_cuda_kernels[0];
    if (kernel->name && (++kernel)->name) return kernel;
    for (const besra_cuda_kernel *const *list = besra_cuda_kernels; *list; list++) {
        const besra_cuda_kernel *end = *list;
        while (end->name) end++;
        if (end == kernel) return list[1];
    }
    return NULL;
}

static bool is_for(const besra_cuda_kernel *kernel, const besra_cuda_step *step) {
    const besra_node *node = step->node;
    return kernel->name && (!kernel->op || kernel->op == node->op) &&
           kernel->family <= step->device->family &&
           (kernel->type == node->output->type || kernel->type == BESRA_ANY_TYPE) &&
           !kernel->word_channels == !besra_is_int8_conv(node);
}

bool besra_cuda_next_choice(besra_cuda_step *step) {
    do {
        if (step->kernel && step->split_k++ < step->kernel->max_split_k) continue;
        step->split_k = 1;
        do step->kernel = next_kernel(step->kernel);
        while (step->kernel && !is_for(step->kernel, step));
    } while (step->kernel && step->kernel->supports && !step->kernel->supports(step));
    return step->kernel != NULL;
}
