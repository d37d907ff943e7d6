#include "graph/tensor.h"

#include <stdio.h>

#include "graph/element.h"

size_t besra_type_size(besra_type type) {
    switch (type) {
    case BESRA_I64: return 8;
    case BESRA_F32:
    case BESRA_I32: return 4;
    case BESRA_BF16:
    case BESRA_F16: return 2;
    default: return 1;
    }
}

const char *besra_type_name(besra_type type) {
    static const char *const names[] = {"FLOAT", "FLOAT16", "INT32", "INT64",
                                        "UINT8", "INT8",    "BOOL",  "BFLOAT16"};
    return names[type];
}

int64_t besra_shape_count(const besra_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (__builtin_mul_overflow(count, shape->dims[axis], &count)) return INT64_MAX;
    return count;
}

bool besra_shape_equal(const besra_shape *a, const besra_shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(int64_t)) == 0;
}

besra_shape_text besra_shape_format(const besra_shape *shape) {
    besra_shape_text out = {.text = "scalar"};
    size_t length = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%lld",
                                   axis ? "x" : "", (long long)shape->dims[axis]);
    return out;
}

void besra_dense_strides(const besra_shape *shape, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

besra_view besra_dense_view(void *data, besra_type type, const besra_shape *shape) {
    besra_view view = {.data = data, .type = type, .shape = *shape};
    besra_dense_strides(shape, view.strides);
    return view;
}

/* From the last axis on, each new axis takes its length out of a run of evenly spaced elements. */
bool besra_reshaped_strides(const besra_shape *from, const int64_t *strides, const besra_shape *to,
                            int64_t *out) {
    int64_t run = 1, stride = 1;
    for (int axis = to->rank - 1, old = from->rank - 1; axis >= 0; axis--) {
        for (; run % to->dims[axis] != 0; old--) {
            if (from->dims[old] == 1) continue;
            if (run == 1) stride = strides[old];
            if (strides[old] != stride * run) return false;
            run *= from->dims[old];
        }
        out[axis] = stride;
        stride *= to->dims[axis];
        run /= to->dims[axis];
    }
    return true;
}

bool besra_index_next(const besra_shape *shape, int64_t *index) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (++index[axis] < shape->dims[axis]) return true;
        index[axis] = 0;
    }
    return false;
}

static int64_t element_offset(const besra_view *view, const int64_t *index) {
    int64_t offset = 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dims[axis] > 1) offset += index[axis] * view->strides[axis];
    return offset;
}

double besra_view_get(const besra_view *view, const int64_t *index) {
    return besra_get_real(view->data, view->type, element_offset(view, index));
}

void besra_view_set(const besra_view *view, const int64_t *index, double value) {
    besra_set_real(view->data, view->type, element_offset(view, index), (float)value);
}

bool besra_strides_are_map(const besra_shape *shape, const int64_t *strides) {
    const int64_t *dims = shape->dims;
    return shape->rank == 4 && strides[BESRA_AXIS_C] == 1 &&
           strides[BESRA_AXIS_W] >= dims[BESRA_AXIS_C] &&
           strides[BESRA_AXIS_H] == strides[BESRA_AXIS_W] * dims[BESRA_AXIS_W] &&
           strides[BESRA_AXIS_N] == strides[BESRA_AXIS_H] * dims[BESRA_AXIS_H];
}

besra_map besra_view_map(const besra_view *view) {
    const int64_t *dims = view->shape.dims;
    return (besra_map){.data = view->data,
                       .n = (int32_t)dims[BESRA_AXIS_N],
                       .h = (int32_t)dims[BESRA_AXIS_H],
                       .w = (int32_t)dims[BESRA_AXIS_W],
                       .c = (int32_t)dims[BESRA_AXIS_C],
                       .pitch = (int32_t)view->strides[BESRA_AXIS_W]};
}
