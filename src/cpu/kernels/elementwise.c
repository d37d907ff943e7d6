/* Activations and binary ops, a line of their walk's fastest axis at a time. */
#include "cpu/kernels/activate.h"
#include "graph/walk_items.h"

enum { LEAST_TASK_FLOATS = 8192 };

/* Along a line, each operand's elements lie together, or are one value. */
static bool elementwise_supports(const besra_node *node) {
    besra_walk walk;
    besra_node_walk(node, NULL, &walk);
    bool is_known = walk.variant <= BESRA_BINARY_DIVIDE || walk.variant == BESRA_BINARY_SLOPE;
    bool fits = walk.rank > 0 && walk.operands[0].strides[0] == 1 && is_known;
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

/* One input along a line. A constant is FP32, whatever the maps are. */
typedef struct {
    const void *data;
    int32_t stride;
    bool is_fp32;
} input_run;

VEC_INLINE input_run run_at(const besra_operand *operand, int64_t at) {
    bool is_fp32 = sizeof(element) == sizeof(float) || operand->type == BESRA_F32;
    int64_t size = is_fp32 ? sizeof(float) : sizeof(element);
    return (input_run){.data = (const char *)operand->data + at * size,
                       .stride = operand->strides[0],
                       .is_fp32 = is_fp32};
}

VEC_INLINE vec load_run(input_run run, int at, int length) {
    if (!run.stride && run.is_fp32) return vec_all(*(const float *)run.data);
    if (!run.stride) return vec_all(besra_load_element(run.data, ELEMENT_TYPE, 0));
    return run.is_fp32 ? vec_load_within((const float *)run.data + at, length - at)
                       : map_load_within((const element *)run.data + at, length - at);
}

VEC_INLINE vec combine(int32_t kind, vec a, vec b) {
    if (kind == BESRA_BINARY_ADD) return a + b;
    if (kind == BESRA_BINARY_MULTIPLY) return a * b;
    if (kind == BESRA_BINARY_SLOPE) {
        ivec is_negative = a < 0;
        return (vec)(((ivec)(a * b) & is_negative) | ((ivec)a & ~is_negative));
    }
    return kind == BESRA_BINARY_SUBTRACT ? a - b : a / b;
}

/* One line of the walk. An activation has its input twice. */
typedef struct {
    element *to;
    input_run first, second;
    int32_t kind; /* Of a binary op; or -1. */
    int length;
    besra_activation f;
} line;

VEC_INLINE vec compute(const line *own, int at) {
    vec value = load_run(own->first, at, own->length);
    if (own->kind >= 0) value = combine(own->kind, value, load_run(own->second, at, own->length));
    if (own->f.kind == BESRA_ACT_NONE) return value;
    if (own->f.kind == BESRA_ACT_GELU) value = vec_gelu(value);
    vec_activate(own->f, &value, 1);
    return value;
}

/* The last vector ends with the line, and overlaps the one before. It is computed first, since the
 * output may lie over an input. */
VEC_INLINE void compute_line(const line *own) {
    int last = BESRA_MAX(own->length - LANES, 0);
    vec ending = compute(own, last);
    for (int at = 0; at < last; at += LANES) map_store(own->to + at, compute(own, at));
    map_store_within(own->to + last, ending, own->length);
    if (besra_activation_is_common(own->f) || own->f.kind == BESRA_ACT_GELU) return;
    for (int at = 0; at < own->length; at++) {
        float x = besra_load_element(own->to, ELEMENT_TYPE, at);
        besra_store_element(own->to, ELEMENT_TYPE, at,
                            own->f.kind == BESRA_ACT_SQRT ? sqrtf(x) : besra_activate(own->f, x));
    }
}

/* The same, with no decisions left but a piecewise linear activation. */
VEC_INLINE void combine_maps(int32_t kind, const line *own) {
    const element *first = own->first.data, *second = own->second.data;
    const int last = own->length - LANES;
    vec ending = combine(kind, map_load(first + last), map_load(second + last));
    vec_activate_piecewise(own->f, &ending, 1);
    for (int at = 0; at < last; at += LANES) {
        vec value = combine(kind, map_load(first + at), map_load(second + at));
        vec_activate_piecewise(own->f, &value, 1);
        map_store(own->to + at, value);
    }
    map_store(own->to + last, ending);
}

/* So many lines along the walk's next axis, from this one on. A sum or product of
 * maps has its `kind` as a constant, and at least a vector to a line. For any other it is -1. */
VEC_INLINE void compute_lines(int32_t kind, const besra_cpu_layer *layer, int64_t first,
                              int64_t count) {
    const besra_walk *walk = layer->state;
    const int last = layer->node->input_count, length = (int)walk->dims[0].value;
    const besra_operand out = walk->operands[0], a = walk->operands[1], b = walk->operands[last];
    const besra_item item = besra_item_at(walk, 3, (int32_t)(first * length), 0, 1);
    line own = {.kind = last == 2 ? walk->variant : -1, .length = length, .f = walk->activation};
    for (int64_t i = 0; i < count; i++) {
        own.to = (element *)out.data + item.at[0] + i * out.strides[1];
        own.first = run_at(&a, item.at[1] + i * a.strides[1]);
        own.second = run_at(&b, item.at[last] + i * b.strides[1]);
        if (kind < 0)
            compute_line(&own);
        else
            combine_maps(kind, &own);
    }
}

static bool combines_maps(const besra_cpu_layer *layer, int32_t kind) {
    const besra_walk *walk = layer->state;
    bool fits = layer->node->input_count == 2 && walk->variant == kind &&
                walk->dims[0].value >= LANES &&
                besra_activation_is_piecewise_linear(walk->activation);
    for (int i = 1; fits && i <= 2; i++)
        fits = walk->operands[i].strides[0] == 1 && walk->operands[i].type == ELEMENT_TYPE;
    return fits;
}

/* Lines of a few channels are short, so they are found by steps along the next axis. */
static void elementwise_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_layer *layer = context;
    const besra_walk *walk = layer->state;
    const int64_t lines = walk->item_count / walk->dims[0].value;
    const int64_t run = walk->rank > 1 ? walk->dims[1].value : 1;
    const int64_t end = lines * (task + 1) / layer->task_count;
    for (int64_t first = lines * task / layer->task_count, count; first < end; first += count) {
        count = BESRA_MIN(run - first % run, end - first);
        if (combines_maps(layer, BESRA_BINARY_ADD))
            compute_lines(BESRA_BINARY_ADD, layer, first, count);
        else if (combines_maps(layer, BESRA_BINARY_MULTIPLY))
            compute_lines(BESRA_BINARY_MULTIPLY, layer, first, count);
        else
            compute_lines(-1, layer, first, count);
    }
}

const besra_cpu_kernel ISA_SYMBOL(activation) = {.name = "activation",
                                                 .op = &besra_op_activation,
                                                 .type = ELEMENT_TYPE,
                                                 .supports = elementwise_supports,
                                                 .cost = NULL,
                                                 .prepare = elementwise_prepare,
                                                 .task = elementwise_task};
const besra_cpu_kernel ISA_SYMBOL(binary) = {.name = "binary",
                                             .op = &besra_op_binary,
                                             .type = ELEMENT_TYPE,
                                             .supports = elementwise_supports,
                                             .cost = NULL,
                                             .prepare = elementwise_prepare,
                                             .task = elementwise_task};
