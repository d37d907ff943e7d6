/* The CPU backend: frames and tensors through a program. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "cpu/post.h"
#include "cpu/preprocess.h"
#include "cpu/program.h"

enum { CELLS_PER_TASK = 128 };

typedef struct {
    besra_runner base;
    besra_cpu_device device;
    const besra_network *network;
    besra_cpu_program program;
    besra_level *levels;
    besra_results *slots;
    besra_region selection_region;
    besra_selection selection;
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

static besra_status cpu_open(int index, int threads, besra_runner **out, besra_error *error) {
    (void)index;
    besra_cpu_device device;
    BESRA_TRY(besra_cpu_device_init(&device, threads, error));
    cpu_runner *runner = calloc(1, sizeof *runner);
    if (!runner) return BESRA_OUT_OF_MEMORY(error);
    runner->base = (besra_runner){.backend = &besra_cpu_backend,
                                  .device = "cpu",
                                  .kernels = besra_cpu_kernels_name(&device),
                                  .threads = device.threads};
    runner->device = device;
    read_processor_name(runner->base.device_name, sizeof runner->base.device_name);
    *out = &runner->base;
    return BESRA_OK;
}

static void cpu_close(besra_runner *base) {
    cpu_runner *runner = (cpu_runner *)base;
    for (int i = 0; runner->slots && i < runner->network->in_flight; i++)
        besra_results_release(&runner->slots[i]);
    besra_region_free(&runner->selection_region);
    besra_cpu_program_release(&runner->program);
    free(runner);
}

static besra_status cpu_compile(besra_runner *base, const besra_network *network,
                                besra_error *error) {
    cpu_runner *runner = (cpu_runner *)base;
    besra_cpu_program *program = &runner->program;
    runner->network = network;
    BESRA_TRY(besra_cpu_program_compile(program, network->plan, &runner->device, error));
    base->weight_bytes = program->weight_bytes;
    runner->slots = BESRA_NEW(&program->region, besra_results, (size_t)network->in_flight);
    runner->levels = BESRA_NEW(&program->region, besra_level, (size_t)network->level_count);
    if (!runner->slots || !runner->levels) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < network->level_count; i++)
        runner->levels[i] = besra_network_level(network, i, program->arena);
    return BESRA_OK;
}

static const char *cpu_kernel_name(const besra_runner *base, int step) {
    return besra_cpu_kernel_name(&((const cpu_runner *)base)->program, step);
}

static besra_status cpu_select(besra_runner *base, const besra_selection *selection,
                               besra_error *error) {
    cpu_runner *runner = (cpu_runner *)base;
    besra_region *region = &runner->selection_region;
    besra_nms_job *job = &runner->selection.nms;
    size_t batch = (size_t)runner->network->batch;
    besra_region_free(region);
    runner->selection = *selection;
    job->boxes = BESRA_NEW(region, besra_box, batch * (size_t)job->box_count);
    job->keys = BESRA_NEW(region, uint64_t, batch * (size_t)job->key_capacity);
    job->kept = BESRA_NEW(region, besra_kept, batch * (size_t)job->max_kept);
    job->tallies = BESRA_NEW(region, besra_nms_tally, batch);
    bool cuts_classes = job->top_k_per_class != INT32_MAX || job->max_per_class != INT32_MAX;
    size_t classes = (size_t)job->class_count;
    if (cuts_classes) {
        job->class_tallies = BESRA_NEW(region, int32_t, batch * classes);
        job->class_cutoffs = BESRA_NEW(region, uint64_t, batch * classes);
    }
    const uint8_t *wanted = selection->picker.class_wanted;
    if (wanted) runner->selection.picker.class_wanted = besra_region_copy(region, wanted, classes);
    bool has_all = job->boxes && job->keys && job->kept && job->tallies &&
                   (!cuts_classes || (job->class_tallies && job->class_cutoffs)) &&
                   (!wanted || runner->selection.picker.class_wanted);
    return has_all ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

typedef struct {
    const besra_selection *selection;
    const besra_frame_job *frames;
    const besra_level *level;
} gathering;

static void gather_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const gathering *work = context;
    int cells = work->level->cell_count, per_image = (int)besra_ceil_div(cells, CELLS_PER_TASK);
    int image = (int)(task / per_image), first = (int)(task % per_image) * CELLS_PER_TASK;
    besra_cpu_gather_yolo(work->selection, work->level, &work->frames[image], image, first,
                          BESRA_MIN(CELLS_PER_TASK, cells - first));
}

static void suppress_task(const void *context, int64_t task, int worker) {
    (void)worker;
    besra_cpu_suppress(context, (int)task);
}

static void find_boxes(cpu_runner *runner, besra_batch batch) {
    const besra_nms_job *job = &runner->selection.nms;
    memset(job->tallies, 0, (size_t)batch.count * sizeof *job->tallies);
    for (int i = 0; i < runner->network->level_count; i++) {
        gathering work = {&runner->selection, batch.jobs, &runner->levels[i]};
        besra_threads_run(runner->program.threads,
                          batch.count * besra_ceil_div(work.level->cell_count, CELLS_PER_TASK),
                          gather_task, &work);
    }
    besra_threads_run(runner->program.threads, batch.count, suppress_task, job);
}

static void resize(cpu_runner *runner, besra_batch batch) {
    besra_cpu_program *program = &runner->program;
    const besra_network *network = runner->network;
    besra_cpu_preprocess(program->threads, batch.jobs, &network->normaliser,
                         besra_value_map(network->plan->graph->inputs[0].value, program->arena));
}

static besra_target cpu_target(const besra_runner *base, besra_type type) {
    (void)type;
    return besra_cpu_target(&((const cpu_runner *)base)->device);
}

static bool cpu_poll(besra_runner *base, int slot) {
    (void)base, (void)slot;
    return true;
}

static besra_status cpu_submit(besra_runner *base, int slot, besra_batch batch,
                               besra_error *error) {
    cpu_runner *runner = (cpu_runner *)base;
    const besra_nms_job *job = &runner->selection.nms;
    besra_results *results = &runner->slots[slot];
    double start = besra_clock_ms();
    besra_flags_clear(&runner->program.not_finite);
    resize(runner, batch);
    besra_cpu_program_run(&runner->program, runner->network->plan->detect_step_count);
    find_boxes(runner, batch);
    besra_results_clear(results);
    for (int image = 0; image < batch.count; image++) {
        besra_detection *room;
        size_t count;
        job->tallies[image].not_finite |= besra_flags_has(&runner->program.not_finite, image);
        BESRA_TRY(besra_results_add_frame(results, job->tallies[image], &room, &count, error));
        const besra_kept *kept = job->kept + (int64_t)image * job->max_kept;
        for (size_t i = 0; i < count; i++)
            room[i] = besra_frame_detection(&batch.jobs[image], job, image, kept[i].key);
    }
    results->milliseconds = besra_clock_ms() - start;
    return BESRA_OK;
}

static besra_status cpu_wait(besra_runner *base, int slot, besra_results *results,
                             besra_error *error) {
    (void)error;
    besra_results_swap(results, &((cpu_runner *)base)->slots[slot]);
    return BESRA_OK;
}

static besra_status cpu_run(besra_runner *base, const besra_batch *frames,
                            const besra_tensor *inputs, const besra_tensor *outputs,
                            int *not_finite, besra_error *error) {
    (void)error;
    cpu_runner *runner = (cpu_runner *)base;
    besra_cpu_program *program = &runner->program;
    const besra_graph *graph = runner->network->plan->graph;
    besra_flags_clear(&program->not_finite);
    if (frames) resize(runner, *frames);
    for (int i = frames != NULL; i < graph->input_count; i++) {
        besra_view to = besra_port_view(&graph->inputs[i], program->arena);
        besra_view from = besra_dense_view(inputs[i].data, graph->inputs[i].type, &to.shape);
        besra_cpu_copy_view(&from, &to);
    }
    besra_cpu_program_run(program, runner->network->plan->step_count);
    *not_finite =
        besra_flags_any(&program->not_finite, frames ? frames->count : INT32_MAX) ? 0 : -1;
    for (int i = graph->output_count - graph->plane_count - 1; i >= 0; i--) {
        besra_view from = besra_port_view(&graph->outputs[i], program->arena);
        besra_view to = besra_dense_view(outputs[i].data, graph->outputs[i].type, &from.shape);
        if (!besra_cpu_copy_view(&from, &to)) *not_finite = i;
    }
    return BESRA_OK;
}

static besra_status cpu_profile(besra_runner *base, besra_batch batch, double *times,
                                besra_error *error) {
    (void)error;
    cpu_runner *runner = (cpu_runner *)base;
    double start = besra_clock_ms();
    resize(runner, batch);
    times[0] = besra_clock_ms() - start;
    besra_cpu_program_profile(&runner->program, times + 1);
    start = besra_clock_ms();
    find_boxes(runner, batch);
    times[runner->network->plan->detect_node_count + 1] = besra_clock_ms() - start;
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
    .select = cpu_select,
    .submit = cpu_submit,
    .wait = cpu_wait,
    .run = cpu_run,
    .profile = cpu_profile,
};
