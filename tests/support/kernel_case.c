#include "support/kernel_case.h"

#include <float.h>

#include "passes/passes.h"
#include "support/check.h"

enum { GUARD_BYTES = 512 };

/* Multiples of 1/256, which FP16 holds exactly. */
static float next_value(uint32_t *seed) {
    *seed = *seed * 1664525 + 1013904223;
    return (float)((int32_t)(*seed >> 23) - 256) / 256;
}

static void place(kernel_case *test, besra_value *value, arrangement how, besra_type type) {
    if (value->scale) type = BESRA_I8;
    int64_t lanes = 16 / (int64_t)besra_type_size(type), *dims = value->shape.dims, start = 0;
    value->type = type;
    besra_dense_strides(&value->shape, value->strides);
    if (how != AS_DENSE) {
        int64_t pitch = how == AS_IMAGE ? 4 : besra_round_up(dims[BESRA_AXIS_C], lanes);
        static besra_value wider;
        if (how == AS_SLICE || how == AS_UNALIGNED) {
            pitch += 3 * lanes;
            start = lanes + (how == AS_UNALIGNED);
            value->base = &wider;
        }
        int64_t row = pitch * dims[BESRA_AXIS_W];
        memcpy(value->strides, (int64_t[]){row * dims[BESRA_AXIS_H], 1, row, pitch},
               4 * sizeof(int64_t));
    }
    value->arena_offset = test->plan.arena_size + (size_t)start * besra_type_size(type);
    test->plan.arena_size += (size_t)besra_round_up(
        besra_value_extent(value) * (int64_t)besra_type_size(type) + GUARD_BYTES,
        BESRA_ARENA_ALIGNMENT);
}

static besra_value *add_value(kernel_case *test, besra_shape shape, arrangement how, float centre,
                              float radius) {
    int64_t count = besra_shape_count(&shape);
    float *constant =
        how == AS_CONSTANT ? BESRA_NEW(&test->graph.region, float, (size_t)count) : NULL;
    uint32_t seed = (uint32_t)count + (centre != 0);
    for (int64_t i = 0; constant && i < count; i++)
        constant[i] = centre + radius * next_value(&seed);
    besra_value *value;
    CHECK(besra_graph_add_value(&test->graph, "x", shape, constant, &value, &last_error));
    return value;
}

/* Positions from 0 to 3; as taps, every other number is a weight. */
static besra_value *add_positions(kernel_case *test, besra_shape shape, bool are_taps) {
    besra_value *value = add_value(test, shape, AS_CONSTANT, 0, 1);
    value->type = BESRA_I32;
    for (int64_t i = 0; i < besra_shape_count(&shape); i += 1 + are_taps)
        memcpy((float *)value->constant + i, &(int32_t){(int32_t)(i * 7 / 3 % 4)}, sizeof(int32_t));
    return value;
}

static int add_conv_inputs(kernel_case *test, const case_spec *spec, besra_value **inputs) {
    const besra_conv_attrs *conv = &spec->attrs.conv;
    besra_shape weights = {.rank = 4,
                           .dims = {spec->filters, spec->shape.dims[1] / conv->groups,
                                    conv->window.y.size, conv->window.x.size}};
    besra_shape each = {.rank = 1, .dims = {spec->filters}}, out;
    float depth = (float)besra_shape_count(&weights) / (float)spec->filters;
    inputs[BESRA_CONV_WEIGHTS] = add_value(test, weights, AS_CONSTANT, 0, 4 / sqrtf(depth));
    if (!spec->is_bare) {
        inputs[BESRA_CONV_BIAS] = add_value(test, each, AS_CONSTANT, 0, 1);
        inputs[BESRA_CONV_SCALE] = add_value(test, each, AS_CONSTANT, 1, 0.5f);
    }
    CHECK(besra_infer_window(&conv->window, &spec->shape, &out, &last_error));
    out.dims[BESRA_AXIS_C] = spec->residual_channels ? spec->residual_channels : spec->filters;
    if (spec->has_slopes) inputs[BESRA_CONV_SLOPES] = add_value(test, each, AS_CONSTANT, 0, 2);
    if (spec->has_residual) inputs[BESRA_CONV_RESIDUAL] = add_value(test, out, spec->other, 0, 0);
    return BESRA_CONV_INPUT_COUNT;
}

static void fill_inputs(kernel_case *test, float range) {
    uint32_t seed = (uint32_t)test->index;
    memset(test->before, 0xff, test->plan.arena_size);
    for (int i = 0; i < test->node->input_count; i++) {
        const besra_value *input = test->node->inputs[i];
        if (!input || input->constant) continue;
        besra_view view = besra_value_view(input, test->before);
        int64_t at[BESRA_MAX_RANK] = {0};
        float most = !input->scale ? range : case_specs[test->index].int8 & SMALL_SUMS ? 2.9f : 127;
        do besra_view_set(&view, at, most * next_value(&seed));
        while (besra_index_next(&view.shape, at));
    }
}

