#include "eval/probe/trial.h"

#include <besra/post.h>
#include <stdlib.h>

#include "base/observer.h"
#include "base/portable.h"
#include "eval/probe/sheet.h"
#include "eval/probe/spread.h"
#include "media/picture.h"

enum { MAX_BOXES = 100 };
/* The second view lacks this fraction of the picture at its left and top. Noise that stays in one
 * place of the network's input is then not found again, even if it is symmetric. */
enum { SHIFT_FRACTION = 16 };
static const float SCORE_THRESHOLD = 0.2f;

typedef struct {
    besra_detection items[MAX_BOXES];
    size_t count;
} boxes;

typedef struct {
    besra_model *model;
    besra_engine *engine;
    besra_results *results;
    besra_picture second_view;
} runner;

besra_model_options kit_trial_options(const kit_trial_setup *setup, const besra_trial *trial) {
    besra_model_options options = setup->loading;
    options.channel_order = trial->channel_order;
    options.mean = trial->mean;
    options.std = trial->std;
    return options;
}

static besra_status detect(const runner *r, const besra_picture *picture, boxes *found,
                           besra_error *error) {
    besra_frame frame;
    besra_picture_get_frame(picture, &frame, sizeof frame);
    BESRA_TRY(besra_engine_detect(r->engine, &frame, 1, r->results, error));
    const besra_detection *detections = besra_results_detections(r->results, 0, &found->count);
    found->count = BESRA_MIN(found->count, MAX_BOXES);
    for (size_t i = 0; i < found->count; i++) found->items[i] = detections[i];
    return BESRA_OK;
}

static besra_status make_second_view(const besra_picture *picture, besra_picture *view,
                                     besra_error *error) {
    enum { MIRRORED = 2 };
    uint32_t left = picture->width / SHIFT_FRACTION;
    uint32_t top = picture->height / SHIFT_FRACTION;
    besra_detection part = {.x1 = (float)left,
                            .y1 = (float)top,
                            .x2 = (float)picture->width,
                            .y2 = (float)picture->height};
    BESRA_TRY(besra_picture_crop(picture, &part, view, error));
    return media_turn_upright(view, MIRRORED, error);
}

/* Those that lie mostly outside it are left out. */
static boxes as_in_second_view(const boxes *first, const besra_picture *picture,
                               const besra_picture *view) {
    float top = (float)(picture->height - view->height);
    boxes moved = {.count = 0};
    for (size_t i = 0; i < first->count; i++) {
        besra_detection box = first->items[i];
        box.x1 = (float)picture->width - first->items[i].x2;
        box.x2 = (float)picture->width - first->items[i].x1;
        box.y1 -= top;
        box.y2 -= top;
        if ((box.x1 + box.x2) / 2 > (float)view->width || box.y1 + box.y2 < 0) continue;
        box.x2 = fminf(box.x2, (float)view->width);
        box.y1 = fmaxf(box.y1, 0);
        moved.items[moved.count++] = box;
    }
    return moved;
}

static double sum_of_squared_scores(const boxes *found) {
    double sum = 0;
    for (size_t i = 0; i < found->count; i++)
        sum += (double)found->items[i].score * found->items[i].score;
    return sum;
}

static double confirmed_by(const boxes *first, const boxes *second) {
    int32_t partners[MAX_BOXES];
    float ious[MAX_BOXES];
    besra_detections_pair(first->items, first->count, second->items, second->count, partners, ious);
    double sum = 0;
    for (size_t i = 0; i < second->count; i++)
        if (partners[i] >= 0)
            sum += (double)first->items[partners[i]].score * second->items[i].score * ious[i];
    return sum;
}

static besra_status try_picture(const kit_trial_setup *setup, runner *r, size_t index,
                                kit_trial *trial, besra_error *error) {
    const besra_picture *picture = &setup->pictures[index];
    boxes first, second;
    BESRA_TRY(detect(r, picture, &first, error));
    kit_sheet_cell cell = {.index = index,
                           .picture = picture,
                           .model = r->model,
                           .detections = first.items,
                           .count = first.count};
    BESRA_TRY(kit_sheet_fill(&trial->sheet, &cell, setup->painter, error));
    BESRA_TRY(make_second_view(picture, &r->second_view, error));
    BESRA_TRY(detect(r, &r->second_view, &second, error));
    boxes expected = as_in_second_view(&first, picture, &r->second_view);
    trial->confirmed[index] = confirmed_by(&expected, &second);
    trial->shown.confirmed += trial->confirmed[index];
    trial->found += (sum_of_squared_scores(&expected) + sum_of_squared_scores(&second)) / 2;
    return BESRA_OK;
}

static besra_status open_runner(const kit_trial_setup *setup, runner *r, besra_error *error) {
    BESRA_TRY(besra_engine_create(r->model, setup->device, &setup->compiling, &r->engine, error));
    besra_detect_options detecting;
    besra_detect_options_init(&detecting, sizeof detecting);
    detecting.score_threshold = SCORE_THRESHOLD;
    detecting.max_detections = MAX_BOXES;
    BESRA_TRY(besra_engine_set_detect_options(r->engine, &detecting, error));
    return besra_results_create(&r->results, error);
}

static besra_status try_all(const kit_trial_setup *setup, runner *r, size_t number,
                            kit_trial *trial, besra_error *error) {
    besra_model_options loading = kit_trial_options(setup, &trial->shown);
    BESRA_TRY(besra_model_load(setup->model_path, &loading, &r->model, error));
    BESRA_TRY(open_runner(setup, r, error));
    BESRA_TRY(kit_measure_spread(r->model, r->engine, setup->pictures, setup->picture_count,
                                 &trial->shown.spread, error));
    for (size_t i = 0; i < setup->picture_count; i++) {
        BESRA_TRY(kit_check_cancelled(setup->observer, error));
        kit_progress(setup->observer, "trying", number * setup->picture_count + i,
                     setup->trial_count * setup->picture_count);
        BESRA_TRY(try_picture(setup, r, i, trial, error));
    }
    return BESRA_OK;
}

besra_status kit_trial_run(const kit_trial_setup *setup, size_t number, kit_trial *trial,
                           besra_error *error) {
    trial->shown.spread = NAN;
    trial->confirmed = calloc(setup->picture_count, sizeof *trial->confirmed);
    if (!trial->confirmed) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(kit_sheet_create(setup->picture_count, &trial->sheet, error));
    runner r = {0};
    besra_status status = try_all(setup, &r, number, trial, error);
    trial->shown.agreement = trial->found > 0 ? trial->shown.confirmed / trial->found : 0;
    trial->has_failed = status == BESRA_ERR_NUMERIC || (status == BESRA_ERR_ARGUMENT && !r.model);
    besra_picture_free(&r.second_view);
    besra_results_destroy(r.results);
    besra_engine_destroy(r.engine);
    besra_model_destroy(r.model);
    return trial->has_failed ? BESRA_OK : status;
}
