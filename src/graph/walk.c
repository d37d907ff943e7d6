#include "graph/walk.h"

void besra_walk_begin(besra_walk *walk, int32_t kind, const besra_shape *shape,
                      const besra_view *out, const besra_view *in, int input_count) {
    *walk = (besra_walk){.kind = kind, .rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        walk->dims[axis].value = (uint32_t)shape->dims[axis];
    for (int i = 0; i <= input_count; i++) {
        const besra_view *view = i ? &in[i - 1] : out;
        walk->operands[i] = (besra_operand){.data = view->data, .type = view->type};
        for (int axis = 0; axis < view->shape.rank; axis++)
            if (view->shape.dims[axis] > 1)
                walk->operands[i].strides[axis] = (int32_t)view->strides[axis];
    }
}

void besra_walk_along(besra_walk *walk, int axis, int64_t length) {
    walk->length = (int32_t)length;
    walk->dims[axis].value = 1;
    for (int i = 0; i < BESRA_WALK_OPERANDS; i++)
        walk->operands[i].inner_stride = walk->operands[i].strides[axis];
}

void besra_walk_end(besra_walk *walk) {
    const besra_walk given = *walk;
    const int32_t *strides = given.operands[0].strides;
    int order[BESRA_MAX_RANK];
    walk->rank = 0;
    walk->item_count = 1;
    for (int axis = 0; axis < given.rank; axis++) {
        if (given.dims[axis].value == 0) walk->item_count = 0;
        if (given.dims[axis].value <= 1) continue;
        int at = walk->rank++;
        for (; at > 0 && strides[order[at - 1]] > strides[axis]; at--) order[at] = order[at - 1];
        order[at] = axis;
    }
    for (int axis = 0; axis < walk->rank; axis++) {
        walk->dims[axis] = besra_divisor_of(given.dims[order[axis]].value);
        walk->item_count *= (int32_t)walk->dims[axis].value;
        for (int i = 0; i < BESRA_WALK_OPERANDS; i++)
            walk->operands[i].strides[axis] = given.operands[i].strides[order[axis]];
    }
}

void besra_walk_of_copy(besra_walk *walk, const besra_view *from, const besra_view *to) {
    besra_walk_begin(walk, BESRA_WALK_copy, &to->shape, to, from, 1);
    besra_walk_end(walk);
}
