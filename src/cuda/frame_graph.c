/* The graph that takes a slot's frames from pixels to boxes, and the memory that it needs. */
#include "cuda/lanes.h"
#include "cuda/runner.h"

/* With no more than this for a frame, NMS writes its detections straight to the host. */
enum { MOST_DETECTIONS_ON_HOST = 4096 };

/* Hands out parts of one allocation; with a NULL base, it only adds up their sizes. */
typedef struct {
    char *base;
    size_t used;
} carver;

static void *carve(carver *from, size_t count, size_t size) {
    void *part = from->base ? from->base + from->used : NULL;
    from->used += (size_t)besra_round_up((int64_t)(count * size), BESRA_ARENA_ALIGNMENT);
    return part;
}

static void lay_out(const besra_network *network, besra_cuda_slot *slot,
                    besra_gather_params *gather, carver *device, carver *host) {
    besra_nms_job *job = &gather->job;
    size_t batch = (size_t)network->batch, kept = batch * (size_t)job->max_kept;
    job->boxes = carve(device, batch * (size_t)job->box_count, sizeof(besra_box));
    job->keys = carve(device, batch * (size_t)job->key_capacity, sizeof *job->keys);
    job->kept = carve(device, kept, sizeof *job->kept);
    job->tallies = carve(device, batch, sizeof *job->tallies);
    gather->levels = carve(device, (size_t)network->level_count, sizeof *gather->levels);
    job->class_cutoffs =
        carve(device, batch * (size_t)job->class_count, sizeof *job->class_cutoffs);
    if (job->max_per_class != INT32_MAX)
        job->class_tallies = carve(device, batch * (size_t)job->class_count, sizeof(int32_t));
    gather->picker.class_wanted = carve(device, (size_t)job->class_count, 1);
    gather->frames = slot->jobs = carve(device, batch, sizeof *slot->jobs);
    slot->sent_jobs = carve(host, batch, sizeof *slot->sent_jobs);
    slot->tallies = carve(host, batch, sizeof *slot->tallies);
    slot->max_kept = job->max_kept;
    slot->detections_on_host = job->max_kept <= MOST_DETECTIONS_ON_HOST;
    slot->detections =
        carve(slot->detections_on_host ? host : device, kept, sizeof *slot->detections);
}

static besra_status allocate(const besra_network *network, besra_cuda_slot *slot,
                             besra_gather_params *gather, besra_error *error) {
    besra_cuda_release(BESRA_MEMORY_DEVICE, slot->device_memory);
    besra_cuda_release(BESRA_MEMORY_HOST, slot->host_memory);
    slot->device_memory = slot->host_memory = NULL;
    carver device = {0}, host = {0};
    lay_out(network, slot, gather, &device, &host);
    BESRA_TRY(
        besra_cuda_allocate(BESRA_MEMORY_DEVICE, device.used, "NMS", &slot->device_memory, error));
    BESRA_TRY(besra_cuda_allocate(BESRA_MEMORY_HOST, host.used, "the results", &slot->host_memory,
                                  error));
    slot->frame_count = 0;
    lay_out(network, slot, gather, &(carver){slot->device_memory}, &(carver){slot->host_memory});
    return BESRA_OK;
}

static besra_status send_head(const besra_network *network, const besra_cuda_slot *slot,
                              const besra_selection *selection, besra_gather_params *gather,
                              besra_error *error) {
    CUstream stream = slot->queue.stream;
    for (int i = 0; i < network->level_count; i++) {
        besra_level level = besra_network_level(network, i, slot->workspace.arena);
        gather->cell_count += level.cell_count;
        BESRA_TRY(besra_cuda_copy((void *)&gather->levels[i], &level, sizeof level, stream, error));
    }
    if (selection->picker.class_wanted)
        BESRA_TRY(besra_cuda_copy((void *)gather->picker.class_wanted,
                                  selection->picker.class_wanted, (size_t)gather->job.class_count,
                                  stream, error));
    else
        gather->picker.class_wanted = NULL;
    return BESRA_CUDA(error, cuStreamSynchronize, stream);
}

static besra_status build(besra_cuda_runner *runner, besra_cuda_slot *slot,
                          const besra_selection *selection, besra_error *error) {
    const besra_network *network = runner->network;
    besra_cuda_device *device = &runner->device;
    besra_gather_params gather = {selection->nms, .picker = selection->picker};
    BESRA_TRY(allocate(network, slot, &gather, error));
    BESRA_TRY(send_head(network, slot, selection, &gather, error));

    const besra_value *input = network->plan->graph->inputs[0].value;
    besra_map map = besra_value_map(input, slot->workspace.arena);
    besra_cuda_launch *first = slot->launches,
                      *after = first + 1 + network->plan->detect_step_count;
    *first = (besra_cuda_launch){
        .grid_y = network->batch,
        .params.preprocess = {slot->jobs, gather.job.tallies, network->normaliser, map,
                              besra_divisor_of(map.w), input->type == BESRA_F16}};
    besra_cuda_cover(first, besra_ceil_div(map.h, BESRA_PREPROCESS_LINES) * map.w);
    after[0] = (besra_cuda_launch){.grid_y = network->batch, .params.gather = gather};
    besra_cuda_cover(&after[0], (int64_t)gather.cell_count * 32);
    after[1] = (besra_cuda_launch){
        .grid_x = gather.job.top_k_per_class < gather.job.box_count ? gather.job.class_count : 0,
        .grid_y = network->batch,
        .threads = BESRA_NMS_BLOCK,
        .params.nms = {gather.job}};
    after[2] = (besra_cuda_launch){
        .grid_x = network->batch,
        .threads = BESRA_NMS_BLOCK,
        .params.detect = {gather.job, slot->jobs, slot->tallies, slot->detections}};
    BESRA_TRY(
        besra_cuda_function(device, BESRA_MODULE_frames,
                            network->normaliser.averages ? "preprocess_averaging" : "preprocess",
                            &first->function, error));
    BESRA_TRY(
        besra_cuda_function(device, BESRA_MODULE_frames, "gather_yolo", &after[0].function, error));
    const char *nms = gather.job.class_tallies ? "nms_to_few_of_a_class" : "nms_to_detections";
    BESRA_TRY(besra_cuda_function(device, BESRA_MODULE_nms, nms, &after[2].function, error));
    BESRA_TRY(
        besra_cuda_function(device, BESRA_MODULE_nms, "cut_classes", &after[1].function, error));
    if (network->level_count == 0) return BESRA_OK;
    return besra_cuda_frame_graph_create(
        device, &slot->queue, network->plan, first,
        network->plan->detect_step_count + BESRA_LAUNCHES_AROUND_NETWORK, &slot->graph, error);
}

besra_status besra_cuda_select(besra_cuda_runner *runner, const besra_selection *selection,
                               besra_error *error) {
    for (int i = 0; i < runner->network->in_flight; i++)
        BESRA_TRY(build(runner, &runner->slots[i], selection, error));
    return BESRA_OK;
}
