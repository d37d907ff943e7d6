#include "cpu/preprocess.h"

#include <endian.h>
#include <stdlib.h>

#include "cpu/average.h"

enum { ROWS_PER_TASK = BESRA_MOST_AVERAGED_ROWS, COLUMNS_AT_ONCE = 256 };
enum { LEVELS = 256, NEUTRAL_CHROMA = 128 };

/* A pixel in the network's order of channels. */
typedef float colour __attribute__((vector_size(16)));
typedef int32_t colour_bits __attribute__((vector_size(16)));

typedef struct {
    const besra_frame_job *frames;
    const besra_normaliser *normaliser;
    besra_map input;
} preprocessing;

/* What the vectors need for one frame. They give the bits of besra_frame_input. */
typedef struct {
    colour_bits masks;
    colour units, scale, offset;
    bool rounds;
} vector_recipe;

typedef struct {
    int64_t first, second; /* In bytes. */
    float weight;
} column_taps;

/* Pixel by pixel, by the definition. */
static __attribute__((flatten)) void fill_plainly(besra_frame_job frame,
                                                  besra_normaliser normaliser, int y, int first,
                                                  int end, float *row) {
    for (int64_t x = first; x < end; x++) {
        besra_colour c = besra_frame_input(&frame, &normaliser, (int32_t)x, y);
        memcpy(row + x * 4, &(colour){c.r, c.g, c.b, 0}, sizeof(colour));
    }
}

static bool suits_vectors(const besra_frame_job *frame, const besra_normaliser *normaliser) {
    return frame->data && frame->format != BESRA_PIXELS_GREY && !frame->passes_edge &&
           !normaliser->grey && !besra_frame_is_averaged(frame, normaliser);
}

/* Whether the axis follows the stored rows. Equal strides mean rows of one pixel. */
static bool runs_along_rows(const besra_frame_axis *axis, const besra_frame_axis *other) {
    int32_t own = abs(axis->stride);
    return own < abs(other->stride) || (own == abs(other->stride) && axis->source_size == 1);
}

/* Whether a word may be read at these pixels: not at the last of a stored row. */
static bool has_word(const besra_frame_axis *axis, const besra_frame_axis *other, besra_taps taps) {
    if (!runs_along_rows(axis, other)) return true;
    return axis->stride > 0 ? taps.second + 1 < axis->source_size : taps.first > 0;
}

static vector_recipe make_recipe(const besra_frame_job *frame, const besra_normaliser *normaliser) {
    bool is_reversed = (frame->format == BESRA_PIXELS_BGR || frame->format == BESRA_PIXELS_BGRA) !=
                       (normaliser->swap_red_blue != 0);
    vector_recipe recipe = {.rounds = normaliser->rounds};
    for (int c = 0; c < 3; c++) {
        int shift = 8 * (is_reversed ? 2 - c : c);
        recipe.masks[c] = 0xff << shift;
        recipe.units[c] = 1 / (float)(1 << shift);
        recipe.scale[c] = normaliser->scale[c];
        recipe.offset[c] = normaliser->offset[c];
    }
    return recipe;
}

/* Each channel stays at its place in the word, a power of two that `units` takes out later. */
static inline colour load_pixel(const uint8_t *at, colour_bits masks) {
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return __builtin_convertvector(masks & (int32_t)le32toh(word), colour);
}

static inline colour sample_line(const uint8_t *line, column_taps taps, colour_bits masks) {
    colour first = load_pixel(line + taps.first, masks);
    return first + (load_pixel(line + taps.second, masks) - first) * taps.weight;
}

static inline colour rounded(colour c) {
    return __builtin_convertvector(__builtin_convertvector(c + 0.5f, colour_bits), colour);
}

static void fill_with_vectors(const besra_frame_job *frame, vector_recipe recipe, int y,
                              const column_taps *columns, int count, float *out) {
    besra_taps down = besra_frame_taps(&frame->y, y);
    const uint8_t *upper = frame->data + (int64_t)down.first * frame->y.stride;
    const uint8_t *lower = frame->data + (int64_t)down.second * frame->y.stride;
    bool is_unscaled = frame->x.ratio == 1 && frame->x.origin == 0 && down.weight == 0;
    for (int64_t i = 0; i < count; i++) {
        colour c;
        if (is_unscaled) {
            c = load_pixel(upper + columns[i].first, recipe.masks) * recipe.units;
        } else {
            c = sample_line(upper, columns[i], recipe.masks);
            c = (c + (sample_line(lower, columns[i], recipe.masks) - c) * down.weight) *
                recipe.units;
            if (recipe.rounds) c = rounded(c);
        }
        c = c * recipe.scale + recipe.offset;
        memcpy(out + i * 4, &c, sizeof c);
    }
}

