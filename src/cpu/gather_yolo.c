#include "cpu/post.h"

static bool cell_is_finite(const besra_yolo_level *level, int image, int cell) {
    const float *fields =
        (const float *)level->data + besra_yolo_row_at(level, image, cell, 0).start;
    int count = level->form.anchor_count * besra_yolo_fields(&level->form), finite = 1;
    if (level->field_stride == 1) /* Spelled out, so that it is vectorised. */
        for (int i = 0; i < count; i++) finite &= besra_is_finite(fields[i]);
    else
        for (int64_t i = 0; i < count; i++)
            finite &= besra_is_finite(fields[i * level->field_stride]);
    return finite;
}

static void gather_row(const besra_selection *selection, besra_yolo_row row,
                       const besra_frame_job *frame, int image) {
    const besra_nms_job *job = &selection->nms;
    float objectness = besra_yolo_objectness(row);
    if (!besra_yolo_may_pass(&row.level->form, objectness, selection->score_threshold)) return;
    besra_yolo_scorer scorer = besra_yolo_scorer_for(row, objectness);
    int32_t number = besra_yolo_row_number(row);
    ((besra_box *)job->boxes)[(int64_t)image * job->box_count + number] =
        besra_frame_box(frame, besra_yolo_corners(row));
    for (int32_t class_id = 0; class_id < job->class_count; class_id++) {
        if (selection->class_wanted && !selection->class_wanted[class_id]) continue;
        float score = besra_yolo_score(row, scorer, class_id);
        if (!(score > selection->score_threshold)) continue;
        uint32_t place = __atomic_fetch_add(&job->tallies[image].key_count, 1, __ATOMIC_RELAXED);
        job->keys[(int64_t)image * job->key_capacity + place] =
            besra_key(score, (uint32_t)(number * job->class_count + class_id));
    }
}

void besra_cpu_gather_yolo(const besra_selection *selection, const besra_yolo_level *level,
                           const besra_frame_job *frame, int image, int first_cell,
                           int cell_count) {
    for (int cell = first_cell; cell < first_cell + cell_count; cell++) {
        if (!cell_is_finite(level, image, cell))
            __atomic_store_n(&selection->nms.tallies[image].not_finite, 1, __ATOMIC_RELAXED);
        for (int anchor = 0; anchor < level->form.anchor_count; anchor++)
            gather_row(selection, besra_yolo_row_at(level, image, cell, anchor), frame, image);
    }
}
