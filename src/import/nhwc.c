#include "import/nhwc.h"

#include "graph/recipes_layers.h"
#include "graph/trace.h"

static const int32_t nchw_axis[] = {BESRA_AXIS_N, BESRA_AXIS_H, BESRA_AXIS_W, BESRA_AXIS_C};

besra_value *besra_nchw_under(const besra_value *x) {
    bool is_map = x->shape.rank == 4 && besra_made_by(x, &besra_op_transpose) &&
                  memcmp(x->producer->attrs, nchw_axis, sizeof nchw_axis) == 0;
    return is_map ? x->producer->inputs[0] : NULL;
}

void besra_nhwc_state(besra_value *x, besra_quantisation stated) {
    besra_value *map = besra_nchw_under(x);
    (map ? map : x)->stated = stated;
}

besra_value *besra_to_nchw(besra_builder *b, besra_value *x) {
    BESRA_EXPECT(b, x->shape.rank == 4 && besra_shape_count(&x->shape) > 0,
                 "its input is %s; expected NxHxWxC", besra_shape_format(&x->shape).text);
    return besra_build_move_axis(b, x, 3, BESRA_AXIS_C);
}

besra_value *besra_to_nhwc(besra_builder *b, besra_value *map) {
    return besra_build_move_axis(b, map, BESRA_AXIS_C, 3);
}

bool besra_is_all(besra_builder *b, const besra_value *x, float number) {
    int64_t count = x->constant && x->type == BESRA_F32 ? besra_shape_count(&x->shape) : 0, i = 0;
    while (i < count && ((const float *)x->constant)[i] == number) i++;
    besra_build_spend(b, i);
    return count && i == count;
}

/* The node, if the value is a map combined with a constant for each channel. */
static const besra_node *per_channel(const besra_value *map, int32_t kind) {
    const besra_node *node = besra_made_by(map, &besra_op_binary) ? map->producer : NULL;
    return node && ((const besra_binary_attrs *)node->attrs)->kind == kind &&
                   node->inputs[1]->constant && node->inputs[1]->shape.rank == 4 &&
                   besra_shape_count(&node->inputs[1]->shape) == map->shape.dims[BESRA_AXIS_C] &&
                   node->inputs[1]->shape.dims[BESRA_AXIS_C] > 1
               ? node
               : NULL;
}

/* A run of scales and shifts becomes one of each, unless a convolution will absorb it anyway. */
static besra_value *combine_maps(besra_builder *b, int32_t kind, besra_value *x, besra_value *y) {
    besra_value *result = besra_build_binary(b, kind, x, y);
    if (kind > BESRA_BINARY_MULTIPLY || !per_channel(result, kind)) return result;
    const besra_node *shift = per_channel(x, BESRA_BINARY_ADD),
                     *scale = shift ? per_channel(shift->inputs[0], BESRA_BINARY_MULTIPLY) : NULL;
    if (!scale || besra_made_by(scale->inputs[0], &besra_op_conv)) return result;
    besra_value *scaled =
        kind == BESRA_BINARY_ADD
            ? scale->output
            : besra_build_binary(b, kind, scale->inputs[0],
                                 besra_build_binary(b, kind, scale->inputs[1], y));
    return besra_build_binary(b, BESRA_BINARY_ADD, scaled,
                              besra_build_binary(b, kind, shift->inputs[1], y));
}

/* Multiplying by ones only broadcasts, which is how upsampling is sometimes spelled. */
static besra_value *broadcast(besra_builder *b, besra_value *x, besra_value *like) {
    x = besra_build_rank(b, x, like->shape.rank);
    besra_shape shape = besra_build_rank(b, like, x->shape.rank)->shape;
    BESRA_BUILD_CHECK(b, besra_broadcast(&shape, &x->shape, b->error));
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (x->shape.dims[axis] != shape.dims[axis])
            x = besra_build_tile(b, x, axis, shape.dims[axis]);
    return x;
}

