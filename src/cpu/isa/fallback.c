#include "cpu/isa/fallback.h"

#include "graph/element.h"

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

/* ShuffleNet's channel shuffle. Spelled out, so that it is vectorised. */
static inline __attribute__((always_inline)) void
interleave(int64_t size, char *restrict to, const char *first, const char *second, int64_t length) {
    if (size == sizeof(float)) {
        for (int64_t i = 0; i < length; i++) {
            ((float *)to)[2 * i] = ((const float *)first)[i];
            ((float *)to)[2 * i + 1] = ((const float *)second)[i];
        }
    } else {
        for (int64_t i = 0; i < length; i++) {
            ((uint16_t *)to)[2 * i] = ((const uint16_t *)first)[i];
            ((uint16_t *)to)[2 * i + 1] = ((const uint16_t *)second)[i];
        }
    }
}

/* Moves elements of a constant size, a plane of the two fastest axes at a time, with the longer of
 * them innermost. */
static inline __attribute__((always_inline)) void copy_planes(int64_t size, const besra_walk *walk,
                                                              int64_t first, int64_t end) {
    const besra_operand *to = &walk->operands[0], *from = &walk->operands[1];
    bool swaps_axes = walk->dims[0].value < SHORT_AXIS && walk->dims[1].value > walk->dims[0].value;
    int inner = swaps_axes ? 1 : 0;
    int outer = swaps_axes ? 0 : 1;
    int64_t length = walk->dims[inner].value;
    int64_t to_stride = to->strides[inner] * size;
    int64_t from_stride = from->strides[inner] * size;
    int64_t lines = walk->dims[outer].value;
    int64_t to_line = to->strides[outer] * size;
    int64_t from_line = from->strides[outer] * size;
    for (int64_t plane = first; plane < end; plane++) {
        char *target = to->data;
        const char *source = from->data;
        int32_t rest = (int32_t)plane;
        for (int axis = 2; axis < walk->rank; axis++) {
            int64_t index = besra_take_remainder(&rest, &walk->dims[axis]);
            target += index * to->strides[axis] * size;
            source += index * from->strides[axis] * size;
        }
        if (lines == 2 && to_line == size && to_stride == 2 * size && from_stride == size) {
            interleave(size, target, source, source + from_line, length);
            continue;
        }
        for (int64_t line = 0; line < lines; line++, target += to_line, source += from_line) {
            if (to_stride == size && from_stride == size && length >= SHORT_AXIS)
                memcpy(target, source, (size_t)(length * size));
            else
                for (int64_t i = 0; i < length; i++)
                    memcpy(target + i * to_stride, source + i * from_stride, (size_t)size);
        }
    }
}

static bool has_planes(const besra_walk *walk) {
    return walk->rank >= 2 && walk->operands[0].type == walk->operands[1].type &&
           besra_type_is_real(walk->operands[0].type);
}

static int64_t plane_count(const besra_walk *walk) {
    return walk->item_count / ((int64_t)walk->dims[0].value * walk->dims[1].value);
}

static void copy_real_planes(const besra_walk *walk, int64_t first, int64_t end) {
    if (walk->operands[0].type == BESRA_F32)
        copy_planes(sizeof(float), walk, first, end);
    else
        copy_planes(sizeof(uint16_t), walk, first, end);
}

void besra_cpu_copy(const besra_walk *walk) {
    if (has_planes(walk) && walk->item_count)
        copy_real_planes(walk, 0, plane_count(walk));
    else
        besra_walk_run(walk, 0, walk->item_count);
}

static void copy_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    /* One large plane would be one thread's work. */
    if (has_planes(layer->state) && plane_count(layer->state) < layer->task_count) {
        besra_walk part = *(const besra_walk *)layer->state;
        int64_t planes = plane_count(&part), lines = part.dims[1].value;
        int64_t first = lines * task / layer->task_count;
        int64_t size = (int64_t)besra_type_size(layer->node->output->type);
        part.dims[1].value = (uint32_t)(lines * (task + 1) / layer->task_count - first);
        for (besra_operand *side = part.operands; side < part.operands + 2; side++)
            side->data = (char *)side->data + first * side->strides[1] * size;
        copy_real_planes(&part, 0, planes);
        return;
    }
    if (!has_planes(layer->state)) {
        walk_task(context, task, worker);
        return;
    }
    int64_t count = plane_count(layer->state);
    copy_real_planes(layer->state, count * task / layer->task_count,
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
