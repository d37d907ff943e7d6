#include "cpu/preprocess.h"

#include <endian.h>

enum { ROWS_PER_TASK = 16, COLUMNS_AT_ONCE = 256 };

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
    int32_t first, second; /* In bytes. */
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
    return frame->data && frame->pixel_size >= 3 && !normaliser->grey &&
           !(normaliser->averages && (frame->x.step != 1 || frame->y.step != 1));
}

static vector_recipe make_recipe(const besra_frame_job *frame, const besra_normaliser *normaliser) {
    bool is_reversed = (frame->format == BESRA_PIXELS_BGR || frame->format == BESRA_PIXELS_BGRA) !=
                       (normaliser->swap_red_blue != 0);
    vector_recipe recipe = {.rounds = normaliser->rounds};
    for (int c = 0; c < 3; c++) {
        int shift = 8 * (is_reversed ? 2 - c : c);
        recipe.masks[c] = 0xff << shift, recipe.units[c] = 1 / (float)(1 << shift);
        recipe.scale[c] = normaliser->scale[c], recipe.offset[c] = normaliser->offset[c];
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

static void fill_with_vectors(const besra_frame_job *frame, vector_recipe recipe, int y,
                              const column_taps *columns, int count, float *out) {
    besra_taps down = besra_frame_taps(&frame->y, y);
    const uint8_t *upper = frame->data + down.first * frame->stride;
    const uint8_t *lower = frame->data + down.second * frame->stride;
    bool is_unscaled = frame->x.step == 1 && frame->x.origin == 0 && down.weight == 0;
    for (int64_t i = 0; i < count; i++) {
        colour c;
        if (is_unscaled) {
            c = load_pixel(upper + columns[i].first, recipe.masks) * recipe.units;
        } else {
            c = sample_line(upper, columns[i], recipe.masks);
            c = (c + (sample_line(lower, columns[i], recipe.masks) - c) * down.weight) *
                recipe.units;
            if (recipe.rounds)
                c = __builtin_convertvector(__builtin_convertvector(c + 0.5f, colour_bits), colour);
        }
        c = c * recipe.scale + recipe.offset;
        memcpy(out + i * 4, &c, sizeof c);
    }
}

/* From `first` on. They stop before the source's last pixel, after which a word may not be read. */
static int list_columns(const besra_frame_job *frame, int first, int end, column_taps *columns) {
    int count = 0;
    for (; count < COLUMNS_AT_ONCE && first + count < end; count++) {
        besra_taps taps = besra_frame_taps(&frame->x, first + count);
        if (taps.second + 1 == frame->x.source_size) break;
        columns[count] = (column_taps){taps.first * frame->pixel_size,
                                       taps.second * frame->pixel_size, taps.weight};
    }
    return count;
}

static void preprocess_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const preprocessing *work = context;
    const besra_map *input = &work->input;
    int64_t per_image = besra_ceil_div(input->h, ROWS_PER_TASK), image = task / per_image;
    int top = (int)(task % per_image) * ROWS_PER_TASK,
        bottom = BESRA_MIN(top + ROWS_PER_TASK, input->h);
    const besra_frame_job *frame = &work->frames[image];
    int64_t row_floats = (int64_t)input->w * input->pitch;
    float *rows = (float *)input->data + image * input->h * row_floats;

    int first = BESRA_MAX(frame->x.start, 0), end = first;
    if (suits_vectors(frame, work->normaliser)) {
        vector_recipe recipe = make_recipe(frame, work->normaliser);
        column_taps columns[COLUMNS_AT_ONCE];
        int limit = BESRA_MIN(frame->x.start + frame->x.size, input->w);
        for (int count; (count = list_columns(frame, end, limit, columns)); end += count)
            for (int y = top; y < bottom; y++)
                if (besra_frame_covers(&frame->y, y))
                    fill_with_vectors(frame, recipe, y, columns, count,
                                      rows + y * row_floats + (int64_t)end * 4);
    }
    for (int y = top; y < bottom; y++) {
        float *row = rows + y * row_floats;
        fill_plainly(*frame, *work->normaliser, y, 0, first, row);
        fill_plainly(*frame, *work->normaliser, y, besra_frame_covers(&frame->y, y) ? end : first,
                     input->w, row);
    }
}

void besra_cpu_preprocess(besra_threads *threads, const besra_frame_job *frames,
                          const besra_normaliser *normaliser, besra_map input) {
    preprocessing work = {frames, normaliser, input};
    besra_threads_run(threads, input.n * besra_ceil_div(input.h, ROWS_PER_TASK), preprocess_task,
                      &work);
}
