/* Describing a model's preprocessing and head to the backend, and choosing what it keeps. */
#include <stdlib.h>

#include "api/engine.h"

enum { USUAL_MAX_DETECTIONS = 300 };

static const besra_detect_options default_options = {
    .score_threshold = -1, .iou_threshold = -1, .max_detections = BESRA_MODELS_OWN};

void besra_detect_options_init(besra_detect_options *options, size_t size) {
    besra_sized_init(options, size, &default_options, sizeof default_options);
}

static besra_normaliser normaliser_for(const besra_model *model) {
    const besra_preprocess *preprocess = &model->preprocess;
    besra_normaliser normaliser = {.swap_red_blue = preprocess->channel_order == BESRA_CHANNELS_BGR,
                                   .grey = model->channels == 1,
                                   .rounds = preprocess->sampling == BESRA_SAMPLE_AS_OPENCV ||
                                             preprocess->sampling == BESRA_SAMPLE_AS_PILLOW,
                                   .averages = preprocess->sampling == BESRA_SAMPLE_AS_PILLOW};
    for (int c = 0; c < 3; c++) {
        normaliser.scale[c] = 1 / preprocess->std[c];
        normaliser.offset[c] = -preprocess->mean[c] / preprocess->std[c];
        normaliser.pad[normaliser.swap_red_blue ? 2 - c : c] =
            preprocess->pad_value < 0 ? preprocess->mean[c] : preprocess->pad_value;
    }
    return normaliser;
}

static bool is_packed(const besra_level *level, const size_t *offsets) {
    const besra_plane *boxes = &level->planes[BESRA_PLANE_BOXES];
    size_t next = offsets[BESRA_PLANE_BOXES];
    for (int i = 0; i < BESRA_PLANE_COUNT; i++) {
        const besra_plane *plane = &level->planes[i];
        int32_t fields = besra_level_plane_fields(&level->form, i);
        if (offsets[i] != next || plane->field_stride != 1 || plane->is_half != boxes->is_half ||
            plane->cell_stride != boxes->cell_stride ||
            plane->anchor_stride != boxes->anchor_stride ||
            plane->image_stride != boxes->image_stride)
            return false;
        next += (size_t)fields * (plane->is_half ? 2 : 4);
    }
    return level->form.objectness;
}

static besra_level bind_level(const besra_engine *engine, const besra_head_level *given,
                              size_t *offsets) {
    const besra_graph *graph = &engine->instance.graph;
    besra_level level = {.columns = given->columns,
                         .cell_count = given->cell_count,
                         .first_row = (int32_t)engine->row_count,
                         .anchors_apart = given->anchors_apart,
                         .cell_width = given->cell_size[0],
                         .cell_height = given->cell_size[1],
                         .form = given->form};
    for (int i = 0; i < BESRA_PLANE_COUNT; i++) {
        if (besra_level_plane_fields(&level.form, i) == 0) continue;
        const besra_value *view =
            graph->outputs[graph->output_count - graph->plane_count + given->planes[i]].value;
        int64_t strides[4];
        for (int axis = 0; axis < 4; axis++)
            strides[axis] = view->shape.dims[axis] > 1 ? view->strides[axis] : axis == 3;
        level.planes[i] = (besra_plane){NULL,
                                        strides[0],
                                        (int32_t)strides[1],
                                        (int32_t)strides[2],
                                        (int32_t)strides[3],
                                        view->type == BESRA_F16};
        offsets[i] = view->arena_offset;
    }
    level.is_packed = is_packed(&level, offsets);
    return level;
}

besra_status besra_engine_prepare_detection(besra_engine *engine, bool has_chosen_outputs,
                                            besra_error *error) {
    const besra_model *model = engine->model;
    const besra_head *head = &engine->model->head;
    if (model->channels != 1 && model->channels != 3)
        engine->cannot_detect = "its input has neither 1 nor 3 channels";
    const besra_head_layout *layout = &engine->instance.layout;
    if (model->preprocess_problem) engine->cannot_detect = model->preprocess_problem;
    if (layout->problem) engine->cannot_detect = layout->problem;
    if (!head->kind) engine->cannot_detect = head->problem;
    if (has_chosen_outputs) engine->cannot_detect = "this engine was created with chosen outputs";
    if (engine->cannot_detect) return BESRA_OK;

    besra_region *region = &engine->instance.graph.region;
    besra_level *levels = BESRA_NEW(region, besra_level, (size_t)layout->level_count);
    besra_plane_offsets *offsets =
        BESRA_NEW(region, besra_plane_offsets, (size_t)layout->level_count);
    engine->frames = BESRA_NEW(region, besra_frame, (size_t)engine->batch);
    engine->jobs = BESRA_NEW(region, besra_frame_job, (size_t)engine->batch);
    if (!levels || !offsets || !engine->frames || !engine->jobs) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < layout->level_count; i++) {
        levels[i] = bind_level(engine, &layout->levels[i], offsets[i].of);
        engine->row_count += (int64_t)levels[i].cell_count * levels[i].form.anchor_count;
        if (engine->row_count * head->class_count > INT32_MAX)
            return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                              "%s: its boxes times its classes are over the limit of %d; use a "
                              "smaller input size",
                              model->name, INT32_MAX);
    }
    engine->network.normaliser = normaliser_for(model);
    engine->network.levels = levels;
    engine->network.plane_offsets = offsets;
    engine->network.level_count = layout->level_count;
    return BESRA_OK;
}

