/* From a slot's stages to the launches that run them. */
#include <stdlib.h>

#include "cuda/oriented.h"
#include "cuda/state.h"

enum { WARP_SIZE = 32, MOST_LAUNCHES_OF_A_STAGE = 5 };

/* A graph's grids cannot follow the frames' sizes or the number of detections, so these kernels
 * loop over their work. */
enum { MOST_GATHER_BLOCKS = 64, MASK_BLOCKS_PER_SM = 4 };

typedef struct {
    besra_cuda_executable *executable;
    besra_cuda_device *device;
    const besra_cuda_workspace *workspace;
    besra_cuda_binding *binding;
    besra_error *error;
} emitter;

static besra_status add_launch(const emitter *out, besra_cuda_module module, const char *kernel,
                               const besra_cuda_launch *launch) {
    besra_cuda_launch *added = &out->binding->launches[out->binding->launch_count++];
    *added = *launch;
    return besra_cuda_function(out->device, module, kernel, &added->function, out->error);
}

static besra_status emit_resize(const emitter *out, const besra_resize_job *job, int index) {
    const besra_value *input = out->executable->code.plan->graph->inputs[index].value;
    besra_map map = besra_value_map(input, out->workspace->arena);
    besra_cuda_launch launch = {
        .grid_y = out->executable->image_count,
        .params.preprocess = {
            .job = *job, .input = map, .width = besra_divisor_of(map.w), .type = input->type}};
    besra_cuda_cover(&launch, besra_ceil_div(map.h, BESRA_PREPROCESS_LINES) * map.w);
    const char *kernel = job->normaliser.averages ? "preprocess_averaging" : "preprocess";
    return add_launch(out, BESRA_MODULE_frames, kernel, &launch);
}

/* The steps that only raw tensors need are written too, and then overwritten. */
static void emit_network(const emitter *out) {
    const besra_cuda_program *code = &out->executable->code;
    besra_cuda_binding *binding = out->binding;
    besra_cuda_program_emit(code, out->workspace, binding->launches + binding->launch_count);
    binding->launch_count += code->plan->detect_step_count;
}

static const char *nms_kernel(const besra_nms_job *nms) {
    if (nms->index_heads) return "nms_to_many_detections";
    return nms->max_per_class != INT32_MAX ? "nms_to_few_of_a_class" : "nms_to_detections";
}

/* Fewer lanes for a cell keep more loads in flight, once there are cells enough to fill the GPU. A
 * warp decodes its cells' rows one by one, so with several anchors that takes more cells. */
static int cell_lanes(const emitter *out, const besra_select_job *job) {
    enum { FEWEST_LANES = 4, WAVES_WITH_ANCHORS = 8 };
    int64_t cells = (int64_t)job->cell_count * out->executable->image_count;
    int waves = job->nms.box_count > job->cell_count ? WAVES_WITH_ANCHORS : 1;
    int64_t enough =
        (int64_t)waves * out->device->processors * BESRA_DECODE_BLOCKS_PER_SM * BESRA_CUDA_BLOCK;
    int lanes = WARP_SIZE;
    while (lanes > FEWEST_LANES && cells * lanes > enough) lanes /= 2;
    return lanes;
}

static besra_status emit_select(const emitter *out, const besra_select_job *job) {
    int image_count = out->executable->image_count;
    besra_cuda_launch launch = {.grid_y = image_count, .params.select = *job};
    besra_cuda_cover(&launch, (int64_t)job->cell_count * cell_lanes(out, job));
    BESRA_TRY(add_launch(out, BESRA_MODULE_frames, "decode_levels", &launch));
    if (job->nms.top_k_per_class != INT32_MAX) {
        launch = (besra_cuda_launch){.grid_x = job->nms.class_count,
                                     .grid_y = image_count,
                                     .threads = BESRA_NMS_BLOCK,
                                     .params.nms = {.job = job->nms}};
        BESRA_TRY(add_launch(out, BESRA_MODULE_nms, "cut_classes", &launch));
    }
    launch = (besra_cuda_launch){
        .grid_x = image_count, .threads = BESRA_NMS_BLOCK, .params.select = *job};
    if (job->nms.oriented) {
        besra_oriented_launches oriented = besra_cuda_plan_oriented(
            out->device, &launch.params.select.nms, job->frames, image_count);
        BESRA_TRY(add_launch(out, BESRA_MODULE_oriented, "list_oriented", &oriented.list));
        BESRA_TRY(add_launch(out, BESRA_MODULE_oriented, "drop_oriented", &oriented.drop));
    }
    return add_launch(out, BESRA_MODULE_nms, nms_kernel(&job->nms), &launch);
}

