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

bool besra_cuda_next_choice(besra_cuda_step *step) {
    for (;;) {
        if (!step->kernel || step->split_k++ >= step->kernel->max_split_k) {
            step->kernel = next_kernel(step->kernel);
            step->split_k = 1;
        }
        const besra_cuda_kernel *kernel = step->kernel;
        if (!kernel) return false;
        if (kernel->name && kernel->family <= step->device->family &&
            (kernel->type == step->node->output->type || kernel->type == BESRA_ANY_TYPE) &&
            (!kernel->op || kernel->op == step->node->op) &&
            !kernel->word_channels == !besra_is_int8_conv(step->node) &&
            (!kernel->supports || kernel->supports(step)))
            return true;
    }
}
