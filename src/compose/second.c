#include "compose/second.h"

#include <stdlib.h>

#include "compose/upload.h"
#include "engine/verdict.h"
#include "model/task.h"

typedef struct {
    besra_composer base;
    besra_engine *second;
    besra_growing_buffer pixels;
    besra_frame *frames; /* The batch, once it is on the device. */
    int32_t *classes;
    size_t class_count;
} second_composer;

static bool wants_class(const second_composer *own, int32_t class_id) {
    for (size_t i = 0; i < own->class_count; i++)
        if (own->classes[i] == class_id) return true;
    return own->class_count == 0;
}

/* The whole pixels that the box touches. A box without area has none. */
static bool crop_to(const besra_detection *box, besra_frame *frame) {
    if (!(box->x1 < box->x2 && box->y1 < box->y2)) return false;
    frame->region_x = (int32_t)floorf(box->x1);
    frame->region_y = (int32_t)floorf(box->y1);
    frame->region_width = (uint32_t)((int32_t)ceilf(box->x2) - frame->region_x);
    frame->region_height = (uint32_t)((int32_t)ceilf(box->y2) - frame->region_y);
    frame->score_threshold = frame->iou_threshold = 0;
    return true;
}

/* Gives each row that has a crop its place among them. */
static size_t list_crops(const second_composer *own, besra_results *results, besra_frame *crops) {
    size_t count = 0;
    for (size_t frame = 0; frame < results->frame_count; frame++) {
        const besra_detection *found = besra_results_rows(results, frame, BESRA_COLUMN_DETECTIONS);
        int64_t *places = besra_results_rows(results, frame, BESRA_COLUMN_SECOND);
        for (size_t row = 0; row < results->frames[frame].row_count; row++) {
            crops[count] = own->frames[frame];
            if (wants_class(own, found[row].class_id) && crop_to(&found[row], &crops[count]))
                places[row] = (int64_t)count++;
        }
    }
    return count;
}

/* Where the first model may keep any number of objects, so may the second. */
static besra_status follow_limit(const second_composer *own, besra_error *error) {
    bool has_limit = besra_engine_detect_options(own->base.engine)->max_detections != 0;
    besra_detect_options options = *besra_engine_detect_options(own->second);
    if (has_limit == (options.max_detections != 0)) return BESRA_OK;
    options.max_detections = has_limit ? BESRA_MODELS_OWN : 0;
    return besra_engine_configure(own->second, &options, error);
}

static void pass_on_truncation(besra_results *results) {
    for (size_t frame = 0; frame < results->frame_count; frame++) {
        const int64_t *places = besra_results_rows(results, frame, BESRA_COLUMN_SECOND);
        for (size_t row = 0; row < results->frames[frame].row_count; row++)
            if (places[row] >= 0 && results->second->frames[places[row]].truncated)
                results->frames[frame].truncated = true;
    }
}

static besra_status detect_in_crops(const second_composer *own, besra_results *results,
                                    besra_error *error) {
    const besra_network *network = besra_engine_network(own->second);
    if (!network->model->head.map_task) BESRA_TRY(follow_limit(own, error));
    BESRA_TRY(besra_results_start_second(results, network->model, error));
    besra_frame *crops = calloc(results->row_count + 1, sizeof *crops);
    if (!crops) return BESRA_OUT_OF_MEMORY(error);
    size_t count = list_crops(own, results, crops);
    besra_status status =
        besra_engine_detect_composed(own->second, crops, (int)count, results->second, error);
    free(crops);
    BESRA_TRY(status);
    results->milliseconds += results->second->milliseconds;
    BESRA_TRY(besra_require_probabilities(network, results->second, error));
    for (size_t i = 0; i < count; i++)
        if (results->second->frames[i].not_finite)
            return besra_network_not_finite(network, "for a detection's box", error);
    pass_on_truncation(results);
    return BESRA_OK;
}

static besra_status second_detect(besra_composer *base, const besra_frame *frames, int count,
                                  besra_results *results, besra_error *error) {
    second_composer *own = (second_composer *)base;
    besra_runner *runner = besra_engine_network(base->engine)->compiler->runner;
    memcpy(own->frames, frames, (size_t)count * sizeof *frames);
    BESRA_TRY(besra_upload_frames(runner, &own->pixels, own->frames, count, error));
    BESRA_TRY(besra_composer_detect_inside(base, own->frames, count, results, error));
    return detect_in_crops(own, results, error);
}

static void second_close(besra_composer *base) {
    second_composer *own = (second_composer *)base;
    besra_engine_close(own->second);
    besra_buffer_release(&own->pixels);
    free(own->frames);
    free(own->classes);
    free(own);
}

besra_status besra_second_check(const besra_network *first, const besra_engine_options *options,
                                besra_error *error) {
    const besra_head *head = &first->model->head;
    besra_task task = options->second_model->head.map_task;
    BESRA_TRY(besra_network_require_detection(first, error));
    BESRA_REQUIRE(error, !head->map_task,
                  "%s has the task %s, which gives no detections for a second model to look at",
                  first->model->name, besra_name_of_task(head->map_task));
    BESRA_REQUIRE(error, !task || task == BESRA_TASK_CLASSIFY,
                  "the second model, %s, has the task %s; expected a classifier or a detector",
                  options->second_model->name, besra_name_of_task(task));
    int32_t last = head->class_count ? head->class_count - 1 : INT32_MAX;
    for (size_t i = 0; i < options->second_class_count; i++)
        BESRA_REQUIRE(error, options->second_classes[i] >= 0 && options->second_classes[i] <= last,
                      "second_classes has the id %d; expected 0 to %d", options->second_classes[i],
                      last);
    return BESRA_OK;
}

besra_status besra_second_add(besra_engine *engine, besra_engine *second,
                              const besra_engine_options *options, besra_error *error) {
    const besra_network *network = besra_engine_network(engine);
    second_composer *own = calloc(1, sizeof *own);
    if (!own) {
        besra_engine_close(second);
        return BESRA_OUT_OF_MEMORY(error);
    }
    *own = (second_composer){
        .base = {.detect = second_detect, .close = second_close},
        .second = second,
        .pixels = {.runner = network->compiler->runner, .memory = BESRA_MEMORY_DEVICE},
        .frames = calloc((size_t)network->batch, sizeof *own->frames),
        .classes = calloc(options->second_class_count + 1, sizeof *own->classes),
        .class_count = options->second_class_count};
    besra_engine_add_composer(engine, &own->base);
    if (!own->frames || !own->classes) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < own->class_count; i++) own->classes[i] = options->second_classes[i];
    return besra_network_require_detection(besra_engine_network(second), error);
}