static void give_zero_points(besra_node *node, int32_t zero_point) {
    if (node->inputs[0]->scale) node->inputs[0]->zero_point = zero_point;
    if (node->output->scale) node->output->zero_point = zero_point;
    if (node->op != &besra_op_conv) return;
    besra_conv_attrs *conv = node->attrs;
    conv->input_scale = 0.01f;
    conv->input_zero_point = zero_point;
    if (node->output->scale) node->output->zero_point = -71;
    besra_value *residual = node->inputs[BESRA_CONV_RESIDUAL];
    if (residual && residual->scale) residual->zero_point = 100;
}

static void give_scales(kernel_case *test, int int8, besra_node *node) {
    bool is_conv = node->op == &besra_op_conv;
    if (int8 & INT8_IN) node->inputs[0]->scale = 0.01f;
    if (int8 & INT8_OUT) node->output->scale = is_conv ? 0.03f : 0.01f;
    if (int8 & INT8_RESIDUAL) node->inputs[BESRA_CONV_RESIDUAL]->scale = 0.02f;
    if (is_conv) ((besra_conv_attrs *)node->attrs)->input_scale = node->inputs[0]->scale;
    if (int8 & GENERAL) give_zero_points(node, test->index % 2 ? INT8_MIN : 37);
    CHECK(besra_pass_int8_weights(&test->graph, &last_error));
    if (!(int8 & SMALL_SUMS)) return;
    besra_value *const *inputs = node->inputs;
    for (int64_t i = 0; i < besra_shape_count(&inputs[BESRA_CONV_WEIGHTS]->shape); i++)
        ((int8_t *)inputs[BESRA_CONV_WEIGHTS]->constant)[i] /= 32;
    for (int f = 0; f < node->output->shape.dims[BESRA_AXIS_C]; f++) {
        ((int32_t *)inputs[BESRA_CONV_BIAS]->constant)[f] = f - 40;
        ((float *)inputs[BESRA_CONV_SCALE]->constant)[f] = 1;
    }
}

static void plant_nan(kernel_case *test, const besra_value *value) {
    besra_view view = besra_value_view(value, test->before);
    int64_t last[BESRA_MAX_RANK];
    for (int axis = 0; axis < view.shape.rank; axis++) last[axis] = view.shape.dims[axis] - 1;
    besra_view_set(&view, last, NAN);
}

static void place_expression_outputs(kernel_case *test, besra_node *node, int count,
                                     besra_type type) {
    const besra_shape shape = node->output->shape;
    besra_shape stacked = shape;
    stacked.dims[0] *= count;
    test->output = add_value(test, stacked, AS_DENSE, 0, 0);
    place(test, test->output, AS_DENSE, type);
    besra_value **outputs = BESRA_NEW(&test->graph.region, besra_value *, (size_t)count);
    REQUIRE(outputs, "out of memory");
    for (int i = 0; i < count; i++) {
        outputs[i] = add_value(test, shape, AS_DENSE, 0, 0);
        outputs[i]->type = type;
        besra_value_place(outputs[i], test->output, i * besra_shape_count(&shape));
        outputs[i]->arena_offset =
            test->output->arena_offset + (size_t)outputs[i]->offset * besra_type_size(type);
    }
    node->output = outputs[0];
    node->more_outputs = outputs + 1;
    node->more_output_count = count - 1;
}

/* Some keys for every query, by both of the numbers that exporters use; and all keys for a few. */
static void hide_keys(const besra_value *mask) {
    float *terms = (float *)mask->constant;
    int64_t keys = mask->shape.dims[3];
    for (int64_t i = 0; terms && i < besra_shape_count(&mask->shape); i++) {
        int64_t row = i / keys;
        if (row % 7 == 3 || i % keys < row % 50 || i % 5 == 0)
            terms[i] = row % 2 ? -INFINITY : -FLT_MAX;
    }
}

