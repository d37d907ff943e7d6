#include "cpu/preprocess.h"

enum { ROWS_PER_TASK = 16 };

typedef struct {
    const besra_frame_job *frames;
    const besra_normaliser *normaliser;
    besra_map input;
} preprocessing;

/* Inlined with a constant format, which takes its branches out of the loop. */
static inline __attribute__((always_inline, flatten)) void
fill_row(besra_frame_job frame, besra_pixel_format format, besra_normaliser normaliser, int y,
         int width, float *restrict out) {
    frame.format = format;
    for (int x = 0; x < width; x++, out += 4) {
        besra_colour colour = besra_frame_input(&frame, &normaliser, x, y);
        out[0] = colour.r, out[1] = colour.g, out[2] = colour.b, out[3] = 0;
    }
}

static void preprocess_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const preprocessing *work = context;
    const besra_map *input = &work->input;
    int64_t end = BESRA_MIN((task + 1) * ROWS_PER_TASK, (int64_t)input->n * input->h);
    for (int64_t row = task * ROWS_PER_TASK; row < end; row++) {
        const besra_frame_job *frame = &work->frames[row / input->h];
        float *out = (float *)input->data + row * input->w * input->pitch;
        int y = (int)(row % input->h);
        if (frame->format == BESRA_PIXELS_RGB || frame->format == BESRA_PIXELS_RGBA)
            fill_row(*frame, BESRA_PIXELS_RGB, *work->normaliser, y, input->w, out);
        else
            fill_row(*frame, frame->format, *work->normaliser, y, input->w, out);
    }
}

void besra_cpu_preprocess(besra_threads *threads, const besra_frame_job *frames,
                          const besra_normaliser *normaliser, besra_map input) {
    preprocessing work = {frames, normaliser, input};
    besra_threads_run(threads, besra_ceil_div((int64_t)input.n * input.h, ROWS_PER_TASK),
                      preprocess_task, &work);
}
