/* The table's entries for a transformer's ops. A kernel's variant is its lanes. */
#include "cuda/ops/ops.h"

enum { IMAGE, TOKEN, HEAD, DEPTH };

/* Whether its last axis can be read in aligned runs of so many. */
static bool has_runs(const besra_value *value, int lanes) {
    int last = value->shape.rank - 1;
    bool has = value->strides[last] == 1 && value->shape.dims[last] % lanes == 0 &&
               (value->constant || value->arena_offset % 16 == 0);
    for (int axis = 0; axis < last; axis++)
        has &= value->shape.dims[axis] == 1 || value->strides[axis] % lanes == 0;
    return has || lanes == 1;
}

static bool rows_have_runs(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    bool have = has_runs(node->output, step->kernel->variant);
    for (int i = 0; i < node->input_count; i++)
        if (node->op == &besra_op_layer_norm || node->op->row_inputs >> i & 1)
            have &= has_runs(node->inputs[i], step->kernel->variant);
    return have;
}

static besra_token_tensor as_tokens(besra_view view) {
    besra_token_tensor tensor = {.data = view.data, .type = view.type};
    for (int axis = 0; axis < view.shape.rank; axis++)
        tensor.strides[axis] = (int32_t)view.strides[axis];
    return tensor;
}

static besra_view output_of(const besra_cuda_step *step, const besra_cuda_workspace *workspace) {
    return besra_value_view(step->node->output, workspace->arena);
}

/* The tile's pixels are a block's queries, and its filters the most channels. */
static void attention_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                           besra_cuda_launch *launch) {
    const int64_t *dims = step->node->output->shape.dims;
    const int64_t *key_dims = step->node->inputs[1]->shape.dims;
    int64_t tiles = besra_ceil_div(dims[TOKEN], step->kernel->tile.pixels);
    launch->params.attention = (besra_attention_params){
        .queries = as_tokens(besra_cuda_input(step, workspace, 0)),
        .keys = as_tokens(besra_cuda_input(step, workspace, 1)),
        .values = as_tokens(besra_cuda_input(step, workspace, 2)),
        .out = as_tokens(output_of(step, workspace)),
        .query_tiles = besra_divisor_of(tiles),
        .heads = besra_divisor_of(dims[HEAD]),
        .query_count = (int32_t)dims[TOKEN],
        .key_count = (int32_t)key_dims[TOKEN],
        .depth = (int32_t)key_dims[DEPTH],
        .value_depth = (int32_t)dims[DEPTH],
        .scale = *(const float *)step->node->attrs * (float)M_LOG2E,
    };
    launch->grid_x = tiles * dims[HEAD] * dims[IMAGE];
    launch->threads = step->kernel->tile.threads;
}

static bool attention_supports(const besra_cuda_step *step) {
    int64_t deepest =
        BESRA_MAX(step->node->inputs[0]->shape.dims[DEPTH], step->node->output->shape.dims[DEPTH]);
    return deepest <= step->kernel->tile.filters && rows_have_runs(step);
}

/* It only ranks them: taller tiles read the keys less often, if there are enough to fill the GPU.
 */
static double attention_cost(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    besra_cuda_tile tile = step->kernel->tile;
    attention_emit(step, &(besra_cuda_workspace){0}, &launch);
    bool tall_tiles_fill_gpu = tile.pixels > 16 && launch.grid_x >= step->device->processors;
    double tie_break = tall_tiles_fill_gpu ? -1 : tile.pixels / 32.0;
    return tile.filters + tie_break;
}

static void deformable_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                            besra_cuda_launch *launch) {
    const int64_t *dims = step->node->output->shape.dims;
    besra_deformable_params *p = &launch->params.deformable;
    *p = (besra_deformable_params){.weights = as_tokens(besra_cuda_input(step, workspace, 0)),
                                   .out = as_tokens(output_of(step, workspace)),
                                   .heads = besra_divisor_of(dims[HEAD]),
                                   .queries = besra_divisor_of(dims[TOKEN]),
                                   .row_count = (int32_t)(dims[IMAGE] * dims[TOKEN] * dims[HEAD]),
                                   .depth = (int32_t)dims[DEPTH]};
    for (int i = 1; i < step->node->input_count; i += 2) {
        besra_view map = besra_cuda_input(step, workspace, i);
        besra_view places = besra_cuda_input(step, workspace, i + 1);
        p->levels[p->level_count++] = (besra_sampled_level){.map = as_tokens(map),
                                                            .places = as_tokens(places),
                                                            .height = (int32_t)map.shape.dims[1],
                                                            .width = (int32_t)map.shape.dims[2],
                                                            .first_point = p->point_count};
        p->point_count += (int32_t)places.shape.dims[3];
    }
    besra_cuda_cover(launch, (int64_t)p->row_count * 32);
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
    walk->epsilon = *(const float *)step->node->attrs;
    besra_cuda_cover(launch, (int64_t)walk->item_count * 32);
}

static void top_k_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       besra_cuda_launch *launch) {
    besra_walk *walk = walk_rows(step, workspace, launch);
    walk->variant = *(const int32_t *)step->node->attrs;
    launch->params.walk.line = besra_divisor_of(walk->length);
    besra_cuda_cover(launch, (int64_t)walk->item_count * walk->length * 32);
}

#define ATTENTION(name, of_family, of_type, lanes, ...)                                            \
    {name,                                                                                         \
     BESRA_MODULE_attention,                                                                       \
     of_family,                                                                                    \
     &besra_op_attention,                                                                          \
     of_type,                                                                                      \
     lanes,                                                                                        \
     {__VA_ARGS__},                                                                                \
     .supports = attention_supports,                                                               \
     .cost = attention_cost,                                                                       \
     .emit = attention_emit},
#define ON_TENSOR_CORES(bands, spans, warps)                                                       \
    ATTENTION("attention_mma_" #bands "x" #spans, BESRA_FAMILY_MMA75, BESRA_F16, 8, 16 * (bands),  \
              32 * (spans), 32 * (warps))
#define PLAINLY(name, of_type)                                                                     \
    ATTENTION(name, BESRA_FAMILY_SIMT, of_type, 1, BESRA_PLAIN_ATTENTION_WARPS,                    \
              BESRA_ATTENTION_DEEPEST, 32 * BESRA_PLAIN_ATTENTION_WARPS)
#define ROWS(name, of_op, of_type, lanes, emitter)                                                 \
    {name,  BESRA_MODULE_tokens,        BESRA_FAMILY_SIMT, &besra_op_##of_op, of_type,             \
     lanes, .supports = rows_have_runs, .emit = (emitter)},

// clang-format off
const besra_cuda_kernel besra_cuda_token_kernels[] = {
    BESRA_ATTENTION_TILES(ON_TENSOR_CORES)
    PLAINLY("attention_f16", BESRA_F16)
    PLAINLY("attention_f32", BESRA_F32)
    ROWS("deformable_f16x8", deformable_attention, BESRA_F16, 8, deformable_emit)
    ROWS("deformable_f32x4", deformable_attention, BESRA_F32, 4, deformable_emit)
    ROWS("deformable_f16", deformable_attention, BESRA_F16, 1, deformable_emit)
    ROWS("deformable_f32", deformable_attention, BESRA_F32, 1, deformable_emit)
    ROWS("layer_norm_x8", layer_norm, BESRA_ANY_TYPE, 8, layer_norm_emit)
    ROWS("layer_norm_x1", layer_norm, BESRA_ANY_TYPE, 1, layer_norm_emit)
    ROWS("top_k", top_k, BESRA_I64, 1, top_k_emit)
    {0},
};
// clang-format on
