/* The table's entries for a transformer's ops, but for attention. A kernel's variant is its lanes.
 */
#include "cuda/ops/ops.h"
#include "graph/deformable.h"
#include "graph/norm.h"

enum { IMAGE, TOKEN, HEAD, DEPTH };
enum { WARP = 32 };

/* Whether its last axis can be read in aligned runs of so many. */
static bool has_runs(const besra_value *value, int lanes) {
    int last = value->shape.rank - 1;
    bool has = value->strides[last] == 1 && value->shape.dims[last] % lanes == 0 &&
               (value->constant || value->arena_offset % 16 == 0) &&
               !besra_value_is_reversed(value);
    for (int axis = 0; axis < last; axis++)
        has &= value->shape.dims[axis] == 1 || value->strides[axis] % lanes == 0;
    return has || lanes == 1;
}

bool besra_cuda_rows_have_runs(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    bool have = has_runs(node->output, step->kernel->variant);
    int count = node->op == &besra_op_deformable_attention ? 2 * besra_sampled_level_count(node)
                                                           : node->input_count;
    for (int i = 0; i < count; i++)
        if (node->op == &besra_op_layer_norm || node->op->row_inputs >> i & 1)
            have &= has_runs(node->inputs[i], step->kernel->variant);
    return have;
}

besra_token_tensor besra_cuda_tokens(besra_view view) {
    besra_token_tensor tensor = {.data = view.data, .type = view.type};
    for (int axis = 0; axis < view.shape.rank; axis++)
        if (view.shape.dims[axis] > 1) tensor.strides[axis] = (int32_t)view.strides[axis];
    return tensor;
}

static besra_view output_of(const besra_cuda_step *step, const besra_cuda_workspace *workspace) {
    return besra_value_view(step->node->output, workspace->arena);
}

static void emit_formula(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                         besra_deformable_params *p) {
    const besra_deformable_attrs *attrs = step->node->attrs;
    int first = step->node->input_count - BESRA_PLACE_OPERANDS;
    besra_token_tensor *operands[] = {&p->factors[0], &p->factors[1], &p->term};
    for (int i = 0; i < BESRA_PLACE_OPERANDS; i++)
        *operands[i] = besra_cuda_tokens(besra_cuda_input(step, workspace, first + i));
    p->gain = attrs->gain;
    p->term_gain = attrs->term_gain;
    p->shift = attrs->shift;
}

static void deformable_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                            besra_cuda_launch *launch) {
    const int64_t *dims = step->node->output->shape.dims;
    const besra_deformable_attrs *attrs = step->node->attrs;
    besra_deformable_params *p = &launch->params.deformable;
    *p = (besra_deformable_params){.weights =
                                       besra_cuda_tokens(besra_cuda_input(step, workspace, 0)),
                                   .out = besra_cuda_tokens(output_of(step, workspace)),
                                   .heads = besra_divisor_of(dims[HEAD]),
                                   .queries = besra_divisor_of(dims[TOKEN]),
                                   .row_count = (int32_t)(dims[IMAGE] * dims[TOKEN] * dims[HEAD]),
                                   .depth = (int32_t)dims[DEPTH],
                                   .gain = 1,
                                   .takes_logits = attrs->takes_logits};
    if (attrs->has_formula) emit_formula(step, workspace, p);
    for (int i = 1; i < 2 * besra_sampled_level_count(step->node); i += 2) {
        besra_view map = besra_cuda_input(step, workspace, i);
        besra_view places = besra_cuda_input(step, workspace, i + 1);
        p->levels[p->level_count++] = (besra_sampled_level){.map = besra_cuda_tokens(map),
                                                            .places = besra_cuda_tokens(places),
                                                            .height = (int32_t)map.shape.dims[1],
                                                            .width = (int32_t)map.shape.dims[2],
                                                            .first_point = p->point_count};
        p->point_count += (int32_t)places.shape.dims[3];
    }
    p->channel_threads =
        besra_cuda_threads_for(besra_ceil_div(p->depth, step->kernel->variant), WARP);
    int threads = BESRA_MAX(besra_cuda_threads_for(p->point_count, WARP), p->channel_threads);
    p->point_threads = threads / p->channel_threads;
    launch->threads = BESRA_ROW_BLOCK;
    launch->grid_x = besra_ceil_div((int64_t)p->row_count * threads, BESRA_ROW_BLOCK);
}

