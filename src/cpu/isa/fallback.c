#include "cpu/isa/fallback.h"

enum { LEAST_TASK_WORK = 4096, SHORT_AXIS = 8 };

static besra_status as_one_task(besra_cpu_layer *layer, besra_error *error) {
    (void)error;
    layer->task_count = 1;
    return BESRA_OK;
}

static void reference_task(const void *context, int64_t task, int worker) {
    (void)task;
    (void)worker;
    const besra_cpu_layer *layer = context;
    besra_node_run_reference(layer->node, layer->program->arena);
}

static besra_status prepare_walk(besra_cpu_layer *layer, besra_error *error) {
    besra_walk *walk = BESRA_NEW(&layer->program->region, besra_walk, 1);
    if (!walk) return BESRA_OUT_OF_MEMORY(error);
    besra_node_walk(layer->node, layer->program->arena, walk);
    layer->state = walk;
    layer->task_count =
        besra_ceil_div(walk->item_count, besra_cpu_share(layer, walk->item_count,
                                                         LEAST_TASK_WORK / (walk->length + 1)));
    return BESRA_OK;
}

static void walk_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_layer *layer = context;
    int64_t count = ((const besra_walk *)layer->state)->item_count;
    besra_walk_run(layer->state, count * task / layer->task_count,
                   count * (task + 1) / layer->task_count);
}

/* Moves FP32 a plane of the two fastest axes at a time, with the longer of them innermost. */
static void copy_planes(const besra_walk *walk, int64_t first, int64_t end) {
    const besra_operand *to = &walk->operands[0], *from = &walk->operands[1];
    bool swaps_axes = walk->dims[0].value < SHORT_AXIS && walk->dims[1].value > walk->dims[0].value;
    int inner = swaps_axes ? 1 : 0;
    int outer = swaps_axes ? 0 : 1;
    int64_t length = walk->dims[inner].value;
    int64_t to_stride = to->strides[inner];
    int64_t from_stride = from->strides[inner];
    for (int64_t plane = first; plane < end; plane++) {
        float *target = to->data;
        const float *source = from->data;
        int32_t rest = (int32_t)plane;
        for (int axis = 2; axis < walk->rank; axis++) {
            int64_t index = besra_take_remainder(&rest, &walk->dims[axis]);
            target += index * to->strides[axis];
            source += index * from->strides[axis];
        }
        for (int64_t line = 0; line < walk->dims[outer].value; line++)
            for (int64_t i = 0; i < length; i++)
                target[line * to->strides[outer] + i * to_stride] =
                    source[line * from->strides[outer] + i * from_stride];
    }
}

static bool has_planes(const besra_walk *walk) {
    return walk->rank >= 2 && walk->operands[0].type == BESRA_F32 &&
           walk->operands[1].type == BESRA_F32;
}

static int64_t plane_count(const besra_walk *walk) {
    return walk->item_count / ((int64_t)walk->dims[0].value * walk->dims[1].value);
}

static void copy_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    if (!has_planes(layer->state)) {
        walk_task(context, task, worker);
        return;
    }
    int64_t count = plane_count(layer->state);
    copy_planes(layer->state, count * task / layer->task_count,
                count * (task + 1) / layer->task_count);
}

const besra_cpu_kernel *besra_cpu_fallback(const besra_node *node) {
    static const besra_cpu_kernel loops = {
        .name = "reference", .prepare = as_one_task, .task = reference_task};
    static const besra_cpu_kernel walk = {
        .name = "reference", .prepare = prepare_walk, .task = walk_task};
    static const besra_cpu_kernel copy = {
        .name = "strided_copy", .prepare = prepare_walk, .task = copy_task};
    if (node->op == &besra_op_copy) return &copy;
    return node->op->walk ? &walk : &loops;
}
