#include "support/graph_case.h"

#include "support/check.h"

enum { MOST_PORTS = 64, VECTOR_SLACK = 64 };

typedef struct {
    graph_recipe *recipe;
    int variant;
} recipe_call;

static void follow_recipe(besra_builder *b, void *context) {
    const recipe_call *call = context;
    b->graph->inputs = BESRA_BUILD_NEW(b, besra_port, MOST_PORTS);
    b->graph->outputs = BESRA_BUILD_NEW(b, besra_port, MOST_PORTS);
    call->recipe(b, call->variant);
}

void graph_build(besra_graph *graph, graph_recipe *recipe, int variant) {
    *graph = (besra_graph){0};
    besra_builder b = {.graph = graph,
                       .error = &last_error,
                       .name = "x",
                       .bytes_left = INT64_MAX,
                       .work_left = INT64_MAX};
    CHECK(besra_build_run(&b, follow_recipe, &(recipe_call){.recipe = recipe, .variant = variant}));
}

static besra_value *add_port(besra_port *ports, int *count, besra_value *value) {
    REQUIRE(*count < MOST_PORTS, "too many ports");
    ports[(*count)++] = (besra_port){.name = value->name, .type = value->type, .value = value};
    return value;
}

besra_value *graph_input(besra_builder *b, besra_shape shape) {
    return add_port(b->graph->inputs, &b->graph->input_count,
                    besra_build_value(b, BESRA_F32, shape, NULL));
}

besra_value *graph_output(besra_builder *b, besra_value *value) {
    return add_port(b->graph->outputs, &b->graph->output_count, value);
}

static float noise(int64_t index, int seed) {
    return sinf((float)(index * index % 101 + index % 7 + seed));
}

static besra_value *scaled_constant(besra_builder *b, besra_shape shape, float scale) {
    float *numbers;
    besra_value *value = besra_build_blank(b, BESRA_F32, shape, &numbers);
    for (int64_t i = 0, count = besra_shape_count(&shape); i < count; i++)
        numbers[i] = scale * noise(i, value->id);
    return value;
}

besra_value *graph_constant(besra_builder *b, besra_shape shape) {
    return scaled_constant(b, shape, 1);
}

static besra_window same_window(int side, int stride) {
    besra_window_axis axis = {.size = side,
                              .stride = stride,
                              .dilation = 1,
                              .pad_before = side / 2,
                              .pad_after = side / 2};
    return (besra_window){.y = axis, .x = axis};
}

besra_value *graph_conv(besra_builder *b, besra_value *x, int64_t filters, int side, int stride) {
    int64_t channels = x->shape.dims[BESRA_AXIS_C];
    besra_conv_attrs attrs = {.window = same_window(side, stride), .groups = 1};
    besra_value *weights = scaled_constant(b, SHAPE(filters, channels, side, side),
                                           1 / sqrtf((float)(channels * side * side)));
    return BESRA_BUILD(b, conv, &attrs, x, weights, graph_constant(b, SHAPE(filters)));
}

besra_value *graph_max_pool(besra_builder *b, besra_value *x, int side) {
    besra_pool_attrs attrs = {.window = same_window(side, 1), .kind = BESRA_POOL_MAX};
    return BESRA_BUILD(b, pool, &attrs, x);
}

const char *graph_describe(besra_graph *graph) {
    const char *text = "";
    BESRA_EACH_NODE (node, graph) {
        char details[128] = "";
        if (node->op->describe) node->op->describe(node, details, sizeof details);
        text = besra_region_format(&graph->region, "%s%s%s%s", text, *text ? ", " : "",
                                   node->op->name, details);
        REQUIRE(text, "out of memory");
    }
    return text;
}

static char *create_arena(besra_graph *graph, size_t size) {
    char *arena = BESRA_NEW(&graph->region, char, size + VECTOR_SLACK);
    REQUIRE(arena, "out of memory");
    memset(arena, 0xff, size);
    for (int i = 0; i < graph->input_count; i++) {
        besra_view input = besra_value_view(graph->inputs[i].value, arena);
        int64_t at[BESRA_MAX_RANK] = {0}, count = 0;
        do besra_view_set(&input, at, noise(count++, i));
        while (besra_index_next(&input.shape, at));
    }
    return arena;
}

/* Puts it at the end of an arena, and returns the new end. */
static size_t append(besra_value *value, size_t size) {
    value->arena_offset = size;
    return size +
           (size_t)besra_round_up(besra_value_extent(value) * (int64_t)besra_type_size(value->type),
                                  BESRA_ARENA_ALIGNMENT);
}

/* Element `at`, which is number `count`, of a movement's output. */
static double moved_element(const besra_node *node, char *arena, const int64_t *at, int64_t count) {
    int64_t from[BESRA_MAX_RANK];
    memcpy(from, at, sizeof from);
    besra_view in = besra_value_view(node->inputs[0], arena);
    if (node->op == &besra_op_reshape) return besra_get_real(in.data, in.type, count);
    if (node->op == &besra_op_slice) {
        const besra_slice_attrs *slice = node->attrs;
        from[slice->axis] = slice->start + at[slice->axis] * slice->step;
    } else if (node->op == &besra_op_transpose) {
        for (int axis = 0; axis < in.shape.rank; axis++)
            from[((const besra_transpose_attrs *)node->attrs)->from_axis[axis]] = at[axis];
    } else {
        int axis = ((const besra_concat_attrs *)node->attrs)->axis;
        for (int part = 1; from[axis] >= in.shape.dims[axis]; part++) {
            from[axis] -= in.shape.dims[axis];
            in = besra_value_view(node->inputs[part], arena);
        }
    }
    return besra_view_get(&in, from);
}

