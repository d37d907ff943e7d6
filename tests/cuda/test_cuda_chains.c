/* Chains against the ops' references. Each graph is cut into the longest chains that fit, whatever
 * they cost, and runs with many tiles and with every kind of unit. The arguments are how many more
 * times each must give the same bits, and the first and the end of the graphs. */
#include "cuda/chains/chain.h"
#include "cuda/chains/pool_cascade.h"
#include "cuda/chains/search.h"
#include "cuda/program.h"
#include "cuda/target.h"
#include "graph/recipes.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/cuda_fixture.h"
#include "support/graph_case.h"

enum { RANDOM_GRAPHS = 24, RANDOM_LAYERS = 14, TILINGS = 3 };
#define TOLERANCE 4e-3

static long repeats = 2, first_graph, end_graph = INT32_MAX;
static uint32_t seed;
static unsigned units_that_ran;

static int below(int count) {
    seed = seed * 1664525 + 1013904223;
    return (int)((seed >> 8) % (uint32_t)count);
}

static int64_t channels_of(const besra_value *x) { return x->shape.dims[BESRA_AXIS_C]; }
static besra_conv_attrs *attrs_of(const besra_value *x) { return x->producer->attrs; }

static besra_value *conv(besra_builder *b, besra_value *x, int64_t filters, int side, int stride) {
    static const besra_activation activations[] = {
        {BESRA_ACT_SWISH}, {BESRA_ACT_MISH},         {BESRA_ACT_LEAKY, 0.1f},
        {BESRA_ACT_NONE},  {BESRA_ACT_CLAMP, -1, 2}, {BESRA_ACT_HARD_SWISH}};
    besra_value *y = graph_conv(b, x, filters, side, stride);
    attrs_of(y)->activation = activations[seed % BESRA_COUNT(activations)];
    return y;
}

static besra_value *depthwise(besra_builder *b, besra_value *x, int side, int stride,
                              int dilation) {
    int pad = side / 2 * dilation;
    besra_window_axis axis = {side, stride, dilation, pad, pad};
    besra_conv_attrs attrs = {
        .window = {axis, axis}, .groups = (int32_t)channels_of(x), .activation = {BESRA_ACT_SWISH}};
    besra_value *weights = graph_constant(b, SHAPE(channels_of(x), 1, side, side));
    weights = besra_build_with(b, BESRA_BINARY_DIVIDE, weights, (float)side);
    return BESRA_BUILD(b, conv, &attrs, x, weights, graph_constant(b, SHAPE(channels_of(x))));
}

static besra_value *halve(besra_builder *b, besra_value *x) {
    besra_window_axis axis = {.size = 2, .stride = 2, .dilation = 1};
    besra_pool_attrs attrs = {.window = {axis, axis}, .kind = BESRA_POOL_MAX};
    return BESRA_BUILD(b, pool, &attrs, x);
}

static besra_value *add(besra_builder *b, besra_value *x, besra_value *y) {
    return besra_build_binary(b, BESRA_BINARY_ADD, x, y);
}

static besra_value *bottleneck(besra_builder *b, besra_value *x, int side) {
    return add(b, conv(b, conv(b, x, channels_of(x) / 2, side, 1), channels_of(x), 3, 1), x);
}

/* As in YOLOv8. */
static besra_value *split_block(besra_builder *b, besra_value *x, int64_t half) {
    besra_value *both = conv(b, x, 2 * half, 1, 1);
    besra_value *second = besra_build_slice(b, both, BESRA_AXIS_C, half, half);
    return conv(b, GRAPH_CONCAT(b, BESRA_AXIS_C, both, bottleneck(b, second, 3)), 2 * half, 1, 1);
}

/* As in YOLOv4. Its first two layers merge. */
static besra_value *cross_stage(besra_builder *b, besra_value *x, int64_t half) {
    besra_value *around = conv(b, x, half, 1, 1);
    besra_value *through = conv(b, bottleneck(b, conv(b, x, half, 1, 1), 1), half, 1, 1);
    return conv(b, GRAPH_CONCAT(b, BESRA_AXIS_C, through, around), half, 1, 1);
}

