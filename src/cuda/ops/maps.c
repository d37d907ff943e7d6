/* The table's entries for ops on maps. A kernel's variant is its lanes. */
#include "cuda/ops/ops.h"

static bool is_elementwise(const besra_cuda_step *step) {
    const besra_op *op = step->node->op;
    if (op == &besra_op_binary)
        return ((const besra_binary_attrs *)step->node->attrs)->kind <= BESRA_BINARY_MULTIPLY;
    return op == &besra_op_copy || op == &besra_op_activation;
}

static void describe_combination(const besra_node *node, int32_t *kind,
                                 besra_activation *activation) {
    if (node->op == &besra_op_activation) *activation = *(const besra_activation *)node->attrs;
    if (node->op != &besra_op_binary) return;
    const besra_binary_attrs *binary = node->attrs;
    *kind = binary->kind == BESRA_BINARY_ADD ? BESRA_COMBINE_ADD : BESRA_COMBINE_MULTIPLY;
    *activation = binary->activation;
}

static bool lanes_fit(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    bool fit = besra_cuda_is_aligned_map(node->output, step->kernel->type);
    for (int i = 0; i < (node->op == &besra_op_binary ? 2 : 1); i++)
        fit &= besra_cuda_is_aligned_map(node->inputs[i], step->kernel->type);
    return fit || step->kernel->variant == 1;
}

static bool is_max_pool(const besra_cuda_step *step) {
    return ((const besra_pool_attrs *)step->node->attrs)->kind == BESRA_POOL_MAX && lanes_fit(step);
}

/* Its side is that of the kernel's tile. */
static bool is_square_max_pool(const besra_cuda_step *step) {
    const besra_window *window = &((const besra_pool_attrs *)step->node->attrs)->window;
    int side = step->kernel->tile.pixels;
    return window->x.size == side && window->y.size == side && is_max_pool(step);
}

static bool is_average_pool(const besra_cuda_step *step) {
    return ((const besra_pool_attrs *)step->node->attrs)->kind == BESRA_POOL_AVERAGE &&
           lanes_fit(step);
}

static bool quantises_halves(const besra_cuda_step *step) {
    return besra_cuda_is_aligned_map(step->node->inputs[0], BESRA_F16) &&
           besra_cuda_is_aligned_map(step->node->output, BESRA_I8);
}

static bool combines_maps(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    bool supported = is_elementwise(step) && lanes_fit(step);
    for (int i = 0; supported && i < node->input_count; i++)
        supported = besra_shape_equal(&node->inputs[i]->shape, &node->output->shape);
    return supported;
}

static void map_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                     besra_cuda_launch *launch) {
    const besra_node *node = step->node;
    besra_map out = besra_value_map(node->output, workspace->arena);
    int64_t pieces = besra_ceil_div(out.c, step->kernel->variant);
    besra_map_params *p = &launch->params.map;
    *p = (besra_map_params){.in = besra_value_map(node->inputs[0], workspace->arena),
                            .out = out,
                            .item_count = (int32_t)(pieces * out.n * out.h * out.w),
                            .pieces = besra_divisor_of(pieces),
                            .out_width = besra_divisor_of(out.w),
                            .out_height = besra_divisor_of(out.h),
                            .not_finite = besra_cuda_flags(step, workspace)};
    describe_combination(node, &p->kind, &p->activation);
    if (node->op == &besra_op_binary) p->other = besra_value_map(node->inputs[1], workspace->arena);
    if (node->op == &besra_op_pool) p->window = ((const besra_pool_attrs *)node->attrs)->window;
    if (node->op == &besra_op_quantise) p->inverse_scale = 1 / node->output->scale;
    if (node->op == &besra_op_resample) {
        p->down = step->constants[1];
        p->across = step->constants[2];
        p->window.y.size = (int32_t)node->inputs[1]->shape.dims[1];
        p->window.x.size = (int32_t)node->inputs[2]->shape.dims[1];
    }
    if (node->op == &besra_op_upsample) {
        const besra_upsample_attrs *factors = node->attrs;
        p->window = (besra_window){.y.stride = factors->y, .x.stride = factors->x};
    }
    besra_cuda_cover(launch, p->item_count);
}

#define MAP(name, of_op, of_type, lanes, test)                                                     \
    {                                                                                              \
        name, BESRA_MODULE_maps, BESRA_FAMILY_SIMT, of_op, of_type, lanes, .supports = (test),     \
                                                                           .emit = map_emit        \
    }
#define WINDOWS(suffix, of_type, lanes)                                                            \
    MAP("max_pool_" #suffix, &besra_op_pool, of_type, lanes, is_max_pool),                         \
        MAP("average_pool_" #suffix, &besra_op_pool, of_type, lanes, is_average_pool),             \
        MAP("upsample_" #suffix, &besra_op_upsample, of_type, lanes, lanes_fit)

#define SQUARE_MAX_POOL(side)                                                                      \
    {                                                                                              \
        "max_pool_" #side "x" #side, BESRA_MODULE_maps, BESRA_FAMILY_SIMT, &besra_op_pool,         \
            BESRA_F16, 8, {side}, .supports = is_square_max_pool, .emit = map_emit                 \
    }

const besra_cuda_kernel besra_cuda_map_kernels[] = {
    SQUARE_MAX_POOL(2),
    SQUARE_MAX_POOL(3),
    SQUARE_MAX_POOL(5),
    WINDOWS(f16x8, BESRA_F16, 8),
    WINDOWS(f16, BESRA_F16, 1),
    WINDOWS(f32x4, BESRA_F32, 4),
    WINDOWS(f32, BESRA_F32, 1),
    MAP("max_pool_int8", &besra_op_pool, BESRA_I8, 16, is_max_pool),
    MAP("upsample_int8", &besra_op_upsample, BESRA_I8, 16, lanes_fit),
    MAP("quantise", &besra_op_quantise, BESRA_I8, 8, quantises_halves),
    MAP("resample_f16x8", &besra_op_resample, BESRA_F16, 8, lanes_fit),
    MAP("resample_f32x4", &besra_op_resample, BESRA_F32, 4, lanes_fit),
    MAP("combine_f16x8", NULL, BESRA_F16, 8, combines_maps),
    MAP("combine_f32x4", NULL, BESRA_F32, 4, combines_maps),
    {0},
};
