/* From a network's dense map to each frame's class scores, or its map at the picture's size. */
#include "cpu/post.h"

enum { CELLS_PER_TASK = 4096, ROWS_PER_TASK = 32, COLUMNS_AT_ONCE = 512 };

typedef struct {
    const besra_map_job *job;
    int image;
} image_work;

/* With a copy whose type is a constant, the compiler takes that test out of the loops. */
static besra_map_job in_floats(const besra_map_job *job) {
    besra_map_job copy = *job;
    copy.map.plane.type = BESRA_F32;
    return copy;
}

static __attribute__((flatten)) void scan_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const image_work *work = context;
    besra_map_job job = in_floats(work->job);
    int32_t first = (int32_t)task * CELLS_PER_TASK;
    int32_t end = BESRA_MIN(first + CELLS_PER_TASK, job.map.x.cells * job.map.y.cells);
    for (int32_t cell = first; cell < end; cell++) besra_map_scan_cell(&job, work->image, cell);
}

/* Once every cell has been scanned. */
static uint8_t byte_at(const besra_map_job *job, int image, besra_taps x, besra_taps y) {
    if (job->cell_classes) return besra_map_best_class(job, image, x, y);
    float value = besra_map_sample(&job->map, image, x, y);
    return job->field == BESRA_FIELD_ALPHA ? besra_map_alpha_of(value)
                                           : besra_map_id_of(job, value);
}

static __attribute__((flatten)) void resize_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const image_work *work = context;
    int image = work->image;
    besra_map_job job = in_floats(work->job);
    const besra_dense_map *map = &job.map;
    const besra_frame_job frame = job.frames[image];
    int32_t left = besra_frame_first_pixel(&frame.x), top = besra_frame_first_pixel(&frame.y);
    int32_t width = frame.x.inside_count;
    int32_t first_row = (int32_t)task * ROWS_PER_TASK;
    int32_t end_row = BESRA_MIN(first_row + ROWS_PER_TASK, frame.y.inside_count);
    besra_taps across[COLUMNS_AT_ONCE];
    for (int32_t first = 0; first < width; first += COLUMNS_AT_ONCE) {
        int32_t count = BESRA_MIN(width - first, COLUMNS_AT_ONCE);
        for (int32_t i = 0; i < count; i++)
            across[i] = besra_map_taps(map->sampling, map->x, &frame.x, left + first + i);
        for (int32_t row = first_row; row < end_row; row++) {
            besra_taps down = besra_map_taps(map->sampling, map->y, &frame.y, top + row);
            int64_t at = (int64_t)row * width + first;
            if (job.field == BESRA_FIELD_DEPTH)
                for (int32_t i = 0; i < count; i++)
                    ((float *)frame.array)[at + i] = besra_map_sample(map, image, across[i], down);
            else
                for (int32_t i = 0; i < count; i++)
                    ((uint8_t *)frame.array)[at + i] = byte_at(&job, image, across[i], down);
        }
    }
}

void besra_cpu_map(besra_threads *threads, const besra_map_job *job, int image_count) {
    const besra_dense_map *map = &job->map;
    int64_t cell_count = (int64_t)map->x.cells * map->y.cells;
    for (int image = 0; image < image_count; image++) {
        const besra_frame_job *frame = &job->frames[image];
        image_work work = {.job = job, .image = image};
        besra_threads_run(threads, besra_ceil_div(cell_count, CELLS_PER_TASK), scan_task, &work);
        if (job->field != BESRA_FIELD_CLASS_SCORES) {
            int64_t task_count = besra_ceil_div(frame->y.inside_count, ROWS_PER_TASK);
            besra_threads_run(threads, task_count, resize_task, &work);
            continue;
        }
        for (int32_t channel = 0; channel < map->channels; channel++)
            ((float *)frame->array)[channel] = besra_map_read(map, image, 0, channel);
    }
}
