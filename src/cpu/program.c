#include "cpu/program.h"

#include "base/clock.h"
#include "cpu/chain.h"
#include "cpu/finite.h"
#include "cpu/isa/fallback.h"

/* A kernel may load a whole vector from the last pixel of the arena's last tensor. */
enum { VECTOR_SLACK = 64 };

static besra_cpu_layer *first_layer(const besra_cpu_program *program, int step) {
    return &program->layers[program->plan->steps[step].nodes - program->plan->nodes];
}

static besra_status prepare_step(besra_cpu_program *program, const besra_cpu_device *device,
                                 int index, besra_error *error) {
    const besra_step *step = &program->plan->steps[index];
    besra_cpu_layer *layers = first_layer(program, index);
    for (int i = 0; i < step->node_count; i++) {
        const besra_cpu_kernel *kernel = besra_cpu_choose_kernel(device, step->nodes[i]);
        layers[i] = (besra_cpu_layer){
            .program = program, .node = step->nodes[i], .kernel = kernel, .name = kernel->name};
        BESRA_TRY(kernel->prepare(&layers[i], error));
    }
    if (step->node_count == 1) return BESRA_OK;
    return besra_cpu_chain_create(layers, step->node_count, &program->chains[index], error);
}

void besra_cpu_shared_release(besra_cpu_shared *shared) {
    besra_threads_destroy(shared->threads);
    besra_region_free(&shared->arenas);
}

/* NULL if memory ran out. */
static char *reserve_arena(besra_cpu_shared *shared, size_t size) {
    if (size <= shared->arena_size) return shared->arena;
    size = BESRA_MAX(size, 2 * shared->arena_size);
    char *larger = BESRA_NEW(&shared->arenas, char, size);
    if (!larger) return NULL;
    shared->arena = larger;
    shared->arena_size = size;
    return larger;
}

besra_status besra_cpu_program_compile(besra_cpu_program *program, const besra_plan *plan,
                                       const besra_cpu_device *device, besra_cpu_shared *shared,
                                       besra_error *error) {
    *program = (besra_cpu_program){.plan = plan, .not_finite.count = plan->flag_count};
    program->weights.cache = shared->weights;
    besra_region *region = &program->region;
    program->layers = BESRA_NEW(region, besra_cpu_layer, (size_t)plan->node_count);
    program->chains = BESRA_NEW(region, besra_cpu_chain *, (size_t)plan->step_count);
    program->not_finite.of_image = BESRA_NEW(region, int32_t, (size_t)plan->flag_count);
    program->arena = reserve_arena(shared, plan->arena_size + VECTOR_SLACK);
    if (!program->layers || !program->chains || !program->not_finite.of_image || !program->arena)
        return BESRA_OUT_OF_MEMORY(error);
    if (!shared->threads) BESRA_TRY(besra_threads_create(device->threads, &shared->threads, error));
    program->threads = shared->threads;
    for (int step = 0; step < plan->step_count; step++)
        BESRA_TRY(prepare_step(program, device, step, error));

    size_t most_scratch = 0;
    for (int i = 0; i < plan->node_count; i++)
        most_scratch = BESRA_MAX(most_scratch, program->layers[i].scratch_size);
    program->scratch_stride = besra_cpu_scratch_stride(most_scratch);
    program->scratch = besra_region_alloc(region, (size_t)device->threads, program->scratch_stride);
    return program->scratch ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

void besra_cpu_program_release(besra_cpu_program *program) {
    besra_weights_return(&program->weights, NULL);
    besra_region_free(&program->region);
}

static void run_step(besra_cpu_program *program, int step) {
    const besra_cpu_layer *layer = first_layer(program, step);
    if (program->chains[step])
        besra_cpu_chain_run(program->chains[step]);
    else
        besra_cpu_run_tasks(program, layer->task_count, layer->kernel->task, layer);
}

void besra_cpu_program_run(besra_cpu_program *program, int step_count) {
    for (int step = 0; step < step_count; step++) run_step(program, step);
}

void besra_cpu_program_profile(besra_cpu_program *program, double *node_ms) {
    for (int step = 0; step < program->plan->detect_step_count; step++) {
        double *step_ms = &node_ms[first_layer(program, step) - program->layers];
        if (program->chains[step]) {
            besra_cpu_chain_profile(program->chains[step], step_ms);
            continue;
        }
        double start = besra_clock_ms();
        run_step(program, step);
        *step_ms = besra_clock_ms() - start;
    }
}

const char *besra_cpu_kernel_name(const besra_cpu_program *program, int node) {
    return program->layers[node].name;
}

void besra_cpu_copy_in(const besra_view *from, const besra_view *to) {
    besra_walk walk;
    besra_walk_of_copy(&walk, from, to);
    besra_cpu_copy(&walk);
}

bool besra_cpu_copy_out(const besra_view *from, const besra_view *to) {
    if (to->type == BESRA_F32) {
        besra_cpu_copy_in(from, to);
        return besra_cpu_are_finite(to->data, besra_shape_count(&to->shape), 1);
    }
    besra_walk walk;
    uint32_t not_finite = 0;
    besra_walk_of_copy(&walk, from, to);
    walk.not_finite = &not_finite;
    besra_walk_run(&walk, 0, walk.item_count);
    return !not_finite;
}
