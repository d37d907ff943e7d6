/* Each pass that rewrites a graph: on its pattern it gives these ops and the same results, and a
 * near miss it leaves right. */
#include "passes/passes.h"
#include "support/check.h"
#include "support/graph_case.h"

enum { MATCH, NEAR_MISS, OTHER_MATCH };

static besra_value *image(besra_builder *b) { return graph_input(b, SHAPE(2, 16, 6, 4)); }

static besra_value *activate(besra_builder *b, besra_value *x, int32_t kind) {
    return besra_build_activate(b, x, (besra_activation){.kind = kind});
}

static besra_value *add(besra_builder *b, besra_value *x, besra_value *y) {
    return besra_build_binary(b, BESRA_BINARY_ADD, x, y);
}

static besra_value *multiply(besra_builder *b, besra_value *x, besra_value *y) {
    return besra_build_binary(b, BESRA_BINARY_MULTIPLY, x, y);
}

static void split_and_join(besra_builder *b, int variant) {
    besra_value *x = image(b);
    graph_max_pool(b, x, 5); /* Nothing reads it. */
    besra_value *low = besra_build_slice(b, x, BESRA_AXIS_C, 0, 8);
    besra_value *high = besra_build_slice(b, x, BESRA_AXIS_C, 8, 8);
    if (variant == MATCH)
        graph_output(b, GRAPH_CONCAT(b, BESRA_AXIS_C, low, high, x));
    else
        graph_output(b, GRAPH_CONCAT(b, BESRA_AXIS_C, high, low));
}

static void spelled_swish(besra_builder *b, int variant) {
    besra_value *x = image(b);
    graph_output(b,
                 multiply(b, x, activate(b, variant == MATCH ? x : image(b), BESRA_ACT_SIGMOID)));
}

static void focus(besra_builder *b, int variant) {
    besra_value *x = image(b), *parts[4];
    for (int i = 0; i < 4; i++) {
        besra_slice_attrs rows = {.axis = BESRA_AXIS_H, .start = i % 2, .length = 3, .step = 2};
        besra_slice_attrs columns = {
            .axis = BESRA_AXIS_W, .start = i / 2, .length = 2, .step = variant == MATCH ? 2 : 1};
        parts[i] = BESRA_BUILD(b, slice, &columns, BESRA_BUILD(b, slice, &rows, x));
    }
    graph_output(b, graph_conv(b, besra_build_concat(b, parts, 4, BESRA_AXIS_C), 8, 3, 1));
}

static void affine(besra_builder *b, int variant) {
    besra_value *x = graph_conv(b, image(b), 8, 1, 1);
    if (variant == OTHER_MATCH) {
        graph_output(
            b, besra_build_with(b, BESRA_BINARY_MULTIPLY, activate(b, x, BESRA_ACT_LEAKY), -2));
        return;
    }
    besra_shape terms = variant == MATCH ? SHAPE(1, 8, 1, 1) : SHAPE(1, 1, 1, 4);
    x = multiply(b, x, graph_constant(b, terms));
    graph_output(b, add(b, x, graph_constant(b, terms)));
}

static void batch_norm(besra_builder *b, int variant) {
    besra_value *x = graph_conv(b, image(b), 8, 3, 1), *terms[4];
    if (variant == NEAR_MISS) graph_output(b, x);
    for (int i = 0; i < 4; i++) terms[i] = graph_constant(b, SHAPE(8));
    besra_batch_norm_attrs attrs = {.epsilon = 1.5};
    graph_output(b, BESRA_BUILD(b, batch_norm, &attrs, x, terms[0], terms[1], terms[2], terms[3]));
}

static void repeats(besra_builder *b, int variant) {
    besra_value *x = image(b), *first = graph_max_pool(b, x, 3);
    graph_output(b, add(b, first, graph_max_pool(b, x, variant == MATCH ? 3 : 5)));
}

static void attention(besra_builder *b, int variant) {
    besra_value *queries = graph_input(b, SHAPE(2, 3, 5, 8));
    besra_value *keys = graph_input(b, SHAPE(2, 3, 7, 8));
    besra_value *scores =
        BESRA_BUILD(b, matmul, NULL, queries, besra_build_move_axis(b, keys, 3, 2));
    scores = besra_build_with(b, BESRA_BINARY_DIVIDE, scores, 3);
    besra_along_attrs along = {.axis = variant == MATCH ? 3 : 2};
    besra_value *weights = BESRA_BUILD(b, softmax, &along, scores);
    graph_output(b, BESRA_BUILD(b, matmul, NULL, weights, graph_input(b, SHAPE(2, 3, 7, 4))));
}

static void deformable_attention(besra_builder *b, int variant) {
    int32_t flags = variant == MATCH ? 0 : BESRA_SAMPLE_BORDER;
    besra_value *weights = graph_input(b, SHAPE(2, 1, 5, 3)), *map = image(b);
    besra_value *points = BESRA_BUILD(b, sample, &flags, map, graph_input(b, SHAPE(2, 5, 3, 2)));
    graph_output(b, besra_build_reduce(b, multiply(b, points, weights), BESRA_BINARY_ADD, 3));
}

