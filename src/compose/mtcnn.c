/* The arithmetic is that of tensorrt_demos, without its limits on the picture and on the faces. */
#include "compose/mtcnn.h"

#include <stdlib.h>

#include "base/clock.h"
#include "compose/mtcnn_faces.h"
#include "compose/mtcnn_orientation.h"
#include "compose/upload.h"
#include "engine/frames.h"
#include "engine/geometry.h"

enum { USUAL_MIN_FACE = 40 };
#define LEVEL_FACTOR 0.709
#define PNET_THRESHOLD 0.7f
#define RNET_THRESHOLD 0.6f
#define IOU_IN_A_LEVEL 0.5f
#define IOU_OF_A_STAGE 0.7f

/* A tile that waits in P-Net's batch. */
typedef struct {
    double scale;
    int32_t first_x, first_y; /* Of its cells, among the level's. */
    int32_t columns, rows;
    bool ends_level;
} pending_tile;

typedef struct {
    besra_composer base;
    besra_compiler compiler;
    besra_mtcnn_network stages[BESRA_MTCNN_STAGES];
    besra_growing_buffer pixels;
    double min_face;
    pending_tile *tiles;

    besra_frame frame; /* The one in hand. Its region lies inside the picture. */
    besra_box bounds;  /* That region's first and last pixels. */
    besra_faces faces;
    size_t level_start; /* Among the faces. */
} cascade;

static float score_of(float logit) { return 1 / (1 + expf(-logit)); }

static bool is_sound(besra_box box) {
    return box.x1 <= box.x2 && box.y1 <= box.y2 && isfinite(box.x2 - box.x1 + box.y2 - box.y1);
}

/* The offsets count in `width` and `height`. */
static besra_box moved(besra_box box, float width, float height, const besra_mtcnn_network *stage,
                       int view, int x, int y) {
    float offsets[4];
    for (int i = 0; i < 4; i++)
        offsets[i] = besra_mtcnn_network_read(stage, BESRA_MTCNN_OFFSETS, view, i, x, y);
    return besra_box_of(box.x1 + offsets[0] * width, box.y1 + offsets[1] * height,
                        box.x2 + offsets[2] * width, box.y2 + offsets[3] * height);
}

/* ---- P-Net */

static besra_status propose_in_tile(cascade *own, int view, besra_error *error) {
    const besra_mtcnn_network *stage = &own->stages[BESRA_MTCNN_PNET];
    const pending_tile *tile = &own->tiles[view];
    float least_logit = logf(PNET_THRESHOLD / (1 - PNET_THRESHOLD));
    float ratio = (float)(1 / tile->scale);
    for (int y = 0; y < tile->rows; y++) {
        for (int x = 0; x < tile->columns; x++) {
            float logit = besra_mtcnn_network_logit(stage, view, x, y);
            if (!(logit >= least_logit)) continue;
            float left = (float)((tile->first_x + x) * BESRA_PNET_STRIDE);
            float top = (float)((tile->first_y + y) * BESRA_PNET_STRIDE);
            besra_box box =
                besra_box_of(left, top, left + BESRA_PNET_WINDOW - 1, top + BESRA_PNET_WINDOW - 1);
            box = moved(box, BESRA_PNET_WINDOW, BESRA_PNET_WINDOW, stage, view, x, y);
            box = besra_box_of(own->bounds.x1 + box.x1 * ratio, own->bounds.y1 + box.y1 * ratio,
                               own->bounds.x1 + box.x2 * ratio, own->bounds.y1 + box.y2 * ratio);
            if (is_sound(box))
                BESRA_TRY(besra_faces_add(
                    &own->faces, &(besra_face){.box = box, .score = score_of(logit)}, error));
        }
    }
    if (!tile->ends_level) return BESRA_OK;
    BESRA_TRY(besra_faces_suppress(&own->faces, own->level_start, IOU_IN_A_LEVEL, error));
    own->level_start = own->faces.count;
    return BESRA_OK;
}

static besra_status run_tiles(cascade *own, besra_error *error) {
    besra_mtcnn_network *stage = &own->stages[BESRA_MTCNN_PNET];
    int count = stage->count;
    if (count) BESRA_TRY(besra_mtcnn_network_run(stage, error));
    for (int view = 0; view < count; view++) BESRA_TRY(propose_in_tile(own, view, error));
    return BESRA_OK;
}

