/* The passes that spare a GPU its copies and small steps: on what exporters write they leave these
 * ops, and on random graphs they change no result. */
#include "graph/expression.h"
#include "graph/norm.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/graph_case.h"

static const besra_target like_a_gpu = {.type = BESRA_F32,
                                        .joins_convs = true,
                                        .fuses_gelu = true,
                                        .masks_attention = true,
                                        .runs_expressions = true,
                                        .has_lanes = true};

/* Checks the results, and the ops unless they are NULL. Returns the nodes that expressions stand
 * for.
 */
static int lower(graph_recipe *recipe, int variant, const char *ops) {
    besra_graph before, after;
    besra_plan plan;
    graph_build(&before, recipe, variant);
    graph_build(&after, recipe, variant);
    CHECK(besra_passes_fuse(&after, &last_error));
    CHECK(besra_passes_lower_for(&after, &like_a_gpu, &last_error));
    CHECK(besra_plan_for(&after, &like_a_gpu, &plan, &last_error));
    if (ops) assert_string_equal(graph_describe(&after), ops);
    graph_check_outputs(&before, graph_run_dense(&before), &after,
                        graph_run_plan(&after, &plan, NULL), 1e-3);
    int joined = 0;
    BESRA_EACH_NODE (node, &after)
        if (node->op == &besra_op_expression)
            joined += ((besra_expression *)node->attrs)->node_count;
    besra_graph_free(&before);
    besra_graph_free(&after);
    return joined;
}

static besra_value *moved(besra_builder *b, besra_value *x, int from, int to) {
    return besra_build_move_axis(b, x, from, to);
}

static besra_value *activate(besra_builder *b, besra_value *x, int32_t kind) {
    return besra_build_activate(b, x, (besra_activation){.kind = kind});
}

static besra_value *add(besra_builder *b, besra_value *x, besra_value *y) {
    return besra_build_binary(b, BESRA_BINARY_ADD, x, y);
}

static besra_value *linear(besra_builder *b, besra_value *x, int64_t filters) {
    besra_value *weights = graph_constant(b, SHAPE(filters, x->shape.dims[x->shape.rank - 1]));
    return besra_build_linear(b, x, weights, NULL);
}

static besra_value *softmax(besra_builder *b, besra_value *x) {
    return BESRA_BUILD(b, softmax, &(besra_along_attrs){.axis = x->shape.rank - 1}, x);
}

static besra_value *normalised(besra_builder *b, besra_value *x) {
    besra_shape row = SHAPE(x->shape.dims[x->shape.rank - 1]);
    besra_value *scale = graph_constant(b, row);
    return BESRA_BUILD(b, layer_norm, &(besra_norm_attrs){.epsilon = 0.1f}, x, scale,
                       graph_constant(b, row));
}

/* PyTorch's MultiheadAttention: 2 images, 5 tokens, 2 heads of 4. */
static void tokens_first(besra_builder *b, int variant) {
    (void)variant;
    besra_value *x = moved(b, graph_input(b, SHAPE(2, 5, 8)), 0, 1), *parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = moved(b, besra_build_reshape(b, linear(b, x, 8), SHAPE(5, 4, 4)), 0, 1);
    besra_value *scores = BESRA_BUILD(b, matmul, NULL, parts[0], moved(b, parts[1], 1, 2));
    besra_value *y = BESRA_BUILD(b, matmul, NULL, softmax(b, scores), parts[2]);
    y = linear(b, besra_build_reshape(b, moved(b, y, 0, 1), SHAPE(10, 8)), 8);
    graph_output(b, moved(b, add(b, besra_build_reshape(b, y, SHAPE(5, 2, 8)), x), 0, 1));
}

