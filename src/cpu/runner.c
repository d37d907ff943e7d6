/* The CPU backend: frames and tensors through a program. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "backend/backend.h"
#include "base/clock.h"
#include "cpu/post.h"
#include "cpu/preprocess.h"
#include "cpu/program.h"
#include "cpu/workers.h"
#include "post/suppress.h"

/* A plan compiled for one arena and one pool of threads. */
typedef struct {
    besra_cpu_program code;
    int image_count, frame_capacity;
    besra_frame_job *frames;
} cpu_instance;

typedef struct {
    besra_program base;
    cpu_instance instance; /* In the first slot's arena. */
} cpu_program;

/* Usually a batch is done as it is submitted, and all slots use the program's instance. To run side
 * by side, each has an arena and threads, and compiles the plan for them, with the same weights. */
typedef struct {
    besra_cpu_shared shared;
    cpu_instance own;
    cpu_instance *instance; /* That it was last reserved for. */
    besra_stage_list stages;
    besra_batch batch;
    besra_completion completion;
    int flag_capacity;
} cpu_slot;

typedef struct {
    besra_runner base;
    besra_cpu_device device; /* With the threads for one batch. */
    besra_weight_cache weights;
    besra_cpu_workers *workers; /* NULL unless batches run side by side. */
    cpu_slot slots[];
} cpu_runner;

static besra_status cpu_count(int *count, besra_error *error) {
    (void)error;
    *count = 1;
    return BESRA_OK;
}

static void read_processor_name(char *name, size_t size) {
    char line[256];
    snprintf(name, size, "CPU");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file) return;
    while (fgets(line, sizeof line, file)) {
        const char *value = strstr(line, ": ");
        if (strncmp(line, "model name", 10) != 0 || !value) continue;
        snprintf(name, size, "%.*s", (int)strcspn(value + 2, "\n"), value + 2);
        break;
    }
    fclose(file);
}

static besra_status cpu_describe(int index, besra_device_info *info, besra_error *error) {
    (void)index, (void)error;
    *info = (besra_device_info){.id = "cpu",
                                .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) *
                                                (uint64_t)sysconf(_SC_PAGESIZE)};
    read_processor_name(info->name, sizeof info->name);
    struct utsname system;
    if (uname(&system) == 0)
        snprintf(info->architecture, sizeof info->architecture, "%.15s", system.machine);
    besra_cpu_list_kernels(info->kernels, sizeof info->kernels);
    /* A faulty BESRA_CPU_KERNELS is reported when an engine is made. */
    besra_cpu_device device;
    if (besra_cpu_device_init(&device, 1, NULL) == BESRA_OK)
        info->fast_precisions = besra_cpu_fast_precisions(&device);
    return BESRA_OK;
}

static void run_batch(void *runner, int slot);

static besra_status start_workers(cpu_runner *runner, int wanted, besra_error *error) {
    int count = BESRA_MIN(wanted, runner->device.threads);
    if (count <= 1) return BESRA_OK;
    runner->device.threads /= count;
    runner->base.shares_out_slots = true;
    besra_cpu_workers_options options = {.thread_count = count,
                                         .slot_count = runner->base.slot_count,
                                         .run = run_batch,
                                         .context = runner};
    return besra_cpu_workers_create(options, &runner->workers, error);
}

static besra_status cpu_open(const besra_open_options *options, besra_runner **out,
                             besra_error *error) {
    besra_cpu_device device;
    BESRA_TRY(besra_cpu_device_init(&device, options->threads, error));
    device.precision = options->precision;
    cpu_runner *runner = calloc(1, sizeof *runner + (size_t)options->slot_count * sizeof(cpu_slot));
    if (!runner) return BESRA_OUT_OF_MEMORY(error);
    runner->base = (besra_runner){.backend = &besra_cpu_backend,
                                  .device = "cpu",
                                  .is_host = true,
                                  .default_type = BESRA_F32,
                                  .narrow_type = BESRA_F32,
                                  .fast_precisions = besra_cpu_fast_precisions(&device),
                                  .threads = device.threads,
                                  .slot_count = options->slot_count};
    runner->device = device;
    read_processor_name(runner->base.device_name, sizeof runner->base.device_name);
    for (int i = 0; i < options->slot_count; i++)
        runner->slots[i].shared.weights = &runner->weights;
    besra_status status = start_workers(runner, options->side_by_side, error);
    if (status == BESRA_OK)
        *out = &runner->base;
    else
        free(runner);
    return status;
}

