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

typedef struct {
    besra_program base;
    besra_cpu_program code;
    int image_count;
    besra_frame_job *frames;
} cpu_program;

/* A batch is done as it is submitted, so a slot needs no arena of its own. */
typedef struct {
    cpu_program *program;
    besra_stage_list stages;
    besra_completion completion;
    int flag_capacity;
} cpu_slot;

typedef struct {
    besra_runner base;
    besra_cpu_device device;
    besra_cpu_shared shared;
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
    return BESRA_OK;
}

static besra_status cpu_open(const besra_open_options *options, besra_runner **out,
                             besra_error *error) {
    besra_cpu_device device;
    BESRA_TRY(besra_cpu_device_init(&device, options->threads, error));
    cpu_runner *runner = calloc(1, sizeof *runner + (size_t)options->slot_count * sizeof(cpu_slot));
    if (!runner) return BESRA_OUT_OF_MEMORY(error);
    runner->base = (besra_runner){.backend = &besra_cpu_backend,
                                  .device = "cpu",
                                  .is_host = true,
                                  .default_type = BESRA_F32,
                                  .narrow_type = BESRA_F32,
                                  .threads = device.threads,
                                  .slot_count = options->slot_count};
    runner->device = device;
    read_processor_name(runner->base.device_name, sizeof runner->base.device_name);
    *out = &runner->base;
    return BESRA_OK;
}

static cpu_slot *slot_of(besra_runner *runner, int slot) {
    return &((cpu_runner *)runner)->slots[slot];
}

static void cpu_close(besra_runner *runner) {
    for (int i = 0; i < runner->slot_count; i++)
        free(slot_of(runner, i)->completion.not_finite.of_image);
    besra_cpu_shared_release(&((cpu_runner *)runner)->shared);
    free(runner);
}

static besra_target cpu_target(const besra_runner *runner, besra_type type) {
    (void)type;
    return besra_cpu_target(&((const cpu_runner *)runner)->device);
}

static void cpu_discard(besra_program *base) {
    cpu_program *program = (cpu_program *)base;
    besra_cpu_program_release(&program->code);
    free(program);
}