static besra_status emit_gather(const emitter *out, const besra_gather_job *job) {
    besra_cuda_launch launch = {.grid_y = out->executable->image_count, .params.gather = *job};
    besra_cuda_cover(&launch, (int64_t)job->selected.nms.max_kept * job->item_count);
    launch.grid_x = BESRA_MIN(launch.grid_x, MOST_GATHER_BLOCKS);
    return add_launch(out, BESRA_MODULE_frames, "gather_field", &launch);
}

static besra_status emit_masks(const emitter *out, const besra_mask_job *job) {
    int image_count = out->executable->image_count;
    besra_cuda_launch launch = {
        .grid_x = image_count, .threads = BESRA_NMS_BLOCK, .params.masks = *job};
    BESRA_TRY(add_launch(out, BESRA_MODULE_masks, "place_masks", &launch));
    launch.grid_x = (int64_t)out->device->processors * MASK_BLOCKS_PER_SM;
    launch.grid_y = image_count;
    launch.threads = BESRA_CUDA_BLOCK;
    return add_launch(out, BESRA_MODULE_masks, "fill_masks", &launch);
}

static const char *resize_kernel(besra_field field) {
    if (field == BESRA_FIELD_DEPTH) return "resize_to_floats";
    return field == BESRA_FIELD_ALPHA ? "resize_to_alpha" : "resize_to_ids";
}

static besra_status emit_map(const emitter *out, const besra_map_job *job) {
    besra_cuda_launch launch = {.grid_y = out->executable->image_count, .params.dense_map = *job};
    if (job->field == BESRA_FIELD_CLASS_SCORES) {
        besra_cuda_cover(&launch, job->map.channels);
        return add_launch(out, BESRA_MODULE_dense_maps, "copy_class_scores", &launch);
    }
    besra_cuda_cover(&launch, (int64_t)job->map.x.cells * job->map.y.cells);
    if (job->cell_classes) BESRA_TRY(add_launch(out, BESRA_MODULE_class_maps, "scan_map", &launch));
    int64_t blocks = (int64_t)out->device->processors * BESRA_MAP_BLOCKS_PER_SM;
    launch.grid_x = BESRA_MAX(blocks / launch.grid_y, 1);
    if (job->cell_classes)
        return add_launch(out, BESRA_MODULE_class_maps, "resize_to_classes", &launch);
    return add_launch(out, BESRA_MODULE_dense_maps, resize_kernel(job->field), &launch);
}

static besra_status emit_nms(const emitter *out, const besra_nms_job *job) {
    besra_cuda_launch launch = {.grid_x = 1, .threads = BESRA_NMS_BLOCK, .params.nms.job = *job};
    const char *kernel = job->index_heads ? "nms_to_long_arrays" : "nms_to_arrays";
    return add_launch(out, BESRA_MODULE_nms, kernel, &launch);
}

static besra_status emit_cascade(const emitter *out, const besra_cascade_job *job) {
    besra_cuda_launch launch = {.grid_x = 1, .threads = BESRA_CUDA_BLOCK, .params.cascade = *job};
    if (job->step != BESRA_CASCADE_GATHER)
        return add_launch(out, BESRA_MODULE_cascade, "step_cascade", &launch);
    int64_t image_count = out->executable->image_count;
    besra_cuda_cover(&launch, image_count * besra_cascade_cells_of_view(job));
    return add_launch(out, BESRA_MODULE_cascade, "gather_faces", &launch);
}

