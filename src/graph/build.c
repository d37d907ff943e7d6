#include "graph/build.h"

#include "graph/constants.h"

besra_status besra_build_run(besra_builder *b, void (*build)(besra_builder *b, void *context),
                             void *context) {
    b->status = BESRA_OK;
    if (!setjmp(b->exit)) build(b, context);
    return b->status;
}

void besra_build_stop(besra_builder *b, besra_status status) {
    b->status = status;
    longjmp(b->exit, 1);
}

static void take_bytes(besra_builder *b, int64_t count, size_t size) {
    if (count < 0 || count > b->bytes_left / (int64_t)size)
        BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED,
                         "needs %lld items of %zu bytes, which is over the limit on memory for a "
                         "model of this size",
                         (long long)count, size);
    b->bytes_left -= count * (int64_t)size;
}

void *besra_build_alloc(besra_builder *b, int64_t count, size_t size) {
    take_bytes(b, count, size);
    void *memory = besra_region_alloc(&b->graph->region, (size_t)count + !count, size);
    if (!memory) besra_build_stop(b, BESRA_OUT_OF_MEMORY(b->error));
    return memory;
}

void besra_build_spend(besra_builder *b, int64_t work) {
    if (work < 0 || work > b->work_left)
        BESRA_BUILD_FAIL(
            b, BESRA_ERR_UNSUPPORTED,
            "its constants need more arithmetic than the limit for a model of this size");
    b->work_left -= work;
}

besra_value *besra_build_value(besra_builder *b, besra_type type, besra_shape shape,
                               const void *data) {
    besra_value *value;
    take_bytes(b, 1, sizeof *value);
    BESRA_BUILD_CHECK(b, besra_graph_add_value(b->graph, b->name, shape, data, &value, b->error));
    value->type = type;
    return value;
}

besra_value *besra_build_blank(besra_builder *b, besra_type type, besra_shape shape, void *data) {
    besra_value *value = besra_build_value(b, type, shape, NULL);
    value->constant = besra_build_alloc(b, besra_shape_count(&shape), besra_type_size(type));
    memcpy(data, &value->constant, sizeof value->constant);
    return value;
}

/* NULL if the constant has its elements already. */
static void *derive(besra_builder *b, besra_value *value, uint64_t key) {
    int64_t count = besra_shape_count(&value->shape);
    size_t element_size = besra_type_size(value->type);
    take_bytes(b, count, element_size);
    bool is_filled;
    void *data = besra_derived_constant(b->graph, key, (size_t)count * element_size, &is_filled);
    if (!data) besra_build_stop(b, BESRA_OUT_OF_MEMORY(b->error));
    value->constant = data;
    return is_filled ? NULL : data;
}

besra_value *besra_build_derived(besra_builder *b, besra_shape shape, uint64_t key, float **data) {
    besra_value *value = besra_build_value(b, BESRA_F32, shape, NULL);
    *data = derive(b, value, key);
    return value;
}

static besra_value *list(besra_builder *b, besra_type type, const void *values, int64_t count) {
    void *data;
    besra_value *value = besra_build_blank(b, type, (besra_shape){1, {count}}, &data);
    if (count) memcpy(data, values, (size_t)count * besra_type_size(type));
    return value;
}

besra_value *besra_build_reals(besra_builder *b, const float *values, int64_t count) {
    return list(b, BESRA_F32, values, count);
}

besra_value *besra_build_ints(besra_builder *b, const int64_t *values, int64_t count) {
    return list(b, BESRA_I64, values, count);
}

besra_value *besra_build_scalar(besra_builder *b, besra_type type, float value) {
    void *data;
    besra_value *scalar = besra_build_blank(b, type, (besra_shape){0}, &data);
    besra_set_real(data, type, 0, value);
    return scalar;
}

static void copy_view(const besra_view *from, const besra_view *to) {
    besra_walk walk;
    besra_walk_of_copy(&walk, from, to);
    besra_walk_run(&walk, 0, walk.item_count);
}

static void fold_movement(const besra_node *node) {
    besra_view to = besra_value_view(node->output, NULL);
    for (int i = 0; i < node->input_count; i++) {
        besra_view from = besra_value_view(node->inputs[i], NULL);
        int64_t size = (int64_t)besra_type_size(from.type);
        if (node->op == &besra_op_concat) {
            int axis = ((const besra_concat_attrs *)node->attrs)->axis;
            to.shape = from.shape;
            copy_view(&from, &to);
            to.data = (char *)to.data + from.shape.dims[axis] * to.strides[axis] * size;
            continue;
        }
        from.data = (char *)from.data + besra_movement_view(node, from.strides) * size;
        from.shape = to.shape;
        copy_view(&from, &to);
    }
}

