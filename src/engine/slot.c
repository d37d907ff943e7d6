#include "engine/slot.h"

#include <stdlib.h>

#include "engine/geometry.h"
#include "engine/task.h"
#include "post/nms_call.h"

/* With no more rows than this for a frame, kernels write them straight to the host. */
enum { MOST_ROWS_ON_HOST = 4096 };
enum { MOST_STAGES = 3 + BESRA_HEAD_MAX_FIELDS };

/* Memory that grows to the most that was asked of it. */
typedef struct {
    besra_memory memory;
    void *data;
    size_t size;
} buffer;

struct besra_slot {
    besra_runner *runner;
    int index, frame_count;
    besra_frame_job *jobs;
    besra_network *network;     /* That it is bound to, or NULL. */
    uint64_t selection_version; /* That its buffers are for. */
    uint64_t stages_version;    /* It changes whenever they move. */
    buffer on_device, on_host;
    besra_resize_job resize;
    besra_task_plan task; /* With its jobs' pointers. */
    besra_stage stages[MOST_STAGES];
    bool rows_are_on_host;
};

/* The way of a frame, on every backend. */
static int list_stages(besra_slot *slot) {
    const besra_task_plan *task = &slot->task;
    besra_stage *stages = slot->stages;
    int count = 0;
    stages[count++] = (besra_stage){.kind = BESRA_STAGE_RESIZE, .job = &slot->resize};
    /* A model that selects for itself goes on as raw tensors. */
    if (slot->network->model->head.from_tail) return count;
    stages[count++] = (besra_stage){.kind = BESRA_STAGE_NETWORK};
    if (task->has_selector)
        stages[count++] = (besra_stage){.kind = BESRA_STAGE_SELECT, .job = &task->selector};
    for (int i = 0; i < task->field_count; i++)
        stages[count++] = (besra_stage){.kind = BESRA_STAGE_GATHER, .job = &task->fields[i].job};
    return count;
}

/* The small arrays that describe the head to its kernels. */
typedef struct {
    besra_level *levels;
    uint8_t *class_wanted;
    besra_plane *field_planes[BESRA_HEAD_MAX_FIELDS];
} head_tables;

static head_tables lay_out_tables(const besra_task_plan *task, besra_bump_allocator *memory) {
    size_t level_count = (size_t)task->selector.level_count;
    head_tables tables = {0};
    tables.levels = besra_bump_allocate(memory, level_count, sizeof(besra_level));
    tables.class_wanted = besra_bump_allocate(memory, (size_t)task->selector.nms.class_count, 1);
    for (int i = 0; i < task->field_count; i++)
        tables.field_planes[i] = besra_bump_allocate(memory, level_count, sizeof(besra_plane));
    return tables;
}

/* Points the jobs into the two allocations. The tables come first on the device. */
static void lay_out(besra_slot *slot, bool filters_classes, besra_bump_allocator *device,
                    besra_bump_allocator *host) {
    besra_task_plan *task = &slot->task;
    besra_select_job *selector = &task->selector;
    besra_nms_job *nms = &selector->nms;
    size_t image_count = (size_t)slot->network->image_count;
    head_tables tables = lay_out_tables(task, device);
    selector->levels = tables.levels;
    selector->class_wanted = filters_classes ? tables.class_wanted : NULL;
    nms->boxes =
        besra_bump_allocate(device, image_count * (size_t)nms->box_count, sizeof(besra_box));
    bool counts_classes = nms->top_k_per_class != INT32_MAX || nms->max_per_class != INT32_MAX;
    besra_nms_lay_out(nms, slot->network->image_count, counts_classes, device);
    slot->resize.tallies = nms->tallies;
    selector->reports = besra_bump_allocate(host, image_count, sizeof *selector->reports);

    size_t row_count = image_count * (size_t)nms->max_kept;
    besra_bump_allocator *rows = slot->rows_are_on_host ? host : device;
    selector->detections = besra_bump_allocate(rows, row_count, sizeof(besra_detection));
    for (int i = 0; i < task->field_count; i++) {
        besra_task_field *field = &task->fields[i];
        field->job.selected = *selector;
        field->job.planes = tables.field_planes[i];
        field->job.rows = besra_bump_allocate(rows, row_count, field->row.size);
    }
}

