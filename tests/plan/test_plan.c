/* No two tensors that are alive together share a byte, in any order that a plan allows. */
#include "passes/passes.h"
#include "support/check.h"
#include "support/graph_case.h"

enum { RANDOM_GRAPHS = 150, MOST_VALUES = 40, SIDE = 3 };

static uint32_t seed;

static int below(int count) {
    seed = seed * 1664525 + 1013904223;
    return (int)((seed >> 8) % (uint32_t)count);
}

static besra_value *random_layer(besra_builder *b, besra_value *x, besra_value *other) {
    int64_t channels = x->shape.dims[BESRA_AXIS_C];
    besra_shape shape = x->shape;
    switch (below(9)) {
    case 0: return channels < 48 ? GRAPH_CONCAT(b, BESRA_AXIS_C, x, other) : x;
    case 1:
        return GRAPH_CONCAT(b, BESRA_AXIS_C, graph_conv(b, x, 8, 1, 1),
                            graph_conv(b, graph_conv(b, x, 8, 1, 1), 8, 3, 1));
    case 2: return besra_build_slice(b, x, BESRA_AXIS_C, channels / 2, channels - channels / 2);
    case 3: return graph_max_pool(b, x, 3);
    case 4: return besra_build_binary(b, BESRA_BINARY_ADD, graph_conv(b, other, channels, 1, 1), x);
    case 5: return besra_build_reshape(b, besra_build_move_axis(b, x, 1, 3), shape);
    case 6:
        return besra_build_slice(b, GRAPH_CONCAT(b, BESRA_AXIS_H, x, graph_max_pool(b, x, 3)),
                                 BESRA_AXIS_H, 1, SIDE);
    default: return graph_conv(b, x, below(3) ? 8 : 5, below(2) ? 1 : 3, 1);
    }
}

/* Mostly a chain, with branches that join it again or end in outputs. */
static void random_graph(besra_builder *b, int variant) {
    besra_value *values[MOST_VALUES] = {graph_input(b, SHAPE(2, 8, SIDE, SIDE))};
    seed = (uint32_t)variant;
    for (int i = 1; i < MOST_VALUES; i++) {
        besra_value *x = values[below(4) ? i - 1 : below(i)];
        values[i] = random_layer(b, x, values[below(i)]);
        if (below(8) == 0 || i == MOST_VALUES - 1) graph_output(b, values[i]);
    }
}

static int claim_all(const besra_target *target, const besra_node *first, int most) {
    (void)target;
    (void)first;
    return most;
}

static void create_plan(besra_graph *graph, const besra_target *target, besra_plan *plan) {
    CHECK(besra_passes_fuse(graph, &last_error));
    CHECK(besra_passes_lower_for(graph, target, &last_error));
    CHECK(besra_plan_for(graph, target, plan, &last_error));
}

static bool is_ready(const besra_plan *plan, int step, const bool *is_done) {
    for (int lane = 0; lane < BESRA_MOST_LANES; lane++)
        if (plan->order[step].after[lane] >= 0 && !is_done[plan->order[step].after[lane]])
            return false;
    return !is_done[step];
}

/* Each time, the ready step of the highest lane, or of the lowest. */
static int *order_of_lanes(besra_graph *graph, const besra_plan *plan, int sign) {
    int *order = BESRA_NEW(&graph->region, int, (size_t)plan->step_count);
    bool *is_done = BESRA_NEW(&graph->region, bool, (size_t)plan->step_count);
    REQUIRE(order && is_done, "out of memory");
    for (int i = 0; i < plan->step_count; i++) {
        int best = -1;
        for (int step = 0; step < plan->step_count; step++) {
            if (!is_ready(plan, step, is_done)) continue;
            if (best < 0 || sign * plan->order[step].lane > sign * plan->order[best].lane)
                best = step;
        }
        REQUIRE(best >= 0, "the lanes wait for each other");
        order[i] = best;
        is_done[best] = true;
    }
    return order;
}

static besra_status cut_at_random(const besra_target *target, besra_node_run lane, int *lengths,
                                  besra_error *error) {
    enum { LONGEST = 6 };
    (void)target;
    (void)error;
    for (int i = lane.first; i < lane.end; i++)
        lengths[i] = 1 + below(BESRA_MIN(LONGEST, lane.end - i));
    return BESRA_OK;
}

/* Returns how many of the plans had lanes, or steps of several nodes. */
static int check_random_graphs(besra_target target) {
    int special = 0;
    for (int variant = 0; variant < RANDOM_GRAPHS; variant++) {
        besra_graph plain, planned;
        besra_plan plan;
        graph_build(&plain, random_graph, variant);
        graph_build(&planned, random_graph, variant);
        char *expected = graph_run_dense(&plain);
        create_plan(&planned, &target, &plan);
        assert_true(plan.live_size > 0);
        graph_check_outputs(&plain, expected, &planned, graph_run_plan(&planned, &plan, NULL),
                            1e-4);
        for (int sign = -1; plan.order && sign <= 1; sign += 2) {
            char *found = graph_run_plan(&planned, &plan, order_of_lanes(&planned, &plan, sign));
            graph_check_outputs(&plain, expected, &planned, found, 1e-4);
        }
        special += plan.order || plan.step_count < plan.node_count;
        besra_graph_free(&plain);
        besra_graph_free(&planned);
    }
    return special;
}

static void plans_give_the_graphs_results(void **state) {
    (void)state;
    assert_int_equal(check_random_graphs((besra_target){.type = BESRA_F32}), 0);
}

