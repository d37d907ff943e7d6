/* Passes that only a GPU's engine runs. */
#include "graph/conv_shape.h"
#include "passes/passes.h"
#include "plan/plan.h"
#include "support/check.h"

#define FLOPS 8e11
#define BYTES 3e9

static besra_value *add_conv(besra_graph *graph, besra_value *x, int32_t side, float step) {
    static const float zeros[256 * 256 * 9];
    besra_value *inputs[2] = {x}, *y;
    besra_shape shape = {4, {256, x->shape.dims[BESRA_AXIS_C], side, side}};
    CHECK(besra_graph_add_value(graph, "weights", shape, zeros, &inputs[1], &last_error));
    besra_conv_attrs attrs = {.groups = 1, .input_step = step};
    attrs.window.x.size = side, attrs.window.x.stride = attrs.window.x.dilation = 1;
    attrs.window.y = attrs.window.x;
    CHECK(besra_graph_add_node(graph, (besra_node_spec){&besra_op_conv, "conv", &attrs, inputs, 2},
                               &y, &last_error));
    return y;
}

/* A line of layers, where `.` is in FP16 and a digit is the side of an INT8 window. */
static void expect_kept(int64_t batch, const char *layers, const char *expected) {
    besra_graph graph = {0};
    besra_port output = {"y"};
    CHECK(besra_graph_add_value(&graph, "x", (besra_shape){4, {batch, 256, 40, 40}}, NULL,
                                &output.value, &last_error));
    for (const char *at = layers; *at; at++)
        output.value = add_conv(&graph, output.value, *at == '3' ? 3 : 1, *at == '.' ? 0 : 0.1f);
    graph.outputs = &output, graph.output_count = 1;
    besra_pass_drop_slow_int8(&graph, FLOPS, BYTES);
    char found[16] = "";
    int count = 0;
    BESRA_EACH_NODE (node, &graph) {
        found[count] = (char)(besra_is_int8_conv(node) ? layers[count] : '.');
        count++;
    }
    besra_graph_free(&graph);
    assert_string_equal(found, expected);
}

static void int8_stays_where_it_pays_for_quantising(void **state) {
    (void)state;
    expect_kept(1, ".1.3.3333.", ".....3333.");
    expect_kept(32, ".1.3.11.", "...3.11.");
}

/* A ResNet's block, or a near miss. */
typedef struct {
    int32_t stride, shortcut_side, shortcut_activation;
    bool shortcut_is_output;
    int convs_left;
} block;

static besra_value *seeded(besra_builder *b, besra_shape shape) {
    float *numbers;
    besra_value *value = besra_build_blank(b, BESRA_F32, shape, &numbers);
    for (int64_t i = 0, count = besra_shape_count(&shape); i < count; i++)
        numbers[i] = sinf((float)(i * i % 101 + count));
    return value;
}

static besra_value *seeded_conv(besra_builder *b, besra_value *x, int64_t filters, int32_t side,
                                int32_t stride, int32_t activation, besra_value *residual) {
    besra_window_axis axis = {.size = side,
                              .stride = stride,
                              .dilation = 1,
                              .pad_before = side / 2,
                              .pad_after = side / 2};
    besra_conv_attrs attrs = {
        {axis, axis}, 1, {activation, 0.1f}, {residual ? BESRA_ACT_LEAKY : BESRA_ACT_NONE, 0.2f}};
    besra_shape each = {1, {filters}};
    return BESRA_BUILD(
        b, conv, &attrs, x,
        seeded(b, (besra_shape){4, {filters, x->shape.dims[BESRA_AXIS_C], side, side}}),
        seeded(b, each), residual ? NULL : seeded(b, each), residual);
}

static void build_block(besra_builder *b, void *context) {
    const block *spec = context;
    besra_port *ports = BESRA_BUILD_NEW(b, besra_port, 3);
    besra_value *x = ports[0].value =
        besra_build_value(b, BESRA_F32, (besra_shape){4, {2, 16, 5, 6}}, NULL);
    ports[2].value =
        seeded_conv(b, x, 24, spec->shortcut_side, spec->stride, spec->shortcut_activation, NULL);
    x = seeded_conv(b, x, 8, 3, spec->stride, BESRA_ACT_LEAKY, NULL);
    ports[1].value = seeded_conv(b, x, 24, 1, 1, BESRA_ACT_NONE, ports[2].value);
    b->graph->inputs = ports, b->graph->input_count = 1;
    b->graph->outputs = ports + 1, b->graph->output_count = 1 + spec->shortcut_is_output;
}

static void join_shortcuts(besra_builder *b, void *context) {
    (void)context;
    besra_pass_join_shortcuts(b);
}

/* By the reference ops. */
static besra_view run_block(besra_graph *graph, block *spec, bool joins) {
    besra_builder b = {graph, &last_error, "block", INT64_MAX, INT64_MAX};
    besra_plan plan;
    CHECK(besra_build_run(&b, build_block, spec));
    if (joins) CHECK(besra_build_run(&b, join_shortcuts, NULL));
    CHECK(besra_passes_lower(graph, BESRA_F32, &last_error));
    CHECK(besra_plan_create(graph, false, &plan, &last_error));
    char *arena = BESRA_NEW(&graph->region, char, plan.arena_size);
    REQUIRE(arena, "out of memory");
    float *x = besra_value_view(graph->inputs[0].value, arena).data;
    for (int i = 0; i < besra_value_extent(graph->inputs[0].value); i++) x[i] = cosf((float)i);
    int convs = 0;
    for (int i = 0; i < plan.step_count; i++) {
        besra_node_run_reference(plan.steps[i], arena);
        convs += plan.steps[i]->op == &besra_op_conv;
    }
    assert_int_equal(convs, joins ? spec->convs_left : 3);
    return besra_value_view(graph->outputs[0].value, arena);
}

static void joined_shortcuts_give_the_same_sums(void **state) {
    (void)state;
    block blocks[] = {{1, 1, BESRA_ACT_NONE, false, 2},
                      {2, 1, BESRA_ACT_NONE, false, 2},
                      {1, 3, BESRA_ACT_NONE, false, 3},
                      {1, 1, BESRA_ACT_LEAKY, false, 3},
                      {2, 1, BESRA_ACT_NONE, true, 3}};
    for (size_t i = 0; i < BESRA_COUNT(blocks); i++) {
        besra_graph apart = {0}, joined = {0};
        besra_view expected = run_block(&apart, &blocks[i], false),
                   found = run_block(&joined, &blocks[i], true);
        int64_t at[BESRA_MAX_RANK] = {0};
        do {
            double want = besra_view_get(&expected, at), got = besra_view_get(&found, at);
            REQUIRE(fabs(got - want) < 1e-3, "block %zu: %g; expected %g", i, got, want);
        } while (besra_index_next(&found.shape, at));
        besra_graph_free(&apart), besra_graph_free(&joined);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(int8_stays_where_it_pays_for_quantising),
                                       cmocka_unit_test(joined_shortcuts_give_the_same_sums)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
