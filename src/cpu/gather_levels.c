#include "cpu/post.h"

/* Whether all are finite. Adding 1 to an exponent carries into the sign only from the largest. */
static bool are_finite(const float *fields, int64_t count, int64_t stride) {
    uint32_t carries = 0;
    if (stride == 1) /* Spelled out, so that it is vectorised. */
        for (int64_t i = 0; i < count; i++)
            carries |= (besra_float_bits(fields[i]) & 0x7f800000u) + 0x800000u;
    else
        for (int64_t i = 0; i < count; i++)
            carries |= (besra_float_bits(fields[i * stride]) & 0x7f800000u) + 0x800000u;
    return carries >> 31 == 0;
}

static const float *fields_of(besra_level_row row, int plane) {
    return (const float *)row.level->planes[plane].data + besra_level_start(row, plane);
}

static bool plane_is_finite(besra_level_row first, int plane, int cell_count) {
    besra_plane_runs runs = besra_level_runs(first.level, plane);
    const besra_plane *p = &first.level->planes[plane];
    bool is_finite = true;
    for (first.anchor = 0; first.anchor < runs.count; first.anchor++) {
        const float *fields = fields_of(first, plane);
        if (p->cell_stride == (int64_t)runs.length * p->field_stride)
            is_finite &= are_finite(fields, (int64_t)runs.length * cell_count, p->field_stride);
        else if (runs.length < 8 || p->cell_stride < p->field_stride)
            for (int64_t i = 0; i < runs.length; i++)
                is_finite &= are_finite(fields + i * p->field_stride, cell_count, p->cell_stride);
        else
            for (int64_t cell = 0; cell < cell_count; cell++)
                is_finite &=
                    are_finite(fields + cell * p->cell_stride, runs.length, p->field_stride);
    }
    return is_finite;
}

static bool reaches(const float *fields, int64_t count, int64_t stride, float floor) {
    int found = 0;
    if (stride == 1 && count >= 8)
        for (int64_t i = 0; i < count; i++) found |= fields[i] >= floor;
    else
        for (int64_t i = 0; i < count && !found; i++) found = fields[i * stride] >= floor;
    return found;
}

static void gather_row(const besra_selection *selection, besra_level_row row,
                       const besra_frame_job *frame) {
    const besra_nms_job *job = &selection->nms;
    const besra_picker *picker = &selection->picker;
    float objectness = besra_level_objectness(row);
    if (!besra_level_may_pass(&row.level->form, objectness, picker->threshold.value)) return;
    besra_level_scorer scorer = besra_level_scorer_for(row, objectness);
    int32_t number = besra_level_row_number(row), first = 0, end = job->class_count;
    if (picker->best_class) {
        first = (int32_t)besra_key_pair(besra_level_best_class(row, scorer, 0, 1));
        end = first + 1;
    }
    bool any_passed = false;
    for (int32_t class_id = first; class_id < end; class_id++) {
        if (picker->class_wanted && !picker->class_wanted[class_id]) continue;
        float score = besra_level_score(row, scorer, class_id);
        if (!besra_passes(picker->threshold, score)) continue;
        uint32_t place =
            __atomic_fetch_add(&job->tallies[row.image].key_count, 1, __ATOMIC_RELAXED);
        job->keys[(int64_t)row.image * job->key_capacity + place] =
            besra_key(score, (uint32_t)(number * job->class_count + class_id));
        any_passed = true;
    }
    if (any_passed)
        ((besra_box *)job->boxes)[(int64_t)row.image * job->box_count + number] =
            besra_frame_candidate(frame, besra_level_corners(row));
}

void besra_cpu_gather_yolo(const besra_selection *selection, const besra_level *level,
                           const besra_frame_job *frame, int image, int first_cell,
                           int cell_count) {
    besra_level_row row = {level, image, first_cell};
    for (int plane = 0; plane < BESRA_PLANE_COUNT; plane++)
        if (!plane_is_finite(row, plane, cell_count))
            __atomic_store_n(&selection->nms.tallies[image].not_finite, 1, __ATOMIC_RELAXED);
    const besra_plane *classes = &level->planes[BESRA_PLANE_CLASSES];
    int fields = besra_level_plane_fields(&level->form, BESRA_PLANE_CLASSES);
    float floor = besra_picker_floor(&selection->picker, &level->form);
    for (; row.cell < first_cell + cell_count; row.cell++)
        for (row.anchor = 0; row.anchor < level->form.anchor_count; row.anchor++)
            if (level->form.objectness ||
                reaches(fields_of(row, BESRA_PLANE_CLASSES), fields, classes->field_stride, floor))
                gather_row(selection, row, frame);
}