/* YOLO12's area attention, with 2 heads of 4. */
static void joint_projection(besra_builder *b, int variant) {
    (void)variant;
    besra_value *x = graph_conv(b, graph_input(b, SHAPE(2, 8, 3, 2)), 24, 1, 1), *parts[3];
    x = besra_build_reshape(b, x, SHAPE(2, 2, 12, 6));
    for (int i = 0; i < 3; i++) parts[i] = besra_build_slice(b, x, 2, 4 * (int64_t)i, 4);
    besra_value *queries =
        moved(b, besra_build_with(b, BESRA_BINARY_MULTIPLY, parts[0], 0.5f), 2, 3);
    besra_value *weights = softmax(b, BESRA_BUILD(b, matmul, NULL, queries, parts[1]));
    besra_value *y = BESRA_BUILD(b, matmul, NULL, parts[2], moved(b, weights, 2, 3));
    besra_value *values = besra_build_reshape(b, parts[2], SHAPE(2, 8, 3, 2));
    graph_output(b,
                 add(b, graph_conv(b, values, 8, 3, 1), besra_build_reshape(b, y, values->shape)));
}

static void attention_needs_no_copies(void **state) {
    (void)state;
    lower(tokens_first, 0, "conv 1x1/1 from 8, attention over 5, conv 1x1/1 from 8 +residual");
    lower(joint_projection, 0, "conv 1x1/1 from 8, attention over 6, conv 3x3/1 from 8 +residual");
}

enum { ADDED, CHOSEN, CHOSEN_BUT_SMALL };

static void masked(besra_builder *b, int how) {
    besra_value *x = linear(b, graph_input(b, SHAPE(2, 5, 24)), 24);
    x = moved(b, besra_build_reshape(b, x, SHAPE(2, 5, 3, 8)), 1, 2);
    besra_value *scores = BESRA_BUILD(b, matmul, NULL, x, moved(b, x, 2, 3));
    scores = besra_build_with(b, BESRA_BINARY_DIVIDE, scores, 50);
    besra_value *mask = graph_constant(b, SHAPE(2, 1, 1, 5));
    besra_value *other = besra_build_scalar(b, BESRA_F32, how == CHOSEN ? -3e38f : -1);
    scores = how == ADDED
                 ? add(b, scores, mask)
                 : BESRA_BUILD(b, select, NULL, besra_build_with(b, BESRA_BINARY_LESS, mask, 0),
                               besra_build_rank(b, other, 4), scores);
    graph_output(b, BESRA_BUILD(b, matmul, NULL, softmax(b, scores), x));
}

static void attention_takes_its_mask(void **state) {
    (void)state;
    lower(masked, ADDED, "conv 1x1/1 from 24, attention over 5 masked");
    lower(masked, CHOSEN, "conv 1x1/1 from 24, attention over 5 masked");
    lower(masked, CHOSEN_BUT_SMALL, "conv 1x1/1 from 24, matmul, expression of 2, softmax, matmul");
}

static void patches(besra_builder *b, int stride) {
    besra_window_axis axis = {.size = 8, .stride = stride, .dilation = 1};
    besra_conv_attrs attrs = {.window = {.y = axis, .x = axis}, .groups = 1};
    besra_value *image = graph_input(b, SHAPE(2, 3, 17, 24));
    besra_value *x = BESRA_BUILD(b, conv, &attrs, image, graph_constant(b, SHAPE(8, 3, 8, 8)));
    graph_output(b, activate(b, x, BESRA_ACT_GELU));
}

static void patches_become_pixels(void **state) {
    (void)state;
    lower(patches, 8, "copy, conv 1x1/1 from 192 gelu");
    lower(patches, 4, "conv 8x8/4 from 3 gelu");
}

/* Corners from centres and sizes, a column at a time. Another node lies between its parts. */
static void corners(besra_builder *b, int variant) {
    (void)variant;
    besra_value *boxes = graph_input(b, SHAPE(2, 5, 4)), *sides[4];
    for (int i = 0; i < 4; i++) {
        besra_value *size = besra_build_slice(b, boxes, 2, 2 + i % 2, 1);
        sides[i] = add(b, besra_build_slice(b, boxes, 2, i % 2, 1),
                       besra_build_with(b, BESRA_BINARY_MULTIPLY, size, i < 2 ? -0.5f : 0.5f));
        if (i == 0) graph_output(b, besra_build_reduce(b, sides[0], BESRA_BINARY_MAXIMUM, 1));
    }
    graph_output(b, besra_build_concat(b, sides, 4, 2));
}

static void small_steps_become_one(void **state) {
    (void)state;
    lower(corners, 0, "expression of 12, reduce");
}

enum { ALONE, INTO_CONCAT, READ_TWICE };

