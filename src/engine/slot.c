#include "engine/slot.h"

#include <stdlib.h>

#include "engine/frame_arrays.h"
#include "engine/geometry.h"
#include "engine/task_memory.h"

enum { MOST_FURTHER_INPUTS = 2, MOST_STAGES = 4 + MOST_FURTHER_INPUTS + BESRA_TASK_MAX_FIELDS };

struct besra_slot {
    besra_runner *runner;
    int index;
    besra_frame *frames; /* Its own copy, since a batch may be repeated. */
    besra_frame_job *jobs;
    int frame_count, job_count; /* The second counts previous frames too. */
    besra_network *network;     /* That it is bound to, or NULL. */
    uint64_t selection_version; /* That its memory is for. */
    besra_task_memory memory;
    besra_growing_buffer arrays;
    besra_resize_job resize;
    besra_input_job further_inputs[MOST_FURTHER_INPUTS];
    besra_task_plan task; /* With its jobs' pointers. */
    besra_stage stages[MOST_STAGES];
};

/* The previous frames, and then CenterTrack's heat map. A normaliser of zeros leaves that empty, as
 * tkDNN does. */
static int list_further_inputs(besra_slot *slot, besra_stage *stages) {
    const besra_network *network = slot->network;
    if (!network->model->head.takes_previous_frame) return 0;
    int count = network->instance.graph.input_count - 1;
    for (int i = 0; i < count; i++) {
        besra_input_job *job = &slot->further_inputs[i];
        *job = (besra_input_job){.resize.frames = slot->resize.frames + network->image_count,
                                 .input = 1 + i};
        if (i == 0) job->resize.normaliser = slot->resize.normaliser;
        stages[i] = (besra_stage){.kind = BESRA_STAGE_FURTHER_INPUT, .job = job};
    }
    return count;
}

/* The way of a frame, on every backend. */
static int list_stages(besra_slot *slot) {
    const besra_task_plan *task = &slot->task;
    besra_stage *stages = slot->stages;
    int count = 0;
    stages[count++] = (besra_stage){.kind = BESRA_STAGE_RESIZE, .job = &slot->resize};
    /* A model that selects for itself goes on as raw tensors. */
    if (slot->network->model->head.from_tail) return count;
    count += list_further_inputs(slot, stages + count);
    stages[count++] = (besra_stage){.kind = BESRA_STAGE_NETWORK};
    if (task->has_selector)
        stages[count++] = (besra_stage){.kind = BESRA_STAGE_SELECT, .job = &task->selector};
    for (int i = 0; i < task->field_count; i++)
        stages[count++] = (besra_stage){.kind = BESRA_STAGE_GATHER, .job = &task->fields[i].job};
    if (task->has_masks)
        stages[count++] = (besra_stage){.kind = BESRA_STAGE_MASKS, .job = &task->masks};
    if (task->has_map) stages[count++] = (besra_stage){.kind = BESRA_STAGE_MAP, .job = &task->map};
    return count;
}

static besra_status bind_stages(besra_slot *slot, const besra_detect_options *options,
                                besra_error *error) {
    const besra_backend *backend = slot->runner->backend;
    const besra_network *network = slot->network;
    besra_task_place place = {.network = network, .options = options, .slot = slot->index};
    BESRA_TRY(backend->reserve(network->program, slot->index, &place.memory, error));
    BESRA_TRY(besra_task_plan_for(network, options, &slot->task, error));
    BESRA_TRY(besra_task_memory_assign(&slot->memory, &place, &slot->task, error));
    slot->resize = (besra_resize_job){.frames = place.memory.frames,
                                      .normaliser = besra_normaliser_of(network->model),
                                      .tallies = slot->task.selector.nms.tallies};
    besra_stage_list stages = {.stages = slot->stages,
                               .count = list_stages(slot),
                               .version =
                                   slot->memory.on_device.version + slot->memory.on_host.version};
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
        besra_task_memory_release(&slot->memory);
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
    if (!slot) return BESRA_OUT_OF_MEMORY(error);
    besra_growing_buffer on_device = {.runner = runner, .memory = BESRA_MEMORY_DEVICE};
    besra_growing_buffer on_host = {.runner = runner, .memory = BESRA_MEMORY_HOST};
    *slot = (besra_slot){.runner = runner,
                         .index = index,
                         .frames = calloc((size_t)batch, sizeof *slot->frames),
                         .jobs = calloc((size_t)batch, sizeof *slot->jobs),
                         .memory = {.on_device = on_device, .on_host = on_host},
                         .arrays = on_device};
    if (!slot->frames || !slot->jobs) {
        besra_slot_destroy(slot);
        return BESRA_OUT_OF_MEMORY(error);
    }
    *out = slot;
    return BESRA_OK;
}

void besra_slot_destroy(besra_slot *slot) {
    if (!slot) return;
    unbind(slot);
    besra_task_memory_release(&slot->memory);
    besra_buffer_release(&slot->arrays);
    free(slot->frames);
    free(slot->jobs);
    free(slot);
}

static besra_batch batch_of(const besra_slot *slot) {
    return (besra_batch){.frames = slot->frames, .jobs = slot->jobs, .count = slot->job_count};
}

