#include "cpu/post.h"

typedef struct {
    bool is_finite, reaches_floor;
} scan;

static void scan_plane(besra_yolo_row row, int plane, float floor, scan *found) {
    besra_plane_runs runs = besra_yolo_runs(row.level, plane);
    int64_t stride = row.level->planes[plane].field_stride;
    int finite = 1, reaches = 0;
    for (row.anchor = 0; row.anchor < runs.count; row.anchor++) {
        const float *fields =
            (const float *)row.level->planes[plane].data + besra_yolo_start(row, plane);
        if (stride == 1) /* Spelled out, so that it is vectorised. */
            for (int i = 0; i < runs.length; i++)
                finite &= besra_is_finite(fields[i]), reaches |= fields[i] >= floor;
        else
            for (int64_t i = 0; i < runs.length; i++)
                finite &= besra_is_finite(fields[i * stride]),
                    reaches |= fields[i * stride] >= floor;
    }
    found->is_finite &= finite;
    found->reaches_floor = reaches;
}

static void gather_row(const besra_selection *selection, besra_yolo_row row,
                       const besra_frame_job *frame) {
    const besra_nms_job *job = &selection->nms;
    const besra_picker *picker = &selection->picker;
    float objectness = besra_yolo_objectness(row);
    if (!besra_yolo_may_pass(&row.level->form, objectness, picker->threshold.value)) return;
    besra_yolo_scorer scorer = besra_yolo_scorer_for(row, objectness);
    int32_t number = besra_yolo_row_number(row), first = 0, end = job->class_count;
    if (picker->best_class) {
        first = (int32_t)besra_key_pair(besra_yolo_best_class(row, scorer, 0, 1));
        end = first + 1;
    }
    bool any_passed = false;
    for (int32_t class_id = first; class_id < end; class_id++) {
        if (picker->class_wanted && !picker->class_wanted[class_id]) continue;
        float score = besra_yolo_score(row, scorer, class_id);
        if (!besra_passes(picker->threshold, score)) continue;
        uint32_t place =
            __atomic_fetch_add(&job->tallies[row.image].key_count, 1, __ATOMIC_RELAXED);
        job->keys[(int64_t)row.image * job->key_capacity + place] =
            besra_key(score, (uint32_t)(number * job->class_count + class_id));
        any_passed = true;
    }
    if (any_passed)
        ((besra_box *)job->boxes)[(int64_t)row.image * job->box_count + number] =
            besra_frame_candidate(frame, besra_yolo_corners(row));
}

void besra_cpu_gather_yolo(const besra_selection *selection, const besra_yolo_level *level,
                           const besra_frame_job *frame, int image, int first_cell,
                           int cell_count) {
    float floor = besra_picker_floor(&selection->picker, &level->form);
    for (besra_yolo_row row = {level, image, first_cell}; row.cell < first_cell + cell_count;
         row.cell++) {
        scan found = {true, false};
        for (int plane = 0; plane < BESRA_PLANE_COUNT; plane++)
            scan_plane(row, plane, floor, &found);
        if (!found.is_finite)
            __atomic_store_n(&selection->nms.tallies[image].not_finite, 1, __ATOMIC_RELAXED);
        if (!level->form.objectness && !found.reaches_floor) continue;
        for (row.anchor = 0; row.anchor < level->form.anchor_count; row.anchor++)
            gather_row(selection, row, frame);
    }
}
