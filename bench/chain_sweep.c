/* Times chains of a model with many tiles, beside what the cost model predicts, as JSON lines for
 * bench/fit_chain_costs.py. It also times each node as a step of its own.
 *
 * usage: chain_sweep SECONDS MODEL BATCH SIDE [MODEL BATCH SIDE]...
 *
 * Each model has so many seconds of trials, which are drawn at random. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cuda/chains/chain.h"
#include "cuda/chains/partition.h"
#include "cuda/chains/search.h"
#include "cuda/program.h"
#include "cuda/target.h"
#include "engine/instance.h"
#include "passes/passes.h"

enum { MOST_REPEATS = 12, RUNS = 2, MOST_CANDIDATES = 4096, POOL_BYTES = 8 << 20 };
#define ENOUGH_US 100
#define DEAREST_CHAIN 1.5 /* Times its nodes as steps of their own. */
#define DEAREST_TILE 1.6  /* Times the tile that the model chooses. */

static besra_error error;
static besra_cuda_device device;
static besra_cuda_queue queue;
static char *pool; /* Of noise, since zeros would run faster. */

typedef struct {
    besra_step step;
    int first;
    double best_us;
    bool is_timed;
} candidate;

static candidate candidates[MOST_CANDIDATES];
static int candidate_count;

static void check(besra_status status) {
    if (status == BESRA_OK) return;
    fprintf(stderr, "chain_sweep: %s\n", error.message);
    exit(1);
}

static int below(int count) {
    static uint32_t seed;
    seed = seed * 1664525 + 1013904223;
    return (int)((seed >> 8) % (uint32_t)count);
}

/* It leaves each node a step, so that every map has a place. */
static besra_status note_candidates(const besra_target *target, besra_node_run lane, int *lengths,
                                    besra_error *unused) {
    (void)lengths;
    (void)unused;
    for (besra_node_run run = lane; run.first < lane.end; run.first++) {
        double alone_us = 0;
        int most = BESRA_MIN(lane.end, run.first + BESRA_MOST_STEP_NODES);
        for (run.end = run.first + 1; run.end <= most; run.end++) {
            besra_step step = besra_step_of(run);
            alone_us += besra_cuda_time_alone(target, besra_step_last(&step));
            besra_chain_draft draft;
            besra_chain_tiling tiling;
            if (candidate_count < MOST_CANDIDATES && besra_chain_draft_step(&draft, &step) &&
                draft.least_weight_bytes < device.block_shared_bytes &&
                besra_chain_tile_best(&device, &draft, &tiling) &&
                tiling.time_us < DEAREST_CHAIN * alone_us)
                candidates[candidate_count++] = (candidate){step, run.first, tiling.time_us};
        }
    }
    return BESRA_OK;
}

/* What further launches add to a first one. */
static double time_step(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                        double expected_us) {
    static besra_cuda_launch row[MOST_REPEATS + 1];
    int repeats = (int)fmin(ceil(ENOUGH_US / expected_us), MOST_REPEATS);
    row[0] = (besra_cuda_launch){0};
    check(besra_cuda_function(&device, step->kernel->module, step->kernel->name, &row->function,
                              &error));
    step->kernel->emit(step, workspace, row);
    for (int i = 1; i <= repeats; i++) row[i] = row[0];
    double once[RUNS + 1], many[RUNS + 1];
    check(besra_cuda_time(&device, &queue, row, 1, once, RUNS + 1, &error));
    check(besra_cuda_time(&device, &queue, row, repeats + 1, many, RUNS + 1, &error));
    return 1000 * (fmin(many[1], many[2]) - fmin(once[1], once[2])) / repeats;
}

static bool draw_tiling(candidate *own, const besra_chain_draft *draft,
                        besra_chain_tiling *tiling) {
    enum { TRIES = 200 };
    if (!own->is_timed) return own->is_timed = besra_chain_tile_best(&device, draft, tiling);
    besra_tile_sides sides = besra_chain_tile_sides(draft);
    for (int i = 0; i < TRIES; i++) {
        besra_chain_tile tile = {sides.heights[below(sides.height_count)],
                                 sides.widths[below(sides.width_count)],
                                 BESRA_FEWEST_CHAIN_THREADS << below(3), BESRA_EVERY_UNIT};
        if (below(2)) tile.units = (unsigned)below(BESRA_EVERY_UNIT);
        if (besra_chain_tile_as(&device, draft, tile, tiling) &&
            tiling->time_us < DEAREST_TILE * own->best_us)
            return true;
    }
    return false;
}

static void try_candidate(candidate *own, const besra_cuda_workspace *workspace) {
    besra_chain_draft draft;
    besra_chain_tiling tiling;
    besra_region region = {0};
    besra_cuda_step step = {.device = &device};
    if (!besra_chain_draft_step(&draft, &own->step) || !draw_tiling(own, &draft, &tiling)) return;
    check(besra_cuda_chain_create(&step, &draft, &tiling, &region, &error));
    step.chain->device_tables = pool + POOL_BYTES;
    check(besra_cuda_copy(pool + POOL_BYTES, step.chain->tables, (size_t)tiling.table_bytes,
                          queue.stream, &error));
    for (int i = 0; i < draft.layer_count; i++) {
        void **constants = step.chain->layers[i].constants;
        constants[BESRA_CONV_WEIGHTS] = constants[BESRA_CONV_BIAS] =
            pool + tiling.layers[i].weights;
    }
    printf("{\"first\":%d,\"nodes\":%d,\"tile\":[%d,%d],\"shared\":%d,\"predicted\":%.2f,"
           "\"measured\":%.2f,\"work\":[",
           own->first, own->step.node_count, tiling.tile.height, tiling.tile.width,
           tiling.shared_bytes, tiling.time_us, time_step(&step, workspace, tiling.time_us));
    /* Both kinds of work are doubles alone. */
    const double *numbers = (const double *)&tiling.work;
    for (size_t i = 0; i < sizeof tiling.work / sizeof *numbers; i++)
        printf("%s%g", i ? "," : "", numbers[i]);
    printf("],\"layers\":[");
    numbers = (const double *)tiling.layer_work;
    for (size_t i = 0; i < (size_t)draft.layer_count * sizeof *tiling.layer_work / sizeof *numbers;
         i++)
        printf("%s%g", i ? "," : "", numbers[i]);
    printf("]}\n");
    besra_region_free(&region);
}

