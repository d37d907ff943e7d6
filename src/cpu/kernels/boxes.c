/* What an SSD needs after its convolutions: a softmax over classes, and boxes from priors. Rows are
 * short, so both take the exponentials of many rows at once. */
#include "cpu/kernels/activate.h"

enum { BLOCK_FLOATS = 4096 };

static bool is_dense(const besra_value *value) {
    int64_t dense[BESRA_MAX_RANK];
    besra_dense_strides(&value->shape, dense);
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (value->shape.dims[axis] > 1 && value->strides[axis] != dense[axis]) return false;
    return true;
}

static int64_t row_length(const besra_node *node) {
    return node->output->shape.dims[node->output->shape.rank - 1];
}

static int64_t block_length(const besra_node *node) {
    return besra_round_up(BLOCK_FLOATS, row_length(node));
}

static besra_status prepare_blocks(besra_cpu_layer *layer, besra_error *error) {
    (void)error;
    layer->task_count =
        besra_ceil_div(besra_shape_count(&layer->node->output->shape), block_length(layer->node));
    layer->scratch_size = (size_t)(block_length(layer->node) + LANES) * sizeof(float);
    return BESRA_OK;
}

typedef struct {
    const float *in;
    float *out, *scratch;
    int64_t first, count;
} block;

static block block_of(const besra_cpu_layer *layer, int64_t task, int worker) {
    besra_view in = besra_value_view(layer->node->inputs[0], layer->program->arena);
    besra_view out = besra_value_view(layer->node->output, layer->program->arena);
    int64_t length = block_length(layer->node), first = task * length;
    return (block){.in = (const float *)in.data + first,
                   .out = (float *)out.data + first,
                   .scratch = besra_cpu_scratch(layer, worker),
                   .first = first,
                   .count = BESRA_MIN(length, besra_shape_count(&out.shape) - first)};
}

static void exponentiate(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(values + i, vec_exp(vec_min(vec_all(60), vec_load(values + i))));
}

static bool softmax_supports(const besra_node *node) {
    const besra_along_attrs *along = node->attrs;
    return along->kind == 0 && along->axis == node->output->shape.rank - 1 &&
           is_dense(node->inputs[0]) && is_dense(node->output);
}

static void softmax_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    block b = block_of(layer, task, worker);
    int64_t length = row_length(layer->node);
    for (int64_t row = 0; row < b.count; row += length) {
        float largest = b.in[row];
        for (int64_t i = row; i < row + length; i++) largest = BESRA_MAX(largest, b.in[i]);
        for (int64_t i = row; i < row + length; i++) b.scratch[i] = b.in[i] - largest;
    }
    exponentiate(b.scratch, b.count);
    for (int64_t row = 0; row < b.count; row += length) {
        float sum = 0;
        for (int64_t i = row; i < row + length; i++) sum += b.scratch[i];
        for (int64_t i = row; i < row + length; i++) b.out[i] = b.scratch[i] * (1 / sum);
    }
}

const besra_cpu_kernel ISA_SYMBOL(softmax) = {.name = "softmax",
                                              .op = &besra_op_softmax,
                                              .supports = softmax_supports,
                                              .cost = NULL,
                                              .prepare = prepare_blocks,
                                              .task = softmax_task};

static bool unprior_supports(const besra_node *node) {
    const besra_shape *shape = &node->output->shape, *priors = &node->inputs[1]->shape;
    return *(const besra_ssd_code *)node->attrs == BESRA_SSD_CENTRE_SIZE &&
           besra_shape_equal(&node->inputs[0]->shape, shape) && is_dense(node->inputs[0]) &&
           is_dense(node->output) && node->inputs[1]->constant && node->inputs[2]->constant &&
           besra_shape_equal(priors, &(besra_shape){.rank = 3, .dims = {1, shape->dims[1], 4}}) &&
           besra_shape_equal(&node->inputs[2]->shape, &(besra_shape){.rank = 3, .dims = {1, 1, 4}});
}

static void unprior_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    block b = block_of(layer, task, worker);
    const float *priors = layer->node->inputs[1]->constant;
    const float *variances = layer->node->inputs[2]->constant;
    int64_t length = besra_shape_count(&layer->node->inputs[1]->shape);
    for (int64_t i = 0; i < b.count / 2; i++)
        b.scratch[i] = b.in[i / 2 * 4 + 2 + i % 2] * variances[2 + i % 2];
    exponentiate(b.scratch, b.count / 2);
    for (int64_t box = 0, prior = b.first % length; box < b.count;
         box += 4, prior = prior + 4 == length ? 0 : prior + 4) {
        for (int axis = 0; axis < 2; axis++) {
            float low = priors[prior + axis];
            float size = priors[prior + 2 + axis] - low;
            float reach = 0.5f * size * b.scratch[box / 2 + axis];
            float centre = low + (0.5f + b.in[box + axis] * variances[axis]) * size;
            b.out[box + axis] = centre - reach;
            b.out[box + 2 + axis] = centre + reach;
        }
    }
}

const besra_cpu_kernel ISA_SYMBOL(unprior) = {.name = "decode_boxes",
                                              .op = &besra_op_unprior,
                                              .supports = unprior_supports,
                                              .cost = NULL,
                                              .prepare = prepare_blocks,
                                              .task = unprior_task};