char *graph_run_dense(besra_graph *graph) {
    size_t size = 0;
    for (besra_value *value = graph->values; value; value = value->next) {
        besra_dense_strides(&value->shape, value->strides);
        if (!value->constant) size = append(value, size);
    }
    char *arena = create_arena(graph, size);
    BESRA_EACH_NODE (node, graph) {
        if (!besra_op_is_movement(node->op)) {
            besra_node_run_reference(node, arena);
            continue;
        }
        besra_view out = besra_value_view(node->output, arena);
        int64_t at[BESRA_MAX_RANK] = {0}, count = 0;
        do besra_view_set(&out, at, moved_element(node, arena, at, count++));
        while (besra_index_next(&out.shape, at));
    }
    return arena;
}

/* A plan's arena, and after it a place for every buffer, as a kernel's own memory. */
typedef struct {
    besra_graph *graph;
    char *memory;
    size_t *other_offsets; /* By a value's id: in the memory that its arena_offset is not in. */
} two_arenas;

static void swap_arenas(const two_arenas *both) {
    for (besra_value *value = both->graph->values; value; value = value->next) {
        size_t offset = value->arena_offset;
        value->arena_offset = both->other_offsets[value->id];
        both->other_offsets[value->id] = offset;
    }
}

/* From the other arena, or else NaNs. */
static void fill(const two_arenas *both, const besra_value *value, bool copies) {
    besra_view to = besra_value_view(value, both->memory), from = to;
    from.data = both->memory + both->other_offsets[value->id];
    int64_t at[BESRA_MAX_RANK] = {0};
    do besra_view_set(&to, at, copies ? besra_view_get(&from, at) : NAN);
    while (besra_index_next(&to.shape, at));
}

static bool step_reads(const besra_step *step, const besra_value *value) {
    for (int n = 0; n < step->node_count; n++)
        if (besra_node_reads(step->nodes[n], value)) return true;
    return false;
}

static void fill_results(const two_arenas *both, const besra_step *step, bool copies) {
    for (int i = 0; i < 2 * step->node_count; i++) {
        const besra_node *node = step->nodes[i / 2];
        const besra_value *value = node->halves[0] ? node->halves[i % 2] : node->output;
        bool is_own_input = step->results && step_reads(step, value);
        if (besra_step_stores(step, i / 2, i % 2) && (copies || !is_own_input))
            fill(both, value, copies);
    }
}

/* One kernel may write a step's results before it has read all of its inputs. */
static void run_as_one_kernel(const two_arenas *both, const besra_step *step) {
    fill_results(both, step, false);
    swap_arenas(both);
    for (int n = 0; n < step->node_count; n++)
        for (int i = 0; i < step->nodes[n]->input_count; i++) {
            const besra_value *input = step->nodes[n]->inputs[i];
            if (input && !input->constant) fill(both, input, true);
        }
    for (int n = 0; n < step->node_count; n++)
        besra_node_run_reference(step->nodes[n], both->memory);
    swap_arenas(both);
    fill_results(both, step, true);
}

char *graph_run_plan(besra_graph *graph, const besra_plan *plan, const int *order) {
    two_arenas both = {graph, .other_offsets =
                                  BESRA_NEW(&graph->region, size_t, (size_t)graph->value_count)};
    REQUIRE(both.other_offsets, "out of memory");
    size_t size = plan->arena_size;
    swap_arenas(&both);
    for (besra_value *value = graph->values; value; value = value->next)
        if (!value->constant && !value->base) size = append(value, size);
    for (besra_value *value = graph->values; value; value = value->next)
        if (value->base)
            value->arena_offset =
                value->base->arena_offset + (size_t)value->offset * besra_type_size(value->type);
    swap_arenas(&both);
    both.memory = create_arena(graph, size);
    for (int i = 0; i < plan->step_count; i++) {
        const besra_step *step = &plan->steps[order ? order[i] : i];
        if (step->node_count > 1)
            run_as_one_kernel(&both, step);
        else
            besra_node_run_reference(step->nodes[0], both.memory);
    }
    return both.memory;
}

void graph_check_outputs(const besra_graph *expected, char *expected_arena,
                         const besra_graph *found, char *found_arena, double tolerance) {
    assert_int_equal(found->output_count, expected->output_count);
    for (int i = 0; i < expected->output_count; i++) {
        besra_view want = besra_value_view(expected->outputs[i].value, expected_arena);
        besra_view got = besra_value_view(found->outputs[i].value, found_arena);
        assert_true(besra_shape_equal(&got.shape, &want.shape));
        int64_t at[BESRA_MAX_RANK] = {0};
        double largest = 0;
        do largest = fmax(largest, fabs(besra_view_get(&want, at)));
        while (besra_index_next(&want.shape, at));
        do
            REQUIRE(fabs(besra_view_get(&got, at) - besra_view_get(&want, at)) <=
                        tolerance * largest,
                    "output %d has %g; expected %g", i, besra_view_get(&got, at),
                    besra_view_get(&want, at));
        while (besra_index_next(&want.shape, at));
    }
}
