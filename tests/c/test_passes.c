/* Passes that only a GPU's engine runs. */
#include "check.h"
#include "graph/conv_shape.h"
#include "passes/passes.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(int8_stays_where_it_pays_for_quantising)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