static void fold(besra_builder *b, besra_node *node) {
    besra_value *out = node->output;
    int64_t count = besra_shape_count(&out->shape);
    besra_graph_remove_node(b->graph, node);
    out->producer = NULL;
    if (besra_op_is_movement(node->op) && node->input_count == 1)
        out->stated = node->inputs[0]->stated;
    if (node->op == &besra_op_reshape && count) {
        out->constant = node->inputs[0]->constant;
        return;
    }
    uint64_t key = besra_hash_bytes((uintptr_t)node->op, node->attrs, node->op->attrs_size);
    key = besra_hash_bytes(key, out->shape.dims, (size_t)out->shape.rank * sizeof *out->shape.dims);
    key = besra_constants_key(b->graph, key, node->inputs, node->input_count);
    if (!derive(b, out, key) || count == 0) return;
    besra_build_spend(b, count + besra_shape_count(&node->inputs[0]->shape) *
                                     (node->op == &besra_op_reduce));
    if (node->op->flops) besra_build_spend(b, (int64_t)node->op->flops(node));
    if (besra_op_is_movement(node->op))
        fold_movement(node);
    else
        besra_node_run_reference(node, NULL);
}

besra_value *besra_build_node(besra_builder *b, const besra_op *op, const void *attrs,
                              besra_value *const *inputs, int input_count) {
    besra_value *out;
    take_bytes(b, 1, sizeof *out + sizeof(besra_node) + (size_t)input_count * sizeof(void *));
    besra_node_spec spec = {op, b->name, attrs, inputs, input_count, b->before};
    BESRA_BUILD_CHECK(b, besra_graph_add_node(b->graph, spec, &out, b->error));
    bool is_constant = true;
    for (int i = 0; i < input_count; i++) is_constant &= !inputs[i] || inputs[i]->constant;
    if (is_constant || besra_shape_count(&out->shape) == 0) fold(b, out->producer);
    return out;
}

int besra_build_output(besra_builder *b, besra_port port) {
    besra_graph *graph = b->graph;
    if (graph->output_count >= graph->output_capacity) {
        graph->output_capacity = 2 * graph->output_count + 8;
        besra_port *outputs = BESRA_BUILD_NEW(b, besra_port, graph->output_capacity);
        for (int i = 0; i < graph->output_count; i++) outputs[i] = graph->outputs[i];
        graph->outputs = outputs;
    }
    graph->outputs[graph->output_count] = port;
    return graph->output_count++;
}

besra_value *besra_build_in_arena(besra_builder *b, besra_value *x) {
    BESRA_SUPPORT(b, besra_shape_count(&x->shape) > 0, "`%.200s` is empty", x->name);
    if (!x->constant) return x;
    besra_node_spec copy = {.op = &besra_op_copy, .name = x->name, .inputs = &x, .input_count = 1};
    BESRA_BUILD_CHECK(b, besra_graph_add_node(b->graph, copy, &x, b->error));
    return x;
}

besra_value *besra_build_reshape(besra_builder *b, besra_value *x, besra_shape shape) {
    if (besra_shape_equal(&x->shape, &shape)) return x;
    if (besra_made_by(x, &besra_op_reshape))
        return besra_build_reshape(b, x->producer->inputs[0], shape);
    return BESRA_BUILD(b, reshape, &shape, x);
}

besra_value *besra_build_transpose(besra_builder *b, besra_value *x, besra_transpose_attrs order) {
    bool changes = false, undoes = besra_made_by(x, &besra_op_transpose);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        changes |= order.from_axis[axis] != axis;
        undoes =
            undoes &&
            order.from_axis[((const besra_transpose_attrs *)x->producer->attrs)->from_axis[axis]] ==
                axis;
    }
    if (!changes) return x;
    return undoes ? x->producer->inputs[0] : BESRA_BUILD(b, transpose, &order, x);
}

besra_value *besra_build_move_axis(besra_builder *b, besra_value *x, int from, int to) {
    besra_transpose_attrs order = {{0}};
    for (int axis = 0, next = 0; axis < x->shape.rank; axis++) {
        next += next == from;
        order.from_axis[axis] = axis == to ? from : next++;
    }
    return besra_build_transpose(b, x, order);
}

besra_value *besra_build_slice(besra_builder *b, besra_value *x, int axis, int64_t start,
                               int64_t length) {
    if (axis < x->shape.rank && start == 0 && length == x->shape.dims[axis]) return x;
    return BESRA_BUILD(b, slice, (&(besra_slice_attrs){axis, start, length, 1}), x);
}

besra_value *besra_build_concat(besra_builder *b, besra_value *const *parts, int count, int axis) {
    besra_value **filled = BESRA_BUILD_NEW(b, besra_value *, count);
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (axis >= parts[i]->shape.rank || parts[i]->shape.dims[axis] > 0)
            filled[kept++] = parts[i];
    if (kept <= 1) return kept ? filled[0] : parts[0];
    for (int i = 1; i < kept; i++) filled[i] = besra_build_cast(b, filled[i], filled[0]->type);
    return besra_build_node(b, &besra_op_concat, &(besra_concat_attrs){axis}, filled, kept);
}

