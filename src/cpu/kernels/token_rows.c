/* The ops of a transformer that make one row of their dense output at a time. */
#include "cpu/kernels/vector.h"
#include "graph/norm.h"

enum { LEAST_TASK_FLOATS = 4096 };

static int64_t row_length(const besra_node *node) {
    return node->output->shape.dims[node->output->shape.rank - 1];
}

static int64_t row_count(const besra_node *node) {
    return besra_shape_count(&node->output->shape) / row_length(node);
}

static besra_status prepare_token_rows(besra_cpu_layer *layer, besra_error *error) {
    (void)error;
    int64_t rows = row_count(layer->node);
    layer->task_count = besra_ceil_div(
        rows, besra_cpu_share(layer, rows, LEAST_TASK_FLOATS / row_length(layer->node)));
    return BESRA_OK;
}

static int64_t first_row(const besra_cpu_layer *layer, int64_t task) {
    return row_count(layer->node) * task / layer->task_count;
}

/* Where a row of the output starts in a view whose first `axes` are the same. */
static float *row_in(const besra_view *view, int axes, int64_t row) {
    float *start = view->data;
    for (int axis = axes - 1; axis >= 0; row /= view->shape.dims[axis--])
        start += row % view->shape.dims[axis] * view->strides[axis];
    return start;
}

static bool layer_norm_supports(const besra_node *node) {
    return node->inputs[0]->strides[node->output->shape.rank - 1] == 1;
}

static void layer_norm_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_layer *layer = context;
    const besra_node *node = layer->node;
    besra_view in = besra_value_view(node->inputs[0], layer->program->arena);
    besra_view out = besra_value_view(node->output, layer->program->arena);
    const besra_norm_attrs *attrs = node->attrs;
    const float *scale = node->inputs[1]->constant, *bias = node->inputs[2]->constant;
    int64_t length = row_length(node), in_vectors = length / LANES * LANES;
    for (int64_t row = first_row(layer, task), end = first_row(layer, task + 1); row < end; row++) {
        const float *from = row_in(&in, in.shape.rank - 1, row);
        vec sums = vec_all(0), squares = vec_all(0);
        for (int64_t i = 0; i < length; i += LANES) sums += vec_load_within(from + i, length - i);
        float mean = vec_total(sums) / (float)length, rest = 0;
        for (int64_t i = 0; i < in_vectors; i += LANES)
            squares += (vec_load(from + i) - mean) * (vec_load(from + i) - mean);
        for (int64_t i = in_vectors; i < length; i++) rest += (from[i] - mean) * (from[i] - mean);
        float factor = 1 / sqrtf((vec_total(squares) + rest) / (float)length + attrs->epsilon);
        for (int64_t i = 0; i < length; i += LANES) {
            vec unit = (vec_load_within(from + i, length - i) - mean) * factor;
            vec_store_within((float *)out.data + row * length + i,
                             vec_fma(unit, vec_load_within(scale + i, length - i),
                                     vec_load_within(bias + i, length - i)),
                             (int)(length - i));
        }
    }
}

const besra_cpu_kernel ISA_SYMBOL(layer_norm) = {.name = "layer_norm",
                                                 .op = &besra_op_layer_norm,
                                                 .supports = layer_norm_supports,
                                                 .cost = NULL,
                                                 .prepare = prepare_token_rows,
                                                 .task = layer_norm_task};

/* `cells` is the map of one image and head. */
static void add_sample(const besra_view *map, const float *cells, float x, float y, float weight,
                       vec *sums) {
    const int64_t *dims = map->shape.dims;
    x = (x + 1) * (float)dims[2] * 0.5f - 0.5f;
    y = (y + 1) * (float)dims[1] * 0.5f - 0.5f;
    if (isnan(x + y + weight)) sums[0] = vec_all(NAN);
    for (int corner = 0; corner < 4; corner++) {
        float line = floorf(y) + (float)(corner >> 1), column = floorf(x) + (float)(corner & 1);
        if (!(line >= 0 && line < (float)dims[1] && column >= 0 && column < (float)dims[2]))
            continue;
        const float *cell =
            cells + (int64_t)line * map->strides[1] + (int64_t)column * map->strides[2];
        vec share = vec_all(weight * (1 - fabsf(y - line)) * (1 - fabsf(x - column)));
        for (int64_t d = 0; d < dims[4]; d += LANES)
            sums[d / LANES] =
                vec_fma(share, vec_load_within(cell + d, dims[4] - d), sums[d / LANES]);
    }
}

static void deformable_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_layer *layer = context;
    const besra_node *node = layer->node;
    besra_view in[BESRA_MAX_KERNEL_INPUTS] = {0};
    besra_view out = besra_value_view(node->output, layer->program->arena);
    for (int i = 0; i < node->input_count; i++)
        in[i] = besra_value_view(node->inputs[i], layer->program->arena);
    const int64_t *dims = out.shape.dims;
    for (int64_t row = first_row(layer, task), end = first_row(layer, task + 1); row < end; row++) {
        vec sums[BESRA_ATTENTION_DEEPEST / LANES] = {0};
        const float *weight = row_in(in, 3, row);
        for (const besra_view *map = in + 1; map < in + node->input_count; map += 2) {
            const float *cells = (const float *)map->data +
                                 row / (dims[1] * dims[2]) * map->strides[0] +
                                 row % dims[2] * map->strides[3];
            const float *place = row_in(map + 1, 3, row);
            for (int64_t point = 0; point < map[1].shape.dims[3];
                 point++, place += map[1].strides[3], weight += in->strides[3])
                add_sample(map, cells, place[0], place[map[1].strides[4]], *weight, sums);
        }
        for (int64_t d = 0; d < dims[3]; d += LANES)
            vec_store_within((float *)out.data + row * dims[3] + d, sums[d / LANES],
                             (int)(dims[3] - d));
    }
}

const besra_cpu_kernel ISA_SYMBOL(deformable_attention) = {.name = "deformable_attention",
                                                           .op = &besra_op_deformable_attention,
                                                           .supports = any_node,
                                                           .cost = NULL,
                                                           .prepare = prepare_token_rows,
                                                           .task = deformable_task};