/* What each value of Y, U and V adds to a pixel. Summed in that order, they give the bits of
 * besra_yuv_to_rgb. */
typedef struct {
    colour y[LEVELS], u[LEVELS], v[LEVELS];
} yuv_tables;

static void fill_tables(const besra_yuv_matrix *matrix, bool swaps_red_blue, yuv_tables *tables) {
    for (int level = 0; level < LEVELS; level++) {
        float luma = ((float)level - matrix->luma_offset) * matrix->luma_scale;
        float chroma = (float)level - NEUTRAL_CHROMA;
        tables->y[level] = (colour){luma, luma, luma, 0};
        tables->u[level] = (colour){0, matrix->green_u * chroma, 0, 0};
        tables->v[level] = (colour){0, matrix->green_v * chroma, 0, 0};
        tables->u[level][swaps_red_blue ? 0 : 2] = matrix->blue_u * chroma;
        tables->v[level][swaps_red_blue ? 2 : 0] = matrix->red_v * chroma;
    }
}

static inline colour load_yuv(const yuv_tables *tables, const uint8_t *luma,
                              const uint8_t *chroma) {
    const colour white = {LEVELS - 1, LEVELS - 1, LEVELS - 1, 0};
    colour c = tables->y[*luma] + tables->u[chroma[0]] + tables->v[chroma[1]];
    colour_bits is_over = c > white;
    return (colour)(((colour_bits)c & (c > 0) & ~is_over) | ((colour_bits)white & is_over));
}

/* Where a row's or a column's two source pixels are, in bytes. */
typedef struct {
    int64_t luma[2], chroma[2];
    float weight;
} yuv_taps;

static yuv_taps find_yuv_taps(const besra_frame_axis *axis, int position) {
    besra_taps taps = besra_frame_taps(axis, position);
    return (yuv_taps){
        .luma = {(int64_t)taps.first * axis->stride, (int64_t)taps.second * axis->stride},
        .chroma = {besra_chroma_offset(axis, taps.first), besra_chroma_offset(axis, taps.second)},
        .weight = taps.weight};
}

static inline colour sample_yuv_line(const yuv_tables *tables, const uint8_t *luma,
                                     const uint8_t *chroma, const yuv_taps *across) {
    colour first = load_yuv(tables, luma + across->luma[0], chroma + across->chroma[0]);
    colour second = load_yuv(tables, luma + across->luma[1], chroma + across->chroma[1]);
    return first + (second - first) * across->weight;
}

static void fill_from_yuv(const besra_frame_job *frame, vector_recipe recipe,
                          const yuv_tables *tables, int y, const yuv_taps *columns, int count,
                          float *out) {
    yuv_taps down = find_yuv_taps(&frame->y, y);
    const uint8_t *luma[] = {frame->data + down.luma[0], frame->data + down.luma[1]};
    const uint8_t *chroma[] = {frame->chroma + down.chroma[0], frame->chroma + down.chroma[1]};
    for (int64_t i = 0; i < count; i++) {
        colour c = sample_yuv_line(tables, luma[0], chroma[0], &columns[i]);
        if (down.weight != 0)
            c += (sample_yuv_line(tables, luma[1], chroma[1], &columns[i]) - c) * down.weight;
        if (recipe.rounds) c = rounded(c);
        c = c * recipe.scale + recipe.offset;
        memcpy(out + i * 4, &c, sizeof c);
    }
}

static bool column_has_word(const besra_frame_job *frame, int x) {
    return has_word(&frame->x, &frame->y, besra_frame_taps(&frame->x, x));
}

static bool row_takes_vectors(const besra_frame_job *frame, int y) {
    return besra_frame_covers(&frame->y, y) &&
           has_word(&frame->y, &frame->x, besra_frame_taps(&frame->y, y));
}

/* The part of a span of the network's input that shows the source. */
static besra_span covered(const besra_frame_axis *axis, besra_span all) {
    return (besra_span){.first = BESRA_MAX(axis->start, all.first),
                        .end = BESRA_MIN(axis->start + axis->size, all.end)};
}