static void layer_norm(besra_builder *b, int variant) {
    besra_value *x = graph_input(b, SHAPE(2, 5, 8));
    x = besra_build_binary(b, BESRA_BINARY_SUBTRACT, x,
                           besra_build_reduce(b, x, BESRA_REDUCE_MEAN, 2));
    besra_value *variance =
        besra_build_reduce(b, multiply(b, x, x), BESRA_REDUCE_MEAN, variant == MATCH ? 2 : 1);
    besra_value *deviation =
        activate(b, besra_build_with(b, BESRA_BINARY_ADD, variance, 1e-3f), BESRA_ACT_SQRT);
    x = multiply(b, besra_build_binary(b, BESRA_BINARY_DIVIDE, x, deviation),
                 graph_constant(b, SHAPE(8)));
    graph_output(b, add(b, x, graph_constant(b, SHAPE(8))));
}

static void linear(besra_builder *b, int variant) {
    besra_value *x = graph_input(b, SHAPE(2, 5, 8));
    x = besra_build_linear(b, x, graph_constant(b, SHAPE(6, 8)), NULL);
    graph_output(b, activate(b, x, variant == MATCH ? BESRA_ACT_LEAKY : BESRA_ACT_SIGMOID));
}

static void branches(besra_builder *b, int variant) {
    besra_value *x = image(b), *wide = graph_conv(b, x, 8, 3, 2);
    graph_output(b, add(b, wide, graph_conv(b, variant == MATCH ? x : image(b), 8, 1, 2)));
}

static void residual(besra_builder *b, int variant) {
    besra_value *x = image(b), *y = graph_conv(b, x, 16, 3, 1);
    if (variant == NEAR_MISS) graph_output(b, y);
    graph_output(b, activate(b, add(b, activate(b, y, BESRA_ACT_MISH), x), BESRA_ACT_LEAKY));
}

static void pyramid(besra_builder *b, int variant) {
    besra_value *x = graph_input(b, SHAPE(1, 2, 15, 14));
    graph_output(b, graph_max_pool(b, variant == MATCH ? x : graph_input(b, x->shape), 5));
    graph_output(b, graph_max_pool(b, x, 9));
    graph_output(b, graph_max_pool(b, x, 13));
}

static void siblings(besra_builder *b, int variant) {
    besra_value *x = image(b), *first = graph_conv(b, x, 8, 1, 1);
    besra_value *between = graph_output(b, graph_max_pool(b, first, 3));
    besra_value *second = graph_conv(b, x, 5, 1, 1);
    graph_output(b, variant == MATCH ? second : GRAPH_CONCAT(b, BESRA_AXIS_C, between, second));
}

/* A ResNet's block. */
static void shortcut(besra_builder *b, int variant) {
    int stride = variant == OTHER_MATCH ? 2 : 1;
    besra_value *x = image(b), *skip = graph_conv(b, x, 24, 1, stride);
    if (variant == NEAR_MISS) graph_output(b, skip);
    besra_value *y = graph_conv(b, graph_conv(b, x, 8, 3, stride), 24, 1, 1);
    graph_output(b, activate(b, add(b, y, skip), BESRA_ACT_LEAKY));
}

/* HGNet's stem pads a map before it pools it. */
static void padded_pool(besra_builder *b, int variant) {
    besra_value *x = activate(b, image(b), variant == MATCH ? BESRA_ACT_LEAKY : BESRA_ACT_TANH);
    besra_value *taps[2];
    for (int i = 0; i < 2; i++) {
        int64_t length = x->shape.dims[BESRA_AXIS_H + i];
        besra_tap *next;
        taps[i] = besra_build_blank(b, BESRA_I32, SHAPE(length + 1, 1, 2), &next);
        for (int32_t at = 0; at < length; at++) next[at] = (besra_tap){.position = at, .weight = 1};
    }
    besra_resample_attrs pads = {.only_pads = true, .pads = {0, 1, 0, 1}};
    besra_window_axis two = {.size = 2, .stride = 1, .dilation = 1};
    besra_pool_attrs pool = {.window = {.y = two, .x = two}, .kind = BESRA_POOL_MAX};
    graph_output(b,
                 BESRA_BUILD(b, pool, &pool, BESRA_BUILD(b, resample, &pads, x, taps[0], taps[1])));
}

/* The best row of each image, by positions that are repeated for its columns. */
static void repeated_positions(besra_builder *b, int variant) {
    besra_value *scores = graph_input(b, SHAPE(2, 5, 1));
    besra_value *rows = variant == MATCH ? graph_input(b, SHAPE(2, 5, 4)) : scores;
    besra_value *best = besra_build_reduce(b, scores, BESRA_REDUCE_FIRST_LARGEST, 1);
    best = besra_build_broadcast(b, best, SHAPE(2, 1, 4));
    graph_output(b, BESRA_BUILD(b, gather, &(besra_along_attrs){.axis = 1}, rows, best));
}

static void empty_mask(besra_builder *b, int variant) {
    besra_value *numbers = graph_constant(b, SHAPE(1, 16, 1, 1));
    besra_value *hides = besra_build_with(b, BESRA_BINARY_LESS, numbers, variant == MATCH ? -2 : 0);
    graph_output(
        b, activate(b, BESRA_BUILD(b, select, NULL, hides, numbers, image(b)), BESRA_ACT_ABS));
}