/* The last frame fills up the batch, so that the previous ones have a fixed place. */
static void describe_previous(besra_slot *slot, const besra_detect_options *options) {
    int image_count = slot->network->image_count;
    slot->job_count = 2 * image_count;
    for (int i = slot->frame_count; i < slot->job_count; i++) {
        const besra_frame *own = &slot->frames[BESRA_MIN(i % image_count, slot->frame_count - 1)];
        besra_frame *frame = &slot->frames[i];
        *frame = i >= image_count && own->previous ? *own->previous : *own;
        frame->region_x = own->region_x;
        frame->region_y = own->region_y;
        frame->region_width = own->region_width;
        frame->region_height = own->region_height;
        besra_frame_describe(slot->network, frame, options, &slot->jobs[i]);
    }
}

besra_status besra_slot_describe(besra_slot *slot, const besra_detect_options *options,
                                 const besra_frame *frames, int count, besra_batch *batch,
                                 besra_error *error) {
    slot->frame_count = slot->job_count = count;
    for (int i = 0; i < count; i++) {
        slot->frames[i] = frames[i];
        besra_frame_describe(slot->network, &frames[i], options, &slot->jobs[i]);
        if (slot->task.has_map) slot->task.map.not_finite[i] = 0;
    }
    if (slot->network->model->head.takes_previous_frame) describe_previous(slot, options);
    if (batch) *batch = batch_of(slot);
    return besra_frame_arrays_assign(&slot->task, &slot->arrays, slot->jobs, count, false, error);
}

besra_status besra_slot_submit(besra_slot *slot, besra_error *error) {
    return slot->runner->backend->submit(slot->runner, slot->index, batch_of(slot), error);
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
    if (!slot->memory.rows_are_on_host)
        return runner->backend->copy(runner, slot->index, to, from, size, error);
    memcpy(to, from, size);
    return BESRA_OK;
}

static besra_status collect_detections(const besra_slot *slot, int image, besra_results *results,
                                       besra_error *error) {
    const besra_task_plan *task = &slot->task;
    BESRA_TRY(collect_rows(slot, image, task->selector.detections, BESRA_COLUMN_DETECTIONS, results,
                           error));
    for (int i = 0; i < task->field_count; i++) {
        if (task->fields[i].is_hidden) continue;
        const besra_gather_job *job = &task->fields[i].job;
        BESRA_TRY(collect_rows(slot, image, job->rows, job->field, results, error));
    }
    if (!task->has_masks) return BESRA_OK;
    BESRA_TRY(
        collect_rows(slot, image, task->masks.rows, BESRA_FIELD_MASK_WINDOWS, results, error));
    besra_results_drop_empty_masks(results, results->frame_count - 1);
    return BESRA_OK;
}

static besra_status collect_frame(const besra_slot *slot, int image, bool not_finite,
                                  besra_results *results, besra_error *error) {
    const besra_task_plan *task = &slot->task;
    besra_nms_tally report =
        task->has_selector ? task->selector.reports[image] : (besra_nms_tally){0};
    besra_frame_result frame = {.row_count = (size_t)report.kept_count,
                                .truncated = report.truncated != 0,
                                .not_finite = not_finite || report.not_finite ||
                                              (task->has_map && task->map.not_finite[image]),
                                .array = besra_frame_array_of(task, &slot->jobs[image], image)};
    BESRA_TRY(besra_results_add_frame(results, frame, error));
    if (frame.not_finite) return BESRA_OK;
    besra_runner *runner = slot->runner;
    if (frame.array.size)
        BESRA_TRY(runner->backend->copy(runner, slot->index,
                                        besra_results_array(results, results->frame_count - 1),
                                        slot->jobs[image].array, frame.array.size, error));
    return task->has_selector ? collect_detections(slot, image, results, error) : BESRA_OK;
}

static besra_status finish(besra_slot *slot, besra_completion *completion, besra_results *results,
                           besra_error *error) {
    BESRA_TRY(slot->runner->backend->wait(slot->runner, slot->index, completion, error));
    results->milliseconds += completion->milliseconds;
    return BESRA_OK;
}

besra_status besra_slot_wait(besra_slot *slot, besra_results *results, besra_error *error) {
    const besra_task_plan *task = &slot->task;
    int count = slot->frame_count;
    besra_completion completion;
    BESRA_TRY(finish(slot, &completion, results, error));
    while (besra_frame_arrays_overflowed(task, slot->jobs, count)) {
        BESRA_TRY(besra_frame_arrays_assign(task, &slot->arrays, slot->jobs, count, true, error));
        BESRA_TRY(besra_slot_submit(slot, error));
        BESRA_TRY(finish(slot, &completion, results, error));
    }
    for (int i = 0; i < task->field_count; i++)
        if (!task->fields[i].is_hidden)
            results->columns[task->fields[i].job.field].row = task->fields[i].row;
    if (task->has_masks) results->columns[BESRA_FIELD_MASK_WINDOWS].row = besra_mask_window_format;
    for (int image = 0; image < count; image++)
        BESRA_TRY(collect_frame(slot, image, besra_flags_has(&completion.not_finite, image),
                                results, error));
    return BESRA_OK;
}
