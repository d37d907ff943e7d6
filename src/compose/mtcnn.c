/* The host's part of the cascade: it lays out the pyramid, and queues the networks. The rest is in
 * post/cascade.h. */
#include "compose/mtcnn.h"

#include <stdlib.h>

#include "base/clock.h"
#include "compose/mtcnn_orientation.h"
#include "compose/mtcnn_steps.h"
#include "compose/upload.h"
#include "engine/frames.h"
#include "engine/geometry.h"

enum { USUAL_MIN_FACE = 40, FIRST_FACE_CAPACITY = 64 };
enum { CELLS_OF_A_TILE = BESRA_PNET_TILE_CELLS * BESRA_PNET_TILE_CELLS };
#define LEVEL_FACTOR 0.709
#define PNET_THRESHOLD 0.7f
#define RNET_THRESHOLD 0.6f

typedef struct {
    besra_composer base;
    besra_compiler compiler;
    besra_mtcnn_network stages[BESRA_MTCNN_STAGES];
    besra_mtcnn_steps steps;
    besra_growing_buffer pixels;
    double min_face;
    besra_frame frame; /* The one in hand. Its region lies inside the picture. */
} cascade;

/* ---- The pyramid */

typedef struct {
    double scale;
    int32_t width, height;
    int32_t columns;
    int64_t tile_count; /* 0 past the last level. */
} level;

static int32_t tiles_along(int32_t side) {
    int32_t cells = (side - BESRA_PNET_WINDOW) / BESRA_PNET_STRIDE + 1;
    return (int32_t)besra_ceil_div(cells, BESRA_PNET_TILE_CELLS);
}

static level level_at(const besra_frame *frame, double scale) {
    level own = {.scale = scale,
                 .width = (int32_t)(frame->region_width * scale),
                 .height = (int32_t)(frame->region_height * scale)};
    if (BESRA_MIN(own.width, own.height) < BESRA_PNET_WINDOW) return own;
    own.columns = tiles_along(own.width);
    own.tile_count = (int64_t)own.columns * tiles_along(own.height);
    return own;
}

static level first_level(const cascade *own) {
    return level_at(&own->frame, BESRA_PNET_WINDOW / own->min_face);
}

static level next_level(const cascade *own, level previous) {
    return level_at(&own->frame, previous.scale * LEVEL_FACTOR);
}

static besra_status count_tiles(const cascade *own, int32_t *count, besra_error *error) {
    int64_t cells = 0;
    for (level at = first_level(own); at.tile_count; at = next_level(own, at))
        cells += at.tile_count * CELLS_OF_A_TILE;
    BESRA_REQUIRE(error, cells <= BESRA_MOST_KEYS_FOR_MANY,
                  "a picture of %ux%u has %lld places for a face of %g pixels or more; expected at "
                  "most %d. Use a larger `min_face`",
                  own->frame.region_width, own->frame.region_height, (long long)cells,
                  own->min_face, BESRA_MOST_KEYS_FOR_MANY);
    *count = (int32_t)(cells / CELLS_OF_A_TILE);
    return BESRA_OK;
}

static besra_mtcnn_tile tile_of(level from, int32_t index) {
    const int32_t pitch = BESRA_PNET_TILE_CELLS * BESRA_PNET_STRIDE;
    return (besra_mtcnn_tile){.x = index % from.columns * pitch,
                              .y = index / from.columns * pitch,
                              .width = from.width,
                              .height = from.height,
                              .pixel_side = (float)(1 / from.scale)};
}

/* ---- A frame */

static besra_status wait_for_device(const cascade *own, besra_error *error) {
    besra_runner *runner = own->compiler.runner;
    besra_completion completion;
    return runner->backend->wait(runner, 0, &completion, error);
}

/* The last batch is left running. */
static besra_status submit_tiles(cascade *own, besra_error *error) {
    besra_mtcnn_network *stage = &own->stages[BESRA_MTCNN_PNET];
    stage->count = 0;
    for (level at = first_level(own); at.tile_count; at = next_level(own, at)) {
        for (int32_t i = 0; i < at.tile_count; i++) {
            if (stage->count == stage->form.batch) {
                BESRA_TRY(
                    besra_mtcnn_steps_submit(&own->steps, own->stages, BESRA_MTCNN_PNET, error));
                BESRA_TRY(wait_for_device(own, error));
            }
            besra_mtcnn_network_add(stage, &own->frame, tile_of(at, i));
        }
    }
    return besra_mtcnn_steps_submit(&own->steps, own->stages, BESRA_MTCNN_PNET, error);
}

