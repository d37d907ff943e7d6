/* The table's entries for everything but convolution. A map kernel's variant is its lanes. */
#include "cuda/ops/ops.h"

static bool is_elementwise(const besra_cuda_step *step) {
    const besra_op *op = step->node->op;
    return op == &besra_op_copy || op == &besra_op_activation || op == &besra_op_binary;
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
    for (int i = 0; i < node->input_count; i++)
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
                            .out_height = besra_divisor_of(out.h)};
    describe_combination(node, &p->kind, &p->activation);
    if (node->op == &besra_op_binary) p->other = besra_value_map(node->inputs[1], workspace->arena);
    if (node->op == &besra_op_pool) p->window = ((const besra_pool_attrs *)node->attrs)->window;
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
    MAP("combine_f16x8", NULL, BESRA_F16, 8, combines_maps),
    MAP("combine_f32x4", NULL, BESRA_F32, 4, combines_maps),
    {0},
};

static besra_strided walked(const besra_view *view, const int *order, int rank) {
    besra_strided strided = {view->data, view->type == BESRA_F16};
    for (int i = 0; i < rank && view->shape.rank; i++)
        strided.strides[i] = view->shape.dims[order[i]] == 1 ? 0 : (int32_t)view->strides[order[i]];
    return strided;
}

/* The walk follows the output's memory, so that stores are coalesced. */
static void emit_walk(const besra_view *in, const besra_view *other, const besra_view *out,
                      besra_cuda_launch *launch) {
    int order[BESRA_MAX_RANK], rank = 0;
    for (int axis = 0; axis < out->shape.rank; axis++) {
        if (out->shape.dims[axis] <= 1) continue;
        int at = rank++;
        for (; at > 0 && out->strides[order[at - 1]] > out->strides[axis]; at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
    besra_strided_params *p = &launch->params.strided;
    *p = (besra_strided_params){walked(in, order, rank), walked(other, order, rank),
                                walked(out, order, rank), .rank = rank,
                                .item_count = (int32_t)besra_shape_count(&out->shape)};
    for (int i = 0; i < rank; i++) p->dims[i] = besra_divisor_of(out->shape.dims[order[i]]);
    besra_cuda_cover(launch, p->item_count);
}

void besra_cuda_emit_copy(const besra_view *from, const besra_view *to, besra_cuda_launch *launch) {
    emit_walk(from, &(besra_view){0}, to, launch);
}

static void strided_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                         besra_cuda_launch *launch) {
    besra_view in = besra_cuda_input(step, workspace, 0),
               other = besra_cuda_input(step, workspace, 1);
    besra_view out = besra_value_view(step->node->output, workspace->arena);
    emit_walk(&in, &other, &out, launch);
    describe_combination(step->node, &launch->params.strided.kind,
                         &launch->params.strided.activation);
}

static void softmax_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                         besra_cuda_launch *launch) {
    besra_view out = besra_value_view(step->node->output, workspace->arena);
    int64_t length = out.shape.dims[out.shape.rank - 1],
            rows = besra_shape_count(&out.shape) / length;
    launch->params.softmax =
        (besra_softmax_params){besra_cuda_input(step, workspace, 0).data, out.data,
                               out.type == BESRA_F16, (int32_t)rows, (int32_t)length};
    besra_cuda_cover(launch, rows * 32);
}

#define STRIDED(of_type)                                                                           \
    {"strided", BESRA_MODULE_strided,       BESRA_FAMILY_SIMT,   NULL,                             \
     of_type,   .supports = is_elementwise, .emit = strided_emit},                                 \
    {                                                                                              \
        "softmax", BESRA_MODULE_strided, BESRA_FAMILY_SIMT, &besra_op_softmax, of_type,            \
            .emit = softmax_emit                                                                   \
    }

const besra_cuda_kernel besra_cuda_strided_kernels[] = {
    STRIDED(BESRA_F16), STRIDED(BESRA_F32), {0}};
