/* Detecting: the head, the options, and batches in flight. */
#include <stdio.h>
#include <stdlib.h>

#include "api/engine.h"

static const besra_detect_options default_options = {
    .score_threshold = -1, .iou_threshold = -1, .max_detections = 300};

void besra_detect_options_init(besra_detect_options *options, size_t size) {
    besra_sized_init(options, size, &default_options, sizeof default_options);
}

static besra_normaliser normaliser_for(const besra_model *model) {
    const besra_preprocess *preprocess = &model->preprocess;
    besra_normaliser normaliser = {.pad_value = preprocess->pad_value,
                                   .swap_red_blue = preprocess->channel_order == BESRA_CHANNELS_BGR,
                                   .grey = model->channels == 1};
    for (int c = 0; c < 3; c++) {
        normaliser.scale[c] = 1 / preprocess->std[c];
        normaliser.offset[c] = -preprocess->mean[c] / preprocess->std[c];
    }
    return normaliser;
}

/* Its boxes come out in fractions of the network's input. */
static besra_yolo_level bind_level(const besra_engine *engine, int index) {
    const besra_head_level *head = &engine->model->head.levels[index];
    const besra_value *value = engine->graph.outputs[index].value;
    int64_t columns = value->shape.dims[BESRA_AXIS_W], rows = value->shape.dims[BESRA_AXIS_H];
    besra_yolo_level level = {
        .image_stride = value->strides[BESRA_AXIS_N],
        .cell_stride = (int32_t)value->strides[BESRA_AXIS_W],
        .anchor_stride = (int32_t)(value->strides[BESRA_AXIS_C] * besra_yolo_fields(&head->form)),
        .field_stride = (int32_t)value->strides[BESRA_AXIS_C],
        .is_half = value->type == BESRA_F16,
        .columns = (int32_t)columns,
        .cell_count = (int32_t)(columns * rows),
        .first_row = (int32_t)engine->row_count,
        .cell_width = 1 / (float)columns,
        .cell_height = 1 / (float)rows,
        .form = head->form,
    };
    for (int i = 0; i < level.form.anchor_count; i++) {
        level.form.anchors[i][0] /=
            (float)(head->anchors_in_cells ? columns : engine->binding.width);
        level.form.anchors[i][1] /= (float)(head->anchors_in_cells ? rows : engine->binding.height);
    }
    return level;
}

besra_status besra_engine_prepare_detection(besra_engine *engine, bool has_chosen_outputs,
                                            besra_error *error) {
    const besra_model *model = engine->model;
    if (model->channels != 1 && model->channels != 3)
        engine->cannot_detect = "its input has neither 1 nor 3 channels";
    if (has_chosen_outputs) engine->cannot_detect = "this engine was created with chosen outputs";
    if (model->head.level_count == 0) engine->cannot_detect = "it has no detection head";
    if (engine->cannot_detect) return BESRA_OK;

    besra_region *region = &engine->graph.region;
    besra_yolo_level *levels = BESRA_NEW(region, besra_yolo_level, (size_t)model->head.level_count);
    engine->frames = BESRA_NEW(region, besra_frame, (size_t)engine->binding.batch);
    engine->jobs = BESRA_NEW(region, besra_frame_job, (size_t)engine->binding.batch);
    if (!levels || !engine->frames || !engine->jobs) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < model->head.level_count; i++) {
        levels[i] = bind_level(engine, i);
        engine->row_count += (int64_t)levels[i].cell_count * levels[i].form.anchor_count;
        if (engine->row_count * model->head.class_count > INT32_MAX)
            return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                              "%s: its boxes times its classes are over the limit of %d; use a "
                              "smaller input size",
                              model->name, INT32_MAX);
    }
    engine->network.normaliser = normaliser_for(model);
    engine->network.levels = levels;
    engine->network.level_count = model->head.level_count;
    return BESRA_OK;
}

besra_status besra_engine_require_detection(const besra_engine *engine, besra_error *error) {
    if (!engine->cannot_detect) return BESRA_OK;
    return BESRA_FAIL(
        error, BESRA_ERR_UNSUPPORTED,
        "%s cannot detect, because %s; `besra run` and besra_engine_run give its tensors",
        engine->model->name, engine->cannot_detect);
}