besra_value *besra_build_cast(besra_builder *b, besra_value *x, besra_type type) {
    /* An input of bytes is held as reals already. */
    bool is_input_again = besra_made_by(x, &besra_op_convert) && x->type == BESRA_U8 &&
                          b->graph->input_count && type == BESRA_F32 &&
                          x->producer->inputs[0] == b->graph->inputs[0].value &&
                          b->graph->inputs[0].type == BESRA_U8 &&
                          besra_shape_equal(&x->shape, &x->producer->inputs[0]->shape);
    if (is_input_again) return x->producer->inputs[0];
    if (x->type != type && besra_made_by(x, &besra_op_transpose) && x->type == BESRA_U8)
        return besra_build_transpose(b, besra_build_cast(b, x->producer->inputs[0], type),
                                     *(const besra_transpose_attrs *)x->producer->attrs);
    return x->type == type ? x
                           : BESRA_BUILD(b, convert, (&(besra_convert_attrs){type, x->shape}), x);
}

besra_value *besra_build_rank(besra_builder *b, besra_value *x, int rank) {
    besra_shape shape = {BESRA_MAX(rank, x->shape.rank)};
    int added = shape.rank - x->shape.rank;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis < added ? 1 : x->shape.dims[axis - added];
    return besra_build_reshape(b, x, shape);
}

/* Whether it is one image with its batch axis taken off. */
static bool is_squeezed_map(const besra_value *x) {
    if (!besra_made_by(x, &besra_op_reshape) || x->shape.rank != 3) return false;
    const besra_shape *map = &x->producer->inputs[0]->shape;
    return map->rank == 4 && memcmp(map->dims + 1, x->shape.dims, 3 * sizeof(int64_t)) == 0;
}

besra_value *besra_build_binary(besra_builder *b, int32_t kind, besra_value *x, besra_value *y) {
    /* Working on the map itself keeps its layout. */
    if (is_squeezed_map(x) && y->constant && y->shape.rank <= 3) {
        besra_value *map = besra_build_binary(b, kind, x->producer->inputs[0], y);
        const int64_t *dims = map->shape.dims;
        return besra_build_reshape(b, map, (besra_shape){3, {dims[1], dims[2], dims[3]}});
    }
    x = besra_build_rank(b, x, y->shape.rank);
    y = besra_build_rank(b, y, x->shape.rank);
    return BESRA_BUILD(b, binary, &(besra_binary_attrs){kind}, x, y);
}

besra_value *besra_build_with(besra_builder *b, int32_t kind, besra_value *x, float number) {
    return besra_build_binary(b, kind, x, besra_build_scalar(b, x->type, number));
}

besra_value *besra_build_activate(besra_builder *b, besra_value *x, besra_activation f) {
    return BESRA_BUILD(b, activation, &f, x);
}

besra_value *besra_build_reduce(besra_builder *b, besra_value *x, int32_t kind, int axis) {
    return BESRA_BUILD(b, reduce, (&(besra_along_attrs){axis, kind}), x);
}

besra_value *besra_build_broadcast(besra_builder *b, besra_value *x, besra_shape shape) {
    x = besra_build_rank(b, x, shape.rank);
    return besra_shape_equal(&shape, &x->shape)
               ? x
               : BESRA_BUILD(b, convert, (&(besra_convert_attrs){x->type, shape}), x);
}

/* It is a 1x1 convolution, for which there are tuned kernels. */
besra_value *besra_build_linear(besra_builder *b, besra_value *x, besra_value *weights,
                                besra_value *bias) {
    besra_shape shape = x->shape;
    int last = shape.rank - 1;
    if (x->constant) {
        weights = besra_build_rank(b, besra_build_move_axis(b, weights, 1, 0), shape.rank);
        x = BESRA_BUILD(b, matmul, NULL, x, weights);
        return bias ? besra_build_binary(b, BESRA_BINARY_ADD, x, bias) : x;
    }
    besra_shape rows = {4, {shape.dims[0], 1, 1, shape.dims[last]}};
    for (int axis = 1; axis < last; axis++) rows.dims[2] *= shape.dims[axis];
    shape.dims[last] = weights->shape.dims[0];
    weights = besra_build_reshape(
        b, weights, (besra_shape){4, {shape.dims[last], weights->shape.dims[1], 1, 1}});
    x = besra_build_move_axis(b, besra_build_reshape(b, x, rows), 3, 1);
    x = BESRA_BUILD(b, conv, (&(besra_conv_attrs){{{1, 1, 1}, {1, 1, 1}}, 1}), x, weights, bias);
    return besra_build_reshape(b, besra_build_move_axis(b, x, 1, 3), shape);
}

besra_value *besra_build_unprior(besra_builder *b, besra_ssd_code code, besra_value *offsets,
                                 besra_value *priors, besra_value *variances) {
    int rank = offsets->shape.rank;
    priors = besra_build_rank(b, priors, rank);
    variances = besra_build_rank(b, variances, rank);
    return BESRA_BUILD(b, unprior, &code, offsets, priors, variances);
}
