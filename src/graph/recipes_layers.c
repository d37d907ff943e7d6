#include "graph/recipes_layers.h"

#include <stdlib.h>

/* ---- Transposed convolution */

/* A transposed convolution of stride s is an ordinary one that gives s cells for each of its own.
 */
typedef struct {
    besra_window_axis given, plain;
    int64_t length, skipped; /* Of the result; and the cells before it. */
} spread_axis;

static spread_axis plan_spread(besra_builder *b, besra_window_axis given, int64_t in) {
    int64_t stride = given.stride;
    int64_t full = (in - 1) * stride + besra_window_reach(&given) + 1;
    BESRA_SUPPORT(b, full <= INT32_MAX / 2, "gives a side of %lld, which is over the limit",
                  (long long)full);
    spread_axis plan = {.given = given,
                        .plain = {.size = besra_window_reach(&given) / given.stride + 1,
                                  .stride = 1,
                                  .dilation = 1},
                        .length = full - given.pad_before - given.pad_after};
    BESRA_EXPECT(b, plan.length >= 1, "its padding leaves a side of %lld", (long long)plan.length);
    int64_t first = given.pad_before >= 0
                        ? BESRA_MIN(given.pad_before / stride, plan.plain.size - 1)
                        : -besra_ceil_div(-given.pad_before, stride);
    plan.skipped = given.pad_before - first * stride;
    plan.plain.pad_before = (int32_t)(plan.plain.size - 1 - first);
    plan.plain.pad_after =
        (int32_t)(besra_ceil_div(plan.skipped + plan.length, stride) + first - in);
    return plan;
}

static besra_value *spread_weights(besra_builder *b, const besra_value *given, int64_t groups,
                                   const spread_axis *y, const spread_axis *x) {
    const int64_t *dims = given->shape.dims;
    int64_t channels = dims[0] / groups;
    int64_t phases = (int64_t)y->given.stride * x->given.stride;
    besra_shape by_phase = {5, {dims[1] * groups, phases, channels, y->plain.size, x->plain.size}};
    float *weights;
    besra_value *spread = besra_build_blank(b, BESRA_F32, by_phase, &weights);
    const float *next = given->constant;
    int64_t at[BESRA_MAX_RANK] = {0};
    do {
        lldiv_t down = lldiv(at[2] * y->given.dilation, y->given.stride);
        lldiv_t across = lldiv(at[3] * x->given.dilation, x->given.stride);
        int64_t filter =
            (at[0] / channels * dims[1] + at[1]) * phases + down.rem * x->given.stride + across.rem;
        int64_t row = (filter * channels + at[0] % channels + 1) * y->plain.size - 1 - down.quot;
        weights[(row + 1) * x->plain.size - 1 - across.quot] = *next++;
    } while (besra_index_next(&given->shape, at));
    return besra_build_reshape(
        b, spread,
        (besra_shape){4, {dims[1] * groups * phases, channels, y->plain.size, x->plain.size}});
}

besra_value *besra_build_conv_transpose(besra_builder *b, besra_value *map, besra_value *weights,
                                        besra_value *bias, besra_conv_attrs attrs) {
    const int64_t *dims = weights->shape.dims;
    BESRA_EXPECT(b,
                 dims[0] == map->shape.dims[BESRA_AXIS_C] && dims[0] % attrs.groups == 0 &&
                     dims[2] == attrs.window.y.size && dims[3] == attrs.window.x.size,
                 "weights of %s in %d groups do not fit an input of %s",
                 besra_shape_format(&weights->shape).text, attrs.groups,
                 besra_shape_format(&map->shape).text);
    spread_axis y = plan_spread(b, attrs.window.y, map->shape.dims[BESRA_AXIS_H]);
    spread_axis x = plan_spread(b, attrs.window.x, map->shape.dims[BESRA_AXIS_W]);
    int64_t filters = dims[1] * attrs.groups;
    int64_t down = y.given.stride;
    int64_t across = x.given.stride;
    weights = spread_weights(b, weights, attrs.groups, &y, &x);
    if (bias) {
        bias = besra_build_reshape(b, besra_build_cast(b, bias, BESRA_F32),
                                   (besra_shape){2, {filters, 1}});
        bias = besra_build_broadcast(b, bias, (besra_shape){2, {filters, down * across}});
        bias = besra_build_reshape(b, bias, (besra_shape){1, {filters * down * across}});
    }
    attrs.window = (besra_window){.y = y.plain, .x = x.plain};
    map = BESRA_BUILD(b, conv, &attrs, map, weights, bias);

    int64_t n = map->shape.dims[BESRA_AXIS_N];
    int64_t h = map->shape.dims[BESRA_AXIS_H];
    int64_t w = map->shape.dims[BESRA_AXIS_W];
    map = besra_build_reshape(b, map, (besra_shape){6, {n, filters, down, across, h, w}});
    map = besra_build_transpose(b, map, (besra_transpose_attrs){{0, 1, 4, 2, 5, 3}});
    map = besra_build_reshape(b, map, (besra_shape){4, {n, filters, h * down, w * across}});
    map = besra_build_slice(b, map, BESRA_AXIS_H, y.skipped, y.length);
    return besra_build_slice(b, map, BESRA_AXIS_W, x.skipped, x.length);
}