static cpu_slot *slot_of(besra_runner *runner, int slot) {
    return &((cpu_runner *)runner)->slots[slot];
}

static void cpu_close(besra_runner *runner) {
    besra_cpu_workers_destroy(((cpu_runner *)runner)->workers);
    for (int i = 0; i < runner->slot_count; i++) {
        free(slot_of(runner, i)->completion.not_finite.of_image);
        besra_cpu_shared_release(&slot_of(runner, i)->shared);
    }
    free(runner);
}

static besra_target cpu_target(const besra_runner *runner, besra_type type) {
    (void)type;
    return besra_cpu_target(&((const cpu_runner *)runner)->device);
}

static void release_instance(cpu_instance *instance) {
    besra_cpu_program_release(&instance->code);
    *instance = (cpu_instance){0};
}

static void cpu_discard(besra_program *base) {
    cpu_program *program = (cpu_program *)base;
    for (int i = 0; i < base->runner->slot_count; i++) {
        cpu_instance *own = &slot_of(base->runner, i)->own;
        if (own->code.plan == program->instance.code.plan) release_instance(own);
    }
    release_instance(&program->instance);
    free(program);
}

/* If it fails, it leaves the instance empty. */
static besra_status compile(cpu_runner *runner, cpu_slot *slot, const besra_plan *plan,
                            int image_count, cpu_instance *instance, besra_error *error) {
    besra_cpu_program *code = &instance->code;
    besra_status status =
        besra_cpu_program_compile(code, plan, &runner->device, &slot->shared, error);
    instance->image_count = image_count;
    instance->frame_capacity = besra_batch_capacity(plan, image_count);
    instance->frames = BESRA_NEW(&code->region, besra_frame_job, (size_t)instance->frame_capacity);
    if (status == BESRA_OK && !instance->frames) status = BESRA_OUT_OF_MEMORY(error);
    if (status != BESRA_OK) release_instance(instance);
    return status;
}

static besra_status cpu_compile(besra_runner *base, const besra_compile_options *options,
                                besra_program **out, besra_error *error) {
    cpu_runner *runner = (cpu_runner *)base;
    cpu_program *program = calloc(1, sizeof *program);
    if (!program) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = compile(runner, runner->slots, options->plan, options->image_count,
                                  &program->instance, error);
    if (status != BESRA_OK) {
        free(program);
        return status;
    }
    const besra_cpu_program *code = &program->instance.code;
    program->base = (besra_program){.runner = base,
                                    .kernels = besra_cpu_kernels_name(&runner->device, code),
                                    .weight_bytes = code->weight_bytes};
    *out = &program->base;
    return BESRA_OK;
}

static const char *cpu_kernel_name(const besra_program *program, int node) {
    return besra_cpu_kernel_name(&((const cpu_program *)program)->instance.code, node);
}

static besra_status choose_instance(cpu_runner *runner, cpu_slot *slot, cpu_instance *of_program,
                                    besra_error *error) {
    bool needs_own = runner->workers && slot != runner->slots;
    slot->instance = needs_own ? &slot->own : of_program;
    const besra_plan *plan = of_program->code.plan;
    if (slot->instance->code.plan == plan) return BESRA_OK;
    release_instance(&slot->own);
    return compile(runner, slot, plan, of_program->image_count, &slot->own, error);
}

