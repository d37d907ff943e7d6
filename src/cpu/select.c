/* From the levels of a head to detections: decode, threshold and NMS. */
#include "cpu/finite.h"
#include "cpu/post.h"
#include "post/suppress.h"

enum { CELLS_PER_TASK = 128 };

static const float *fields_of(besra_level_row row, int plane) {
    return (const float *)row.level->planes[plane].data +
           besra_plane_start(&row.level->planes[plane], row);
}

static bool plane_is_finite(besra_level_row first, int plane, int cell_count) {
    besra_plane_runs runs = besra_level_runs(first.level, plane);
    const besra_plane *p = &first.level->planes[plane];
    bool is_finite = true;
    for (first.anchor = 0; first.anchor < runs.count; first.anchor++) {
        const float *fields = fields_of(first, plane);
        if (p->cell_stride == (int64_t)runs.length * p->field_stride)
            is_finite &=
                besra_cpu_are_finite(fields, (int64_t)runs.length * cell_count, p->field_stride);
        else if (runs.length < 8 || p->cell_stride < p->field_stride)
            for (int64_t i = 0; i < runs.length; i++)
                is_finite &=
                    besra_cpu_are_finite(fields + i * p->field_stride, cell_count, p->cell_stride);
        else
            for (int64_t cell = 0; cell < cell_count; cell++)
                is_finite &= besra_cpu_are_finite(fields + cell * p->cell_stride, runs.length,
                                                  p->field_stride);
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

static void decode_row(const besra_select_job *select, besra_level_row row) {
    const besra_nms_job *job = &select->nms;
    const besra_frame_job *frame = &select->frames[row.image];
    besra_threshold threshold = besra_select_threshold(select, frame->thresholds);
    float objectness = besra_level_objectness(row);
    if (!besra_level_may_pass(&row.level->form, objectness, threshold.value)) return;
    besra_level_scorer scorer = besra_level_scorer_for(row, objectness);
    int32_t number = besra_level_row_number(row);
    int32_t first = 0;
    int32_t end = job->class_count;
    if (select->best_class) {
        first = (int32_t)besra_key_pair(besra_level_best_class(row, scorer, 0, 1));
        end = first + 1;
    }
    bool any_passed = false;
    for (int32_t class_id = first; class_id < end; class_id++) {
        if (!besra_select_wants(select, class_id)) continue;
        float score = besra_level_score(row, scorer, class_id);
        if (!besra_passes(threshold, score)) continue;
        uint32_t place =
            __atomic_fetch_add(&job->tallies[row.image].key_count, 1, __ATOMIC_RELAXED);
        job->keys[(int64_t)row.image * job->key_capacity + place] =
            besra_key(score, (uint32_t)(number * job->class_count + class_id));
        any_passed = true;
    }
    if (any_passed) besra_select_store_box(select, row, besra_level_corners(row));
}

typedef struct {
    const besra_select_job *select;
    const besra_level *level;
} level_work;

/* Adds the keys of a run of cells, and their boxes. */
static void decode_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const level_work *work = context;
    const besra_select_job *select = work->select;
    const besra_level *level = work->level;
    int64_t tasks_per_image = besra_ceil_div(level->cell_count, CELLS_PER_TASK);
    besra_level_row row = {.level = level,
                           .image = (int32_t)(task / tasks_per_image),
                           .cell = (int32_t)(task % tasks_per_image) * CELLS_PER_TASK};
    int32_t end = BESRA_MIN(row.cell + CELLS_PER_TASK, level->cell_count);
    for (int plane = 0; plane < BESRA_PLANE_COUNT; plane++)
        if (!plane_is_finite(row, plane, end - row.cell))
            __atomic_store_n(&select->nms.tallies[row.image].not_finite, 1, __ATOMIC_RELAXED);
    const besra_plane *classes = &level->planes[BESRA_PLANE_CLASSES];
    int fields = besra_level_plane_fields(&level->form, BESRA_PLANE_CLASSES);
    float floor = besra_select_floor(&level->form, select->frames[row.image].thresholds);
    for (; row.cell < end; row.cell++)
        for (row.anchor = 0; row.anchor < level->form.anchor_count; row.anchor++)
            if (level->form.objectness ||
                reaches(fields_of(row, BESRA_PLANE_CLASSES), fields, classes->field_stride, floor))
                decode_row(select, row);
}

static void suppress_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_select_job *select = context;
    int image = (int)task;
    const besra_frame_job *frame = &select->frames[image];
    besra_nms_job job = select->nms;
    besra_frame_set_overlap(frame, &job.overlap);
    besra_host_suppress(&job, image);
    select->reports[image] = job.tallies[image];
    int64_t first = (int64_t)image * job.max_kept;
    for (int64_t row = first; row < first + job.tallies[image].kept_count; row++)
        select->detections[row] = besra_frame_detection(frame, &job, image, job.kept[row].key);
}

void besra_cpu_select(besra_threads *threads, const besra_select_job *job, int image_count) {
    for (int i = 0; i < job->level_count; i++) {
        level_work work = {.select = job, .level = &job->levels[i]};
        int64_t tasks_per_image = besra_ceil_div(work.level->cell_count, CELLS_PER_TASK);
        besra_threads_run(threads, image_count * tasks_per_image, decode_task, &work);
    }
    besra_threads_run(threads, image_count, suppress_task, job);
}