/* ---- Pools */

/* How much of a window, without its overhang, lies on the map. */
static float share_on_map(const besra_window_axis *axis, int64_t cell, int64_t length) {
    int64_t start = besra_window_position(axis, cell, 0);
    return (float)(BESRA_MIN(start + axis->size, length) - BESRA_MAX(start, 0)) /
           (float)(BESRA_MIN(start + axis->size, length + axis->pad_after) - start);
}

/* The pool ignores the padding, so an average that counts it is scaled afterwards. */
static besra_value *count_padding(besra_builder *b, besra_value *pooled, const besra_value *map,
                                  const besra_window *window) {
    int64_t rows = pooled->shape.dims[BESRA_AXIS_H];
    int64_t columns = pooled->shape.dims[BESRA_AXIS_W];
    float *shares;
    besra_value *factors =
        besra_build_blank(b, BESRA_F32, (besra_shape){2, {rows, columns}}, &shares);
    for (int64_t cell = 0; cell < rows * columns; cell++)
        shares[cell] = share_on_map(&window->y, cell / columns, map->shape.dims[BESRA_AXIS_H]) *
                       share_on_map(&window->x, cell % columns, map->shape.dims[BESRA_AXIS_W]);
    return besra_build_binary(b, BESRA_BINARY_MULTIPLY, pooled, factors);
}

besra_value *besra_build_pool(besra_builder *b, besra_value *map, besra_pool_layer layer) {
    besra_pool_attrs attrs = layer.pool;
    besra_window_axis *axes[] = {&attrs.window.y, &attrs.window.x};
    bool has_padding = false;
    for (size_t i = 0; i < BESRA_COUNT(axes); i++) {
        besra_window_axis *axis = axes[i];
        BESRA_SUPPORT(b, axis->dilation == 1, "has a dilation of %d; expected 1", axis->dilation);
        has_padding |= axis->pad_before || axis->pad_after;
        if (layer.rounds_up)
            axis->pad_after = BESRA_MIN(axis->pad_after + axis->stride - 1, axis->size - 1);
    }
    besra_value *pooled = BESRA_BUILD(b, pool, &attrs, map);
    if (!layer.counts_padding || !has_padding) return pooled;
    return count_padding(b, pooled, map, &layer.pool.window);
}

/* The pool's kernels are the faster on small maps, where a window is little work for one thread. */
besra_value *besra_build_global_pool(besra_builder *b, besra_value *x, int32_t kind) {
    enum { SMALL_MAP = 128 };
    besra_shape shape = x->shape;
    int64_t cells = besra_span(x, 2, shape.rank);
    if (shape.rank == 4 && cells <= SMALL_MAP) {
        besra_pool_attrs whole = {{{(int32_t)shape.dims[2], 1, 1}, {(int32_t)shape.dims[3], 1, 1}},
                                  kind};
        return BESRA_BUILD(b, pool, &whole, x);
    }
    for (int axis = 2; axis < shape.rank; axis++) shape.dims[axis] = axis == 2 ? cells : 1;
    return besra_build_reduce(b, besra_build_reshape(b, x, shape),
                              kind == BESRA_POOL_MAX ? BESRA_BINARY_MAXIMUM : BESRA_REDUCE_MEAN, 2);
}

