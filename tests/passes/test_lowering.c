/* The passes that choose a graph's outputs and batch, and those that lower it for a target. */
#include "graph/conv_shape.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/graph_case.h"

static const besra_target plain = {.type = BESRA_F32};
static const besra_target like_a_gpu = {
    .type = BESRA_F16, .stem_writes_int8 = true, .flops_per_ms = 8e11, .bytes_per_ms = 3e9};

static besra_graph graph;
static besra_plan plan;

static int free_graph(void **state) {
    (void)state;
    besra_graph_free(&graph);
    return 0;
}

/* Lowers the recipe's graph, and checks its ops and its results. */
static void lower(graph_recipe *recipe, int variant, const besra_target *target, const char *ops,
                  double tolerance) {
    besra_graph before;
    besra_graph_free(&graph);
    graph_build(&graph, recipe, variant);
    graph_build(&before, recipe, variant);
    BESRA_EACH_NODE (node, &before)
        if (node->op == &besra_op_conv) ((besra_conv_attrs *)node->attrs)->input_scale = 0;
    CHECK(besra_passes_lower_for(&graph, target, &last_error));
    CHECK(besra_plan_for(&graph, target, &plan, &last_error));
    assert_string_equal(graph_describe(&graph), ops);
    graph_check_outputs(&before, graph_run_dense(&before), &graph,
                        graph_run_plan(&graph, &plan, NULL), tolerance);
    besra_graph_free(&before);
}

static void two_parts(besra_builder *b, int first_filters) {
    besra_value *x = graph_input(b, SHAPE(2, 8, 3, 4));
    besra_value *first = graph_conv(b, x, first_filters, 3, 1);
    besra_value *both = GRAPH_CONCAT(b, BESRA_AXIS_C, first, graph_max_pool(b, x, 3));
    graph_output(b, graph_conv(b, besra_build_slice(b, both, BESRA_AXIS_C, 4, 8), 4, 1, 1));
}

static void layout_copies_only_what_is_off_the_alignment(void **state) {
    (void)state;
    lower(two_parts, 8, &plain, "conv 3x3/1 from 8, pool max 3x3/1, conv 1x1/1 from 8", 1e-6);
    lower(two_parts, 5, &plain, "conv 3x3/1 from 8, pool max 3x3/1, copy, conv 1x1/1 from 8", 1e-6);
}

/* YOLOv5's C3 block. */
static void cross_stage(besra_builder *b, int keeps_guest) {
    besra_value *x = graph_input(b, SHAPE(1, 8, 4, 4));
    besra_value *guest = graph_conv(b, x, 8, 1, 1), *skip = graph_conv(b, x, 8, 1, 1);
    besra_value *part = graph_conv(b, graph_max_pool(b, guest, 3), 8, 3, 1);
    graph_output(b, GRAPH_CONCAT(b, BESRA_AXIS_C, part, skip));
    if (keeps_guest) graph_output(b, guest);
}

static void a_map_borrows_a_later_part_and_merges_with_its_sibling(void **state) {
    (void)state;
    lower(cross_stage, false, &plain, "conv 1x1/1 from 8, pool max 3x3/1, conv 3x3/1 from 8", 1e-6);
    assert_ptr_equal(graph.first->halves[0]->base, graph.outputs[0].value);
    lower(cross_stage, true, &plain,
          "conv 1x1/1 from 8, conv 1x1/1 from 8, pool max 3x3/1, conv 3x3/1 from 8", 1e-6);
}

static void between_convs(besra_builder *b, int activation) {
    besra_value *x = graph_conv(b, graph_input(b, SHAPE(1, 8, 3, 3)), 8, 1, 1);
    x = besra_build_activate(b, x, (besra_activation){.kind = activation});
    x = graph_conv(b, graph_max_pool(b, x, 3), 8, 1, 1);
    graph_output(b, besra_build_activate(b, x, (besra_activation){.kind = BESRA_ACT_SIGMOID}));
}

static void precision_narrows_only_what_stays_in_range(void **state) {
    (void)state;
    lower(between_convs, BESRA_ACT_SWISH, &like_a_gpu,
          "conv 1x1/1 from 8, activation swish, pool max 3x3/1, conv 1x1/1 from 8, activation "
          "sigmoid",
          2e-3);
    BESRA_EACH_NODE (node, &graph)
        assert_int_equal(node->output->type, node == graph.last ? BESRA_F32 : BESRA_F16);
    lower(between_convs, BESRA_ACT_EXP, &like_a_gpu,
          "conv 1x1/1 from 8, activation exp, copy, pool max 3x3/1, conv 1x1/1 from 8, activation "
          "sigmoid",
          5e-3);
    assert_int_equal(graph.first->next->output->type, BESRA_F32);
}

static besra_value *int8_conv(besra_builder *b, besra_value *x, int64_t filters, int side) {
    besra_value *y = graph_conv(b, x, filters, side, 1);
    ((besra_conv_attrs *)y->producer->attrs)->input_scale = 0.04f;
    return y;
}

static void int8_layers(besra_builder *b, int shows_middle) {
    besra_value *x = graph_conv(b, graph_input(b, SHAPE(2, 3, 4, 4)), 16, 3, 1);
    x = graph_max_pool(b, int8_conv(b, x, 16, 3), 3);
    graph_output(b, int8_conv(b, x, 8, 1));
    if (shows_middle) graph_output(b, x);
}