/* A GPU is given both later networks at once, in the hope that one batch of each will do. */
static besra_status submit_crops(cascade *own, besra_error *error) {
    const besra_cascade_progress *report = own->steps.shared.report;
    if (!own->compiler.runner->is_host)
        for (int i = BESRA_MTCNN_RNET; i <= BESRA_MTCNN_ONET; i++)
            BESRA_TRY(besra_mtcnn_steps_submit(&own->steps, own->stages, i, error));
    BESRA_TRY(wait_for_device(own, error));
    while (report->stage < BESRA_MTCNN_STAGES) {
        int stage = report->stage;
        int64_t batches =
            besra_ceil_div(report->count - report->first, own->stages[stage].form.batch);
        for (int64_t i = 0; i < batches; i++)
            BESRA_TRY(besra_mtcnn_steps_submit(&own->steps, own->stages, stage, error));
        BESRA_TRY(wait_for_device(own, error));
    }
    return BESRA_OK;
}

/* The caller's thresholds are the last stage's. */
static besra_cascade_state first_state(const cascade *own, int32_t tile_count) {
    const besra_detect_options *options = besra_engine_detect_options(own->base.engine);
    besra_frame whole = own->frame;
    besra_cascade_state state = {
        .bounds = besra_box_of((float)whole.region_x, (float)whole.region_y,
                               (float)(whole.region_x + (int32_t)whole.region_width - 1),
                               (float)(whole.region_y + (int32_t)whole.region_height - 1)),
        .least_scores = {PNET_THRESHOLD, RNET_THRESHOLD},
        .progress.count = tile_count};
    whole.region_x = whole.region_y = 0;
    whole.region_width = besra_frame_upright_width(&whole);
    whole.region_height = besra_frame_upright_height(&whole);
    besra_frame_describe(own->stages[BESRA_MTCNN_ONET].network, &whole, options, &state.picture);
    state.least_scores[BESRA_MTCNN_ONET] = state.picture.thresholds.score;
    state.most_shared = options->skip_nms ? INFINITY : state.picture.thresholds.iou;
    return state;
}

/* If more candidates reach O-Net than there is room for, it starts again with enough. */
static besra_status find_faces(cascade *own, besra_cascade_progress *outcome, besra_error *error) {
    besra_runner *runner = own->compiler.runner;
    const besra_cascade_job *job = &own->steps.shared;
    int32_t tile_count;
    BESRA_TRY(count_tiles(own, &tile_count, error));
    *outcome = (besra_cascade_progress){0};
    if (!tile_count) return BESRA_OK;
    besra_cascade_state state = first_state(own, tile_count);
    do {
        int32_t face_count = BESRA_MAX(2 * outcome->count, FIRST_FACE_CAPACITY);
        BESRA_TRY(besra_mtcnn_steps_reserve(&own->steps, own->stages, tile_count * CELLS_OF_A_TILE,
                                            face_count, error));
        BESRA_TRY(runner->backend->copy(runner, 0, job->state, &state, sizeof state, error));
        BESRA_TRY(submit_tiles(own, error));
        BESRA_TRY(submit_crops(own, error));
        *outcome = *job->report;
    } while (outcome->count > job->face_capacity);
    return BESRA_OK;
}

static void take_frame(cascade *own, const besra_frame *frame) {
    int32_t left = BESRA_MAX(frame->region_x, 0);
    int32_t top = BESRA_MAX(frame->region_y, 0);
    int32_t right = BESRA_MIN(frame->region_x + (int32_t)frame->region_width,
                              (int32_t)besra_frame_upright_width(frame));
    int32_t bottom = BESRA_MIN(frame->region_y + (int32_t)frame->region_height,
                               (int32_t)besra_frame_upright_height(frame));
    own->frame = *frame;
    own->frame.region_x = left;
    own->frame.region_y = top;
    own->frame.region_width = (uint32_t)(right - left);
    own->frame.region_height = (uint32_t)(bottom - top);
}