static bool has_points_in_threes(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    deformable_emit(step, &(besra_cuda_workspace){0}, &launch);
    const besra_deformable_params *p = &launch.params.deformable;
    return besra_ceil_div(p->point_count, p->point_threads) % 3 == 0;
}

/* A walk whose items are the rows of the first input. */
static besra_walk *walk_rows(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                             besra_cuda_launch *launch) {
    besra_view in = besra_cuda_input(step, workspace, 0), out = output_of(step, workspace);
    besra_walk *walk = &launch->params.walk.walk;
    besra_walk_begin(walk, BESRA_WALK_normalise, &in.shape, &out, &in, 1);
    besra_walk_along(walk, in.shape.rank - 1, in.shape.dims[in.shape.rank - 1]);
    besra_walk_end(walk);
    return walk;
}

static void layer_norm_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                            besra_cuda_launch *launch) {
    besra_walk *walk = walk_rows(step, workspace, launch);
    for (int i = 1; i < 3; i++)
        walk->operands[1 + i] =
            (besra_operand){.data = step->constants[i], .type = BESRA_F32, .inner_stride = 1};
    const besra_norm_attrs *attrs = step->node->attrs;
    walk->epsilon = attrs->epsilon;
    walk->activation = attrs->activation;
    besra_cuda_cover(launch, (int64_t)walk->item_count * WARP);
}

static int64_t row_length(const besra_cuda_step *step) {
    const besra_shape *shape = &step->node->inputs[0]->shape;
    return shape->dims[shape->rank - 1];
}

/* The tile's filters are the channels that one thread holds. */
static int norm_threads(const besra_cuda_step *step) {
    return besra_cuda_threads_for(besra_ceil_div(row_length(step), step->kernel->tile.filters),
                                  WARP);
}

static bool held_norm_supports(const besra_cuda_step *step) {
    return step->node->inputs[0]->type == BESRA_F16 && besra_cuda_rows_have_runs(step) &&
           row_length(step) <= (int64_t)WARP * step->kernel->tile.filters;
}

static bool held_norm_suits(const besra_cuda_step *step) {
    int64_t held = (int64_t)norm_threads(step) * step->kernel->tile.filters;
    return held * 4 < row_length(step) * 5;
}

static void held_norm_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                           besra_cuda_launch *launch) {
    layer_norm_emit(step, workspace, launch);
    besra_walk_params *p = &launch->params.walk;
    p->threads = norm_threads(step);
    launch->threads = BESRA_ROW_BLOCK;
    launch->grid_x = besra_ceil_div((int64_t)p->walk.item_count * p->threads, BESRA_ROW_BLOCK);
}

enum { BY_TAKING, BY_SELECTING, BY_COUNTING };

static bool top_k_supports(const besra_cuda_step *step) {
    if (step->kernel->variant == BY_TAKING)
        return row_length(step) <= BESRA_SHORT_ROW &&
               (step->node->inputs[0]->strides[step->node->output->shape.rank - 1] == 1);
    return step->kernel->variant == BY_COUNTING ||
           *(const int32_t *)step->node->attrs <= BESRA_MOST_SELECTED;
}

/* Counting gives each element a warp, which is quickest while they all start at once. */
static bool top_k_suits(const besra_cuda_step *step) {
    enum { MOST_TAKEN = 16, COUNTED_PER_SM = 16 };
    if (step->kernel->variant == BY_TAKING)
        return *(const int32_t *)step->node->attrs <= MOST_TAKEN;
    int64_t elements = besra_shape_count(&step->node->inputs[0]->shape);
    return step->kernel->variant == BY_COUNTING ||
           (row_length(step) > BESRA_SHORT_ROW &&
            elements > (int64_t)COUNTED_PER_SM * step->device->processors);
}

