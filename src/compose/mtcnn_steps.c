#include "compose/mtcnn_steps.h"

#include "post/nms_call.h"

#define IOU_IN_A_LEVEL 0.5f
#define IOU_OF_A_STAGE 0.7f

static besra_nms_job nms_for(int32_t box_count) {
    return (besra_nms_job){.type = BESRA_F32,
                           .box_count = box_count,
                           .class_count = 1,
                           .key_capacity = box_count,
                           .max_kept = box_count,
                           .top_k = INT32_MAX,
                           .top_k_per_class = INT32_MAX,
                           .max_per_class = INT32_MAX,
                           .overlap = {.measure = BESRA_OVERLAP_IOU,
                                       .threshold = IOU_OF_A_STAGE,
                                       .area_extra = 1,
                                       .intersection_extra = 1}};
}

static void lay_out(besra_cascade_job *job, besra_bump_allocator *device,
                    besra_bump_allocator *host) {
    size_t cell_count = (size_t)job->nms.box_count;
    size_t face_count = (size_t)job->face_capacity;
    job->state = besra_bump_allocate(device, 1, sizeof *job->state);
    job->crops =
        besra_bump_allocate(device, (size_t)besra_cascade_crop_capacity(job), sizeof *job->crops);
    job->squares = besra_bump_allocate(device, cell_count, sizeof *job->squares);
    job->marks = besra_bump_allocate(device, cell_count, sizeof *job->marks);
    job->candidates = besra_bump_allocate(device, face_count, sizeof *job->candidates);
    job->nms.boxes = besra_bump_allocate(device, cell_count, sizeof(besra_box));
    besra_nms_lay_out(&job->nms, 1, false, device);
    job->report = besra_bump_allocate(host, 1, sizeof *job->report);
    job->faces = besra_bump_allocate(host, face_count, sizeof *job->faces);
}

static besra_status allocate(besra_mtcnn_steps *steps, besra_cascade_job *job, besra_error *error) {
    besra_bump_allocator device = {.alignment = BESRA_ARENA_ALIGNMENT};
    besra_bump_allocator host = device;
    lay_out(job, &device, &host);
    BESRA_TRY(besra_buffer_grow(&steps->on_device, device.used, "MTCNN's candidates", error));
    BESRA_TRY(besra_buffer_grow(&steps->on_host, host.used, "MTCNN's faces", error));
    device = (besra_bump_allocator){.base = steps->on_device.data, .alignment = device.alignment};
    host = (besra_bump_allocator){.base = steps->on_host.data, .alignment = host.alignment};
    lay_out(job, &device, &host);
    return BESRA_OK;
}

static besra_plane plane_of(const besra_port *output, char *arena) {
    besra_view view = besra_port_view(output, arena);
    bool is_map = view.shape.rank == 4;
    return (besra_plane){.data = view.data,
                         .image_stride = view.strides[BESRA_AXIS_N],
                         .cell_stride = is_map ? (int32_t)view.strides[BESRA_AXIS_W] : 0,
                         .anchor_stride = is_map ? (int32_t)view.strides[BESRA_AXIS_H] : 0,
                         .field_stride = (int32_t)view.strides[BESRA_AXIS_C],
                         .type = view.type};
}

/* Returns its job, to fill in. */
static void *add(besra_mtcnn_step_list *list, besra_stage_kind kind) {
    void *job = &list->jobs[list->count];
    list->stages[list->count++] = (besra_stage){.kind = kind, .job = job};
    return job;
}

static void add_step(besra_mtcnn_step_list *list, besra_cascade_job job, besra_cascade_step step) {
    job.step = step;
    *(besra_cascade_job *)add(list, BESRA_STAGE_CASCADE) = job;
}

