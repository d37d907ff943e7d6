#include "cpu/average.h"

enum { MOST_COLUMNS = 64, MOST_WEIGHTS = 1024, WIDEST_FILTER = 4 /* In scaled pixels. */ };

typedef float colour __attribute__((vector_size(16)));
typedef int32_t colour_bits __attribute__((vector_size(16)));

/* The horizontal pass for some neighbouring columns. */
typedef struct {
    int count;
    besra_span sources[MOST_COLUMNS];
    float inverse_weights[MOST_COLUMNS];
    float weights[MOST_WEIGHTS];
} column_filters;

bool besra_cpu_can_average(const besra_frame_job *frame) {
    return WIDEST_FILTER * frame->x.ratio + WIDEST_FILTER < MOST_WEIGHTS;
}

/* Takes as many of the columns as fit. */
static void make_filters(const besra_frame_job *frame, besra_filter filter, besra_span columns,
                         column_filters *filters) {
    int weight_count = 0;
    filters->count = 0;
    for (int x = columns.first; x < BESRA_MIN(columns.end, columns.first + MOST_COLUMNS); x++) {
        besra_footprint footprint = besra_frame_footprint(&frame->x, x, filter);
        if (weight_count + footprint.end - footprint.first > MOST_WEIGHTS) return;
        float sum = 0;
        for (int32_t at = footprint.first; at < footprint.end; at++)
            sum += filters->weights[weight_count++] = besra_footprint_weight(footprint, at);
        filters->sources[filters->count] = (besra_span){footprint.first, footprint.end};
        filters->inverse_weights[filters->count++] = 1 / sum;
    }
}

static inline colour to_levels(colour c) {
    const colour white = {UINT8_MAX, UINT8_MAX, UINT8_MAX, 0};
    colour_bits is_over = c > white;
    c = (colour)(((colour_bits)c & (c > 0) & ~is_over) | ((colour_bits)white & is_over));
    return __builtin_convertvector(__builtin_convertvector(c + 0.5f, colour_bits), colour);
}

/* The footprints overlap or touch, so together they span no more pixels than they have weights. */
static void filter_row(const besra_frame_job *frame, const besra_normaliser *normaliser,
                       const column_filters *filters, int32_t row, colour *filtered) {
    colour pixels[MOST_WEIGHTS];
    int first = filters->sources[0].first;
    for (int x = first; x < filters->sources[filters->count - 1].end; x++) {
        besra_colour c = besra_frame_pixel(frame, normaliser, x, row);
        pixels[x - first] = (colour){c.r, c.g, c.b, 0};
    }
    const float *weight = filters->weights;
    for (int i = 0; i < filters->count; i++) {
        colour sum = {0};
        for (int x = filters->sources[i].first; x < filters->sources[i].end; x++)
            sum += pixels[x - first] * *weight++;
        filtered[i] = to_levels(sum * filters->inverse_weights[i]);
    }
}

static void fill_columns(besra_frame_job frame, const besra_normaliser *normaliser,
                         const column_filters *filters, besra_span rows, float *out,
                         int64_t row_floats) {
    int row_count = rows.end - rows.first;
    if (row_count <= 0) return;
    besra_footprint down[BESRA_MOST_AVERAGED_ROWS];
    colour sums[BESRA_MOST_AVERAGED_ROWS][MOST_COLUMNS] = {0};
    float weights[BESRA_MOST_AVERAGED_ROWS] = {0};
    for (int y = 0; y < row_count; y++)
        down[y] = besra_frame_footprint(&frame.y, rows.first + y, normaliser->filter);
    for (int32_t row = down[0].first; row < down[row_count - 1].end; row++) {
        colour filtered[MOST_COLUMNS];
        filter_row(&frame, normaliser, filters, row, filtered);
        for (int y = 0; y < row_count; y++) {
            if (row < down[y].first || row >= down[y].end) continue;
            float weight = besra_footprint_weight(down[y], row);
            weights[y] += weight;
            for (int i = 0; i < filters->count; i++) sums[y][i] += filtered[i] * weight;
        }
    }
    for (int y = 0; y < row_count; y++) {
        for (int64_t i = 0; i < filters->count; i++) {
            colour level = to_levels(sums[y][i] * (1 / weights[y]));
            besra_colour c =
                besra_normalise(normaliser, besra_colour_of(level[0], level[1], level[2]));
            memcpy(out + y * row_floats + i * 4, &(colour){c.r, c.g, c.b, 0}, sizeof(colour));
        }
    }
}

void besra_cpu_average(const besra_frame_job *frame, const besra_normaliser *normaliser,
                       besra_span columns, besra_span rows, float *image, int64_t row_floats) {
    column_filters filters = {0};
    for (; columns.first < columns.end; columns.first += filters.count) {
        make_filters(frame, normaliser->filter, columns, &filters);
        fill_columns(*frame, normaliser, &filters, rows,
                     image + rows.first * row_floats + (int64_t)columns.first * 4, row_floats);
    }
}
