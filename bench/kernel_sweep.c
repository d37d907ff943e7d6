/* Times every GPU kernel and split that can run each convolution of a model, beside what the cost
 * model predicts, as CSV for bench/fit_costs.py.
 *
 * usage: kernel_sweep MODEL BATCH [SIDE [CALIBRATION]]
 *
 * Each trial is a chain of launches with separate copies of the weights, since in a network a
 * layer's weights are cold and its launch overlaps the one before. */
#include <stdio.h>
#include <stdlib.h>

#include "cuda/state.h"
#include "engine/engine.h"

enum { CHAIN = 24, SHORT_CHAIN = 4, RUNS = 3, LONG_KERNEL_US = 40 };
#define DEAREST_TRIAL 1.5 /* Times the cost of the kernel that the model chooses. */

static besra_error error;

static void check(besra_status status) {
    if (status == BESRA_OK) return;
    fprintf(stderr, "kernel_sweep: %s\n", error.message);
    exit(1);
}

typedef struct {
    besra_cuda_runner *runner;
    besra_cuda_workspace workspace;
    char *pool;
    size_t pool_size;
} sweep;

static double time_choice(const sweep *s, const besra_cuda_step *step) {
    besra_cuda_device *device = &s->runner->device;
    besra_cuda_queue *queue = &s->runner->slots->queue;
    besra_cuda_launch launches[CHAIN];
    besra_cuda_step trial = *step;
    size_t size =
        (size_t)besra_round_up((int64_t)besra_cuda_stored_size(step, BESRA_CONV_WEIGHTS), 1024);
    size_t places = BESRA_MAX(s->pool_size / size, 1);
    int length = step->kernel->cost(step) > LONG_KERNEL_US ? SHORT_CHAIN : CHAIN;
    for (int i = 0; i < length; i++) {
        trial.constants[BESRA_CONV_WEIGHTS] = s->pool + (size_t)i % places * size;
        trial.constants[BESRA_CONV_BIAS] = trial.constants[BESRA_CONV_SCALE] = s->pool;
        launches[i] = (besra_cuda_launch){0};
        check(besra_cuda_function(device, step->kernel->module, step->kernel->name,
                                  &launches[i].function, &error));
        step->kernel->emit(&trial, &s->workspace, &launches[i]);
        besra_cuda_prefetch(step, &launches[i], s->pool + (size_t)(i + 1) % places * size, size);
    }
    CUgraphExec graph = NULL;
    check(besra_cuda_graph_create(device, launches, length, &graph, &error));
    double best = INFINITY, time;
    for (int run = 0; run < RUNS; run++) {
        /* Evicts the weights, and keeps the GPU busy while the graph is launched. */
        check(besra_cuda_copy(s->workspace.partials, s->pool + s->pool_size / 2, s->pool_size / 2,
                              queue->stream, &error));
        check(besra_cuda_queue_replay(queue, graph, &error));
        check(besra_cuda_queue_finish(queue, &time, &error));
        best = BESRA_MIN(best, time);
    }
    besra_cuda_graph_release(&graph);
    return best * 1000 / length;
}

static bool same_layer(const besra_node *a, const besra_node *b) {
    if (a->op != b->op) return false;
    besra_conv_shape x = besra_conv_shape_of(a, NULL), y = besra_conv_shape_of(b, NULL);
    return x.pixels == y.pixels && x.in.c == y.in.c && x.out.c == y.out.c && x.taps == y.taps &&
           x.in.h == y.in.h && x.groups == y.groups && x.residual.c == y.residual.c &&
           x.activation.kind == y.activation.kind;
}

