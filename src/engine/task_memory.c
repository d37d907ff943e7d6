#include "engine/task_memory.h"

#include <stdlib.h>

#include "post/nms_call.h"

/* With no more rows than this for a frame, kernels write them straight to the host. */
enum { MOST_ROWS_ON_HOST = 4096 };

typedef struct {
    besra_bump_allocator device, host;
    besra_bump_allocator *rows; /* One of those. */
} allocators;

/* The small arrays that describe the head to its kernels. */
typedef struct {
    besra_level *levels;
    uint8_t *class_wanted;
    besra_plane *field_planes[BESRA_HEAD_MAX_FIELDS];
} head_tables;

static head_tables lay_out_tables(const besra_head *head, const besra_select_job *selector,
                                  besra_bump_allocator *memory) {
    size_t level_count = (size_t)selector->level_count;
    head_tables tables = {0};
    tables.levels = besra_bump_allocate(memory, level_count, sizeof(besra_level));
    tables.class_wanted = besra_bump_allocate(memory, (size_t)selector->nms.class_count, 1);
    for (int i = 0; i < head->field_count; i++)
        tables.field_planes[i] = besra_bump_allocate(memory, level_count, sizeof(besra_plane));
    return tables;
}

static void lay_out_selector(const besra_task_place *place, const head_tables *tables,
                             besra_task_plan *task, allocators *memory) {
    besra_select_job *selector = &task->selector;
    besra_nms_job *nms = &selector->nms;
    size_t image_count = (size_t)place->network->image_count;
    size_t box_count = image_count * (size_t)nms->box_count;
    selector->frames = place->memory.frames;
    selector->levels = tables->levels;
    selector->class_wanted = place->options->class_count ? tables->class_wanted : NULL;
    nms->boxes = besra_bump_allocate(&memory->device, box_count, sizeof(besra_box));
    if (nms->overlap.measure == BESRA_OVERLAP_PROBIOU) {
        nms->angles = besra_bump_allocate(&memory->device, box_count, sizeof(float));
        selector->angle_planes = tables->field_planes[task->angle_field];
    }
    bool counts_classes = nms->top_k_per_class != INT32_MAX || nms->max_per_class != INT32_MAX;
    besra_nms_lay_out(nms, place->network->image_count, counts_classes, &memory->device);
    selector->reports = besra_bump_allocate(&memory->host, image_count, sizeof *selector->reports);
    selector->detections = besra_bump_allocate(memory->rows, image_count * (size_t)nms->max_kept,
                                               sizeof(besra_detection));
}

/* The tables come first on the device. */
static void lay_out_detections(const besra_task_place *place, besra_task_plan *task,
                               allocators *memory) {
    const besra_network *network = place->network;
    head_tables tables = lay_out_tables(&network->model->head, &task->selector, &memory->device);
    lay_out_selector(place, &tables, task, memory);
    size_t image_count = (size_t)network->image_count;
    size_t row_count = image_count * (size_t)task->selector.nms.max_kept;
    for (int i = 0; i < task->field_count; i++) {
        besra_task_field *field = &task->fields[i];
        field->job.selected = task->selector;
        field->job.planes = tables.field_planes[field->head_field];
        field->job.rows = besra_bump_allocate(memory->rows, row_count, field->row.size);
    }
    if (!task->has_masks) return;
    besra_mask_job *masks = &task->masks;
    masks->selected = task->selector;
    masks->map.plane = besra_task_map_plane(network, place->memory.arena);
    masks->planes = tables.field_planes[task->mask_field];
    masks->windows = besra_bump_allocate(&memory->device, row_count, sizeof *masks->windows);
    masks->rows = besra_bump_allocate(memory->rows, row_count, sizeof *masks->rows);
    masks->sizes = besra_bump_allocate(&memory->host, image_count, sizeof *masks->sizes);
}

static void lay_out_map(const besra_task_place *place, besra_map_job *job, allocators *memory) {
    size_t image_count = (size_t)place->network->image_count;
    size_t cell_count = (size_t)job->map.x.cells * (size_t)job->map.y.cells;
    job->frames = place->memory.frames;
    job->map.plane = besra_task_map_plane(place->network, place->memory.arena);
    job->not_finite = besra_bump_allocate(&memory->host, image_count, sizeof *job->not_finite);
    if (job->field == BESRA_FIELD_CLASS_MAP && job->map.channels > 1)
        job->cell_classes = besra_bump_allocate(&memory->device, image_count, cell_count);
}

/* Gives the sizes that it took. While the buffers are too small, the pointers mean nothing. */
static allocators lay_out(const besra_task_memory *memory, const besra_task_place *place,
                          besra_task_plan *task, bool only_measures) {
    allocators parts = {.device = {.base = only_measures ? NULL : memory->on_device.data,
                                   .alignment = BESRA_ARENA_ALIGNMENT},
                        .host = {.base = only_measures ? NULL : memory->on_host.data,
                                 .alignment = BESRA_ARENA_ALIGNMENT}};
    parts.rows = memory->rows_are_on_host ? &parts.host : &parts.device;
    if (task->has_selector) lay_out_detections(place, task, &parts);
    if (task->has_map) lay_out_map(place, &task->map, &parts);
    return (allocators){.device = parts.device, .host = parts.host};
}

static besra_status upload_tables(const besra_task_memory *memory, const besra_task_place *place,
                                  const besra_select_job *selector, besra_error *error) {
    const besra_network *network = place->network;
    const besra_head *head = &network->model->head;
    const besra_detect_options *options = place->options;
    besra_bump_allocator sizes = {.alignment = BESRA_ARENA_ALIGNMENT};
    lay_out_tables(head, selector, &sizes);
    besra_bump_allocator copy = {.base = calloc(sizes.used, 1), .alignment = BESRA_ARENA_ALIGNMENT};
    if (!copy.base) return BESRA_OUT_OF_MEMORY(error);
    head_tables tables = lay_out_tables(head, selector, &copy);
    besra_task_levels(network, place->memory.arena, tables.levels);
    for (size_t i = 0; i < options->class_count; i++) tables.class_wanted[options->classes[i]] = 1;
    for (int i = 0; i < head->field_count; i++)
        besra_task_field_planes(network, place->memory.arena, i, tables.field_planes[i]);
    besra_runner *runner = network->compiler->runner;
    besra_status status = runner->backend->copy(runner, place->slot, memory->on_device.data,
                                                copy.base, copy.used, error);
    free(copy.base);
    return status;
}

besra_status besra_task_memory_assign(besra_task_memory *memory, const besra_task_place *place,
                                      besra_task_plan *task, besra_error *error) {
    memory->rows_are_on_host = task->selector.nms.max_kept <= MOST_ROWS_ON_HOST;
    allocators sizes = lay_out(memory, place, task, true);
    BESRA_TRY(besra_buffer_grow(&memory->on_device, sizes.device.used, "NMS", error));
    BESRA_TRY(besra_buffer_grow(&memory->on_host, sizes.host.used, "the results", error));
    lay_out(memory, place, task, false);
    return task->has_selector ? upload_tables(memory, place, &task->selector, error) : BESRA_OK;
}

void besra_task_memory_release(besra_task_memory *memory) {
    besra_buffer_release(&memory->on_device);
    besra_buffer_release(&memory->on_host);
}