static besra_status add_results(const cascade *own, besra_cascade_progress outcome,
                                besra_results *results, besra_error *error) {
    const besra_face *faces = own->steps.shared.faces;
    size_t limit = besra_engine_stated_limit(own->base.engine);
    besra_frame_result frame = {.row_count = (size_t)outcome.count,
                                .truncated = limit && (size_t)outcome.count > limit,
                                .not_finite = outcome.not_finite != 0};
    if (frame.truncated) frame.row_count = limit;
    besra_row_format points = {.size = sizeof faces->points,
                               .type = BESRA_F32,
                               .rank = 2,
                               .dims = {BESRA_MTCNN_LANDMARKS, 3}};
    bool has_points = own->compiler.model->head.field_count > 0;
    if (has_points) results->columns[BESRA_FIELD_KEYPOINTS].row = points;
    BESRA_TRY(besra_results_add_frame(results, frame, error));
    size_t last = results->frame_count - 1;
    besra_detection *detections = besra_results_rows(results, last, BESRA_COLUMN_DETECTIONS);
    char *rows = has_points ? besra_results_rows(results, last, BESRA_FIELD_KEYPOINTS) : NULL;
    for (size_t i = 0; i < results->frames[last].row_count; i++) {
        detections[i] = faces[i].detection;
        if (rows) memcpy(rows + i * points.size, faces[i].points, points.size);
    }
    return BESRA_OK;
}

static besra_status cascade_detect(besra_composer *base, const besra_frame *frames, int count,
                                   besra_results *results, besra_error *error) {
    cascade *own = (cascade *)base;
    for (int i = 0; i < count; i++) {
        take_frame(own, &frames[i]);
        BESRA_TRY(besra_upload_frames(own->compiler.runner, &own->pixels, &own->frame, 1, error));
        double start = besra_clock_ms();
        besra_cascade_progress outcome;
        BESRA_TRY(find_faces(own, &outcome, error));
        results->milliseconds += besra_clock_ms() - start;
        BESRA_TRY(add_results(own, outcome, results, error));
    }
    return BESRA_OK;
}

/* ---- Opening */

static void cascade_close(besra_composer *base) {
    cascade *own = (cascade *)base;
    for (int i = 0; i < BESRA_MTCNN_STAGES; i++) besra_mtcnn_network_release(&own->stages[i]);
    if (own->pixels.runner) besra_buffer_release(&own->pixels);
    besra_mtcnn_steps_release(&own->steps);
    besra_compiler_release(&own->compiler);
    free(own);
}

besra_status besra_mtcnn_add(besra_engine *engine, const besra_engine_options *options,
                             besra_error *error) {
    const besra_network *network = besra_engine_network(engine);
    const besra_model *model = network->model;
    if (network->cannot_detect) return BESRA_OK;
    BESRA_REQUIRE(error, !options->tile_width && !options->width && !model->settings.size.count,
                  "%s is MTCNN, whose pyramid takes any size of picture; give `min_face` in place "
                  "of `tiles` or a size",
                  model->name);
    cascade *own = calloc(1, sizeof *own);
    if (!own) return BESRA_OUT_OF_MEMORY(error);
    own->base = (besra_composer){.detect = cascade_detect, .close = cascade_close};
    besra_engine_add_composer(engine, &own->base);
    besra_numbers min_face = model->settings.min_face;
    own->min_face = min_face.count ? min_face.values[0] : USUAL_MIN_FACE;

    besra_engine_spec spec = {
        .model = model, .device = network->compiler->runner->device, .options = *options};
    spec.options.in_flight = 1;
    BESRA_TRY(besra_compiler_open(&own->compiler, &spec, error));
    own->pixels =
        (besra_growing_buffer){.runner = own->compiler.runner, .memory = BESRA_MEMORY_DEVICE};
    own->steps.on_device = own->pixels;
    own->steps.on_host =
        (besra_growing_buffer){.runner = own->compiler.runner, .memory = BESRA_MEMORY_HOST};
    for (int i = 0; i < BESRA_MTCNN_STAGES; i++) {
        BESRA_TRY(besra_mtcnn_network_open(&own->stages[i], &own->compiler, i, error));
        if (!model->cascade->has_random_weights)
            BESRA_TRY(besra_mtcnn_find_orientation(&own->stages[i], i, error));
    }
    return BESRA_OK;
}