static void lanes_may_run_early_or_late(void **state) {
    (void)state;
    besra_target target = {.type = BESRA_F32, .has_lanes = true, .joins_convs = true};
    assert_true(check_random_graphs(target) > RANDOM_GRAPHS / 2);
}

static void a_step_keeps_its_inputs_apart_from_its_output(void **state) {
    (void)state;
    besra_target target = {.type = BESRA_F32, .claim = claim_all};
    assert_true(check_random_graphs(target) > RANDOM_GRAPHS / 2);
    target.has_lanes = true;
    check_random_graphs(target);
}

static void a_step_may_store_any_of_its_maps(void **state) {
    (void)state;
    besra_target target = {.type = BESRA_F32, .joins_convs = true, .partition = cut_at_random};
    assert_int_equal(check_random_graphs(target), RANDOM_GRAPHS);
    target.has_lanes = true;
    check_random_graphs(target);
}

static void hourglass(besra_builder *b, int filters) {
    besra_value *x = graph_input(b, SHAPE(1, 8, 16, 16));
    graph_output(b, graph_conv(b, graph_conv(b, x, filters, 1, 1), 8, 1, 1));
}

static void what_a_step_keeps_to_itself_takes_no_memory(void **state) {
    (void)state;
    besra_graph graph;
    besra_plan plan;
    graph_build(&graph, hourglass, 256);
    create_plan(&graph, &(besra_target){.type = BESRA_F32, .claim = claim_all}, &plan);
    assert_int_equal(plan.step_count, 1);
    assert_int_equal(plan.steps[0].node_count, 2);
    assert_int_equal(plan.arena_size, sizeof(float) * 2 * 8 * 16 * 16);
    assert_int_equal(plan.live_size, plan.arena_size);
    besra_graph_free(&graph);
}

/* Every branch is alive until the sum, which is more conflicts than largest-first is given. */
static void wide_graph(besra_builder *b, int width) {
    besra_value *x = graph_input(b, SHAPE(1, 4, 2, 2));
    besra_value **branches = BESRA_BUILD_NEW(b, besra_value *, width);
    for (int i = 0; i < width; i++) branches[i] = graph_conv(b, x, 4 + 20 * (i % 3), 1, 1);
    for (int i = 0; i < width; i++) branches[i] = graph_conv(b, branches[i], 4, 1, 1);
    graph_output(b, besra_build_concat(b, branches, width, BESRA_AXIS_C));
}

static void wide_graphs_give_their_results(void **state) {
    (void)state;
    besra_graph plain, planned;
    besra_plan plan;
    graph_build(&plain, wide_graph, 600);
    graph_build(&planned, wide_graph, 600);
    create_plan(&planned, &(besra_target){.type = BESRA_F32, .has_lanes = true}, &plan);
    graph_check_outputs(&plain, graph_run_dense(&plain), &planned,
                        graph_run_plan(&planned, &plan, NULL), 1e-4);
    besra_graph_free(&plain);
    besra_graph_free(&planned);
}

/* Returns the arena's size over the most bytes that are alive at once. */
static double check_placement(int count, int longest) {
    besra_region memory = {0};
    besra_arena_buffer *buffers = BESRA_NEW(&memory, besra_arena_buffer, (size_t)count);
    size_t *offsets = BESRA_NEW(&memory, size_t, (size_t)count), arena_size, peak = 0;
    REQUIRE(buffers && offsets, "out of memory");
    for (int i = 0; i < count; i++) {
        buffers[i] = (besra_arena_buffer){.life.first = below(count), .offset = &offsets[i]};
        buffers[i].life.last = buffers[i].life.first + below(longest);
        buffers[i].size = (size_t)(1 + below(200)) * BESRA_ARENA_ALIGNMENT;
    }
    CHECK(besra_place_buffers(&memory, buffers, count, &arena_size, &last_error));
    for (const besra_arena_buffer *a = buffers; a < buffers + count; a++) {
        size_t alive = a->size;
        assert_int_equal(*a->offset % BESRA_ARENA_ALIGNMENT, 0);
        assert_true(*a->offset + a->size <= arena_size);
        for (const besra_arena_buffer *b = buffers; b < buffers + count; b++) {
            if (a == b || b->life.first > a->life.first || b->life.last < a->life.first) continue;
            REQUIRE(*a->offset + a->size <= *b->offset || *b->offset + b->size <= *a->offset,
                    "buffers %td and %td overlap", a - buffers, b - buffers);
            alive += b->size;
        }
        peak = BESRA_MAX(peak, alive);
    }
    besra_region_free(&memory);
    return (double)arena_size / (double)peak;
}

static void live_buffers_never_overlap(void **state) {
    (void)state;
    assert_true(check_placement(1, 1) == 1);
    assert_true(check_placement(2000, 4) < 1.1);
    assert_true(check_placement(300, 100) < 1.2);
    assert_true(check_placement(3000, 2000) < 1.4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_give_the_graphs_results),
        cmocka_unit_test(lanes_may_run_early_or_late),
        cmocka_unit_test(a_step_keeps_its_inputs_apart_from_its_output),
        cmocka_unit_test(a_step_may_store_any_of_its_maps),
        cmocka_unit_test(what_a_step_keeps_to_itself_takes_no_memory),
        cmocka_unit_test(wide_graphs_give_their_results),
        cmocka_unit_test(live_buffers_never_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
