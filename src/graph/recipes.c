#include "graph/recipes.h"

int besra_checked_axis(besra_builder *b, int64_t axis, int rank) {
    BESRA_EXPECT(b, axis >= -rank && axis < rank, "has the axis %lld; expected one of %d",
                 (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned besra_checked_axes(besra_builder *b, besra_ints axes, int rank) {
    unsigned bits = 0;
    for (int64_t i = 0; i < axes.count; i++) bits |= 1u << besra_checked_axis(b, axes.at[i], rank);
    return bits;
}

static void check_rank(besra_builder *b, int64_t rank) {
    BESRA_SUPPORT(b, rank <= BESRA_MAX_RANK, "makes a tensor of %lld axes, over the limit of %d",
                  (long long)rank, BESRA_MAX_RANK);
}

besra_shape besra_checked_shape(besra_builder *b, besra_ints dims) {
    check_rank(b, dims.count);
    besra_shape shape = {.rank = (int)dims.count};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = dims.at[axis];
    return shape;
}

int64_t besra_checked_index(besra_builder *b, int64_t index, int64_t length) {
    BESRA_EXPECT(b, index >= -length && index < length, "has the index %lld for an axis of %lld",
                 (long long)index, (long long)length);
    return index < 0 ? index + length : index;
}

float besra_constant_number(besra_builder *b, const besra_value *value) {
    BESRA_SUPPORT(b, value->constant && besra_shape_count(&value->shape) == 1,
                  "`%.200s` is no single constant", value->name);
    return besra_get_real(value->constant, value->type, 0);
}

int64_t besra_span(const besra_value *x, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++) count *= x->shape.dims[axis];
    return count;
}

besra_shape besra_resolved_shape(besra_builder *b, const besra_value *x, besra_shape target,
                                 bool copies_zeros) {
    int open = -1;
    for (int axis = 0; axis < target.rank; axis++) {
        int64_t *length = &target.dims[axis];
        if (*length == 0 && copies_zeros && axis < x->shape.rank) *length = x->shape.dims[axis];
        if (*length == -1 && open < 0) {
            open = axis;
            *length = 1;
        }
        BESRA_EXPECT(b, *length >= 0, "asks for an axis of %lld; expected at most one of -1",
                     (long long)*length);
    }
    if (open >= 0)
        target.dims[open] = besra_shape_count(&x->shape) / BESRA_MAX(besra_shape_count(&target), 1);
    return target;
}

unsigned besra_unit_axes(const besra_value *x) {
    unsigned axes = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (x->shape.dims[axis] == 1) axes |= 1u << axis;
    return axes;
}

besra_value *besra_build_squeeze(besra_builder *b, besra_value *x, unsigned axes) {
    besra_shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(axes >> axis & 1)) shape.dims[shape.rank++] = x->shape.dims[axis];
    return besra_build_reshape(b, x, shape);
}

besra_value *besra_build_unsqueeze(besra_builder *b, besra_value *x, besra_ints axes) {
    check_rank(b, x->shape.rank + axes.count);
    besra_shape shape = {.rank = x->shape.rank + (int)axes.count};
    unsigned added = besra_checked_axes(b, axes, shape.rank);
    BESRA_EXPECT(b, __builtin_popcount(added) == axes.count, "names an axis twice");
    for (int axis = 0, old = 0; axis < shape.rank; axis++)
        shape.dims[axis] = added >> axis & 1 ? 1 : x->shape.dims[old++];
    return besra_build_reshape(b, x, shape);
}

besra_value *besra_build_flatten(besra_builder *b, besra_value *x, int axis) {
    return besra_build_reshape(
        b, x, (besra_shape){2, {besra_span(x, 0, axis), besra_span(x, axis, x->shape.rank)}});
}

besra_value *besra_build_fill(besra_builder *b, besra_value *number, besra_shape shape) {
    number = besra_build_rank(b, besra_build_reshape(b, number, (besra_shape){0}), shape.rank);
    return BESRA_BUILD(b, convert, (&(besra_convert_attrs){number->type, shape}), number);
}

besra_value *besra_build_range(besra_builder *b, besra_type type, double start, double limit,
                               double delta) {
    double count = ceil((limit - start) / delta);
    BESRA_EXPECT(b, count <= BESRA_MAX_ELEMENTS,
                 "has a step of %g, which gives no list within the limit of %d elements", delta,
                 BESRA_MAX_ELEMENTS);
    void *data;
    besra_value *list =
        besra_build_blank(b, type, (besra_shape){1, {count > 0 ? (int64_t)count : 0}}, &data);
    for (int64_t i = 0; i < list->shape.dims[0]; i++) {
        double value = start + (double)i * delta;
        if (type == BESRA_F32)
            ((float *)data)[i] = (float)value;
        else
            besra_set_integer(data, type, i, (int64_t)fmax(fmin(value, 0x1p62), -0x1p62));
    }
    return list;
}

besra_value *besra_build_select(besra_builder *b, besra_value *condition, besra_value *x,
                                besra_value *y) {
    int rank = BESRA_MAX(condition->shape.rank, BESRA_MAX(x->shape.rank, y->shape.rank));
    condition = besra_build_rank(b, condition, rank);
    x = besra_build_rank(b, x, rank);
    y = besra_build_rank(b, y, rank);
    return BESRA_BUILD(b, select, NULL, condition, x, y);
}

besra_value *besra_build_gather_elements(besra_builder *b, besra_value *x, int axis,
                                         besra_value *indices) {
    BESRA_EXPECT(b, indices->type != BESRA_F32, "its indices are real numbers; expected integers");
    int64_t known = indices->constant ? besra_shape_count(&indices->shape) : 0;
    for (int64_t i = 0; i < known; i++)
        besra_checked_index(b, besra_get_integer(indices->constant, indices->type, i),
                            x->shape.dims[axis]);
    return BESRA_BUILD(b, gather, &(besra_along_attrs){axis}, x, indices);
}

besra_value *besra_build_take(besra_builder *b, besra_value *x, int axis, besra_value *indices) {
    besra_shape shape = {.rank = x->shape.rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis ? besra_shape_count(&indices->shape) : 1;
    if (shape.dims[axis] == 1 && indices->constant) {
        int64_t index = besra_get_integer(indices->constant, indices->type, 0);
        return besra_build_slice(b, x, axis, besra_checked_index(b, index, x->shape.dims[axis]), 1);
    }
    return besra_build_gather_elements(b, x, axis, besra_build_reshape(b, indices, shape));
}

besra_value *besra_build_tile(besra_builder *b, besra_value *x, int axis, int64_t times) {
    BESRA_EXPECT(b, times >= 0 && times <= INT32_MAX, "has %lld repeats for an axis",
                 (long long)times);
    if (times == 1) return x;
    int64_t length = x->shape.dims[axis];
    int64_t *indices;
    besra_value *list =
        besra_build_blank(b, BESRA_I64, (besra_shape){1, {length * times}}, (void *)&indices);
    for (int64_t i = 0; i < length * times; i++) indices[i] = i % length;
    return besra_build_take(b, x, axis, list);
}

besra_value *besra_build_reduce_axes(besra_builder *b, besra_value *x, int32_t kind,
                                     unsigned axes) {
    for (int first = 0; first < x->shape.rank; first++) {
        if (!(axes >> first & 1)) continue;
        /* Neighbouring axes go at once. */
        besra_shape merged = x->shape;
        int last = first;
        while (axes >> (last + 1) & 1) merged.dims[++last] = 1;
        merged.dims[first] = besra_span(x, first, last + 1);
        x = besra_build_reduce(b, besra_build_reshape(b, x, merged), kind, first);
        first = last;
    }
    return x;
}