static void sweep_plan(const besra_target *target, const besra_plan *plan, double seconds) {
    besra_cuda_program program;
    besra_cuda_workspace workspace;
    check(besra_cuda_program_choose(&program, &device, plan, &error));
    for (int i = 0; i < plan->step_count; i++)
        besra_cuda_program_reserve_partials(&program, &program.steps[i]);
    check(besra_cuda_workspace_create(&workspace, &program, queue.stream, &error));
    for (size_t at = 0; at < plan->arena_size; at += POOL_BYTES)
        check(besra_cuda_copy(workspace.arena + at, pool,
                              BESRA_MIN(POOL_BYTES, plan->arena_size - at), queue.stream, &error));
    bool *is_wanted = calloc((size_t)plan->node_count, sizeof *is_wanted);
    if (!is_wanted) check(BESRA_OUT_OF_MEMORY(&error));
    for (const candidate *own = candidates; own < candidates + candidate_count; own++)
        memset(is_wanted + own->first, true, (size_t)own->step.node_count);
    for (int i = 0; i < plan->node_count; i++) {
        if (!is_wanted[i]) continue;
        besra_cuda_step *step = &program.steps[i];
        step->constants[BESRA_CONV_WEIGHTS] = step->constants[BESRA_CONV_BIAS] = pool;
        char details[128] = "";
        if (step->node->op->describe) step->node->op->describe(step->node, details, sizeof details);
        double predicted_us = besra_cuda_time_alone(target, step->node);
        printf("{\"node\":%d,\"op\":\"%s "
               "%s\",\"kernel\":\"%s\",\"predicted\":%.2f,\"measured\":%.2f}\n",
               i, details, besra_shape_format(&step->node->output->shape).text, step->kernel->name,
               predicted_us, time_step(step, &workspace, predicted_us));
    }
    double end = besra_clock_ms() + 1000 * seconds;
    for (int i = 0; candidate_count && besra_clock_ms() < end; i++)
        try_candidate(&candidates[i % candidate_count], &workspace);
    free(is_wanted);
    besra_cuda_workspace_release(&workspace);
    besra_cuda_program_release(&program);
}

static void sweep_model(char *const *arguments, double seconds) {
    besra_binding binding = {.batch = strtol(arguments[1], NULL, 10)};
    binding.width = binding.height = strtol(arguments[2], NULL, 10);
    besra_model_options options = {.struct_size = sizeof options,
                                   .random_weights = strstr(arguments[0], ".cfg") != NULL};
    besra_model *model;
    besra_instance instance = {0};
    besra_target target = besra_cuda_target(&device, BESRA_F16);
    besra_plan plan;
    target.partition = note_candidates;
    candidate_count = 0;
    check(besra_model_load(arguments[0], &options, &model, &error));
    check(besra_instance_create(model, binding, &instance, &error));
    check(besra_passes_fuse(&instance.graph, &error));
    check(besra_passes_lower_for(&instance.graph, &target, &error));
    check(besra_plan_for(&instance.graph, &target, &plan, &error));
    const char *slash = strrchr(arguments[0], '/');
    printf("{\"model\":\"%s\",\"batch\":%s,\"family\":\"%s\"}\n", slash ? slash + 1 : arguments[0],
           arguments[1], besra_cuda_family_names[device.family]);
    sweep_plan(&target, &plan, seconds);
    besra_instance_release(&instance);
    besra_model_destroy(model);
}

int main(int argc, char **argv) {
    if (argc < 5 || argc % 3 != 2) {
        fprintf(stderr, "usage: chain_sweep SECONDS MODEL BATCH SIDE [MODEL BATCH SIDE]...\n");
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(besra_cuda_device_open(&device, 0, true, &error));
    check(besra_cuda_enter(&device, &error));
    check(besra_cuda_queue_create(&queue, &error));
    /* A chain's tables follow the noise. */
    check(
        besra_cuda_allocate(BESRA_MEMORY_DEVICE, (size_t)2 * POOL_BYTES, "weights", &pool, &error));
    static uint16_t noise[POOL_BYTES / 2];
    for (size_t i = 0; i < BESRA_COUNT(noise); i++)
        noise[i] = besra_float_to_half((float)(below(2000) - 1000) * 1e-4f);
    check(besra_cuda_copy(pool, noise, sizeof noise, queue.stream, &error));
    for (int i = 2; i < argc; i += 3) sweep_model(argv + i, strtod(argv[1], NULL));
    besra_cuda_queue_release(&queue);
    besra_cuda_release(BESRA_MEMORY_DEVICE, pool);
    besra_cuda_leave(BESRA_OK);
    besra_cuda_device_close(&device);
    return 0;
}