static void prune(besra_builder *b) { besra_pass_prune(b->graph); }
static void merge_repeats(besra_builder *b) { besra_pass_merge_repeats(b->graph); }
static void fuse(besra_builder *b) { besra_pass_fuse(b->graph); }
static void cascade_pools(besra_builder *b) { besra_pass_cascade_pools(b->graph); }

static void fold_batch_norm(besra_builder *b) {
    BESRA_BUILD_CHECK(b, besra_pass_fold_batch_norm(b->graph, b->error));
}

static void join_shortcuts(besra_builder *b) {
    besra_pass_fuse(b->graph);
    besra_pass_join_shortcuts(b);
}

typedef struct {
    const char *name;
    void (*pass)(besra_builder *b);
    graph_recipe *recipe;
    const char
        *ops[3]; /* Afterwards, for each variant. NULL for a near miss that stays as it is. */
} rewrite;

#define REWRITE(of_pass, of_recipe, ...)                                                           \
    {                                                                                              \
        .name = #of_pass " on " #of_recipe, .pass = (of_pass), .recipe = (of_recipe), .ops = {     \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

// clang-format off
static rewrite rewrites[] = {
    REWRITE(prune, split_and_join, "concat", "slice, slice, concat"),
    REWRITE(besra_pass_simplify, spelled_swish, "activation swish"),
    REWRITE(besra_pass_simplify, focus, "conv 6x6/2 from 16"),
    REWRITE(besra_pass_simplify, padded_pool, "activation relu, pool max 2x2/1"),
    REWRITE(besra_pass_fold_affine, affine, "conv 1x1/1 from 16", NULL,
            "conv 1x1/1 from 16, activation clamp"),
    REWRITE(fold_batch_norm, batch_norm, "conv 3x3/1 from 16",
            "conv 3x3/1 from 16, binary multiply, binary add"),
    REWRITE(merge_repeats, repeats, "pool max 3x3/1, binary add"),
    REWRITE(merge_repeats, repeated_positions, "reduce, gather"),
    REWRITE(merge_repeats, empty_mask, "activation abs"),
    REWRITE(besra_pass_find_attention, attention,
            "transpose, transpose, transpose, attention over 7, transpose"),
    REWRITE(besra_pass_find_attention, deformable_attention,
            "transpose, reshape, transpose, reshape, transpose, deformable_attention, "
            "transpose, reshape"),
    REWRITE(besra_pass_find_layer_norms, layer_norm, "layer_norm"),
    REWRITE(besra_pass_hoist, linear,
            "reshape, transpose, conv 1x1/1 from 8, activation relu, transpose, reshape"),
    REWRITE(besra_pass_fold_branches, branches, "conv 3x3/2 from 16"),
    REWRITE(fuse, residual, "conv 3x3/1 from 16 mish +residual relu",
            "conv 3x3/1 from 16, activation mish, binary add relu"),
    REWRITE(cascade_pools, pyramid, "pool max 5x5/1, pool max 5x5/1, pool max 5x5/1",
            "pool max 5x5/1, pool max 9x9/1, pool max 5x5/1"),
    REWRITE(besra_pass_widen_siblings, siblings,
            "conv 1x1/1 from 16, slice, slice, pool max 3x3/1"),
    REWRITE(join_shortcuts, shortcut, "conv 3x3/1 from 16, concat, conv 1x1/1 from 24 relu",
            "conv 1x1/1 from 16, conv 3x3/1 from 16, conv 1x1/1 from 8 +residual relu",
            "conv 3x3/2 from 16, slice, slice, concat, conv 1x1/1 from 24 relu"),
};
// clang-format on

static void run_pass(besra_builder *b, void *test) { ((const rewrite *)test)->pass(b); }

static void check_rewrite(void **state) {
    rewrite *test = *state;
    for (int variant = MATCH; variant <= (test->ops[OTHER_MATCH] ? OTHER_MATCH : NEAR_MISS);
         variant++) {
        besra_graph before, after;
        graph_build(&before, test->recipe, variant);
        graph_build(&after, test->recipe, variant);
        besra_builder b = {.graph = &after,
                           .error = &last_error,
                           .name = "",
                           .bytes_left = INT64_MAX,
                           .work_left = INT64_MAX};
        CHECK(besra_build_run(&b, run_pass, test));
        const char *expected = test->ops[variant];
        assert_string_equal(graph_describe(&after), expected ? expected : graph_describe(&before));
        graph_check_outputs(&before, graph_run_dense(&before), &after, graph_run_dense(&after),
                            1e-5);
        besra_graph_free(&before);
        besra_graph_free(&after);
    }
}

int main(void) {
    struct CMUnitTest tests[BESRA_COUNT(rewrites)];
    for (size_t i = 0; i < BESRA_COUNT(rewrites); i++)
        tests[i] = (struct CMUnitTest){
            .name = rewrites[i].name, .test_func = check_rewrite, .initial_state = &rewrites[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
