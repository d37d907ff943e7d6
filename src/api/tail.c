/* Models whose last nodes run on the host: their tensors, and their boxes. */
#include <stdlib.h>

#include "api/engine.h"

besra_status besra_engine_prepare_tail(besra_engine *engine, besra_error *error) {
    const besra_graph *graph = &engine->instance.graph;
    besra_region *region = &engine->instance.graph.region;
    int count = graph->output_count - graph->plane_count;
    engine->boundary = BESRA_NEW(region, besra_tensor, (size_t)count);
    if (!engine->boundary) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++) {
        size_t size = besra_port_size(&graph->outputs[i]);
        engine->boundary[i] =
            (besra_tensor){.data = besra_region_alloc(region, size, 1), .size = size};
        if (!engine->boundary[i].data) return BESRA_OUT_OF_MEMORY(error);
    }
    return BESRA_OK;
}

besra_status besra_engine_run_with_tail(besra_engine *engine, const besra_batch *frames,
                                        const besra_tensor *inputs, int *not_finite,
                                        besra_error *error) {
    besra_tail *tail = engine->instance.tail;
    BESRA_TRY(engine->runner->backend->run(engine->runner, frames, inputs, engine->boundary,
                                           not_finite, error));
    besra_status status = tail->run(tail, engine->boundary, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", engine->model->name);
    return status;
}

static int64_t rows_in(const besra_tail *tail, besra_column column) {
    return besra_shape_count(&tail->outputs[column.output].value->shape) / column.width;
}

static float field_at(const besra_tail *tail, besra_column column, int64_t row, int offset) {
    const besra_value *table = tail->outputs[column.output].value;
    return besra_get_real(table->constant, table->type, row * column.width + column.first + offset);
}

static bool is_wanted(const besra_engine *engine, int32_t class_id) {
    bool is_listed = engine->options.class_count == 0;
    for (size_t i = 0; i < engine->options.class_count; i++)
        is_listed |= engine->options.classes[i] == class_id;
    return is_listed;
}

static int best_first(const void *left, const void *right) {
    const besra_detection *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->index - b->index;
}

/* Returns how many of the rows are detections. */
static int32_t read_rows(const besra_engine *engine, const besra_frame_job *frame, int64_t count,
                         besra_detection *found) {
    const besra_tail *tail = engine->instance.tail;
    const besra_final_rows *rows = &engine->model->head.rows;
    besra_threshold threshold = {engine->options.score_threshold,
                                 engine->model->head.score.inclusive};
    int32_t kept = 0;
    for (int32_t row = 0; row < count; row++) {
        float score = field_at(tail, rows->scores, row, 0), corners[4];
        int64_t class_id = besra_real_to_whole(field_at(tail, rows->classes, row, 0));
        if (class_id < 0 || class_id > INT32_MAX ||
            (rows->has_background && class_id == rows->background))
            continue;
        class_id -= rows->has_background && class_id > rows->background;
        if (!besra_passes(threshold, score) || !is_wanted(engine, (int32_t)class_id)) continue;
        for (int i = 0; i < 4; i++) corners[i] = field_at(tail, rows->boxes, row, i);
        found[kept] =
            besra_frame_place(frame, (besra_box){corners[0], corners[1], corners[2], corners[3]});
        found[kept].score = score, found[kept].class_id = (int32_t)class_id,
        found[kept++].index = row;
    }
    qsort(found, (size_t)kept, sizeof *found, best_first);
    return kept;
}

static besra_status add_frame(besra_engine *engine, const besra_frame_job *frame, bool not_finite,
                              besra_results *results, besra_error *error) {
    besra_tail *tail = engine->instance.tail;
    const besra_final_rows *rows = &engine->model->head.rows;
    int64_t count = BESRA_MIN(BESRA_MIN(rows_in(tail, rows->boxes), rows_in(tail, rows->scores)),
                              rows_in(tail, rows->classes));
    if (rows->count.width) count = BESRA_MIN(count, (int64_t)field_at(tail, rows->count, 0, 0));
    besra_detection *found = BESRA_NEW(&tail->results.region, besra_detection, (size_t)count),
                    *room;
    if (!found) return BESRA_OUT_OF_MEMORY(error);
    uint32_t kept = (uint32_t)read_rows(engine, frame, count, found),
             most = engine->options.max_detections ? engine->options.max_detections : kept;
    size_t taken;
    BESRA_TRY(besra_results_add_frame(
        results, (besra_nms_tally){0, not_finite, (int32_t)BESRA_MIN(kept, most), kept > most},
        &room, &taken, error));
    memcpy(room, found, taken * sizeof *room);
    return BESRA_OK;
}

/* One frame at a time. A second input is PaddleDetection's scale factor: ones leave the boxes in
 * the network's pixels. */
besra_status besra_engine_detect_with_tail(besra_engine *engine, besra_batch batch,
                                           besra_results *results, besra_error *error) {
    float ones[] = {1, 1};
    const besra_tensor inputs[] = {{0}, {.data = ones, .size = sizeof ones}};
    double start = besra_clock_ms();
    besra_results_clear(results);
    for (int i = 0; i < batch.count; i++) {
        int not_finite;
        BESRA_TRY(besra_engine_run_with_tail(engine,
                                             &(besra_batch){batch.frames + i, batch.jobs + i, 1},
                                             inputs, &not_finite, error));
        BESRA_TRY(add_frame(engine, &batch.jobs[i], not_finite >= 0, results, error));
    }
    results->milliseconds = besra_clock_ms() - start;
    return BESRA_OK;
}