static void top_k_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       besra_cuda_launch *launch) {
    besra_walk *walk = walk_rows(step, workspace, launch);
    walk->variant = *(const int32_t *)step->node->attrs;
    if (step->kernel->variant == BY_TAKING) {
        besra_cuda_emit_short_rows(walk, launch);
    } else if (step->kernel->variant == BY_SELECTING) {
        launch->grid_x = walk->item_count;
        launch->threads = BESRA_NMS_BLOCK;
    } else {
        int64_t blocks = besra_ceil_div(walk->length, BESRA_CUDA_BLOCK / WARP);
        launch->params.walk.line = besra_divisor_of(blocks);
        besra_cuda_cover(launch, walk->item_count * blocks * BESRA_CUDA_BLOCK);
    }
}

#define ROWS(name, of_op, of_type, lanes, emitter)                                                 \
    {name,                                                                                         \
     BESRA_MODULE_tokens,                                                                          \
     BESRA_FAMILY_SIMT,                                                                            \
     &besra_op_##of_op,                                                                            \
     of_type,                                                                                      \
     lanes,                                                                                        \
     .supports = besra_cuda_rows_have_runs,                                                        \
     .emit = (emitter)},

#define DEFORMABLE(suffix, of_type, lanes, of_suits)                                               \
    {.name = "deformable_" #suffix,                                                                \
     .module = BESRA_MODULE_deformable,                                                            \
     .family = BESRA_FAMILY_SIMT,                                                                  \
     .op = &besra_op_deformable_attention,                                                         \
     .type = (of_type),                                                                            \
     .variant = (lanes),                                                                           \
     .supports = besra_cuda_rows_have_runs,                                                        \
     .suits = (of_suits),                                                                          \
     .emit = deformable_emit},
#define HELD_NORM(pieces)                                                                          \
    {.name = "layer_norm_f16_" #pieces,                                                            \
     .module = BESRA_MODULE_tokens,                                                                \
     .family = BESRA_FAMILY_SIMT,                                                                  \
     .op = &besra_op_layer_norm,                                                                   \
     .type = BESRA_F16,                                                                            \
     .variant = 8,                                                                                 \
     .tile = {.filters = 8 * (pieces)},                                                            \
     .supports = held_norm_supports,                                                               \
     .suits = held_norm_suits,                                                                     \
     .emit = held_norm_emit},
#define TOP_K(of_name, of_module, way)                                                             \
    {.name = (of_name),                                                                            \
     .module = BESRA_MODULE_##of_module,                                                           \
     .family = BESRA_FAMILY_SIMT,                                                                  \
     .op = &besra_op_top_k,                                                                        \
     .type = BESRA_I64,                                                                            \
     .variant = (way),                                                                             \
     .supports = top_k_supports,                                                                   \
     .suits = top_k_suits,                                                                         \
     .emit = top_k_emit},

// clang-format off
const besra_cuda_kernel besra_cuda_token_kernels[] = {
    DEFORMABLE(f16x8_in_threes, BESRA_F16, 8, has_points_in_threes)
    DEFORMABLE(f16x8, BESRA_F16, 8, NULL)
    DEFORMABLE(f32x4, BESRA_F32, 4, NULL)
    DEFORMABLE(f16, BESRA_F16, 1, NULL)
    DEFORMABLE(f32, BESRA_F32, 1, NULL)
    BESRA_NORM_PIECES(HELD_NORM)
    ROWS("layer_norm_x8", layer_norm, BESRA_ANY_TYPE, 8, layer_norm_emit)
    ROWS("layer_norm_x1", layer_norm, BESRA_ANY_TYPE, 1, layer_norm_emit)
    TOP_K("short_top_k", short_rows, BY_TAKING)
    TOP_K("top_k_select", top_k, BY_SELECTING)
    TOP_K("top_k_count", top_k, BY_COUNTING)
    {0},
};
// clang-format on