static void release_buffer(besra_slot *slot, buffer *own) {
    const besra_runner *runner = slot->runner;
    runner->backend->services->release(runner->services_device, own->memory, own->data);
    own->data = NULL;
    own->size = 0;
    slot->stages_version++;
}

static besra_status grow_buffer(besra_slot *slot, buffer *own, size_t size, const char *purpose,
                                besra_error *error) {
    if (size <= own->size) return BESRA_OK;
    const besra_runner *runner = slot->runner;
    size = BESRA_MAX(size, 2 * own->size);
    release_buffer(slot, own);
    BESRA_TRY(runner->backend->services->allocate(runner->services_device, own->memory, size,
                                                  purpose, &own->data, error));
    own->size = size;
    return BESRA_OK;
}

static besra_status allocate(besra_slot *slot, bool filters_classes, besra_error *error) {
    slot->rows_are_on_host = slot->task.selector.nms.max_kept <= MOST_ROWS_ON_HOST;
    besra_bump_allocator device = {.alignment = BESRA_ARENA_ALIGNMENT};
    besra_bump_allocator host = {.alignment = BESRA_ARENA_ALIGNMENT};
    lay_out(slot, filters_classes, &device, &host);
    BESRA_TRY(grow_buffer(slot, &slot->on_device, device.used, "NMS", error));
    BESRA_TRY(grow_buffer(slot, &slot->on_host, host.used, "the results", error));
    device =
        (besra_bump_allocator){.base = slot->on_device.data, .alignment = BESRA_ARENA_ALIGNMENT};
    host = (besra_bump_allocator){.base = slot->on_host.data, .alignment = BESRA_ARENA_ALIGNMENT};
    lay_out(slot, filters_classes, &device, &host);
    return BESRA_OK;
}

static besra_status upload_tables(const besra_slot *slot, const besra_detect_options *options,
                                  const char *arena, besra_error *error) {
    besra_bump_allocator sizes = {.alignment = BESRA_ARENA_ALIGNMENT};
    lay_out_tables(&slot->task, &sizes);
    besra_bump_allocator copy = {.base = calloc(sizes.used, 1), .alignment = BESRA_ARENA_ALIGNMENT};
    if (!copy.base) return BESRA_OUT_OF_MEMORY(error);
    head_tables tables = lay_out_tables(&slot->task, &copy);
    besra_task_levels(slot->network, arena, tables.levels);
    for (size_t i = 0; i < options->class_count; i++) tables.class_wanted[options->classes[i]] = 1;
    for (int i = 0; i < slot->task.field_count; i++)
        besra_task_field_planes(slot->network, arena, i, tables.field_planes[i]);
    besra_runner *runner = slot->runner;
    besra_status status = runner->backend->copy(runner, slot->index, slot->on_device.data,
                                                copy.base, copy.used, error);
    free(copy.base);
    return status;
}

static besra_status bind_stages(besra_slot *slot, const besra_detect_options *options,
                                besra_error *error) {
    const besra_backend *backend = slot->runner->backend;
    const besra_network *network = slot->network;
    besra_slot_memory memory;
    BESRA_TRY(backend->reserve(network->program, slot->index, &memory, error));
    slot->resize.frames = memory.frames;
    slot->resize.normaliser = besra_normaliser_of(network->model);
    BESRA_TRY(besra_task_plan_for(network, options, &slot->task, error));
    if (slot->task.has_selector) {
        slot->task.selector.frames = memory.frames;
        BESRA_TRY(allocate(slot, options->class_count > 0, error));
        BESRA_TRY(upload_tables(slot, options, memory.arena, error));
    }
    besra_stage_list stages = {
        .stages = slot->stages, .count = list_stages(slot), .version = slot->stages_version};
    return backend->bind(network->program, slot->index, stages, error);
}

static void unbind(besra_slot *slot) {
    if (slot->network) slot->network->users--;
    slot->network = NULL;
}