static besra_status add_level(cascade *own, double scale, besra_error *error) {
    besra_mtcnn_network *stage = &own->stages[BESRA_MTCNN_PNET];
    besra_mtcnn_tile tile = {.width = (int32_t)(own->frame.region_width * scale),
                             .height = (int32_t)(own->frame.region_height * scale)};
    int32_t columns = (tile.width - BESRA_PNET_WINDOW) / BESRA_PNET_STRIDE + 1;
    int32_t rows = (tile.height - BESRA_PNET_WINDOW) / BESRA_PNET_STRIDE + 1;
    for (int32_t y = 0; y < rows; y += BESRA_PNET_TILE_CELLS) {
        for (int32_t x = 0; x < columns; x += BESRA_PNET_TILE_CELLS) {
            pending_tile *next = &own->tiles[stage->count];
            *next = (pending_tile){.scale = scale,
                                   .first_x = x,
                                   .first_y = y,
                                   .columns = BESRA_MIN(columns - x, BESRA_PNET_TILE_CELLS),
                                   .rows = BESRA_MIN(rows - y, BESRA_PNET_TILE_CELLS)};
            next->ends_level = x + next->columns == columns && y + next->rows == rows;
            tile.x = x * BESRA_PNET_STRIDE;
            tile.y = y * BESRA_PNET_STRIDE;
            besra_mtcnn_network_add(stage, &own->frame, tile);
            if (stage->count == stage->network->batch) BESRA_TRY(run_tiles(own, error));
        }
    }
    return BESRA_OK;
}

static besra_status propose(cascade *own, besra_error *error) {
    double shorter_side = BESRA_MIN(own->frame.region_width, own->frame.region_height);
    double scale = BESRA_PNET_WINDOW / own->min_face;
    own->faces.count = own->level_start = 0;
    while (shorter_side * scale >= BESRA_PNET_WINDOW) {
        BESRA_TRY(add_level(own, scale, error));
        scale *= LEVEL_FACTOR;
    }
    BESRA_TRY(run_tiles(own, error));
    BESRA_TRY(besra_faces_suppress(&own->faces, 0, IOU_OF_A_STAGE, error));
    for (size_t i = 0; i < own->faces.count; i++) own->faces.at[i].index = (int32_t)i;
    return BESRA_OK;
}

/* ---- R-Net and O-Net */

static besra_box squared(besra_box box) {
    float width = box.x2 - box.x1 + 1;
    float height = box.y2 - box.y1 + 1;
    float side = fmaxf(width, height);
    float left = box.x1 + (width - side) / 2;
    float top = box.y1 + (height - side) / 2;
    return besra_box_of(truncf(left), truncf(top), truncf(left + side - 1), truncf(top + side - 1));
}

static void add_crop(besra_mtcnn_network *stage, besra_frame frame, besra_box box) {
    frame.region_x = (int32_t)box.x1;
    frame.region_y = (int32_t)box.y1;
    frame.region_width = (uint32_t)(box.x2 - box.x1) + 1;
    frame.region_height = (uint32_t)(box.y2 - box.y1) + 1;
    besra_mtcnn_network_add(stage, &frame, (besra_mtcnn_tile){0});
}

static void read_landmarks(const besra_mtcnn_network *stage, int view, besra_face *face) {
    besra_box box = face->box;
    for (int i = 0; i < BESRA_MTCNN_LANDMARKS; i++) {
        float x = besra_mtcnn_network_read(stage, BESRA_MTCNN_POINTS, view, i, 0, 0);
        float y = besra_mtcnn_network_read(stage, BESRA_MTCNN_POINTS, view,
                                           BESRA_MTCNN_LANDMARKS + i, 0, 0);
        face->points[i][0] = truncf(box.x1 + x * (box.x2 - box.x1));
        face->points[i][1] = truncf(box.y1 + y * (box.y2 - box.y1));
        face->points[i][2] = 1;
    }
}

