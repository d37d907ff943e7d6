/* Matrix products. Converters take attention's products apart; here they get their four axes back,
 * so that the passes find the attention. */
#include "graph/recipes_layers.h"
#include "import/tflite/file.h"

static void fully_connected(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    besra_value *weights = tf_real_input(t, 1);
    BESRA_SUPPORT(t->b, !besra_attr_int(&t->attrs, "weights_format", 0),
                  "its weights are shuffled; expected the default format");
    int64_t depth = weights->shape.rank == 2 ? weights->shape.dims[1] : 0;
    int64_t count = besra_shape_count(&x->shape);
    bool keeps_axes = besra_attr_int(&t->attrs, "keep_num_dims", 0);
    BESRA_EXPECT(t->b,
                 depth && count && count % depth == 0 && weights->shape.dims[0] && x->shape.rank &&
                     (!keeps_axes || x->shape.dims[x->shape.rank - 1] == depth),
                 "weights of %s do not fit an input of %s",
                 besra_shape_format(&weights->shape).text, besra_shape_format(&x->shape).text);
    if (!keeps_axes) x = besra_build_reshape(t->b, x, (besra_shape){2, {count / depth, depth}});
    besra_value *bias = tf_optional_constant(t, 2);
    if (bias) bias = besra_build_reshape(t->b, bias, (besra_shape){1, {weights->shape.dims[0]}});
    if (weights->constant && x->shape.rank >= 2)
        tf_give(t, besra_build_linear(t->b, x, weights, bias));
    else
        tf_give(t, besra_build_matmul(t->b, x, besra_build_move_axis(t->b, weights, 1, 0), bias));
}

/* The tensor of four axes whose first two were merged to make `x`; or NULL. */
static besra_value *before_merging(const besra_value *x) {
    if (x->shape.rank != 3 || !besra_made_by(x, &besra_op_reshape)) return NULL;
    besra_value *whole = x->producer->inputs[0];
    bool keeps_matrices = whole->shape.rank == 4 && whole->shape.dims[2] == x->shape.dims[1] &&
                          whole->shape.dims[3] == x->shape.dims[2];
    return keeps_matrices ? whole : NULL;
}

static besra_value *product(besra_builder *b, besra_value *factors[2], const bool transposes[2]) {
    besra_value *wholes[] = {before_merging(factors[0]), before_merging(factors[1])};
    bool were_merged = wholes[0] && wholes[1] &&
                       wholes[0]->shape.dims[0] == wholes[1]->shape.dims[0] &&
                       wholes[0]->shape.dims[1] == wholes[1]->shape.dims[1];
    for (int i = 0; i < 2; i++) {
        if (were_merged) factors[i] = wholes[i];
        int last = factors[i]->shape.rank - 1;
        BESRA_EXPECT(b, last >= 1, "has a factor of %s; expected matrices",
                     besra_shape_format(&factors[i]->shape).text);
        if (transposes[i]) factors[i] = besra_build_move_axis(b, factors[i], last, last - 1);
    }
    besra_value *result = besra_build_matmul(b, factors[0], factors[1], NULL);
    if (!were_merged) return result;
    const int64_t *dims = result->shape.dims;
    return besra_build_reshape(b, result, (besra_shape){3, {dims[0] * dims[1], dims[2], dims[3]}});
}

static void batch_matmul(tf_translator *t) {
    besra_value *factors[] = {tf_real_input(t, 0), tf_real_input(t, 1)};
    bool transposes[2];
    transposes[0] = besra_attr_int(&t->attrs, "adj_x", 0);
    transposes[1] = besra_attr_int(&t->attrs, "adj_y", 0);
    tf_give(t, product(t->b, factors, transposes));
}

/* The stack of `count` matrices in which this one has that place; or NULL. */
static besra_value *stack_behind(const besra_value *matrix, int place, int count) {
    if (matrix->shape.rank != 2 || !besra_made_by(matrix, &besra_op_reshape)) return NULL;
    const besra_value *part = matrix->producer->inputs[0];
    if (!besra_made_by(part, &besra_op_slice)) return NULL;
    const besra_slice_attrs *slice = part->producer->attrs;
    besra_value *stack = part->producer->inputs[0];
    besra_shape expected = {3, {count, matrix->shape.dims[0], matrix->shape.dims[1]}};
    bool is_its =
        slice->axis == 0 && slice->start == place && besra_shape_equal(&stack->shape, &expected);
    return is_its ? stack : NULL;
}

/* Whether the parts are the products of two stacks, matrix by matrix. */
static bool find_stacks(besra_value *const *parts, int count, besra_value *stacks[2]) {
    for (int place = 0; place < count; place++) {
        if (!besra_made_by(parts[place], &besra_op_matmul)) return false;
        for (int i = 0; i < 2; i++) {
            besra_value *stack = stack_behind(parts[place]->producer->inputs[i], place, count);
            if (!stack || (place && stack != stacks[i])) return false;
            stacks[i] = stack;
        }
    }
    return count > 0;
}

static void pack(tf_translator *t) {
    int count = t->node->input_count;
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, count);
    for (int i = 0; i < count; i++) parts[i] = tf_input(t, i);
    besra_value *stacks[2];
    if (besra_attr_int(&t->attrs, "axis", 0) == 0 && find_stacks(parts, count, stacks))
        tf_give(t, product(t->b, stacks, (const bool[2]){0}));
    else
        tf_pack(t);
}

const tf_operator lite_product_operators[] = {
    {"FULLY_CONNECTED", fully_connected},
    {"BATCH_MATMUL", batch_matmul},
    {"PACK", pack},
    {0},
};
