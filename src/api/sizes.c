/* A model whose input has the shape of each picture. An engine is compiled for one size, so for
 * the others it keeps further engines. */
#include "api/engine.h"

/* Each has its own packed weights, which on a GPU are half as large. */
enum { KEPT_ON_CPU = 3 };

static void size_for(const besra_engine *engine, const besra_frame *frame, int *width,
                     int *height) {
    besra_preprocess_size(&engine->model->preprocess, frame->width, frame->height, width, height);
}

static bool is_for(const besra_engine *engine, const besra_frame *frame) {
    int width, height;
    size_for(engine, frame, &width, &height);
    return engine->width == width && engine->height == height;
}

static bool is_for_all(const besra_engine *engine, besra_batch batch) {
    for (int i = 0; i < batch.count; i++)
        if (!is_for(engine, &batch.frames[i])) return false;
    return true;
}

bool besra_engine_needs_other_sizes(const besra_engine *engine, besra_batch batch) {
    return engine->follows_pictures && !is_for_all(engine, batch);
}

static bool selects_alike(const besra_detect_options *a, const besra_detect_options *b) {
    return a->score_threshold == b->score_threshold && a->iou_threshold == b->iou_threshold &&
           a->max_detections == b->max_detections && a->agnostic == b->agnostic &&
           a->skip_nms == b->skip_nms && a->class_count == b->class_count &&
           (!a->class_count ||
            memcmp(a->classes, b->classes, a->class_count * sizeof *a->classes) == 0);
}

/* Brings the engine for this frame and batch to the front of the list, which is by last use. */
static besra_status bring_forward(besra_engine *engine, const besra_frame *frame, int64_t batch,
                                  besra_error *error) {
    besra_engine **others = engine->other_sizes;
    int room = engine->runner->backend == &besra_cpu_backend ? KEPT_ON_CPU : BESRA_MOST_OTHER_SIZES,
        at = 0, width, height;
    while (at < room - 1 && others[at] &&
           !(others[at]->batch == batch && is_for(others[at], frame)))
        at++;
    if (!others[at] || others[at]->batch != batch || !is_for(others[at], frame)) {
        size_for(engine, frame, &width, &height);
        besra_engine_options options = {sizeof options,
                                        (uint32_t)batch,
                                        (uint32_t)width,
                                        (uint32_t)height,
                                        engine->precision,
                                        (uint32_t)engine->network.threads,
                                        1,
                                        .tuning_folder = engine->network.tuning_folder,
                                        .calibration_path = engine->calibration_path};
        besra_engine_destroy(others[at]);
        BESRA_TRY(besra_engine_create(engine->model, engine->runner->device, &options, &others[at],
                                      error));
    }
    besra_engine *found = others[at];
    memmove(others + 1, others, (size_t)at * sizeof(besra_engine *));
    others[0] = found;
    besra_detect_options wanted = engine->options;
    wanted.struct_size = sizeof wanted;
    return found->has_selection && selects_alike(&found->options, &wanted)
               ? BESRA_OK
               : besra_engine_set_detect_options(found, &wanted, error);
}

/* A frame that is not finite is reported when its batch is waited for. */
static besra_status detect_with(besra_engine *other, besra_batch batch, besra_results *results,
                                besra_error *error) {
    besra_batch own;
    besra_results *found = other->finished;
    besra_results_clear(found);
    BESRA_TRY(besra_engine_take_frames(other, batch.frames, (size_t)batch.count, &own, error));
    BESRA_TRY(other->runner->backend->submit(other->runner, 0, own, error));
    BESRA_TRY(other->runner->backend->wait(other->runner, 0, found, error));
    results->milliseconds += found->milliseconds;
    for (const besra_frame_result *frame = found->frames;
         frame < found->frames + found->frame_count; frame++) {
        besra_nms_tally tally = {0, frame->not_finite, (int32_t)frame->count, frame->truncated};
        besra_detection *room;
        size_t count;
        BESRA_TRY(besra_results_add_frame(results, tally, &room, &count, error));
        memcpy(room, found->detections + frame->first, count * sizeof *room);
    }
    return BESRA_OK;
}

static bool is_of_one_size(const besra_engine *engine, besra_batch batch) {
    int sizes[2][2];
    for (int i = 0; i < batch.count; i++) {
        size_for(engine, &batch.frames[i], &sizes[i > 0][0], &sizes[i > 0][1]);
        if (i > 0 && memcmp(sizes[0], sizes[1], sizeof sizes[0]) != 0) return false;
    }
    return true;
}

besra_status besra_engine_detect_at_other_sizes(besra_engine *engine, besra_batch batch,
                                                besra_results *results, besra_error *error) {
    bool goes_whole = batch.count > engine->batch / 2 && is_of_one_size(engine, batch);
    besra_results_clear(results);
    for (int i = 0, step = goes_whole ? batch.count : 1; i < batch.count; i += step) {
        BESRA_TRY(bring_forward(engine, &batch.frames[i], goes_whole ? engine->batch : 1, error));
        BESRA_TRY(detect_with(engine->other_sizes[0], (besra_batch){batch.frames + i, NULL, step},
                              results, error));
    }
    return BESRA_OK;
}