enum {
    STEM,
    STRIDED_STEM,
    EVEN_STEM,
    WIDE,
    HEAD,
    NECK,
    POOLED,
    PYRAMID,
    WIDE_PYRAMID,
    NAMED_GRAPHS
};

/* As SPPF, with one pool that only the next reads. */
static besra_value *pyramid(besra_builder *b, besra_value *x) {
    besra_value *first = graph_max_pool(b, x, 5);
    return GRAPH_CONCAT(b, BESRA_AXIS_C, first, graph_max_pool(b, graph_max_pool(b, first, 3), 5));
}

static besra_value *named_graph(besra_builder *b, int variant) {
    if (variant == PYRAMID)
        return pyramid(b, conv(b, graph_input(b, SHAPE(2, 8, 35, 31)), 24, 1, 1));
    if (variant == WIDE_PYRAMID)
        return pyramid(b, conv(b, graph_input(b, SHAPE(6, 8, 7, 9)), 400, 1, 1));
    if (variant <= EVEN_STEM) {
        besra_value *image = graph_input(b, SHAPE(2, variant == EVEN_STEM ? 1 : 3, 37, 30));
        besra_value *x = conv(b, image, 16, variant == EVEN_STEM ? 6 : 3, variant == STEM ? 1 : 2);
        x = conv(b, x, 32, 3, 2);
        return variant == STEM ? cross_stage(b, x, 16) : split_block(b, x, 16);
    }
    besra_value *x = conv(b, graph_input(b, SHAPE(2, 24, 11, 13)), variant == WIDE ? 72 : 40, 1, 1);
    if (variant == WIDE) return conv(b, conv(b, x, 128, 1, 1), 123, 1, 1);
    if (variant == HEAD)
        return conv(b, depthwise(b, conv(b, depthwise(b, x, 3, 1, 1), 80, 1, 1), 5, 2, 1), 80, 1,
                    1);
    if (variant == POOLED)
        return halve(b, GRAPH_CONCAT(b, BESRA_AXIS_C, x, graph_output(b, conv(b, x, 16, 3, 1))));
    besra_value *large = besra_build_upsample(b, x, (besra_upsample_attrs){2, 2});
    besra_value *lateral = graph_input(b, SHAPE(2, 16, 22, 26));
    return split_block(b, GRAPH_CONCAT(b, BESRA_AXIS_C, large, conv(b, lateral, 16, 1, 1)), 16);
}

static besra_value *random_layer(besra_builder *b, besra_value *x, besra_value *other) {
    int64_t channels = channels_of(x), filters = (int64_t)8 * (1 + below(6));
    bool can_halve = x->shape.dims[BESRA_AXIS_H] > 6;
    bool are_alike = x->shape.dims[BESRA_AXIS_H] == other->shape.dims[BESRA_AXIS_H] &&
                     x->shape.dims[BESRA_AXIS_W] == other->shape.dims[BESRA_AXIS_W];
    switch (below(10)) {
    case 0: return are_alike && channels < 64 ? GRAPH_CONCAT(b, BESRA_AXIS_C, x, other) : x;
    case 1: return channels > 8 ? besra_build_slice(b, x, BESRA_AXIS_C, 8, channels - 8) : x;
    case 2: return are_alike ? add(b, conv(b, x, channels_of(other), 3, 1), other) : x;
    case 3: return depthwise(b, x, 3, 1, 1 + below(2));
    case 4: return can_halve && below(2) ? halve(b, x) : x;
    case 5: return conv(b, x, filters, 3, can_halve ? 2 : 1);
    case 6: return cross_stage(b, x, 16);
    case 7: return can_halve ? x : besra_build_upsample(b, x, (besra_upsample_attrs){2, 2});
    default: return conv(b, x, filters, below(2) ? 1 : 3, 1);
    }
}

