#include "engine/tail.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "graph/element.h"

static int64_t rows_in(const besra_tail *tail, besra_column column) {
    return besra_shape_count(&tail->outputs[column.output].value->shape) / column.width;
}

static float field_at(const besra_tail *tail, besra_column column, int64_t row, int offset) {
    const besra_value *table = tail->outputs[column.output].value;
    return besra_get_real(table->constant, table->type, row * column.width + column.first + offset);
}

static int64_t count_rows(const besra_tail *tail, const besra_final_rows *rows) {
    int64_t count = BESRA_MIN(rows_in(tail, rows->boxes), rows_in(tail, rows->scores));
    count = BESRA_MIN(count, rows_in(tail, rows->classes));
    if (!rows->count.width) return count;
    int64_t stated = besra_real_to_integer(field_at(tail, rows->count, 0, 0));
    return BESRA_MIN(count, BESRA_MAX(stated, 0));
}

/* -1 for padding and for the background. */
static int32_t class_of(const besra_tail *tail, const besra_final_rows *rows, int64_t row) {
    int64_t class_id = besra_real_to_integer(field_at(tail, rows->classes, row, 0));
    if (class_id < 0 || class_id > INT32_MAX) return -1;
    if (!rows->has_background || class_id < rows->background) return (int32_t)class_id;
    return class_id == rows->background ? -1 : (int32_t)class_id - 1;
}

static bool is_wanted(const besra_detect_options *options, int32_t class_id) {
    for (size_t i = 0; i < options->class_count; i++)
        if (options->classes[i] == class_id) return true;
    return options->class_count == 0;
}

static int best_first(const void *left, const void *right) {
    const besra_detection *a = left;
    const besra_detection *b = right;
    if (a->score != b->score) return a->score < b->score ? 1 : -1;
    return a->index - b->index;
}

/* Returns how many of the rows are detections. */
static size_t read_rows(const besra_network *network, const besra_detect_options *options,
                        const besra_frame_job *frame, int64_t row_count, besra_detection *found) {
    const besra_tail *tail = network->instance.tail;
    const besra_head *head = &network->model->head;
    const besra_final_rows *rows = &head->rows;
    besra_threshold threshold = {.value = frame->thresholds.score,
                                 .inclusive = head->score.inclusive};
    size_t count = 0;
    for (int32_t row = 0; row < row_count; row++) {
        float score = field_at(tail, rows->scores, row, 0);
        int32_t class_id = class_of(tail, rows, row);
        if (class_id < 0 || !besra_passes(threshold, score) || !is_wanted(options, class_id))
            continue;
        besra_box box =
            besra_box_of(field_at(tail, rows->boxes, row, 0), field_at(tail, rows->boxes, row, 1),
                         field_at(tail, rows->boxes, row, 2), field_at(tail, rows->boxes, row, 3));
        besra_detection *detection = &found[count++];
        *detection = besra_frame_place(frame, box);
        detection->score = score;
        detection->class_id = class_id;
        detection->index = row;
    }
    qsort(found, count, sizeof *found, best_first);
    return count;
}

static besra_status add_frame(const besra_network *network, const besra_detect_options *options,
                              const besra_frame_job *job, bool not_finite, besra_results *results,
                              besra_error *error) {
    besra_tail *tail = network->instance.tail;
    int64_t row_count = count_rows(tail, &network->model->head.rows);
    besra_detection *found = BESRA_NEW(&tail->results.region, besra_detection, (size_t)row_count);
    if (!found) return BESRA_OUT_OF_MEMORY(error);
    size_t count = read_rows(network, options, job, row_count, found);
    besra_frame_result frame = {.row_count = count, .not_finite = not_finite};
    uint32_t most = besra_head_max_detections(&network->model->head, options->max_detections);
    if (most && count > most) {
        frame.row_count = most;
        frame.truncated = true;
    }
    BESRA_TRY(besra_results_add_frame(results, frame, error));
    if (!not_finite)
        memcpy(besra_results_rows(results, results->frame_count - 1, BESRA_COLUMN_DETECTIONS),
               found, frame.row_count * sizeof *found);
    return BESRA_OK;
}

besra_status besra_tail_check_thresholds(const besra_model *model, besra_tail_thresholds wanted,
                                         besra_error *error) {
    const besra_head *head = &model->head;
    if (!head->from_tail) return BESRA_OK;
    if (!head->takes_thresholds && wanted.iou != head->overlap.threshold)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s has its NMS inside, and its IoU threshold is fixed; export it "
                          "without NMS to change that",
                          model->name);
    if (wanted.score >= head->least_score) return BESRA_OK;
    besra_number_text least = besra_text_of_float(head->least_score);
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "%s drops scores up to %s by itself, so a lower threshold would miss boxes. "
                      "Export it with a lower one, or give `score_threshold=%s`",
                      model->name, least.text, least.text);
}

/* One frame at a time. A second input is PaddleDetection's scale factor: ones leave the boxes in
 * the network's pixels. */
besra_status besra_tail_detect(const besra_network *network, const besra_detect_options *options,
                               besra_batch batch, besra_results *results, besra_error *error) {
    float ones[] = {1, 1};
    const besra_tensor inputs[] = {[1] = {.data = ones, .size = sizeof ones}};
    double start = besra_clock_ms();
    for (int i = 0; i < batch.count; i++) {
        const besra_frame_job *job = &batch.jobs[i];
        besra_batch one = {.frames = &batch.frames[i], .jobs = job, .count = 1};
        besra_tail_thresholds thresholds = {.score = job->thresholds.score,
                                            .iou = job->thresholds.iou};
        int not_finite;
        BESRA_TRY(besra_tail_check_thresholds(network->model, thresholds, error));
        BESRA_TRY(besra_network_run_tail(network, &one, inputs,
                                         network->model->head.takes_thresholds ? &thresholds : NULL,
                                         &not_finite, error));
        BESRA_TRY(add_frame(network, options, job, not_finite >= 0, results, error));
    }
    results->milliseconds += besra_clock_ms() - start;
    return BESRA_OK;
}