static void activated_norm(besra_builder *b, int variant) {
    besra_value *x = graph_conv(b, graph_input(b, SHAPE(2, 8, 3, 2)), 8, 1, 1);
    besra_value *normal = moved(b, normalised(b, moved(b, graph_conv(b, x, 8, 3, 1), 1, 3)), 3, 1);
    besra_value *y = activate(b, normal, BESRA_ACT_SWISH);
    if (variant == INTO_CONCAT) y = GRAPH_CONCAT(b, 1, x, y);
    graph_output(b, graph_conv(b, y, 8, 1, 1));
    if (variant == READ_TWICE) graph_output(b, normal);
}

static void a_norm_takes_its_activation(void **state) {
    (void)state;
    lower(activated_norm, ALONE,
          "conv 1x1/1 from 8, conv 3x3/1 from 8, layer_norm swish, conv 1x1/1 from 8");
    lower(activated_norm, INTO_CONCAT,
          "conv 1x1/1 from 8, conv 3x3/1 from 8, layer_norm swish, conv 1x1/1 from 16");
    lower(activated_norm, READ_TWICE,
          "conv 1x1/1 from 8, conv 3x3/1 from 8, layer_norm, activation swish, conv 1x1/1 from 8");
}

enum { BY_BOXES, BY_POINTS, BY_DIVIDING, WEIGHTS_READ_TWICE };

static besra_value *multiply(besra_builder *b, besra_value *x, besra_value *y) {
    return besra_build_binary(b, BESRA_BINARY_MULTIPLY, x, y);
}

/* As DETR's relatives spell it: 2 images, 5 queries, 3 heads of 4, and levels of 4 and 2 points. */
static void deformable(besra_builder *b, int variant) {
    besra_value *logits =
        besra_build_reshape(b, graph_input(b, SHAPE(2, 5, 18)), SHAPE(2, 5, 3, 6));
    besra_value *places = graph_input(b, SHAPE(2, 5, 3, 6, 2));
    besra_value *boxes = graph_input(b, SHAPE(2, 5, 1, 1, 4)), *levels[2];
    besra_value *weights = softmax(b, logits), *sizes = besra_build_slice(b, boxes, 4, 2, 2);
    places = multiply(b, places, graph_constant(b, SHAPE(1, 1, 1, 6, 1)));
    if (variant == BY_DIVIDING)
        places = besra_build_binary(
            b, BESRA_BINARY_DIVIDE, places,
            besra_build_with(b, BESRA_BINARY_ADD, graph_constant(b, SHAPE(1, 1, 1, 6, 2)), 9));
    else if (variant != BY_POINTS)
        places = besra_build_with(b, BESRA_BINARY_DIVIDE, multiply(b, places, sizes), 2);
    places = add(b, besra_build_slice(b, boxes, 4, 0, 2), places);
    places = besra_build_with(b, BESRA_BINARY_MULTIPLY, places, 0.75f);
    places = besra_build_with(b, BESRA_BINARY_SUBTRACT, places, 0.25f);
    places = besra_build_reshape(b, moved(b, places, 2, 1), SHAPE(6, 5, 6, 2));
    for (int i = 0; i < 2; i++) {
        besra_value *map =
            besra_build_reshape(b, graph_input(b, SHAPE(2, 12, 4 - i, 3)), SHAPE(6, 4, 4 - i, 3));
        levels[i] = BESRA_BUILD(b, sample, &(int32_t){0}, map,
                                besra_build_slice(b, places, 2, i ? 4 : 0, i ? 2 : 4));
    }
    besra_value *shares = besra_build_reshape(b, moved(b, weights, 2, 1), SHAPE(6, 1, 5, 6));
    besra_value *points = multiply(b, besra_build_concat(b, levels, 2, 3), shares);
    graph_output(b, besra_build_reduce(b, points, BESRA_BINARY_ADD, 3));
    if (variant == WEIGHTS_READ_TWICE) graph_output(b, weights);
}

static void deformable_attention_takes_its_arithmetic(void **state) {
    (void)state;
    lower(deformable, BY_BOXES, "deformable_attention +softmax +places, copy");
    lower(deformable, BY_POINTS, "deformable_attention +softmax +places, copy");
    lower(deformable, BY_DIVIDING, "expression of 5, deformable_attention +softmax, copy");
    lower(deformable, WEIGHTS_READ_TWICE, "softmax, deformable_attention +places, copy");
}