static void list_steps(besra_mtcnn_step_list *list, const besra_mtcnn_network *network,
                       besra_cascade_job job, besra_slot_memory memory) {
    besra_port_list outputs = besra_network_outputs(network->network);
    for (int i = 0; i < outputs.count; i++)
        job.outputs[i] = plane_of(&outputs.ports[i], memory.arena);
    job.tiles = memory.frames;
    list->count = 0;
    *(besra_resize_job *)add(list, BESRA_STAGE_RESIZE) =
        (besra_resize_job){.frames = job.stage == BESRA_MTCNN_PNET ? job.tiles : job.crops,
                           .normaliser = network->resize.normaliser};
    add(list, BESRA_STAGE_NETWORK);
    add_step(list, job, BESRA_CASCADE_GATHER);
    add_step(list, job, BESRA_CASCADE_END_BATCH);
    if (job.stage == BESRA_MTCNN_PNET) {
        besra_nms_job *in_levels = add(list, BESRA_STAGE_NMS);
        *in_levels = job.nms;
        in_levels->class_ids = job.marks;
        in_levels->overlap.threshold = IOU_IN_A_LEVEL;
        add_step(list, job, BESRA_CASCADE_RELIST);
    }
    besra_nms_job *nms = add(list, BESRA_STAGE_NMS);
    *nms = job.nms;
    if (job.stage == BESRA_MTCNN_ONET) nms->overlap.measure = BESRA_OVERLAP_NONE;
    add_step(list, job, BESRA_CASCADE_PASS_ON);
}

besra_status besra_mtcnn_steps_reserve(besra_mtcnn_steps *steps,
                                       const besra_mtcnn_network *networks, int32_t cell_count,
                                       int32_t face_count, besra_error *error) {
    const besra_cascade_job *old = &steps->shared;
    if (cell_count <= old->nms.box_count && face_count <= old->face_capacity) return BESRA_OK;
    besra_cascade_job job = {.nms = nms_for(BESRA_MAX(cell_count, old->nms.box_count)),
                             .face_capacity = BESRA_MAX(face_count, old->face_capacity)};
    steps->shared = (besra_cascade_job){0};
    const besra_backend *backend = networks->compiler.runner->backend;
    besra_slot_memory memory;
    /* The networks share the slot, whose memory stays in place once it serves them all. */
    for (int i = 0; i < BESRA_MTCNN_STAGES; i++) {
        job.networks[i] = networks[i].form;
        BESRA_TRY(backend->reserve(networks[i].network->program, 0, &memory, error));
    }
    BESRA_TRY(allocate(steps, &job, error));
    for (job.stage = 0; job.stage < BESRA_MTCNN_STAGES; job.stage++) {
        BESRA_TRY(backend->reserve(networks[job.stage].network->program, 0, &memory, error));
        list_steps(&steps->lists[job.stage], &networks[job.stage], job, memory);
    }
    steps->shared = job;
    steps->version++;
    return BESRA_OK;
}

besra_status besra_mtcnn_steps_submit(const besra_mtcnn_steps *steps, besra_mtcnn_network *networks,
                                      int number, besra_error *error) {
    besra_mtcnn_network *network = &networks[number];
    besra_runner *runner = network->compiler.runner;
    besra_stage_list stages = {.stages = steps->lists[number].stages,
                               .count = steps->lists[number].count,
                               .version = BESRA_MTCNN_RAW_VERSION + steps->version};
    besra_batch batch = {0};
    if (number == BESRA_MTCNN_PNET) batch = besra_mtcnn_network_take_batch(network);
    besra_slot_memory memory;
    BESRA_TRY(runner->backend->reserve(network->network->program, 0, &memory, error));
    BESRA_TRY(runner->backend->bind(network->network->program, 0, stages, error));
    return runner->backend->submit(runner, 0, batch, error);
}

void besra_mtcnn_steps_release(besra_mtcnn_steps *steps) {
    if (!steps->on_device.runner) return;
    besra_buffer_release(&steps->on_device);
    besra_buffer_release(&steps->on_host);
}
