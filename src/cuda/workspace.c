/* The memory of one batch in flight, which the programs of an engine take turns with. */
#include "cuda/program.h"

/* With room to spare if it has been too small before. */
static size_t capacity_for(size_t needed, size_t capacity) {
    if (needed <= capacity) return capacity;
    size_t size = BESRA_MAX(needed, capacity + capacity * 3 / 4);
    return (size_t)besra_round_up((int64_t)size, BESRA_ARENA_ALIGNMENT);
}

static besra_status reserve_flags(besra_cuda_workspace *workspace, int count, besra_error *error) {
    besra_flags *flags = &workspace->not_finite;
    flags->count = 0;
    if (count > workspace->flag_capacity) {
        besra_cuda_release(BESRA_MEMORY_HOST, flags->of_image);
        workspace->flag_capacity = 0;
        workspace->version++;
        BESRA_TRY(besra_cuda_allocate(BESRA_MEMORY_HOST, (size_t)count * sizeof *flags->of_image,
                                      "the flags of INT8", &flags->of_image, error));
        workspace->flag_capacity = count;
    }
    flags->count = count;
    besra_flags_clear(flags);
    return BESRA_OK;
}

besra_status besra_cuda_workspace_reserve(besra_cuda_workspace *workspace,
                                          const besra_cuda_program *program, CUstream stream,
                                          besra_error *error) {
    const besra_plan *plan = program->plan;
    BESRA_TRY(reserve_flags(workspace, plan->flag_count, error));
    size_t lanes = (size_t)BESRA_MAX(plan->lane_count, 1);
    size_t arena = capacity_for(plan->arena_size, workspace->arena_size);
    size_t arrivals = capacity_for(lanes * program->arrival_bytes, workspace->arrival_size);
    size_t partials = capacity_for(lanes * program->partial_bytes, workspace->partial_size);
    if (workspace->arena && arena == workspace->arena_size && arrivals == workspace->arrival_size &&
        partials == workspace->partial_size)
        return BESRA_OK;

    besra_cuda_release(BESRA_MEMORY_DEVICE, workspace->arena);
    workspace->arena_size = workspace->arrival_size = workspace->partial_size = 0;
    workspace->version++;
    BESRA_TRY(besra_cuda_allocate(BESRA_MEMORY_DEVICE, arena + arrivals + partials,
                                  "the activations", &workspace->arena, error));
    workspace->arena_size = arena;
    workspace->arrival_size = arrivals;
    workspace->partial_size = partials;
    workspace->arrivals = (uint32_t *)(workspace->arena + arena);
    workspace->partials = (float *)(workspace->arena + arena + arrivals);
    /* Kernels leave the counts of arrivals at zero. */
    return BESRA_CUDA(error, cuMemsetD8Async, besra_cuda_address(workspace->arena), 0,
                      arena + arrivals, stream);
}

besra_status besra_cuda_workspace_create(besra_cuda_workspace *workspace,
                                         const besra_cuda_program *program, CUstream stream,
                                         besra_error *error) {
    *workspace = (besra_cuda_workspace){0};
    return besra_cuda_workspace_reserve(workspace, program, stream, error);
}

void besra_cuda_workspace_release(besra_cuda_workspace *workspace) {
    besra_cuda_release(BESRA_MEMORY_DEVICE, workspace->arena);
    besra_cuda_release(BESRA_MEMORY_HOST, workspace->not_finite.of_image);
    *workspace = (besra_cuda_workspace){0};
}