static besra_status read_options(const besra_model *model, const besra_detect_options *given,
                                 besra_detect_options *options, besra_error *error) {
    const besra_head *head = &model->head;
    *options = default_options;
    if (given) BESRA_TRY(besra_sized_read(options, sizeof *options, given, "options", error));
    if (head->from_tail && (options->iou_threshold != -1 || options->agnostic || options->skip_nms))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s has its NMS inside, so its IoU threshold and its classes are fixed, "
                          "and it gives no candidates; export it without NMS to change those",
                          model->name);
    if (options->score_threshold == -1) options->score_threshold = head->score.value;
    if (options->iou_threshold == -1) options->iou_threshold = head->overlap.threshold;
    if (options->max_detections == BESRA_MODELS_OWN)
        options->max_detections =
            head->max_detections ? head->max_detections : USUAL_MAX_DETECTIONS;
    BESRA_REQUIRE(error, options->score_threshold >= 0 && options->score_threshold <= 1,
                  "score_threshold is %g; expected 0 to 1, or -1 for the model's",
                  options->score_threshold);
    BESRA_REQUIRE(error, options->iou_threshold >= 0 && options->iou_threshold <= 1,
                  "iou_threshold is %g; expected 0 to 1, or -1 for the model's",
                  options->iou_threshold);
    BESRA_REQUIRE(error, !options->classes == !options->class_count,
                  "class_count is %zu; expected the length of classes, or 0 with NULL for all",
                  options->class_count);
    int32_t last = head->class_count ? head->class_count - 1 : INT32_MAX;
    for (size_t i = 0; i < options->class_count; i++)
        BESRA_REQUIRE(error, options->classes[i] >= 0 && options->classes[i] <= last,
                      "classes has the id %d; expected 0 to %d", options->classes[i], last);
    return BESRA_OK;
}

static int32_t limit_of(uint32_t limit, bool applies) {
    return limit && applies ? (int32_t)limit : INT32_MAX;
}

/* A caller who sets a limit replaces both of the model's. */
static int32_t class_limit(const besra_head *head, const besra_detect_options *options) {
    return limit_of(head->max_per_class, options->max_detections == head->max_detections &&
                                             head->max_per_class < head->max_detections &&
                                             !options->skip_nms && !options->agnostic);
}

static besra_selection selection_for(const besra_engine *engine) {
    const besra_head *head = &engine->model->head;
    const besra_detect_options *options = &engine->options;
    uint32_t pairs = (uint32_t)(engine->row_count * (head->best_class ? 1 : head->class_count));
    double threshold = options->score_threshold;
    besra_selection selection = {
        .picker = {{options->score_threshold, head->score.inclusive},
                   (float)fmin(log(threshold / (1 - threshold)), 10) - 0.01f,
                   head->best_class},
        .nms = {.box_count = (int32_t)engine->row_count,
                .class_count = head->class_count,
                .key_capacity = (int32_t)pairs,
                .max_kept =
                    (int32_t)(options->max_detections ? BESRA_MIN(options->max_detections, pairs)
                                                      : pairs),
                .top_k = limit_of(head->top_k, !options->skip_nms),
                .top_k_per_class =
                    limit_of(head->top_k_per_class,
                             !options->skip_nms && head->top_k_per_class < engine->row_count),
                .max_per_class = class_limit(head, options),
                .sort_corners = head->sorts_corners,
                .agnostic = options->agnostic || head->agnostic,
                .overlap = head->overlap},
    };
    selection.nms.overlap.threshold = options->iou_threshold;
    selection.nms.overlap.inclusive &= options->iou_threshold > 0;
    if (options->skip_nms) selection.nms.overlap.measure = BESRA_OVERLAP_NONE;
    return selection;
}

besra_status besra_engine_set_detect_options(besra_engine *engine,
                                             const besra_detect_options *given,
                                             besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_TRY(besra_engine_require_detection(engine, error));
    BESRA_TRY(besra_engine_require_idle(engine, error));
    const besra_head *head = &engine->model->head;
    besra_detect_options options;
    BESRA_TRY(read_options(engine->model, given, &options, error));
    besra_region memory = {0};
    uint8_t *wanted = NULL;
    if (options.classes) {
        options.classes = besra_region_copy(&memory, options.classes,
                                            options.class_count * sizeof *options.classes);
        wanted = BESRA_NEW(&memory, uint8_t, (size_t)head->class_count);
        if (!options.classes || !wanted)
            return besra_region_free(&memory), BESRA_OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; !head->from_tail && i < options.class_count; i++)
        wanted[options.classes[i]] = 1;
    besra_region_free(&engine->options_memory);
    engine->options_memory = memory;
    engine->options = options;
    besra_selection selection = selection_for(engine);
    selection.picker.class_wanted = wanted;
    besra_status status = engine->runner->backend->select(engine->runner, &selection, error);
    engine->has_selection = status == BESRA_OK;
    return status;
}