/* Shows the stage a square around each face, and keeps those that it confirms. */
static besra_status refine(cascade *own, int number, float threshold, besra_error *error) {
    besra_mtcnn_network *stage = &own->stages[number];
    besra_faces *faces = &own->faces;
    besra_faces_clip(faces, own->bounds);
    size_t batch = (size_t)stage->network->batch;
    size_t kept_count = 0;
    for (size_t first = 0; first < faces->count; first += batch) {
        besra_face *shown = faces->at + first;
        int count = (int)BESRA_MIN(faces->count - first, batch);
        for (int view = 0; view < count; view++) {
            shown[view].box = squared(shown[view].box);
            add_crop(stage, own->frame, shown[view].box);
        }
        BESRA_TRY(besra_mtcnn_network_run(stage, error));
        for (int view = 0; view < count; view++) {
            besra_face face = shown[view];
            besra_box box = face.box;
            face.score = score_of(besra_mtcnn_network_logit(stage, view, 0, 0));
            if (number == BESRA_MTCNN_ONET) read_landmarks(stage, view, &face);
            face.box = moved(box, box.x2 - box.x1 + 1, box.y2 - box.y1 + 1, stage, view, 0, 0);
            if (face.score >= threshold && is_sound(face.box)) faces->at[kept_count++] = face;
        }
    }
    faces->count = kept_count;
    return BESRA_OK;
}

/* ---- A frame */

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
    own->bounds = besra_box_of((float)left, (float)top, (float)(right - 1), (float)(bottom - 1));
    for (int i = 0; i < BESRA_MTCNN_STAGES; i++) {
        own->stages[i].count = 0;
        own->stages[i].is_not_finite = false;
    }
}

/* The caller's thresholds are the last stage's. */
static besra_status find_faces(cascade *own, besra_error *error) {
    const besra_detect_options *options = besra_engine_detect_options(own->base.engine);
    besra_frame_job job;
    besra_frame_describe(own->stages[BESRA_MTCNN_ONET].network, &own->frame, options, &job);
    BESRA_TRY(propose(own, error));
    BESRA_TRY(refine(own, BESRA_MTCNN_RNET, RNET_THRESHOLD, error));
    BESRA_TRY(besra_faces_suppress(&own->faces, 0, IOU_OF_A_STAGE, error));
    BESRA_TRY(refine(own, BESRA_MTCNN_ONET, job.thresholds.score, error));
    besra_faces_suppress_inner(&own->faces, options->skip_nms ? INFINITY : job.thresholds.iou);
    besra_faces_clip(&own->faces, own->bounds);
    return BESRA_OK;
}

static besra_status add_results(const cascade *own, besra_results *results, besra_error *error) {
    const besra_faces *faces = &own->faces;
    size_t limit = besra_engine_stated_limit(own->base.engine);
    besra_frame_result frame = {.row_count = faces->count,
                                .truncated = limit && faces->count > limit};
    if (frame.truncated) frame.row_count = limit;
    for (int i = 0; i < BESRA_MTCNN_STAGES; i++) frame.not_finite |= own->stages[i].is_not_finite;
    besra_row_format points = {.size = sizeof faces->at->points,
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
        const besra_face *face = &faces->at[i];
        detections[i] = (besra_detection){.score = face->score, .index = face->index};
        besra_detection_set_box(&detections[i], face->box);
        if (rows) memcpy(rows + i * points.size, face->points, points.size);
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
        BESRA_TRY(find_faces(own, error));
        results->milliseconds += besra_clock_ms() - start;
        BESRA_TRY(add_results(own, results, error));
    }
    return BESRA_OK;
}

/* ---- Opening */

static void cascade_close(besra_composer *base) {
    cascade *own = (cascade *)base;
    for (int i = 0; i < BESRA_MTCNN_STAGES; i++) besra_mtcnn_network_release(&own->stages[i]);
    if (own->pixels.runner) besra_buffer_release(&own->pixels);
    besra_compiler_release(&own->compiler);
    besra_faces_release(&own->faces);
    free(own->tiles);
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
    for (int i = 0; i < BESRA_MTCNN_STAGES; i++) {
        BESRA_TRY(besra_mtcnn_network_open(&own->stages[i], &own->compiler, i, error));
        if (!model->cascade->has_random_weights)
            BESRA_TRY(besra_mtcnn_find_orientation(&own->stages[i], i, error));
    }
    own->tiles = calloc((size_t)own->stages[BESRA_MTCNN_PNET].network->batch, sizeof *own->tiles);
    return own->tiles ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}