void kernel_case_create(kernel_case *test, size_t index, besra_type type) {
    const case_spec *spec = &case_specs[index];
    *test = (kernel_case){.index = index, .step = {.nodes = &test->node, .node_count = 1}};
    test->plan = (besra_plan){.graph = &test->graph,
                              .nodes = &test->node,
                              .steps = &test->step,
                              .node_count = 1,
                              .step_count = 1,
                              .detect_node_count = 1,
                              .detect_step_count = 1,
                              .arena_size = GUARD_BYTES};
    besra_value *inputs[BESRA_MAX_KERNEL_INPUTS] = {add_value(test, spec->shape, spec->in, 0, 0)};
    besra_value *output;
    int count = spec->op == &besra_op_conv ? add_conv_inputs(test, spec, inputs) : 1;
    for (; spec->op != &besra_op_conv &&
           count < (spec->input_count ? spec->input_count : spec->op->max_inputs);
         count++) {
        besra_shape shape = spec->other_shapes[count - 1];
        bool holds_positions = spec->op == &besra_op_resample || spec->op == &besra_op_gather;
        inputs[count] = holds_positions
                            ? add_positions(test, shape, spec->op == &besra_op_resample)
                            : add_value(test, shape.rank ? shape : spec->shape, spec->other, 0, 1);
    }
    besra_node_spec node = {
        .op = spec->op, .name = "y", .attrs = &spec->attrs, .inputs = inputs, .input_count = count};
    if (spec->op == &besra_op_expression) node.attrs = spec->attrs.expression;
    if (spec->op == &besra_op_attention && count > BESRA_ATTENTION_MASK) {
        inputs[BESRA_ATTENTION_MASK] = add_value(test, spec->other_shapes[2], AS_CONSTANT, 0, 3);
        hide_keys(inputs[BESRA_ATTENTION_MASK]);
    }
    CHECK(besra_graph_add_node(&test->graph, node, &output, &last_error));
    test->node = output->producer;
    give_scales(test, spec->int8, output->producer);
    for (int i = 0; i < count; i++)
        if (inputs[i] && !inputs[i]->constant)
            place(test, inputs[i], i ? spec->other : spec->in, type);
    test->output = output;
    if (spec->op == &besra_op_expression)
        place_expression_outputs(test, output->producer, spec->output_count, type);
    else
        place(test, output, spec->out, output->type == BESRA_I64 ? BESRA_I64 : type);

    size_t size = test->plan.arena_size;
    test->before = BESRA_NEW(&test->graph.region, char, 3 * size);
    REQUIRE(test->before, "out of memory");
    test->expected = test->before + size;
    test->found = test->expected + size;
    fill_inputs(test, spec->range ? spec->range : 1);
    if (spec->has_nan) plant_nan(test, inputs[spec->has_residual ? BESRA_CONV_RESIDUAL : 0]);
    if (besra_quantises_reals(test->node))
        test->plan.flag_count = (int)spec->shape.dims[BESRA_AXIS_N];
    memcpy(test->expected, test->before, size);
    kernel_run_reference(test->node, test->expected);
}

void kernel_case_release(kernel_case *test) { besra_graph_free(&test->graph); }

void kernel_case_check(kernel_case *test, const char *kernel, double tolerance) {
    const int int8 = case_specs[test->index].int8;
    besra_view expected = besra_value_view(test->output, test->expected);
    besra_view found = besra_value_view(test->output, test->found);
    size_t size = besra_type_size(found.type);
    if (found.type == BESRA_I64) tolerance = 0;
    double range = fmax(case_specs[test->index].range, 1);
    int64_t at[BESRA_MAX_RANK] = {0};
    do {
        double want = besra_view_get(&expected, at), got = besra_view_get(&found, at);
        /* A result that lies between two integers may go either way. */
        bool is_exact = int8 & SMALL_SUMS ||
                        (int8 & INT8_OUT && test->node->op != &besra_op_conv && int8 & INT8_IN);
        double allowed = tolerance * (range + fabs(want));
        if (int8 & INT8_OUT) allowed = 1;
        if (is_exact) allowed = 0;
        bool is_flagged = case_specs[test->index].has_nan && at[0] == found.shape.dims[0] - 1;
        REQUIRE(is_flagged || fabs(got - want) <= allowed,
                "%s, case %zu: [%d,%d,%d,%d] is %g; expected %g", kernel, test->index, (int)at[0],
                (int)at[1], (int)at[2], (int)at[3], got, want);
        int64_t offset = 0;
        for (int axis = 0; axis < found.shape.rank; axis++)
            offset += at[axis] * found.strides[axis];
        memset((char *)found.data + (size_t)offset * size, 0xff, size);
    } while (besra_index_next(&found.shape, at));
    /* A map that is a whole buffer may write its own padding. */
    const besra_value *output = test->output;
    if (!output->base && besra_value_is_map(output))
        memset(found.data, 0xff, (size_t)besra_value_extent(output) * size);
    REQUIRE(memcmp(test->found, test->before, test->plan.arena_size) == 0,
            "%s, case %zu: wrote outside its output", kernel, test->index);
}

void kernel_case_check_flags(const kernel_case *test, const char *kernel,
                             const besra_flags *flags) {
    int images = (int)test->output->shape.dims[0];
    for (int image = 0; image < images; image++) {
        bool expected = case_specs[test->index].has_nan && image == images - 1;
        REQUIRE(besra_flags_has(flags, image) == expected, "%s, case %zu: image %d is %s", kernel,
                test->index, image, expected ? "not flagged" : "flagged");
    }
}