static besra_status compile(cpu_runner *runner, const besra_compile_options *options,
                            cpu_program *program, besra_error *error) {
    besra_cpu_program *code = &program->code;
    BESRA_TRY(
        besra_cpu_program_compile(code, options->plan, &runner->device, &runner->shared, error));
    program->base = (besra_program){.runner = &runner->base,
                                    .kernels = besra_cpu_kernels_name(&runner->device, code),
                                    .weight_bytes = code->weight_bytes};
    program->image_count = options->image_count;
    program->frames = BESRA_NEW(&code->region, besra_frame_job, (size_t)options->image_count);
    return program->frames ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status cpu_compile(besra_runner *runner, const besra_compile_options *options,
                                besra_program **out, besra_error *error) {
    cpu_program *program = calloc(1, sizeof *program);
    if (!program) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = compile((cpu_runner *)runner, options, program, error);
    if (status == BESRA_OK)
        *out = &program->base;
    else
        cpu_discard(&program->base);
    return status;
}

static const char *cpu_kernel_name(const besra_program *program, int node) {
    return besra_cpu_kernel_name(&((const cpu_program *)program)->code, node);
}

static besra_status cpu_reserve(besra_program *base, int index, besra_slot_memory *memory,
                                besra_error *error) {
    const cpu_program *program = (const cpu_program *)base;
    cpu_slot *slot = slot_of(base->runner, index);
    besra_flags *flags = &slot->completion.not_finite;
    *memory = (besra_slot_memory){.arena = program->code.arena, .frames = program->frames};
    int count = program->code.not_finite.count;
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
    cpu_slot *slot = slot_of(program->runner, index);
    slot->program = (cpu_program *)program;
    slot->stages = stages;
    return BESRA_OK;
}

static void resize(cpu_program *program, const besra_resize_job *job, besra_batch batch) {
    besra_cpu_program *code = &program->code;
    memset(program->frames, 0, (size_t)program->image_count * sizeof *program->frames);
    memcpy(program->frames, batch.jobs, (size_t)batch.count * sizeof *program->frames);
    if (job->tallies) memset(job->tallies, 0, (size_t)batch.count * sizeof *job->tallies);
    besra_flags_clear(&code->not_finite);
    besra_cpu_preprocess(code->threads, job->frames, &job->normaliser,
                         besra_value_map(code->plan->graph->inputs[0].value, code->arena));
}

static void run_stage(cpu_program *program, const besra_stage *stage, besra_batch batch) {
    besra_cpu_program *code = &program->code;
    switch (stage->kind) {
    case BESRA_STAGE_RESIZE: resize(program, stage->job, batch); break;
    case BESRA_STAGE_NETWORK: besra_cpu_program_run(code, code->plan->detect_step_count); break;
    case BESRA_STAGE_SELECT: besra_cpu_select(code->threads, stage->job, batch.count); break;
    case BESRA_STAGE_GATHER:
        for (int image = 0; image < batch.count; image++)
            besra_gather_items(stage->job, image, 0, 1);
        break;
    case BESRA_STAGE_MASKS: besra_cpu_masks(code->threads, stage->job, batch.count); break;
    case BESRA_STAGE_MAP: besra_cpu_map(code->threads, stage->job, batch.count); break;
    }
}

static besra_status cpu_submit(besra_runner *runner, int index, besra_batch batch,
                               besra_error *error) {
    (void)error;
    cpu_slot *slot = slot_of(runner, index);
    double start = besra_clock_ms();
    for (int i = 0; i < slot->stages.count; i++)
        run_stage(slot->program, &slot->stages.stages[i], batch);
    const besra_flags *raised = &slot->program->code.not_finite;
    besra_flags *kept = &slot->completion.not_finite;
    kept->count = raised->count;
    for (int image = 0; image < raised->count; image++)
        kept->of_image[image] = raised->of_image[image];
    slot->completion.milliseconds = besra_clock_ms() - start;
    return BESRA_OK;
}

static bool cpu_poll(besra_runner *runner, int slot) {
    (void)runner, (void)slot;
    return true;
}

static besra_status cpu_wait(besra_runner *runner, int slot, besra_completion *completion,
                             besra_error *error) {
    (void)error;
    *completion = slot_of(runner, slot)->completion;
    return BESRA_OK;
}

static besra_status cpu_run(besra_program *base, const besra_batch *frames,
                            const besra_tensor *inputs, const besra_tensor *outputs,
                            int *not_finite, besra_error *error) {
    (void)error;
    besra_cpu_program *program = &((cpu_program *)base)->code;
    const besra_graph *graph = program->plan->graph;
    besra_flags_clear(&program->not_finite);
    if (frames) run_stage((cpu_program *)base, slot_of(base->runner, 0)->stages.stages, *frames);
    for (int i = frames != NULL; i < graph->input_count; i++) {
        besra_view to = besra_port_view(&graph->inputs[i], program->arena);
        besra_view from = besra_dense_view(inputs[i].data, graph->inputs[i].type, &to.shape);
        besra_cpu_copy_view(&from, &to);
    }
    besra_cpu_program_run(program, program->plan->step_count);
    *not_finite =
        besra_flags_any(&program->not_finite, frames ? frames->count : INT32_MAX) ? 0 : -1;
    for (int i = graph->output_count - graph->plane_count - 1; i >= 0; i--) {
        besra_view from = besra_port_view(&graph->outputs[i], program->arena);
        besra_view to = besra_dense_view(outputs[i].data, graph->outputs[i].type, &from.shape);
        if (!besra_cpu_copy_view(&from, &to)) *not_finite = i;
    }
    return BESRA_OK;
}

static besra_status cpu_profile(besra_program *base, besra_batch batch, double *times,
                                besra_error *error) {
    (void)error;
    cpu_program *program = (cpu_program *)base;
    besra_stage_list list = slot_of(base->runner, 0)->stages;
    double *after_network = &times[program->code.plan->detect_node_count + 1];
    times[0] = *after_network = 0;
    for (int i = 0; i < list.count; i++) {
        if (list.stages[i].kind == BESRA_STAGE_NETWORK) {
            besra_cpu_program_profile(&program->code, times + 1);
            continue;
        }
        double start = besra_clock_ms();
        run_stage(program, &list.stages[i], batch);
        double *time = i == 0 ? &times[0] : after_network;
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
