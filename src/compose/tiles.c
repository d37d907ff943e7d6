#include "compose/tiles.h"

#include <stdlib.h>

#include "compose/tile_fields.h"
#include "compose/upload.h"
#include "engine/frames.h"
#include "model/task.h"

enum { LEAST_TILE_SIDE = 32, MOST_TILES = 1 << 14 };

typedef struct {
    besra_composer base;
    uint32_t width, height;
    besra_growing_buffer pixels;
    besra_results views;
} tile_composer;

/* Tiles cover the part of the region that lies inside the picture. */
static besra_tile_axis axis_of(int32_t start, uint32_t size, uint32_t picture_size,
                               uint32_t tile_size) {
    int32_t first = BESRA_MAX(start, 0);
    int32_t end = BESRA_MIN(start + (int32_t)size, (int32_t)picture_size);
    return besra_tile_axis_of(first, end - first, tile_size);
}

static besra_status detect_in_views(tile_composer *own, const besra_frame *frame,
                                    const besra_tile_grid *grid, besra_error *error) {
    int32_t tile_count = (int32_t)besra_tile_count(grid);
    besra_frame *views = calloc((size_t)tile_count + 1, sizeof *views);
    if (!views) return BESRA_OUT_OF_MEMORY(error);
    for (int32_t i = 0; i < tile_count; i++) {
        besra_box tile = besra_tile_view(grid, i);
        views[i] = *frame;
        views[i].region_x = (int32_t)tile.x1;
        views[i].region_y = (int32_t)tile.y1;
        views[i].region_width = (uint32_t)grid->x.tile_size;
        views[i].region_height = (uint32_t)grid->y.tile_size;
    }
    views[tile_count] = *frame;
    besra_results_clear(&own->views);
    besra_status status = besra_engine_detect_plainly(own->base.engine, views,
                                                      (size_t)tile_count + 1, &own->views, error);
    free(views);
    return status;
}

static besra_status detect_frame(tile_composer *own, besra_frame frame, besra_results *results,
                                 besra_error *error) {
    besra_engine *engine = own->base.engine;
    const besra_network *network = besra_engine_network(engine);
    besra_tile_grid grid = {.x = axis_of(frame.region_x, frame.region_width,
                                         besra_frame_upright_width(&frame), own->width),
                            .y = axis_of(frame.region_y, frame.region_height,
                                         besra_frame_upright_height(&frame), own->height)};
    int64_t tile_count = besra_tile_count(&grid);
    if (tile_count == 1) return besra_engine_detect_plainly(engine, &frame, 1, results, error);
    BESRA_REQUIRE(error, tile_count <= MOST_TILES,
                  "a picture of %dx%d has %lld tiles of %ux%u; expected at most %d. Use larger "
                  "`tiles`",
                  grid.x.size, grid.y.size, (long long)tile_count, own->width, own->height,
                  MOST_TILES);
    BESRA_TRY(besra_upload_frames(network->compiler->runner, &own->pixels, &frame, 1, error));
    BESRA_TRY(detect_in_views(own, &frame, &grid, error));
    results->milliseconds += own->views.milliseconds;

    const besra_detect_options *options = besra_engine_detect_options(engine);
    besra_tile_rules rules = {.grid = grid,
                              .score_threshold = frame.score_threshold ? frame.score_threshold
                                                                       : options->score_threshold,
                              .firm_score = frame.firm_score,
                              .is_agnostic = options->agnostic || network->model->head.agnostic,
                              .max_detections = besra_engine_stated_limit(engine)};
    return besra_add_merged_frame(&own->views, &rules, results, error);
}

static besra_status tiles_detect(besra_composer *base, const besra_frame *frames, int count,
                                 besra_results *results, besra_error *error) {
    BESRA_REQUIRE(
        error, !besra_engine_detect_options(base->engine)->skip_nms,
        "`skip_nms` was given with `tiles`, whose boxes are merged; expected one of them");
    for (int i = 0; i < count; i++)
        BESRA_TRY(detect_frame((tile_composer *)base, frames[i], results, error));
    return BESRA_OK;
}

static void tiles_close(besra_composer *base) {
    tile_composer *own = (tile_composer *)base;
    besra_buffer_release(&own->pixels);
    besra_results_release(&own->views);
    free(own);
}

besra_status besra_tiles_add(besra_engine *engine, const besra_engine_options *options,
                             besra_error *error) {
    const besra_network *network = besra_engine_network(engine);
    const besra_head *head = &network->model->head;
    BESRA_TRY(besra_network_require_detection(network, error));
    BESRA_REQUIRE(error, !head->map_task && besra_head_task(head) != BESRA_TASK_BOX_3D,
                  "%s has the task %s, which needs the whole picture; remove `tiles`",
                  network->model->name, besra_name_of_task(besra_head_task(head)));
    BESRA_REQUIRE(error, !head->takes_previous_frame,
                  "%s follows objects across the whole picture; remove `tiles`",
                  network->model->name);
    BESRA_REQUIRE(error, BESRA_MIN(options->tile_width, options->tile_height) >= LEAST_TILE_SIDE,
                  "`tiles` is %ux%u; expected sides of at least %d", options->tile_width,
                  options->tile_height, LEAST_TILE_SIDE);
    tile_composer *own = calloc(1, sizeof *own);
    if (!own) return BESRA_OUT_OF_MEMORY(error);
    *own = (tile_composer){
        .base = {.detect = tiles_detect, .close = tiles_close},
        .width = options->tile_width,
        .height = options->tile_height,
        .pixels = {.runner = network->compiler->runner, .memory = BESRA_MEMORY_DEVICE}};
    if (own->width == BESRA_TILES_AUTO) own->width = (uint32_t)network->width;
    if (own->height == BESRA_TILES_AUTO) own->height = (uint32_t)network->height;
    besra_engine_add_composer(engine, &own->base);
    return BESRA_OK;
}