besra_status besra_slot_bind(besra_slot *slot, besra_network *network,
                             const besra_selection *selection, besra_error *error) {
    if (slot->network == network && slot->selection_version == selection->version) return BESRA_OK;
    unbind(slot);
    if (slot->selection_version != selection->version) {
        release_buffer(slot, &slot->on_device);
        release_buffer(slot, &slot->on_host);
        slot->selection_version = selection->version;
    }
    slot->network = network;
    network->users++;
    besra_status status = bind_stages(slot, &selection->options, error);
    if (status != BESRA_OK) unbind(slot);
    return status;
}

besra_status besra_slot_reserve(besra_slot *slot, const besra_network *network,
                                besra_error *error) {
    if (slot->network == network) return BESRA_OK;
    unbind(slot);
    besra_slot_memory memory;
    return slot->runner->backend->reserve(network->program, slot->index, &memory, error);
}

besra_status besra_slot_create(besra_runner *runner, int index, int batch, besra_slot **out,
                               besra_error *error) {
    besra_slot *slot = calloc(1, sizeof *slot);
    besra_frame_job *jobs = calloc((size_t)batch, sizeof *jobs);
    if (!slot || !jobs) {
        free(slot);
        free(jobs);
        return BESRA_OUT_OF_MEMORY(error);
    }
    slot->runner = runner;
    slot->index = index;
    slot->jobs = jobs;
    slot->on_device.memory = BESRA_MEMORY_DEVICE;
    slot->on_host.memory = BESRA_MEMORY_HOST;
    *out = slot;
    return BESRA_OK;
}

void besra_slot_destroy(besra_slot *slot) {
    if (!slot) return;
    unbind(slot);
    release_buffer(slot, &slot->on_device);
    release_buffer(slot, &slot->on_host);
    free(slot->jobs);
    free(slot);
}

besra_batch besra_slot_describe(besra_slot *slot, const besra_detect_options *options,
                                const besra_frame *frames, int count) {
    for (int i = 0; i < count; i++)
        besra_frame_describe(slot->network, &frames[i], options, &slot->jobs[i]);
    return (besra_batch){.frames = frames, .jobs = slot->jobs, .count = count};
}

besra_status besra_slot_submit(besra_slot *slot, besra_batch batch, besra_error *error) {
    besra_runner *runner = slot->runner;
    slot->frame_count = batch.count;
    return runner->backend->submit(runner, slot->index, batch, error);
}

/* Fills a column of the results' last frame from a job's output. */
static besra_status collect_rows(const besra_slot *slot, int image, const void *output, int column,
                                 besra_results *results, besra_error *error) {
    size_t frame = results->frame_count - 1;
    size_t row_size = results->columns[column].row.size;
    size_t size = results->frames[frame].row_count * row_size;
    size_t first_row = (size_t)image * (size_t)slot->task.selector.nms.max_kept;
    const char *from = (const char *)output + first_row * row_size;
    void *to = besra_results_rows(results, frame, column);
    besra_runner *runner = slot->runner;
    if (!slot->rows_are_on_host)
        return runner->backend->copy(runner, slot->index, to, from, size, error);
    memcpy(to, from, size);
    return BESRA_OK;
}

besra_status besra_slot_wait(besra_slot *slot, besra_results *results, besra_error *error) {
    const besra_task_plan *task = &slot->task;
    besra_runner *runner = slot->runner;
    besra_completion completion;
    BESRA_TRY(runner->backend->wait(runner, slot->index, &completion, error));
    results->milliseconds += completion.milliseconds;
    for (int i = 0; i < task->field_count; i++)
        results->columns[task->fields[i].id].row = task->fields[i].row;
    for (int image = 0; image < slot->frame_count; image++) {
        besra_nms_tally report = task->selector.reports[image];
        besra_frame_result frame = {.row_count = (size_t)report.kept_count,
                                    .truncated = report.truncated != 0,
                                    .not_finite = report.not_finite ||
                                                  besra_flags_has(&completion.not_finite, image)};
        BESRA_TRY(besra_results_add_frame(results, frame, error));
        BESRA_TRY(collect_rows(slot, image, task->selector.detections, BESRA_COLUMN_DETECTIONS,
                               results, error));
        for (int i = 0; i < task->field_count; i++)
            BESRA_TRY(collect_rows(slot, image, task->fields[i].job.rows, task->fields[i].id,
                                   results, error));
    }
    return BESRA_OK;
}