besra_value *besra_nhwc_binary(besra_builder *b, int32_t kind, besra_value *x, besra_value *y) {
    bool commutes = kind <= BESRA_BINARY_MULTIPLY || kind == BESRA_BINARY_MINIMUM ||
                    kind == BESRA_BINARY_MAXIMUM;
    if (commutes && x->constant && !y->constant) return besra_nhwc_binary(b, kind, y, x);
    bool is_real = !x->constant && x->type == BESRA_F32,
         with_number = is_real && y->constant && y->shape.rank == 0;
    if (is_real && (kind == BESRA_BINARY_MULTIPLY || kind == BESRA_BINARY_DIVIDE) &&
        besra_is_all(b, y, 1))
        return broadcast(b, x, y);
    if (with_number && (kind == BESRA_BINARY_MINIMUM || kind == BESRA_BINARY_MAXIMUM)) {
        besra_activation limit = {BESRA_ACT_CLAMP, -INFINITY, INFINITY};
        if (kind == BESRA_BINARY_MAXIMUM)
            limit.a = besra_constant_number(b, y);
        else
            limit.b = besra_constant_number(b, y);
        return besra_nhwc_activate(b, x, limit);
    }
    if ((!besra_nchw_under(x) && !besra_nchw_under(y)) || x->shape.rank > 4 || y->shape.rank > 4)
        return besra_build_binary(b, kind, x, y);
    x = besra_to_nchw(b, besra_build_rank(b, x, 4));
    y = besra_to_nchw(b, besra_build_rank(b, y, 4));
    return besra_to_nhwc(b, combine_maps(b, kind, x, y));
}

/* One clamp after another is one clamp, which a convolution can then take. */
static besra_value *activate(besra_builder *b, besra_value *x, besra_activation f) {
    if (f.kind == BESRA_ACT_CLAMP && besra_made_by(x, &besra_op_activation)) {
        besra_activation first = *(const besra_activation *)x->producer->attrs;
        if (first.kind == BESRA_ACT_LEAKY && first.a == 0)
            first = (besra_activation){BESRA_ACT_CLAMP, 0, INFINITY};
        if (first.kind == BESRA_ACT_CLAMP) {
            f = (besra_activation){f.kind, besra_activate(f, first.a), besra_activate(f, first.b)};
            x = x->producer->inputs[0];
        }
    }
    return besra_build_activate(b, x, f);
}

besra_value *besra_nhwc_activate(besra_builder *b, besra_value *x, besra_activation f) {
    besra_value *map = besra_nchw_under(x);
    return map ? besra_to_nhwc(b, activate(b, map, f)) : activate(b, x, f);
}

besra_value *besra_nhwc_rsqrt(besra_builder *b, besra_value *x) {
    besra_value *root = besra_nhwc_activate(b, x, (besra_activation){BESRA_ACT_SQRT});
    return besra_nhwc_binary(b, BESRA_BINARY_DIVIDE, besra_build_scalar(b, BESRA_F32, 1), root);
}

besra_value *besra_nhwc_reduce(besra_builder *b, besra_value *x, int32_t kind, unsigned axes) {
    besra_value *map = besra_nchw_under(x);
    if (!map) return besra_build_reduce_axes(b, x, kind, axes);
    const unsigned sides = 1 << 1 | 1 << 2;
    if (axes == sides && kind == BESRA_REDUCE_MEAN && map->type == BESRA_F32)
        return besra_to_nhwc(b, besra_build_global_pool(b, map, BESRA_POOL_AVERAGE));
    unsigned of_map = 0;
    for (int axis = 0; axis < 4; axis++)
        if (axes >> axis & 1) of_map |= 1u << nchw_axis[axis];
    return besra_to_nhwc(b, besra_build_reduce_axes(b, map, kind, of_map));
}