static besra_status cpu_reserve(besra_program *base, int index, besra_slot_memory *memory,
                                besra_error *error) {
    cpu_slot *slot = slot_of(base->runner, index);
    BESRA_TRY(
        choose_instance((cpu_runner *)base->runner, slot, &((cpu_program *)base)->instance, error));
    const cpu_instance *instance = slot->instance;
    besra_flags *flags = &slot->completion.not_finite;
    *memory = (besra_slot_memory){.arena = instance->code.arena, .frames = instance->frames};
    int count = instance->code.not_finite.count;
    if (count <= slot->flag_capacity) return BESRA_OK;
    int32_t *larger = realloc(flags->of_image, (size_t)count * sizeof *larger);
    if (!larger) return BESRA_OUT_OF_MEMORY(error);
    flags->of_image = larger;
    slot->flag_capacity = count;
    return BESRA_OK;
}

static besra_status cpu_copy(besra_runner *runner, int slot, void *to, const void *from,
                             size_t size, besra_error *error) {
    (void)runner, (void)slot;
    return besra_cpu_services.copy(NULL, to, from, size, error);
}

static besra_status cpu_bind(besra_program *program, int index, besra_stage_list stages,
                             besra_error *error) {
    (void)error;
    slot_of(program->runner, index)->stages = stages;
    return BESRA_OK;
}

static void fill_input(const besra_cpu_program *code, const besra_resize_job *job, int input) {
    besra_cpu_preprocess(code->threads, job->frames, &job->normaliser,
                         besra_value_map(code->plan->graph->inputs[input].value, code->arena));
}

static void resize(cpu_instance *instance, const besra_resize_job *job, besra_batch batch) {
    memset(instance->frames, 0, (size_t)instance->frame_capacity * sizeof *instance->frames);
    for (int i = 0; i < batch.count; i++) instance->frames[i] = batch.jobs[i];
    if (job->tallies) memset(job->tallies, 0, (size_t)instance->image_count * sizeof *job->tallies);
    besra_flags_clear(&instance->code.not_finite);
    fill_input(&instance->code, job, 0);
}

static void run_stage(cpu_instance *instance, const besra_stage *stage, besra_batch batch) {
    besra_cpu_program *code = &instance->code;
    int image_count = BESRA_MIN(batch.count, instance->image_count);
    const besra_input_job *further = stage->job;
    switch (stage->kind) {
    case BESRA_STAGE_RESIZE: resize(instance, stage->job, batch); break;
    case BESRA_STAGE_FURTHER_INPUT: fill_input(code, &further->resize, further->input); break;
    case BESRA_STAGE_NETWORK: besra_cpu_program_run(code, code->plan->detect_step_count); break;
    case BESRA_STAGE_SELECT: besra_cpu_select(code->threads, stage->job, image_count); break;
    case BESRA_STAGE_GATHER:
        for (int image = 0; image < image_count; image++)
            besra_gather_items(stage->job, image, 0, 1);
        break;
    case BESRA_STAGE_MASKS: besra_cpu_masks(code->threads, stage->job, image_count); break;
    case BESRA_STAGE_MAP: besra_cpu_map(code->threads, stage->job, image_count); break;
    case BESRA_STAGE_NMS: besra_host_suppress(stage->job, 0); break;
    case BESRA_STAGE_CASCADE: besra_cpu_cascade(code->threads, stage->job); break;
    }
}

static void run_batch(void *runner, int index) {
    cpu_slot *slot = slot_of(runner, index);
    double start = besra_clock_ms();
    for (int i = 0; i < slot->stages.count; i++)
        run_stage(slot->instance, &slot->stages.stages[i], slot->batch);
    const besra_flags *raised = &slot->instance->code.not_finite;
    besra_flags *kept = &slot->completion.not_finite;
    kept->count = raised->count;
    for (int image = 0; image < raised->count; image++)
        kept->of_image[image] = raised->of_image[image];
    slot->completion.milliseconds = besra_clock_ms() - start;
}