static void sweep_layer(const sweep *s, int index) {
    const besra_cuda_program *program = &s->runner->slots->executable->code;
    const besra_cuda_step *chosen = &program->steps[index];
    int repeats = 0;
    for (int i = 0; i < program->plan->step_count; i++) {
        if (!same_layer(chosen->node, program->steps[i].node)) continue;
        if (i < index) return;
        repeats++;
    }
    besra_conv_shape conv = besra_conv_shape_of(chosen->node, NULL);
    double chosen_cost = chosen->kernel->cost(chosen);
    for (besra_cuda_step step = {chosen->device, chosen->node}; besra_cuda_next_choice(&step);) {
        if (!step.kernel->work || step.kernel->family < chosen->device->family) continue;
        double cost = step.kernel->cost(&step);
        if (cost > DEAREST_TRIAL * chosen_cost) continue;
        printf("%d,%d,%d,%d,%d,%d,%d,%d,%d,%d,%s,%.3f,%.3f", index, repeats, conv.out.n, conv.out.h,
               conv.out.w, conv.in.c, conv.out.c, conv.window.x.size, conv.window.x.stride,
               conv.activation.kind, step.kernel->name, cost, time_choice(s, &step));
        besra_conv_work work = step.kernel->work(&step);
#define PRINT_FIELD(name) printf(",%.17g", work.name);
        BESRA_CONV_WORK(PRINT_FIELD)
        putchar('\n');
    }
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: kernel_sweep MODEL BATCH [SIDE [CALIBRATION]]\n");
        return 2;
    }
    uint32_t side = argc > 3 ? (uint32_t)strtoul(argv[3], NULL, 10) : 0;
    besra_model_options weights = {.struct_size = sizeof weights, .random_weights = 1};
    besra_engine_options options = {.struct_size = sizeof options,
                                    .batch = (uint32_t)strtoul(argv[2], NULL, 10),
                                    .width = side,
                                    .height = side,
                                    .in_flight = 1};
    const char *family = getenv("BESRA_CUDA_FAMILY");
    if (family && strcmp(family, besra_cuda_family_names[BESRA_FAMILY_SIMT]) == 0)
        options.precision = BESRA_PRECISION_FP32;
    if (argc > 4) {
        options.precision = BESRA_PRECISION_INT8;
        options.calibration_path = argv[4];
    }
    besra_model *model;
    besra_engine *engine;
    check(besra_model_load(argv[1], &weights, &model, &error));
    check(besra_engine_create(model, "cuda", &options, &engine, &error));
    const besra_network *network = besra_engine_network(engine);
    besra_cuda_executable *executable = (besra_cuda_executable *)network->program;
    besra_cuda_runner *runner = besra_cuda_runner_of(executable);
    check(besra_cuda_enter(&runner->device, &error));

    /* Small numbers of both signs, in every tensor and weight: zeros would run faster. */
    sweep s = {runner, .pool_size = (size_t)256 << 20};
    besra_cuda_program enlarged = executable->code;
    enlarged.partial_bytes = (size_t)512 << 20;
    enlarged.arrival_bytes = 1 << 20;
    CUstream stream = runner->slots->queue.stream;
    check(besra_cuda_workspace_create(&s.workspace, &enlarged, stream, &error));
    check(besra_cuda_allocate(BESRA_MEMORY_DEVICE, s.pool_size, "weights", &s.pool, &error));
    static uint16_t noise[1 << 20];
    for (uint32_t i = 0, seed = 1; i < BESRA_COUNT(noise); i++)
        noise[i] =
            besra_float_to_half((float)(int32_t)(seed = seed * 1664525 + 1013904223) * 0x1p-36f);
    for (size_t at = 0; at < s.pool_size; at += sizeof noise)
        check(besra_cuda_copy(s.pool + at, noise, sizeof noise, stream, &error));
    for (size_t at = 0, size = network->plan.arena_size; at < size; at += s.pool_size)
        check(besra_cuda_copy(s.workspace.arena + at, s.pool, BESRA_MIN(s.pool_size, size - at),
                              stream, &error));

#define COLUMN(name) "," #name
    puts("step,layers,batch,height,width,channels,filters,size,stride,activation,kernel,"
         "predicted_us,measured_us" BESRA_CONV_WORK(COLUMN));
    for (int i = 0; i < network->plan.step_count; i++)
        if (executable->code.steps[i].kernel->work) sweep_layer(&s, i);
    besra_cuda_workspace_release(&s.workspace);
    besra_cuda_release(BESRA_MEMORY_DEVICE, s.pool);
    besra_cuda_leave(BESRA_OK);
    besra_engine_destroy(engine);
    besra_model_destroy(model);
    return 0;
}
