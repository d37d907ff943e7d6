/* The table's last entries, which run any op that is a walk. */
#include "cuda/ops/ops.h"

/* Long rows are shared among threads, unless the items alone fill the GPU and lie side by side. */
static int threads_per_item(const besra_walk *walk) {
    bool can_share = walk->kind == BESRA_WALK_softmax || walk->kind == BESRA_WALK_normalise ||
                     (walk->kind == BESRA_WALK_reduce && walk->variant <= BESRA_REDUCE_MEAN &&
                      besra_type_is_real(walk->operands[1].type));
    bool is_crowded = walk->item_count > 32768 && walk->operands[1].inner_stride != 1;
    if (!can_share || walk->length < (walk->item_count <= 8192 ? 4 : 24) || is_crowded) return 1;
    return walk->length >= 4096 && walk->item_count < 4096 ? BESRA_MOST_ITEM_THREADS : 32;
}

void besra_cuda_emit_walk(const besra_walk *walk, besra_cuda_launch *launch) {
    int threads = threads_per_item(walk);
    launch->params.walk = (besra_walk_params){.walk = *walk, .threads = threads};
    launch->threads = BESRA_MAX(threads, BESRA_CUDA_BLOCK);
    launch->grid_x = besra_ceil_div((int64_t)walk->item_count * threads, launch->threads);
}

int besra_cuda_threads_for(int64_t items, int most) {
    int threads = 1;
    while (threads < items && threads < most) threads *= 2;
    return threads;
}

void besra_cuda_emit_short_rows(const besra_walk *walk, besra_cuda_launch *launch) {
    int threads = besra_cuda_threads_for(besra_ceil_div(walk->length, BESRA_HELD_ELEMENTS), 32);
    launch->params.walk = (besra_walk_params){.walk = *walk, .threads = threads};
    launch->threads = BESRA_ROW_BLOCK;
    launch->grid_x = besra_ceil_div((int64_t)walk->item_count * threads, BESRA_ROW_BLOCK);
}

static void describe(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                     besra_walk *walk) {
    besra_view in[BESRA_MAX_KERNEL_INPUTS];
    besra_view out = besra_value_view(step->node->output, workspace->arena);
    for (int i = 0; i < step->node->input_count; i++) in[i] = besra_cuda_input(step, workspace, i);
    step->node->op->walk(step->node, in, &out, walk);
}

static bool walk_supports(const besra_cuda_step *step) {
    besra_walk walk;
    if (!step->node->op->walk) return false;
    describe(step, &(besra_cuda_workspace){0}, &walk);
    return walk.kind == step->kernel->variant;
}

static void walk_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                      besra_cuda_launch *launch) {
    besra_walk walk;
    describe(step, workspace, &walk);
    besra_cuda_emit_walk(&walk, launch);
}

static bool short_rows_supports(const besra_cuda_step *step) {
    besra_walk walk;
    describe(step, &(besra_cuda_workspace){0}, &walk);
    bool supports = walk.length > 1 && walk.length <= BESRA_SHORT_ROW;
    for (int i = 0; i <= step->node->input_count; i++)
        supports &= besra_type_is_real(walk.operands[i].type) &&
                    (i == 0 || walk.operands[i].inner_stride == 1);
    if (walk.kind != BESRA_WALK_reduce) return supports && walk.variant == 0;
    return supports && (walk.variant == BESRA_BINARY_MAXIMUM || walk.variant == BESRA_BINARY_ADD ||
                        walk.variant == BESRA_REDUCE_MEAN);
}

static void short_rows_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                            besra_cuda_launch *launch) {
    besra_walk walk;
    describe(step, workspace, &walk);
    besra_cuda_emit_short_rows(&walk, launch);
}

/* Makes the items runs along the fastest axis. False if the operands do not lie so. */
static bool cut_into_runs(besra_walk *walk, int run) {
    bool fits = (walk->kind == BESRA_WALK_copy ||
                 (walk->kind == BESRA_WALK_binary && walk->variant <= BESRA_BINARY_SUBTRACT)) &&
                walk->rank > 0 && walk->dims[0].value % run == 0 &&
                walk->operands[0].strides[0] == 1;
    for (int i = 0; fits && i < (walk->kind == BESRA_WALK_binary ? 3 : 2); i++) {
        besra_operand *operand = &walk->operands[i];
        operand->inner_stride = operand->strides[0];
        fits = besra_type_is_real(operand->type) &&
               (operand->inner_stride == 0 || operand->inner_stride == 1);
        operand->strides[0] = fits * operand->inner_stride * run;
        for (int axis = 1; operand->inner_stride && axis < walk->rank; axis++)
            fits &= operand->strides[axis] % run == 0;
    }
    if (fits) {
        walk->dims[0] = besra_divisor_of(walk->dims[0].value / run);
        walk->item_count /= run;
    }
    return fits;
}

static bool runs_supports(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    besra_walk walk;
    if (!node->op->walk) return false;
    describe(step, &(besra_cuda_workspace){0}, &walk);
    bool fits = cut_into_runs(&walk, step->kernel->variant) && node->output->arena_offset % 16 == 0;
    for (int i = 0; fits && i < node->input_count; i++)
        fits = !walk.operands[1 + i].inner_stride || (node->inputs[i]->arena_offset % 16 == 0 &&
                                                      !besra_value_is_reversed(node->inputs[i]));
    return fits;
}

static void runs_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                      besra_cuda_launch *launch) {
    besra_walk walk;
    describe(step, workspace, &walk);
    cut_into_runs(&walk, step->kernel->variant);
    besra_cuda_emit_walk(&walk, launch);
}

#define ENTRY(kind, operands)                                                                      \
    {"walk_" #kind,  BESRA_MODULE_walks, BESRA_FAMILY_SIMT,         NULL,                          \
     BESRA_ANY_TYPE, BESRA_WALK_##kind,  .supports = walk_supports, .emit = walk_emit},
#define RUNS(length)                                                                               \
    {                                                                                              \
        "runs_of_" #length, BESRA_MODULE_tokens, BESRA_FAMILY_SIMT, NULL, BESRA_ANY_TYPE, length,  \
            .supports = runs_supports, .emit = runs_emit                                           \
    }
#define SHORT_ROWS(of_name, of_op)                                                                 \
    {                                                                                              \
        .name = (of_name), .module = BESRA_MODULE_short_rows, .family = BESRA_FAMILY_SIMT,         \
        .op = &besra_op_##of_op, .type = BESRA_ANY_TYPE, .supports = short_rows_supports,          \
        .emit = short_rows_emit                                                                    \
    }
const besra_cuda_kernel besra_cuda_walk_kernels[] = {RUNS(8),
                                                     RUNS(4),
                                                     SHORT_ROWS("short_softmax", softmax),
                                                     SHORT_ROWS("short_reduce", reduce),
                                                     SHORT_ROWS("short_dot", matmul),
                                                     BESRA_WALKS(ENTRY){0}};
