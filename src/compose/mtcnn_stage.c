#include "compose/mtcnn_stage.h"

#include <stdlib.h>

#include "engine/geometry.h"

/* A GPU's batches hold a frame of 1280x720 with some dozen faces. A batch that is not full takes as
 * long as a full one, so the CPU's are small. */
static const struct {
    int side, cells_across;
    int gpu_batch, batch_per_thread;
} forms[BESRA_MTCNN_STAGES] = {
    {BESRA_PNET_TILE, BESRA_PNET_TILE_CELLS, 64, 1},
    {24, 1, 256, 8},
    {48, 1, 64, 2},
};
enum { MOST_COUNTED_THREADS = 8 };

static int channels_of(int output) {
    if (output == BESRA_MTCNN_LOGITS) return 2;
    return output == BESRA_MTCNN_OFFSETS ? 4 : 2 * BESRA_MTCNN_LANDMARKS;
}

static besra_status place_outputs(besra_mtcnn_network *stage, int number, besra_error *error) {
    besra_port_list outputs = besra_network_outputs(stage->network);
    int cells = stage->form.cells_across * stage->form.cells_across;
    size_t total = 0;
    for (int i = 0; i < outputs.count; i++) {
        const besra_shape *shape = &outputs.ports[i].value->shape;
        int64_t each = (int64_t)channels_of(i) * cells;
        if (shape->rank < 2 || shape->dims[BESRA_AXIS_C] != channels_of(i) ||
            besra_shape_count(shape) != each * stage->network->batch)
            return BESRA_FAIL(
                error, BESRA_ERR_UNSUPPORTED,
                "%s: its `%s` is %s for an input of %dx%d; expected %d channels of %d "
                "cells, as in stage %d of MTCNN",
                stage->model.name, outputs.ports[i].name, besra_shape_format(shape).text,
                forms[number].side, forms[number].side, channels_of(i), cells, number + 1);
        total += besra_port_size(&outputs.ports[i]);
    }
    BESRA_TRY(besra_buffer_grow(&stage->results, total, "MTCNN's tensors", error));
    char *next = stage->results.data;
    for (int i = 0; i < outputs.count; i++) {
        stage->outputs[i] =
            (besra_tensor){.data = next, .size = besra_port_size(&outputs.ports[i])};
        next += stage->outputs[i].size;
    }
    return BESRA_OK;
}

besra_status besra_mtcnn_network_open(besra_mtcnn_network *stage, const besra_compiler *compiler,
                                      int number, besra_error *error) {
    const besra_runner *runner = compiler->runner;
    const besra_mtcnn_stage *own = &compiler->model->cascade->stages[number];
    stage->results = (besra_growing_buffer){.runner = runner, .memory = BESRA_MEMORY_HOST};
    stage->model = *compiler->model;
    stage->model.name = own->name;
    stage->model.source = own->source;
    stage->model.parameter_count = own->parameter_count;
    stage->compiler = *compiler;
    stage->compiler.model = &stage->model;
    stage->resize.normaliser = besra_normaliser_of(&stage->model);
    /* The pyramid is resized after it has been normalised, so it is not rounded to 8 bits. */
    if (number == BESRA_MTCNN_PNET) stage->resize.normaliser.rounds = false;
    stage->only_stage = (besra_stage){.kind = BESRA_STAGE_RESIZE, .job = &stage->resize};

    int threads = BESRA_MIN(runner->threads, MOST_COUNTED_THREADS);
    int batch =
        runner->is_host ? forms[number].batch_per_thread * threads : forms[number].gpu_batch;
    stage->form = (besra_cascade_network){
        .batch = batch, .side = forms[number].side, .cells_across = forms[number].cells_across};
    stage->frames = calloc((size_t)batch, sizeof *stage->frames);
    stage->jobs = calloc((size_t)batch, sizeof *stage->jobs);
    if (!stage->frames || !stage->jobs) return BESRA_OUT_OF_MEMORY(error);
    besra_binding binding = {.batch = batch,
                             .width = forms[number].side,
                             .height = forms[number].side,
                             .outputs = own->outputs,
                             .output_count = own->output_count};
    BESRA_TRY(besra_network_create(&stage->compiler, binding, BESRA_NETWORK_FIRST, &stage->network,
                                   error));
    return place_outputs(stage, number, error);
}

void besra_mtcnn_network_release(besra_mtcnn_network *stage) {
    besra_network_destroy(stage->network);
    if (stage->results.runner) besra_buffer_release(&stage->results);
    free(stage->frames);
    free(stage->jobs);
}

void besra_mtcnn_network_add(besra_mtcnn_network *stage, const besra_frame *frame,
                             besra_mtcnn_tile tile) {
    besra_frame_job *job = &stage->jobs[stage->count];
    stage->frames[stage->count++] = *frame;
    besra_frame_describe(stage->network, frame, &(besra_detect_options){0}, job);
    if (tile.width) {
        besra_frame_stretch(&job->x, tile.width, tile.x);
        besra_frame_stretch(&job->y, tile.height, tile.y);
        job->x.box_scale = job->y.box_scale = tile.pixel_side;
    }
    if (stage->form.is_transposed) besra_frame_transpose(job);
}

besra_batch besra_mtcnn_network_take_batch(besra_mtcnn_network *stage) {
    besra_batch batch = {.frames = stage->frames, .jobs = stage->jobs, .count = stage->count};
    stage->count = 0;
    return batch;
}

besra_status besra_mtcnn_network_run(besra_mtcnn_network *stage, besra_error *error) {
    const besra_backend *backend = stage->compiler.runner->backend;
    besra_program *program = stage->network->program;
    besra_batch batch = besra_mtcnn_network_take_batch(stage);
    besra_slot_memory memory;
    BESRA_TRY(backend->reserve(program, 0, &memory, error));
    stage->resize.frames = memory.frames;
    besra_stage_list stages = {
        .stages = &stage->only_stage, .count = 1, .version = BESRA_MTCNN_RAW_VERSION};
    BESRA_TRY(backend->bind(program, 0, stages, error));
    int not_finite;
    return backend->run(program, &batch, NULL, stage->outputs, &not_finite, error);
}

float besra_mtcnn_network_read(const besra_mtcnn_network *stage, int output, int channel) {
    const float *numbers = stage->outputs[output].data;
    return numbers[(ptrdiff_t)channel * stage->form.cells_across * stage->form.cells_across];
}