typedef struct {
    besra_builder *b;
    uint32_t seed;
    besra_value *values[64];
    int count;
} random_graph;

static int64_t below(random_graph *g, int64_t end) {
    g->seed = g->seed * 1664525 + 1013904223;
    return (g->seed >> 12) % end;
}

static besra_value *shaped_like(random_graph *g, besra_value *x) {
    for (int tries = 0; tries < 8; tries++) {
        besra_value *other = g->values[below(g, g->count)];
        if (besra_shape_equal(&other->shape, &x->shape)) return other;
    }
    return x;
}

/* Merges two neighbouring axes, or splits one. */
static besra_value *random_reshape(random_graph *g, besra_value *x) {
    int axis = (int)below(g, x->shape.rank);
    int64_t part = 2 + below(g, 3);
    bool splits = x->shape.rank < 5 && x->shape.dims[axis] % part == 0 && below(g, 2);
    besra_shape shape = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        int64_t length = x->shape.dims[i];
        if (i == axis && splits) {
            shape.dims[shape.rank++] = part;
            length /= part;
        } else if (i == axis && i > 0 && x->shape.rank > 2) {
            length *= shape.dims[--shape.rank];
        }
        shape.dims[shape.rank++] = length;
    }
    return besra_build_reshape(g->b, x, shape);
}

static besra_value *random_step(random_graph *g, besra_value *x) {
    besra_builder *b = g->b;
    int axis = (int)below(g, x->shape.rank), last = x->shape.rank - 1;
    int64_t length = x->shape.dims[axis], half = (length + 1) / 2;
    besra_shape along = besra_build_rank(b, graph_constant(b, SHAPE(1)), last + 1)->shape;
    along.dims[axis] = length;
    switch (below(g, 14)) {
    case 0:
    case 1:
    case 2: return moved(b, x, axis, (int)below(g, x->shape.rank));
    case 3:
    case 4:
    case 5: return random_reshape(g, x);
    case 6: return besra_build_slice(b, x, axis, below(g, 2) * (length - half), half);
    case 7:
        if (besra_shape_count(&x->shape) > 500) return x;
        return GRAPH_CONCAT(b, axis, shaped_like(g, x), x);
    case 8:
        return activate(b, linear(b, x, x->shape.dims[last] <= 16 ? x->shape.dims[last] : 4),
                        BESRA_ACT_SIN);
    case 9:
        return x->shape.dims[last] <= 16
                   ? add(b, linear(b, x, x->shape.dims[last]), shaped_like(g, x))
                   : x;
    case 10: return add(b, x, shaped_like(g, x));
    case 11: return besra_build_binary(b, BESRA_BINARY_MULTIPLY, x, graph_constant(b, along));
    case 12: return normalised(b, x);
    default: return activate(b, x, BESRA_ACT_COS);
    }
}

static void random_recipe(besra_builder *b, int seed) {
    random_graph g = {.b = b, .seed = (uint32_t)seed * 2654435761u};
    g.values[g.count++] = graph_input(b, seed % 2 ? SHAPE(2, 6, 8) : SHAPE(2, 8, 3, 4));
    while (g.count < 20) {
        int back = below(&g, 5) == 0 ? (int)below(&g, g.count) : 0;
        besra_value *made = random_step(&g, g.values[g.count - 1 - back]);
        g.values[g.count++] = made;
    }
    graph_output(b, g.values[g.count - 1]);
    graph_output(b, g.values[below(&g, g.count)]);
}

static void random_graphs_keep_their_results(void **state) {
    (void)state;
    enum { GRAPHS = 3000 };
    int joined = 0;
    for (int seed = 0; seed < GRAPHS; seed++) joined += lower(random_recipe, seed, NULL);
    assert_true(joined > GRAPHS / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_needs_no_copies),
        cmocka_unit_test(attention_takes_its_mask),
        cmocka_unit_test(patches_become_pixels),
        cmocka_unit_test(small_steps_become_one),
        cmocka_unit_test(a_norm_takes_its_activation),
        cmocka_unit_test(deformable_attention_takes_its_arithmetic),
        cmocka_unit_test(random_graphs_keep_their_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