static void build_graph(besra_builder *b, int variant) {
    seed = (uint32_t)variant;
    if (variant < NAMED_GRAPHS) {
        graph_output(b, named_graph(b, variant));
        return;
    }
    besra_value *values[RANDOM_LAYERS] = {conv(b, graph_input(b, SHAPE(2, 8, 15, 18)), 16, 1, 1)};
    for (int i = 1; i < RANDOM_LAYERS; i++) {
        besra_value *x = values[below(6) ? i - 1 : below(i)];
        values[i] = random_layer(b, x, values[i - 1 - below(BESRA_MIN(i, 3))]);
        if (below(6) == 0 || i == RANDOM_LAYERS - 1) graph_output(b, values[i]);
    }
}

static bool fits(besra_node_run run) {
    besra_step step = besra_step_of(run);
    besra_cuda_step pools = {.device = &device, .node = besra_step_last(&step), .nodes = step};
    if (besra_cuda_pool_cascade.supports(&pools)) return true;
    besra_chain_draft draft;
    besra_chain_tiling tiling;
    return besra_chain_draft_step(&draft, &step) && besra_chain_tile_best(&device, &draft, &tiling);
}

static besra_status take_longest(const besra_target *target, besra_node_run lane, int *lengths,
                                 besra_error *error) {
    (void)target;
    (void)error;
    for (besra_node_run run = lane; run.first < lane.end; run.first = run.end) {
        run.end = BESRA_MIN(lane.end, run.first + BESRA_MOST_STEP_NODES);
        while (run.end > run.first + 1 && !fits(run)) run.end--;
        lengths[run.first] = run.end - run.first;
    }
    return BESRA_OK;
}

/* Any tile at all. If it can, every layer of the unit's kind takes that unit. */
static void tile_at_random(besra_cuda_program *program, besra_cuda_step *step, int unit) {
    enum { TRIES = 40, LONGEST_SIDE = 12, FEW_BLOCKS = 3 };
    const besra_chain_draft *draft = &step->chain->draft;
    unsigned alone = 1u << unit;
    for (int other = 0; other < BESRA_UNIT_COUNT; other++)
        if (besra_chain_units[other].kind != besra_chain_units[unit].kind) alone |= 1u << other;
    besra_chain_tiling tiling;
    for (int i = 0; i < TRIES; i++) {
        besra_chain_tile tile = {.height = 1 + below(LONGEST_SIDE),
                                 .width = 1 + below(LONGEST_SIDE),
                                 .threads = BESRA_FEWEST_CHAIN_THREADS << below(3),
                                 .units =
                                     i < TRIES / 2 ? alone : (unsigned)below(BESRA_EVERY_UNIT)};
        /* With few SMs, each block has several tiles. */
        besra_cuda_device smaller = device;
        if (below(2)) smaller.processors = FEW_BLOCKS;
        if (!besra_chain_tile_as(&smaller, draft, tile, &tiling)) continue;
        CHECK(besra_cuda_chain_create(step, draft, &tiling, &program->chains, &last_error));
        return;
    }
}

static void run_program(const besra_cuda_program *program, const char *before, char *found) {
    size_t size = program->plan->arena_size;
    int count = program->plan->step_count;
    besra_cuda_workspace workspace;
    besra_cuda_launch *launches = calloc((size_t)count, sizeof *launches);
    char *again = malloc(size);
    REQUIRE(launches && again, "out of memory");
    CHECK(besra_cuda_workspace_create(&workspace, program, queue.stream, &last_error));
    besra_cuda_program_emit(program, &workspace, launches);
    for (long run = 0; run <= repeats; run++) {
        CHECK(besra_cuda_copy(workspace.arena, before, size, queue.stream, &last_error));
        CHECK(besra_cuda_enqueue(&device, launches, count, queue.stream, &last_error));
        CHECK(besra_cuda_copy_and_wait(run ? again : found, workspace.arena, size, queue.stream,
                                       &last_error));
        REQUIRE(!run || memcmp(again, found, size) == 0, "its bits change from run to run");
    }
    besra_cuda_workspace_release(&workspace);
    free(again);
    free(launches);
}