static besra_status read_options(const besra_head *head, const besra_detect_options *given,
                                 besra_detect_options *options, besra_error *error) {
    *options = default_options;
    if (given) BESRA_TRY(besra_sized_read(options, sizeof *options, given, "options", error));
    if (options->score_threshold == -1) options->score_threshold = head->score_threshold;
    if (options->iou_threshold == -1) options->iou_threshold = head->iou_threshold;
    BESRA_REQUIRE(error, options->score_threshold >= 0 && options->score_threshold <= 1,
                  "score_threshold is %g; expected 0 to 1, or -1 for the model's",
                  options->score_threshold);
    BESRA_REQUIRE(error, options->iou_threshold >= 0 && options->iou_threshold <= 1,
                  "iou_threshold is %g; expected 0 to 1, or -1 for the model's",
                  options->iou_threshold);
    BESRA_REQUIRE(error, !options->classes == !options->class_count,
                  "class_count is %zu; expected the length of classes, or 0 with NULL for all",
                  options->class_count);
    for (size_t i = 0; i < options->class_count; i++)
        BESRA_REQUIRE(error, options->classes[i] >= 0 && options->classes[i] < head->class_count,
                      "classes has the id %d; expected 0 to %d", options->classes[i],
                      head->class_count - 1);
    return BESRA_OK;
}

besra_status besra_engine_set_detect_options(besra_engine *engine,
                                             const besra_detect_options *given,
                                             besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_TRY(besra_engine_require_detection(engine, error));
    BESRA_TRY(besra_engine_require_idle(engine, error));
    const besra_head *head = &engine->model->head;
    besra_detect_options options;
    BESRA_TRY(read_options(head, given, &options, error));
    uint8_t *wanted = options.classes ? calloc((size_t)head->class_count, 1) : NULL;
    if (options.classes && !wanted) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; wanted && i < options.class_count; i++) wanted[options.classes[i]] = 1;

    uint32_t pairs = (uint32_t)(engine->row_count * head->class_count);
    besra_selection selection = {
        .score_threshold = options.score_threshold,
        .class_wanted = wanted,
        .nms = {.box_count = (int32_t)engine->row_count,
                .class_count = head->class_count,
                .key_capacity = (int32_t)pairs,
                .max_kept =
                    (int32_t)(options.max_detections ? BESRA_MIN(options.max_detections, pairs)
                                                     : pairs),
                .top_k = INT32_MAX,
                .top_k_per_class = INT32_MAX,
                .max_per_class = INT32_MAX,
                .agnostic = options.agnostic != 0,
                .overlap = {.measure = options.skip_nms ? BESRA_OVERLAP_NONE : head->overlap,
                            .threshold = options.iou_threshold,
                            .beta = head->beta}},
    };
    besra_status status = engine->runner->backend->select(engine->runner, &selection, error);
    engine->has_selection = status == BESRA_OK;
    free(wanted);
    return status;
}

besra_status besra_engine_submit(besra_engine *engine, const besra_frame *frames, size_t count,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    int slots = engine->network.in_flight;
    BESRA_REQUIRE(error, engine->pending < slots,
                  "%d batches are in flight already; call besra_engine_wait, or create the engine "
                  "with a larger in_flight",
                  engine->pending);
    besra_batch batch;
    BESRA_TRY(besra_engine_take_frames(engine, frames, count, &batch, error));
    BESRA_TRY(engine->runner->backend->submit(
        engine->runner, (engine->oldest + engine->pending) % slots, batch, error));
    engine->pending++;
    return BESRA_OK;
}

besra_status besra_engine_wait(besra_engine *engine, besra_results *results, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, results);
    besra_results_clear(results);
    BESRA_REQUIRE(error, engine->pending > 0,
                  "nothing is in flight; call besra_engine_submit first");
    int slot = engine->oldest;
    engine->oldest = (slot + 1) % engine->network.in_flight;
    engine->pending--;
    besra_status status = engine->runner->backend->wait(engine->runner, slot, results, error);
    if (status != BESRA_OK) besra_results_clear(results);
    for (size_t i = 0; i < results->frame_count; i++) {
        if (!results->frames[i].not_finite) continue;
        char where[48] = "for this frame";
        if (results->frame_count > 1)
            snprintf(where, sizeof where, "for frame %zu of the batch", i);
        return besra_engine_not_finite(engine, where, error);
    }
    return status;
}

besra_status besra_engine_detect(besra_engine *engine, const besra_frame *frames, size_t count,
                                 besra_results *results, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, results);
    besra_results_clear(results);
    BESRA_TRY(besra_engine_require_idle(engine, error));
    BESRA_TRY(besra_engine_submit(engine, frames, count, error));
    return besra_engine_wait(engine, results, error);
}