static besra_span vector_columns(const besra_frame_job *frame, int width) {
    besra_span columns = covered(&frame->x, (besra_span){.end = width});
    while (columns.first < columns.end && !column_has_word(frame, columns.first)) columns.first++;
    while (columns.first < columns.end && !column_has_word(frame, columns.end - 1)) columns.end--;
    return columns;
}

static void fill_block(const besra_frame_job *frame, vector_recipe recipe, besra_span columns,
                       besra_span rows, float *image, int64_t row_floats) {
    column_taps taps[COLUMNS_AT_ONCE];
    for (int first = columns.first; first < columns.end; first += COLUMNS_AT_ONCE) {
        int count = BESRA_MIN(columns.end - first, COLUMNS_AT_ONCE);
        for (int i = 0; i < count; i++) {
            besra_taps across = besra_frame_taps(&frame->x, first + i);
            taps[i] = (column_taps){.first = (int64_t)across.first * frame->x.stride,
                                    .second = (int64_t)across.second * frame->x.stride,
                                    .weight = across.weight};
        }
        for (int y = rows.first; y < rows.end; y++)
            if (row_takes_vectors(frame, y))
                fill_with_vectors(frame, recipe, y, taps, count,
                                  image + y * row_floats + (int64_t)first * 4);
    }
}

static void fill_yuv_block(const besra_frame_job *frame, const besra_normaliser *normaliser,
                           besra_span columns, besra_span rows, float *image, int64_t row_floats) {
    vector_recipe recipe = make_recipe(frame, normaliser);
    yuv_tables tables;
    fill_tables(&frame->yuv, normaliser->swap_red_blue, &tables);
    yuv_taps taps[COLUMNS_AT_ONCE];
    for (int first = columns.first; first < columns.end; first += COLUMNS_AT_ONCE) {
        int count = BESRA_MIN(columns.end - first, COLUMNS_AT_ONCE);
        for (int i = 0; i < count; i++) taps[i] = find_yuv_taps(&frame->x, first + i);
        for (int y = rows.first; y < rows.end; y++)
            if (row_takes_vectors(frame, y))
                fill_from_yuv(frame, recipe, &tables, y, taps, count,
                              image + y * row_floats + (int64_t)first * 4);
    }
}

static void preprocess_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const preprocessing *work = context;
    const besra_map *input = &work->input;
    int64_t tasks_per_image = besra_ceil_div(input->h, ROWS_PER_TASK);
    int64_t index = task / tasks_per_image;
    besra_span rows = {.first = (int)(task % tasks_per_image) * ROWS_PER_TASK};
    rows.end = BESRA_MIN(rows.first + ROWS_PER_TASK, input->h);
    const besra_frame_job *frame = &work->frames[index];
    int64_t row_floats = (int64_t)input->w * input->pitch;
    float *image = (float *)input->data + index * input->h * row_floats;

    besra_span columns = {0};
    bool is_averaged = frame->data && besra_frame_is_averaged(frame, work->normaliser) &&
                       besra_cpu_can_average(frame);
    if (is_averaged) {
        columns = covered(&frame->x, (besra_span){.end = input->w});
        besra_cpu_average(frame, work->normaliser, columns, covered(&frame->y, rows), image,
                          row_floats);
    } else if (suits_vectors(frame, work->normaliser)) {
        columns = vector_columns(frame, input->w);
        if (frame->format == BESRA_PIXELS_NV12)
            fill_yuv_block(frame, work->normaliser, columns, rows, image, row_floats);
        else
            fill_block(frame, make_recipe(frame, work->normaliser), columns, rows, image,
                       row_floats);
    }
    for (int y = rows.first; y < rows.end; y++) {
        float *row = image + y * row_floats;
        bool is_done = is_averaged ? besra_frame_covers(&frame->y, y) : row_takes_vectors(frame, y);
        int rest = is_done ? columns.end : columns.first;
        fill_plainly(*frame, *work->normaliser, y, 0, columns.first, row);
        fill_plainly(*frame, *work->normaliser, y, rest, input->w, row);
    }
}

void besra_cpu_preprocess(besra_threads *threads, const besra_frame_job *frames,
                          const besra_normaliser *normaliser, besra_map input) {
    preprocessing work = {frames, normaliser, input};
    besra_threads_run(threads, input.n * besra_ceil_div(input.h, ROWS_PER_TASK), preprocess_task,
                      &work);
}