static besra_status emit_stage(const emitter *out, const besra_stage *stage) {
    switch (stage->kind) {
    case BESRA_STAGE_RESIZE: return emit_resize(out, stage->job, 0);
    case BESRA_STAGE_FURTHER_INPUT: break;
    case BESRA_STAGE_NETWORK: emit_network(out); break;
    case BESRA_STAGE_SELECT: return emit_select(out, stage->job);
    case BESRA_STAGE_GATHER: return emit_gather(out, stage->job);
    case BESRA_STAGE_MASKS: return emit_masks(out, stage->job);
    case BESRA_STAGE_MAP: return emit_map(out, stage->job);
    case BESRA_STAGE_NMS: return emit_nms(out, stage->job);
    case BESRA_STAGE_CASCADE: return emit_cascade(out, stage->job);
    }
    return BESRA_OK;
}

static besra_status emit_further_inputs(const emitter *out, besra_stage_list stages) {
    besra_cuda_binding *binding = out->binding;
    for (int i = 0; i < stages.count; i++) {
        if (stages.stages[i].kind != BESRA_STAGE_FURTHER_INPUT) continue;
        const besra_input_job *job = stages.stages[i].job;
        BESRA_TRY(emit_resize(out, &job->resize, job->input));
        binding->further_input_count++;
    }
    binding->launch_count -= binding->further_input_count;
    return BESRA_OK;
}

besra_status besra_cuda_reserve(besra_cuda_executable *executable, int index,
                                besra_slot_memory *memory, besra_error *error) {
    besra_cuda_slot *slot = &besra_cuda_runner_of(executable)->slots[index];
    BESRA_TRY(besra_cuda_workspace_reserve(&slot->workspace, &executable->code, slot->queue.stream,
                                           error));
    int capacity = besra_batch_capacity(executable->code.plan, executable->image_count);
    size_t size = (size_t)capacity * sizeof(besra_frame_job);
    if (size > slot->jobs.size || size > slot->sent_jobs.size) {
        slot->sent_count = 0;
        slot->workspace.version++;
        BESRA_TRY(besra_cuda_buffer_reserve(&slot->jobs, BESRA_MEMORY_DEVICE, size, error));
        BESRA_TRY(besra_cuda_buffer_reserve(&slot->sent_jobs, BESRA_MEMORY_HOST, size, error));
    }
    *memory = (besra_slot_memory){.arena = slot->workspace.arena, .frames = slot->jobs.data};
    return BESRA_OK;
}

void besra_cuda_binding_release(besra_cuda_binding *binding) {
    besra_cuda_graph_release(&binding->graph);
    free(binding->launches);
    *binding = (besra_cuda_binding){0};
}

besra_status besra_cuda_binding_make_graph(besra_cuda_executable *executable, int slot,
                                           besra_error *error) {
    besra_cuda_binding *binding = &executable->bindings[slot];
    return besra_cuda_graph_create_in_lanes(executable->code.device, executable->code.plan,
                                            binding->launches, binding->launch_count,
                                            &binding->graph, error);
}

besra_status besra_cuda_bind(besra_cuda_executable *executable, int index, besra_stage_list stages,
                             besra_error *error) {
    besra_cuda_slot *slot = &besra_cuda_runner_of(executable)->slots[index];
    besra_cuda_binding *binding = &executable->bindings[index];
    slot->executable = executable;
    if (binding->stages_version == stages.version &&
        binding->memory_version == slot->workspace.version)
        return BESRA_OK;

    besra_cuda_binding_release(binding);
    int capacity = executable->code.plan->step_count + stages.count * MOST_LAUNCHES_OF_A_STAGE;
    binding->launches = calloc((size_t)capacity, sizeof *binding->launches);
    if (!binding->launches) return BESRA_OUT_OF_MEMORY(error);
    emitter out = {.executable = executable,
                   .device = executable->code.device,
                   .workspace = &slot->workspace,
                   .binding = binding,
                   .error = error};
    for (int i = 0; i < stages.count; i++) BESRA_TRY(emit_stage(&out, &stages.stages[i]));
    BESRA_TRY(emit_further_inputs(&out, stages));
    bool only_resizes = stages.count == 1;
    if (!executable->defers_graphs && !only_resizes)
        BESRA_TRY(besra_cuda_binding_make_graph(executable, index, error));
    binding->stages_version = stages.version;
    binding->memory_version = slot->workspace.version;
    return BESRA_OK;
}