besra_value *besra_nhwc_l2_normalise(besra_builder *b, besra_value *x, int axis) {
    const float epsilon = 1e-12f; /* tf.nn.l2_normalize's. */
    besra_value *squares = besra_nhwc_binary(b, BESRA_BINARY_MULTIPLY, x, x);
    besra_value *sum = besra_nhwc_reduce(b, squares, BESRA_BINARY_ADD, 1u << axis);
    sum =
        besra_nhwc_binary(b, BESRA_BINARY_MAXIMUM, sum, besra_build_scalar(b, BESRA_F32, epsilon));
    return besra_nhwc_binary(b, BESRA_BINARY_MULTIPLY, x, besra_nhwc_rsqrt(b, sum));
}

besra_value *besra_nhwc_concat(besra_builder *b, besra_value **parts, int count, int axis) {
    bool are_maps = axis == 3;
    for (int i = 0; i < count; i++) are_maps &= besra_nchw_under(parts[i]) != NULL;
    for (int i = 0; are_maps && i < count; i++) parts[i] = besra_nchw_under(parts[i]);
    besra_value *joined = besra_build_concat(b, parts, count, are_maps ? BESRA_AXIS_C : axis);
    return are_maps ? besra_to_nhwc(b, joined) : joined;
}

besra_value *besra_nhwc_slice(besra_builder *b, besra_value *x, besra_slice_attrs part) {
    if (part.step == 1 && part.start == 0 && part.length == x->shape.dims[part.axis]) return x;
    besra_value *map = besra_nchw_under(x);
    if (!map) return BESRA_BUILD(b, slice, &part, x);
    part.axis = nchw_axis[part.axis];
    return besra_to_nhwc(b, BESRA_BUILD(b, slice, &part, map));
}

static bool is_upsampled_from(besra_place place, const besra_value *map,
                              besra_upsample_attrs factors) {
    const int64_t *at = place.at;
    const int64_t expected[] = {at[0], at[3], at[1] / factors.y, at[2] / factors.x};
    besra_place from = besra_trace(place);
    return from.value == map && !from.passed_sigmoid &&
           memcmp(from.at, expected, sizeof expected) == 0;
}

/* Feature pyramids spell it with stacks, tiles or a product with ones. Tracing finds them all. */
besra_value *besra_nhwc_find_upsample(besra_builder *b, besra_value *x) {
    if (x->shape.rank != 4 || x->type != BESRA_F32 || !besra_made_by(x, &besra_op_reshape))
        return x;
    const besra_value *copies = x->producer->inputs[0];
    if (!besra_made_by(copies, &besra_op_concat) && !besra_made_by(copies, &besra_op_gather))
        return x;
    besra_value *map = besra_trace((besra_place){x}).value;
    const int64_t *out = x->shape.dims, *in = map->shape.dims;
    if (map->shape.rank != 4 || map->type != BESRA_F32 || in[BESRA_AXIS_N] != out[0] ||
        in[BESRA_AXIS_C] != out[3] || out[1] % in[BESRA_AXIS_H] || out[2] % in[BESRA_AXIS_W])
        return x;
    besra_upsample_attrs factors = {(int32_t)(out[1] / in[BESRA_AXIS_H]),
                                    (int32_t)(out[2] / in[BESRA_AXIS_W])};
    int64_t cells = out[1] * out[2], tries = BESRA_MAX(cells, out[0]);
    int64_t copy_count = (int64_t)factors.y * factors.x;
    besra_build_spend(b, 1024 * (tries + copy_count * out[3]));
    /* Every cell with some channel, and then every channel of the first cell's copies. */
    for (int64_t i = 0; i < tries; i++) {
        besra_place place = {x, {i % out[0], i % cells / out[2], i % out[2], i % out[3]}};
        if (!is_upsampled_from(place, map, factors)) return x;
    }
    for (int64_t copy = 0; copy < copy_count; copy++) {
        for (int64_t channel = 0; channel < out[3]; channel++) {
            besra_place place = {x, {0, copy / factors.x, copy % factors.x, channel}};
            if (!is_upsampled_from(place, map, factors)) return x;
        }
    }
    return besra_to_nhwc(b, besra_build_upsample(b, map, factors));
}
