/* Instance masks: a task for each detection, which keeps the logits of two rows of cells. */
#include "cpu/post.h"

enum { LANES = 8 }; /* Partial sums of a logit, so that they are vectorised. */

typedef struct {
    const besra_mask_job *job;
    int image;
} image_work;

typedef struct {
    int32_t row; /* Of the map, or -1. */
    float logits[BESRA_MOST_MASK_COLUMNS];
} logit_row;

typedef struct {
    const besra_mask_job *job;
    const besra_frame_job *frame;
    int image;
    int32_t first_column, end_column; /* Of the cells under the window. */
    int32_t first_channel, channel_count;
    float coefficients[BESRA_MOST_COEFFICIENTS];
    logit_row rows[2];
} mask_work;

static besra_taps column_taps(const mask_work *work, int64_t x) {
    const besra_dense_map *map = &work->job->map;
    return besra_map_taps(map->sampling, map->x, &work->frame->x, (int32_t)x);
}

static float dot(const float *weights, const float *values, int64_t stride, int32_t count) {
    float sums[LANES] = {0};
    int32_t i = 0;
    for (; stride == 1 && i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++) sums[lane] += weights[i + lane] * values[i + lane];
    float sum = 0;
    for (; i < count; i++) sum += weights[i] * values[i * stride];
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
    return sum;
}

static const float *logits_of_row(mask_work *work, int32_t row) {
    logit_row *kept = &work->rows[row % 2];
    if (kept->row == row) return kept->logits;
    const besra_dense_map *map = &work->job->map;
    const besra_plane *plane = &map->plane;
    const float *cells = (const float *)plane->data + work->image * plane->image_stride +
                         (int64_t)row * map->x.cells * plane->cell_stride +
                         (int64_t)work->first_channel * plane->field_stride;
    for (int64_t column = work->first_column; column < work->end_column; column++) {
        kept->logits[column] = dot(work->coefficients, cells + column * plane->cell_stride,
                                   plane->field_stride, work->channel_count);
        if (!besra_is_finite(kept->logits[column]))
            __atomic_store_n(&work->job->selected.reports[work->image].not_finite, 1,
                             __ATOMIC_RELAXED);
    }
    kept->row = row;
    return kept->logits;
}

/* The bits of `count` pixels from x on. Most words lie wholly inside or outside the mask. */
static uint32_t make_word(const mask_work *work, const float *line, int64_t x, int count) {
    int32_t first = column_taps(work, x).first;
    int32_t end = column_taps(work, x + count - 1).second + 1;
    int32_t positive = 0;
    for (int32_t column = first; column < end; column++) positive += line[column] > 0;
    if (positive == 0) return 0;
    if (positive == end - first) return UINT32_MAX >> (BESRA_MASK_WORD_BITS - count);
    uint32_t word = 0;
    for (int bit = 0; bit < count; bit++) {
        besra_taps taps = column_taps(work, x + bit);
        word |= (uint32_t)(besra_mix(line[taps.first], line[taps.second], taps.weight) > 0) << bit;
    }
    return word;
}

static void fill_window(mask_work *work, besra_mask_window window) {
    const besra_dense_map *map = &work->job->map;
    uint32_t *words = (uint32_t *)((char *)work->frame->array + window.offset);
    float line[BESRA_MOST_MASK_COLUMNS];
    for (int64_t y = window.y; y < window.y + window.height; y++) {
        besra_taps down = besra_map_taps(map->sampling, map->y, &work->frame->y, (int32_t)y);
        const float *upper = logits_of_row(work, down.first);
        const float *lower = logits_of_row(work, down.second);
        for (int32_t column = work->first_column; column < work->end_column; column++)
            line[column] = besra_mix(upper[column], lower[column], down.weight);
        for (int64_t done = 0; done < window.width; done += BESRA_MASK_WORD_BITS)
            *words++ = make_word(work, line, window.x + done,
                                 (int)BESRA_MIN(window.width - done, BESRA_MASK_WORD_BITS));
    }
}

static void mask_task(const void *context, int64_t detection, int worker) {
    (void)worker;
    const image_work *given = context;
    const besra_mask_job *job = given->job;
    besra_kept_row kept = besra_select_kept_row(&job->selected, given->image, detection);
    besra_mask_window window = job->windows[kept.place];
    if (!besra_mask_size(window)) return;
    mask_work work; /* Too large to clear for each detection. */
    work.job = job;
    work.frame = &job->selected.frames[given->image];
    work.image = given->image;
    work.first_column = column_taps(&work, window.x).first;
    work.end_column = column_taps(&work, window.x + window.width - 1).second + 1;
    work.rows[0].row = work.rows[1].row = -1;
    work.first_channel = job->coefficient_count ? 0 : besra_level_row_number(kept.row);
    work.channel_count = BESRA_MAX(job->coefficient_count, 1);
    work.coefficients[0] = 1;
    for (int32_t i = 0; i < job->coefficient_count; i++)
        work.coefficients[i] = besra_mask_coefficient(job, kept.row, i);
    fill_window(&work, window);
}

void besra_cpu_masks(besra_threads *threads, const besra_mask_job *job, int image_count) {
    for (int image = 0; image < image_count; image++) {
        int32_t count = job->selected.nms.tallies[image].kept_count;
        int64_t size = 0;
        for (int32_t i = 0; i < count; i++) {
            besra_kept_row kept = besra_select_kept_row(&job->selected, image, i);
            besra_mask_window window = besra_mask_window_of(job, kept);
            window.offset = size;
            size += besra_mask_size(window);
            job->windows[kept.place] = job->rows[kept.place] = window;
        }
        job->sizes[image] = size;
        if (size <= job->selected.frames[image].array_size)
            besra_threads_run(threads, count, mask_task, &(image_work){.job = job, .image = image});
    }
}
