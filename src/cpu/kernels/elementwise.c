/* Activations and binary ops, a line of their walk's fastest axis at a time. */
#include "cpu/kernels/activate.h"
#include "graph/walk_items.h"

enum { LEAST_TASK_FLOATS = 8192 };

/* Along a line, each operand's elements lie together, or are one value. */
static bool elementwise_supports(const besra_node *node) {
    besra_walk walk;
    besra_node_walk(node, NULL, &walk);
    bool fits =
        walk.rank > 0 && walk.operands[0].strides[0] == 1 && walk.variant <= BESRA_BINARY_DIVIDE;
    for (int i = 1; i <= node->input_count; i++)
        fits &= walk.operands[i].strides[0] == 0 || walk.operands[i].strides[0] == 1;
    return fits;
}

static besra_status elementwise_prepare(besra_cpu_layer *layer, besra_error *error) {
    besra_walk *walk = BESRA_NEW(&layer->program->region, besra_walk, 1);
    if (!walk) return BESRA_OUT_OF_MEMORY(error);
    besra_node_walk(layer->node, layer->program->arena, walk);
    int64_t length = walk->dims[0].value, lines = walk->item_count / length;
    layer->state = walk;
    layer->task_count =
        besra_ceil_div(lines, besra_cpu_share(layer, lines, LEAST_TASK_FLOATS / length));
    return BESRA_OK;
}

VEC_INLINE vec load_run(const float *line, int32_t stride, int at, int length) {
    return stride ? vec_load_within(line + at, length - at) : vec_all(*line);
}

VEC_INLINE vec combine(int32_t kind, vec a, vec b) {
    if (kind == BESRA_BINARY_ADD) return a + b;
    if (kind == BESRA_BINARY_MULTIPLY) return a * b;
    return kind == BESRA_BINARY_SUBTRACT ? a - b : a / b;
}

static void elementwise_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_layer *layer = context;
    const besra_walk *walk = layer->state;
    const besra_operand *operands = walk->operands;
    besra_activation f = walk->activation;
    int length = (int)walk->dims[0].value, inputs = layer->node->input_count;
    int64_t lines = walk->item_count / length;
    for (int64_t line = lines * task / layer->task_count;
         line < lines * (task + 1) / layer->task_count; line++) {
        besra_item item = besra_item_at(walk, 3, (int32_t)(line * length), 0, 1);
        float *to = (float *)operands[0].data + item.at[0];
        const float *first = (const float *)operands[1].data + item.at[1];
        const float *second = (const float *)operands[inputs].data + item.at[inputs];
        for (int at = 0; at < length; at += LANES) {
            vec value = load_run(first, operands[1].strides[0], at, length);
            if (inputs == 2)
                value = combine(walk->variant, value,
                                load_run(second, operands[2].strides[0], at, length));
            if (f.kind == BESRA_ACT_GELU) value = vec_gelu(value);
            vec_activate(f, &value, 1);
            vec_store_within(to + at, value, length - at);
        }
        for (int at = 0; !besra_activation_is_common(f) && f.kind != BESRA_ACT_GELU && at < length;
             at++)
            to[at] = besra_activate(f, to[at]);
    }
}

const besra_cpu_kernel ISA_SYMBOL(activation) = {.name = "activation",
                                                 .op = &besra_op_activation,
                                                 .supports = elementwise_supports,
                                                 .cost = NULL,
                                                 .prepare = elementwise_prepare,
                                                 .task = elementwise_task};
const besra_cpu_kernel ISA_SYMBOL(binary) = {.name = "binary",
                                             .op = &besra_op_binary,
                                             .supports = elementwise_supports,
                                             .cost = NULL,
                                             .prepare = elementwise_prepare,
                                             .task = elementwise_task};
