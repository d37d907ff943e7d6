#include "cpu/program.h"

#include <stdlib.h>

#include "base/clock.h"
#include "cpu/chain.h"

/* A kernel may load a whole vector from the last pixel of the arena's last tensor. */
enum { VECTOR_SLACK = 64, TASKS_PER_THREAD = 8 };

/* At the end of each worker's scratch memory. */
typedef struct {
    int64_t steps_run, content;
} scratch_label;

extern const besra_cpu_kernel *const besra_cpu_portable_kernels[];
static bool always(void) { return true; }

#if defined(__x86_64__)
extern const besra_cpu_kernel *const besra_cpu_avx2_kernels[];
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
extern const besra_cpu_kernel *const besra_cpu_avx512_kernels[];
static bool has_avx512(void) { return has_avx2() && __builtin_cpu_supports("avx512f"); }
#elif defined(__aarch64__)
extern const besra_cpu_kernel *const besra_cpu_neon_kernels[];
#endif

const besra_cpu_isa besra_cpu_isas[] = {
    {"portable", always, besra_cpu_portable_kernels},
#if defined(__x86_64__)
    {"avx2", has_avx2, besra_cpu_avx2_kernels},
    {"avx512", has_avx512, besra_cpu_avx512_kernels},
#elif defined(__aarch64__)
    {"neon", always, besra_cpu_neon_kernels},
#endif
    {0},
};

besra_status besra_cpu_choose_isa(const besra_cpu_isa **out, besra_error *error) {
    const char *cap = getenv("BESRA_CPU_KERNELS");
    for (const besra_cpu_isa *isa = *out = besra_cpu_isas; isa->name; isa++) {
        if (isa->is_available()) *out = isa;
        if (cap && strcmp(cap, isa->name) == 0) return BESRA_OK;
    }
    if (!cap || !*cap) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                      "BESRA_CPU_KERNELS is `%s`; expected one that `besra doctor` lists, or unset",
                      cap);
}

bool besra_cpu_kernel_takes(const besra_cpu_kernel *kernel, const besra_node *node) {
    bool has_steps = node->output->step || besra_is_int8_conv(node);
    if (kernel->op != node->op || kernel->takes_steps != has_steps) return false;
    for (int i = 0; i < node->input_count && !has_steps && node->op != &besra_op_resample; i++)
        if (node->inputs[i] && node->inputs[i]->type != BESRA_F32) return false;
    return (has_steps || node->output->type == BESRA_F32) && kernel->supports(node);
}

static const besra_cpu_kernel *choose_kernel(const besra_cpu_kernel *const *kernels,
                                             const besra_node *node) {
    const besra_cpu_kernel *best = besra_cpu_fallback(node);
    double least = INFINITY;
    for (; *kernels; kernels++) {
        if (!besra_cpu_kernel_takes(*kernels, node)) continue;
        double cost = (*kernels)->cost ? (*kernels)->cost(node) : 0;
        if (cost < least) best = *kernels, least = cost;
    }
    return best;
}

besra_status besra_cpu_program_create(besra_cpu_program *program, const besra_plan *plan,
                                      const besra_cpu_kernel *const *kernels, int threads,
                                      besra_error *error) {
    *program = (besra_cpu_program){.step_count = plan->step_count, .plan = plan};
    program->steps = BESRA_NEW(&program->region, besra_cpu_step, (size_t)plan->step_count);
    program->arena = BESRA_NEW(&program->region, char, plan->arena_size + VECTOR_SLACK);
    if (!program->steps || !program->arena) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(besra_threads_create(threads, &program->threads, error));
    besra_cpu_step *chain_start = program->steps;
    for (int i = 0; i < plan->step_count; i++) {
        besra_cpu_step *step = &program->steps[i];
        *step = (besra_cpu_step){program, plan->steps[i],
                                 .kernel = choose_kernel(kernels, plan->steps[i])};
        step->name = step->kernel->name;
        BESRA_TRY(step->kernel->prepare(step, error));
        if (!step->node->flows_on) {
            if (chain_start < step) BESRA_TRY(besra_cpu_chain_create(chain_start, step, error));
            chain_start = step + 1;
        }
        program->scratch_stride = BESRA_MAX(program->scratch_stride, step->scratch_size);
    }
    program->scratch_stride =
        (size_t)besra_round_up((int64_t)(program->scratch_stride + sizeof(scratch_label)), 256);
    program->scratch =
        besra_region_alloc(&program->region, (size_t)threads, program->scratch_stride);
    return program->scratch ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

void besra_cpu_program_release(besra_cpu_program *program) {
    besra_threads_destroy(program->threads);
    besra_region_free(&program->region);
}

void besra_cpu_step_run(const besra_cpu_step *step) {
    if (step->chain) {
        if (!step->node->flows_on) besra_cpu_chain_run(step->chain);
        return;
    }
    step->program->steps_run++;
    besra_threads_run(step->program->threads, step->task_count, step->kernel->task, step);
}

float *besra_cpu_weights(besra_cpu_step *step, int64_t count) {
    step->program->weight_bytes += (size_t)count * sizeof(float);
    return BESRA_NEW(&step->program->region, float, (size_t)count);
}

int64_t besra_cpu_share(const besra_cpu_step *step, int64_t count, int64_t least) {
    int64_t threads = besra_threads_count(step->program->threads);
    int64_t rounds = count / (BESRA_MAX(least, 1) * threads);
    if (rounds == 0) return BESRA_MAX(least, 1);
    return besra_ceil_div(count, threads * BESRA_MIN(rounds, TASKS_PER_THREAD));
}

int64_t besra_cpu_task_count(const besra_cpu_step *step, int64_t work, int64_t least) {
    int64_t threads = besra_threads_count(step->program->threads);
    if (threads == 1 || work < least / 4) return 1;
    return threads * BESRA_MAX(BESRA_MIN(work / (least * threads), TASKS_PER_THREAD), 1);
}

bool besra_cpu_scratch_holds(const besra_cpu_step *step, int worker, int64_t content) {
    scratch_label *label = (scratch_label *)besra_cpu_scratch(step, worker + 1) - 1;
    bool holds = label->steps_run == step->program->steps_run && label->content == content;
    *label = (scratch_label){step->program->steps_run, content};
    return holds;
}

besra_status besra_cpu_program_compile(besra_cpu_program *program, const besra_plan *plan,
                                       const besra_cpu_device *device, besra_error *error) {
    const besra_cpu_kernel_set *set = device->sets;
    while (!besra_cpu_allows(device->features, set)) set++;
    return besra_cpu_program_create(program, plan, set->kernels, device->threads, error);
}

void besra_cpu_program_run(besra_cpu_program *program, int step_count) {
    for (int i = 0; i < step_count; i++) besra_cpu_step_run(&program->steps[i]);
}

void besra_cpu_program_profile(besra_cpu_program *program, double *node_ms) {
    for (int i = 0; i < program->plan->detect_node_count; i++) {
        const besra_cpu_step *step = &program->steps[i];
        if (step->chain) {
            if (!step->node->flows_on) besra_cpu_chain_profile(step->chain, &node_ms[i]);
            continue;
        }
        double start = besra_clock_ms();
        besra_cpu_step_run(step);
        node_ms[i] = besra_clock_ms() - start;
    }
}

const char *besra_cpu_kernel_name(const besra_cpu_program *program, int node) {
    return program->steps[node].name;
}
