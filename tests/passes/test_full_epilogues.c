/* The passes for a target with full epilogues give these ops, and the same results. */
#include "passes/passes.h"
#include "support/check.h"
#include "support/graph_case.h"

static void check(graph_recipe *recipe, int variant, const char *ops) {
    const besra_target target = {.type = BESRA_F32, .has_full_epilogues = true};
    besra_graph before, graph;
    besra_plan plan;
    graph_build(&before, recipe, variant);
    graph_build(&graph, recipe, variant);
    CHECK(besra_passes_fuse(&graph, &last_error));
    CHECK(besra_passes_lower_for(&graph, &target, &last_error));
    CHECK(besra_plan_for(&graph, &target, &plan, &last_error));
    assert_string_equal(graph_describe(&graph), ops);
    graph_check_outputs(&before, graph_run_dense(&before), &graph,
                        graph_run_plan(&graph, &plan, NULL), 1e-6);
    besra_graph_free(&before);
    besra_graph_free(&graph);
}

static besra_value *swish(besra_builder *b, besra_value *x) {
    return besra_build_activate(b, x, (besra_activation){.kind = BESRA_ACT_SWISH});
}

enum { EACH_CHANNEL, ONE_SLOPE, EACH_COLUMN };

/* Without the PReLUs, the two convolutions would merge. */
static void prelus(besra_builder *b, int variant) {
    besra_value *x = graph_input(b, SHAPE(2, 8, 3, 8)), *parts[2];
    besra_shape shape =
        SHAPE(1, variant == EACH_CHANNEL ? 8 : 1, 1, variant == EACH_COLUMN ? 8 : 1);
    for (int i = 0; i < 2; i++)
        parts[i] = besra_build_binary(b, BESRA_BINARY_SLOPE, graph_conv(b, x, 8, 1, 1),
                                      graph_constant(b, shape));
    graph_output(b, besra_build_concat(b, parts, 2, BESRA_AXIS_C));
}

static void slopes_of_channels_are_fused(void **state) {
    (void)state;
    check(prelus, EACH_CHANNEL, "conv 1x1/1 from 8 prelu, conv 1x1/1 from 8 prelu");
    check(prelus, ONE_SLOPE, "conv 1x1/1 from 8 prelu, conv 1x1/1 from 8 prelu");
    check(prelus, EACH_COLUMN, "conv 1x1/1 from 8, binary slope, conv 1x1/1 from 8, binary slope");
}

static void padded_residual(besra_builder *b, int pads_with_zeros) {
    besra_value *x = graph_input(b, SHAPE(1, 6, 3, 4));
    float *numbers;
    besra_value *padding = besra_build_blank(b, BESRA_F32, SHAPE(1, 5, 3, 4), &numbers);
    numbers[7] = pads_with_zeros ? 0 : 1;
    besra_value *padded = GRAPH_CONCAT(b, BESRA_AXIS_C, x, padding);
    graph_output(b, besra_build_binary(b, BESRA_BINARY_ADD, padded, graph_conv(b, x, 11, 1, 1)));
}

static void zeros_after_a_residual_are_dropped(void **state) {
    (void)state;
    check(padded_residual, true, "conv 1x1/1 from 6 +residual");
    check(padded_residual, false, "copy, copy, conv 1x1/1 from 6 +residual");
}

enum { FIRST, SECOND, BEFORE_3X3 };

static void pyramid(besra_builder *b, int variant) {
    besra_upsample_attrs twice = {.y = 2, .x = 2};
    besra_value *large = BESRA_BUILD(b, upsample, &twice, graph_input(b, SHAPE(2, 16, 2, 3)));
    besra_value *other = graph_max_pool(b, graph_input(b, SHAPE(2, 4, 4, 6)), 3);
    besra_value *both = variant == SECOND ? GRAPH_CONCAT(b, BESRA_AXIS_C, other, large)
                                          : GRAPH_CONCAT(b, BESRA_AXIS_C, large, other);
    graph_output(b, swish(b, graph_conv(b, both, 8, variant == BEFORE_3X3 ? 3 : 1, 1)));
}

static void a_pyramid_convolves_before_it_upsamples(void **state) {
    (void)state;
    const char *split =
        "pool max 3x3/1, conv 1x1/1 from 16, upsample, conv 1x1/1 from 4 +residual swish";
    check(pyramid, FIRST, split);
    check(pyramid, SECOND, split);
    check(pyramid, BEFORE_3X3, "upsample, pool max 3x3/1, conv 3x3/1 from 20 swish");
}

/* From two cells to four. Unless the taps take means, the first cell fades into padding. */
static void decoder(besra_builder *b, int takes_means) {
    besra_tap *taps;
    besra_value *table = besra_build_blank(b, BESRA_I32, SHAPE(4, 2, 2), &taps);
    for (int64_t i = 0; i < 4; i++) {
        taps[2 * i] = (besra_tap){.position = 0, .weight = 1 - (float)i / 4};
        taps[2 * i + 1] = (besra_tap){.position = 1, .weight = takes_means ? (float)i / 4 : 0};
    }
    besra_value *large = BESRA_BUILD(b, resample, &(besra_resample_attrs){0},
                                     graph_input(b, SHAPE(1, 16, 2, 2)), table, table);
    besra_value *mixed = swish(b, graph_conv(b, large, 8, 1, 1));
    graph_output(b,
                 besra_build_binary(b, BESRA_BINARY_ADD, mixed, graph_input(b, SHAPE(1, 8, 4, 4))));
}

static void interpolation_is_deferred_if_it_keeps_a_bias(void **state) {
    (void)state;
    check(decoder, true, "conv 1x1/1 from 16, resample, activation swish, binary add");
    check(decoder, false, "resample, conv 1x1/1 from 16 swish +residual");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slopes_of_channels_are_fused),
        cmocka_unit_test(zeros_after_a_residual_are_dropped),
        cmocka_unit_test(a_pyramid_convolves_before_it_upsamples),
        cmocka_unit_test(interpolation_is_deferred_if_it_keeps_a_bias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