/* ---- Others */

/* AlexNet's and GoogLeNet's power of 3/4 is two square roots, which cost far less. */
static besra_value *raised(besra_builder *b, besra_value *x, float power) {
    if (power != 0.75f) return besra_build_with(b, BESRA_BINARY_POWER, x, power);
    const besra_activation square_root = {.kind = BESRA_ACT_SQRT};
    besra_value *root = besra_build_activate(b, x, square_root);
    return besra_build_binary(b, BESRA_BINARY_MULTIPLY, root,
                              besra_build_activate(b, root, square_root));
}

/* The squares get zeros before and after their channels, and are summed as shifted slices. */
besra_value *besra_build_lrn(besra_builder *b, besra_value *x, besra_lrn lrn) {
    enum { LARGEST_SIZE = 255 };
    BESRA_SUPPORT(b, lrn.size >= 1 && lrn.size <= LARGEST_SIZE,
                  "its size is %lld; expected 1 to %d", (long long)lrn.size, LARGEST_SIZE);
    int64_t channels = x->shape.dims[BESRA_AXIS_C];
    besra_value *parts[3];
    for (int side = 0; side < 2; side++) {
        besra_shape margin = x->shape;
        float *zeros;
        margin.dims[BESRA_AXIS_C] = (lrn.size - 1 + side) / 2;
        parts[side ? 2 : 0] = besra_build_blank(b, BESRA_F32, margin, &zeros);
    }
    parts[1] = besra_build_binary(b, BESRA_BINARY_MULTIPLY, x, x);
    besra_value *squares = besra_build_concat(b, parts, 3, BESRA_AXIS_C);
    besra_value *sum = besra_build_slice(b, squares, BESRA_AXIS_C, 0, channels);
    for (int64_t i = 1; i < lrn.size; i++)
        sum = besra_build_binary(b, BESRA_BINARY_ADD, sum,
                                 besra_build_slice(b, squares, BESRA_AXIS_C, i, channels));
    sum = besra_build_with(b, BESRA_BINARY_MULTIPLY, sum, lrn.scale);
    sum = besra_build_with(b, BESRA_BINARY_ADD, sum, lrn.bias);
    return besra_build_binary(b, BESRA_BINARY_DIVIDE, x, raised(b, sum, lrn.power));
}

/* A vector counts as a row on the left and as a column on the right, and loses that axis again. */
static besra_value *plain_product(besra_builder *b, besra_value *x, besra_value *y) {
    int rank = BESRA_MAX(BESRA_MAX(x->shape.rank, y->shape.rank), 2);
    unsigned added_axes = x->shape.rank == 1 ? 1u << (rank - 2) : 0;
    if (y->shape.rank == 1) {
        y = besra_build_reshape(b, y, (besra_shape){2, {y->shape.dims[0], 1}});
        added_axes |= 1u << (rank - 1);
    }
    x = besra_build_rank(b, x, rank);
    y = besra_build_rank(b, y, rank);
    return besra_build_squeeze(b, BESRA_BUILD(b, matmul, NULL, x, y), added_axes);
}

besra_value *besra_build_matmul(besra_builder *b, besra_value *x, besra_value *y,
                                besra_value *bias) {
    BESRA_EXPECT(b, x->shape.rank && y->shape.rank,
                 "has a single number as a factor; expected matrices");
    bool is_linear = !x->constant && x->shape.rank >= 2 && y->constant && y->shape.rank == 2 &&
                     y->shape.dims[1] > 1 && y->shape.dims[0] > 0;
    besra_value *weights = is_linear ? besra_build_move_axis(b, y, 1, 0) : NULL;
    if (is_linear && bias && bias->constant && bias->shape.rank == 1 &&
        bias->shape.dims[0] == y->shape.dims[1])
        return besra_build_linear(b, x, weights, besra_build_cast(b, bias, BESRA_F32));
    besra_value *product =
        is_linear ? besra_build_linear(b, x, weights, NULL) : plain_product(b, x, y);
    return bias ? besra_build_binary(b, BESRA_BINARY_ADD, product, bias) : product;
}