/* NaNs, but for the inputs. */
static char *starting_arena(const besra_plan *plan, const besra_graph *original, char *inputs) {
    char *arena = malloc(plan->arena_size);
    REQUIRE(arena, "out of memory");
    memset(arena, 0xff, plan->arena_size);
    for (int i = 0; i < original->input_count; i++) {
        besra_view from = besra_value_view(original->inputs[i].value, inputs);
        besra_view to = besra_value_view(plan->graph->inputs[i].value, arena);
        int64_t at[BESRA_MAX_RANK] = {0};
        do besra_view_set(&to, at, besra_view_get(&from, at));
        while (besra_index_next(&to.shape, at));
    }
    return arena;
}

/* Returns how many of its nodes are in chains. */
static int check_graph(int variant) {
    besra_graph original, graph;
    graph_build(&original, build_graph, variant);
    graph_build(&graph, build_graph, variant);
    char *expected = graph_run_dense(&original);
    besra_target target = besra_cuda_target(&device, BESRA_F16);
    target.partition = take_longest;
    besra_plan plan;
    CHECK(besra_passes_fuse(&graph, &last_error));
    CHECK(besra_passes_lower_for(&graph, &target, &last_error));
    CHECK(besra_plan_for(&graph, &target, &plan, &last_error));
    char *before = starting_arena(&plan, &original, expected), *found = malloc(plan.arena_size);
    REQUIRE(found, "out of memory");

    int chained = 0;
    for (int i = 0; i < plan.step_count; i++)
        if (plan.steps[i].node_count > 1) chained += plan.steps[i].node_count;
    print_message("graph %d: %d steps, %d of %d nodes in chains\n", variant, plan.step_count,
                  chained, plan.node_count);
    int rounds = variant < PYRAMID ? 1 + BESRA_UNIT_COUNT : TILINGS;
    for (int round = 0; round < rounds; round++) {
        besra_cuda_program program;
        CHECK(besra_cuda_program_choose(&program, &device, &plan, &last_error));
        for (besra_cuda_step *step = program.steps; step < program.steps + plan.step_count;
             step++) {
            if (step->chain && round > 0)
                tile_at_random(&program, step, (variant + round) % BESRA_UNIT_COUNT);
            for (int i = 0; step->chain && i < step->chain->draft.layer_count; i++)
                units_that_ran |= 1u << step->chain->tiling.layers[i].unit;
        }
        CHECK(besra_cuda_program_load(&program, queue.stream, &last_error));
        run_program(&program, before, found);
        graph_check_outputs(&original, expected, &graph, found, TOLERANCE);
        besra_cuda_program_release(&program);
    }
    free(before);
    free(found);
    besra_graph_free(&original);
    besra_graph_free(&graph);
    return chained;
}

static void chains_match_the_reference(void **state) {
    (void)state;
    if (device.family < BESRA_FAMILY_MMA) skip();
    for (long variant = first_graph; variant < BESRA_MIN(end_graph, NAMED_GRAPHS + RANDOM_GRAPHS);
         variant++) {
        int chained = check_graph((int)variant);
        REQUIRE(chained || variant >= NAMED_GRAPHS, "graph %ld has no chain", variant);
    }
    if (first_graph > 0 || end_graph < NAMED_GRAPHS + RANDOM_GRAPHS) return;
    for (int unit = 0; unit < BESRA_UNIT_COUNT; unit++)
        REQUIRE(units_that_ran >> unit & 1 ||
                    (besra_chain_units[unit].is_wgmma && device.family < BESRA_FAMILY_WGMMA),
                "no graph runs unit %d", unit);
}

int main(int argc, char **argv) {
    if (argc > 1) repeats = strtol(argv[1], NULL, 10);
    if (argc > 2) first_graph = strtol(argv[2], NULL, 10);
    if (argc > 3) end_graph = strtol(argv[3], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(chains_match_the_reference)};
    return cmocka_run_group_tests(tests, open_device, close_device);
}