static besra_status cpu_submit(besra_runner *runner, int slot, besra_batch batch,
                               besra_error *error) {
    (void)error;
    besra_cpu_workers *workers = ((cpu_runner *)runner)->workers;
    slot_of(runner, slot)->batch = batch;
    if (workers)
        besra_cpu_workers_start(workers, slot);
    else
        run_batch(runner, slot);
    return BESRA_OK;
}

static bool cpu_poll(besra_runner *runner, int slot) {
    besra_cpu_workers *workers = ((cpu_runner *)runner)->workers;
    return !workers || besra_cpu_workers_are_done(workers, slot);
}

static besra_status cpu_wait(besra_runner *runner, int slot, besra_completion *completion,
                             besra_error *error) {
    (void)error;
    besra_cpu_workers *workers = ((cpu_runner *)runner)->workers;
    if (workers) besra_cpu_workers_wait(workers, slot);
    *completion = slot_of(runner, slot)->completion;
    return BESRA_OK;
}

static besra_status cpu_run(besra_program *base, const besra_batch *frames,
                            const besra_tensor *inputs, const besra_tensor *outputs,
                            int *not_finite, besra_error *error) {
    (void)error;
    cpu_instance *instance = &((cpu_program *)base)->instance;
    besra_cpu_program *program = &instance->code;
    const besra_graph *graph = program->plan->graph;
    besra_flags_clear(&program->not_finite);
    if (frames) run_stage(instance, slot_of(base->runner, 0)->stages.stages, *frames);
    for (int i = frames != NULL; i < graph->input_count; i++) {
        besra_view to = besra_port_view(&graph->inputs[i], program->arena);
        besra_view from = besra_dense_view(inputs[i].data, graph->inputs[i].type, &to.shape);
        besra_cpu_copy_in(&from, &to);
    }
    besra_cpu_program_run(program, program->plan->step_count);
    *not_finite =
        besra_flags_any(&program->not_finite, frames ? frames->count : INT32_MAX) ? 0 : -1;
    for (int i = graph->output_count - graph->plane_count - 1; i >= 0; i--) {
        besra_view from = besra_port_view(&graph->outputs[i], program->arena);
        besra_view to = besra_dense_view(outputs[i].data, graph->outputs[i].type, &from.shape);
        if (!besra_cpu_copy_out(&from, &to)) *not_finite = i;
    }
    return BESRA_OK;
}

static besra_status cpu_profile(besra_program *base, besra_batch batch, double *times,
                                besra_error *error) {
    (void)error;
    cpu_instance *instance = &((cpu_program *)base)->instance;
    besra_stage_list list = slot_of(base->runner, 0)->stages;
    double *after_network = &times[instance->code.plan->detect_node_count + 1];
    times[0] = *after_network = 0;
    for (int i = 0; i < list.count; i++) {
        if (list.stages[i].kind == BESRA_STAGE_NETWORK) {
            besra_cpu_program_profile(&instance->code, times + 1);
            continue;
        }
        double start = besra_clock_ms();
        run_stage(instance, &list.stages[i], batch);
        double *time = list.stages[i].kind < BESRA_STAGE_NETWORK ? &times[0] : after_network;
        *time += besra_clock_ms() - start;
    }
    return BESRA_OK;
}

const besra_backend besra_cpu_backend = {
    .count = cpu_count,
    .describe = cpu_describe,
    .services = &besra_cpu_services,
    .open = cpu_open,
    .close = cpu_close,
    .target = cpu_target,
    .poll = cpu_poll,
    .compile = cpu_compile,
    .kernel_name = cpu_kernel_name,
    .discard = cpu_discard,
    .reserve = cpu_reserve,
    .copy = cpu_copy,
    .bind = cpu_bind,
    .submit = cpu_submit,
    .wait = cpu_wait,
    .run = cpu_run,
    .profile = cpu_profile,
};