static void maps_stay_in_int8_where_only_int8_reads_them(void **state) {
    (void)state;
    lower(int8_layers, false, &like_a_gpu,
          "conv 3x3/1 from 3, conv int8 3x3/1 from 16, pool max 3x3/1, conv int8 1x1/1 from 16",
          0.03);
    assert_int_equal(plan.flag_count, 2);
    lower(int8_layers, false, &plain,
          "conv 3x3/1 from 3, quantise, conv int8 3x3/1 from 16, pool max 3x3/1, conv int8 1x1/1 "
          "from 16",
          0.03);
    lower(int8_layers, true, &plain,
          "conv 3x3/1 from 3, quantise, conv int8 3x3/1 from 16, pool max 3x3/1, quantise, conv "
          "int8 1x1/1 from 16",
          0.03);
}

static void int8_refuses_weights_that_could_overflow(void **state) {
    (void)state;
    const float weights[] = {INFINITY, NAN, 1e38f};
    for (size_t i = 0; i < BESRA_COUNT(weights); i++) {
        besra_graph_free(&graph);
        graph_build(&graph, int8_layers, false);
        *(float *)graph.first->next->inputs[BESRA_CONV_WEIGHTS]->constant = weights[i];
        assert_int_equal(besra_passes_lower_for(&graph, &plain, &last_error), BESRA_ERR_NUMERIC);
    }
}

static const char *line_of_layers;

/* A dot is a layer in FP16, and a digit the side of an INT8 window. */
static void line(besra_builder *b, int batch) {
    besra_value *x = graph_input(b, SHAPE(batch, 256, 40, 40));
    for (const char *at = line_of_layers; *at; at++)
        x = *at == '.' ? graph_conv(b, x, 256, 1, 1) : int8_conv(b, x, 256, *at - '0');
    graph_output(b, x);
}

static void expect_kept(const besra_target *target, int batch, const char *layers,
                        const char *expected) {
    line_of_layers = layers;
    besra_graph_free(&graph);
    graph_build(&graph, line, batch);
    besra_pass_keep_fast_int8(&graph, target);
    BESRA_EACH_NODE (node, &graph) assert_int_equal(besra_is_int8_conv(node), *expected++ != '.');
}

static void int8_stays_where_it_pays_for_quantising(void **state) {
    (void)state;
    expect_kept(&like_a_gpu, 1, ".1.3.3333.", ".....3333.");
    expect_kept(&like_a_gpu, 32, ".1.3.11.", "...3.11.");
    expect_kept(&plain, 1, ".1.", ".1.");
}

static void named_layers(besra_builder *b, int joins_images) {
    besra_value *x = graph_input(b, SHAPE(1, 8, 3, 3));
    b->name = "layer1";
    graph_output(b, graph_max_pool(b, x, 3));
    b->name = "layer2";
    besra_value *y = graph_conv(b, x, 8, 1, 1);
    b->name = "last";
    graph_output(b, GRAPH_CONCAT(b, joins_images ? BESRA_AXIS_N : BESRA_AXIS_C, x, y));
}

static void what_detecting_needs_comes_first(void **state) {
    (void)state;
    graph_build(&graph, named_layers, false);
    graph.plane_count = 1;
    besra_pass_detection_first(&graph);
    assert_string_equal(graph_describe(&graph), "conv 1x1/1 from 8, concat, pool max 3x3/1");
    BESRA_EACH_NODE (node, &graph) assert_int_equal(node->only_for_tensors, node == graph.last);
}

static void outputs_are_chosen_by_name_or_number(void **state) {
    (void)state;
    graph_build(&graph, named_layers, false);
    CHECK(besra_pass_choose_outputs(&graph, (const char *[]){"2", "layer1"}, 2, &last_error));
    assert_ptr_equal(graph.outputs[0].value, graph.first->next->output);
    assert_ptr_equal(graph.outputs[1].value, graph.first->output);
    assert_int_equal(besra_pass_choose_outputs(&graph, (const char *[]){"3"}, 1, &last_error),
                     BESRA_ERR_ARGUMENT);
    assert_non_null(strstr(last_error.message, "no tensor named `3`"));
}

static void only_a_graph_that_keeps_images_apart_is_rebatched(void **state) {
    (void)state;
    graph_build(&graph, named_layers, true);
    assert_ptr_equal(besra_pass_find_fixed_batch(&graph), graph.last->output);
    besra_graph_free(&graph);
    graph_build(&graph, named_layers, false);
    assert_null(besra_pass_find_fixed_batch(&graph));
    CHECK(besra_pass_rebatch(&graph, 5, &last_error));
    assert_string_equal(besra_shape_format(&graph.last->output->shape).text, "5x16x3x3");
    assert_int_equal(besra_pass_rebatch(&graph, INT32_MAX, &last_error), BESRA_ERR_UNSUPPORTED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(layout_copies_only_what_is_off_the_alignment, free_graph),
        cmocka_unit_test_teardown(a_map_borrows_a_later_part_and_merges_with_its_sibling,
                                  free_graph),
        cmocka_unit_test_teardown(precision_narrows_only_what_stays_in_range, free_graph),
        cmocka_unit_test_teardown(maps_stay_in_int8_where_only_int8_reads_them, free_graph),
        cmocka_unit_test_teardown(int8_refuses_weights_that_could_overflow, free_graph),
        cmocka_unit_test_teardown(int8_stays_where_it_pays_for_quantising, free_graph),
        cmocka_unit_test_teardown(what_detecting_needs_comes_first, free_graph),
        cmocka_unit_test_teardown(outputs_are_chosen_by_name_or_number, free_graph),
        cmocka_unit_test_teardown(only_a_graph_that_keeps_images_apart_is_rebatched, free_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
