/* How an INT8 convolution is cut into tasks: bands of rows, and shares of its panels of filters. */
#ifndef BESRA_CPU_KERNELS_INT8_SPLIT_H
#define BESRA_CPU_KERNELS_INT8_SPLIT_H

#include "cpu/kernel.h"

/* Estimates. */
#define TASK_CYCLES 600.0
#define FINISH_CYCLES 10.0 /* For a vector of sums. */
#define FETCHED_BYTES 12.0 /* In a cycle, from another core or the last cache. */

/* Tasks are numbered by [image][band][share]. */
typedef struct {
    int64_t images, rows, panels;
    int64_t band_rows; /* The most. */
    int64_t bands, shares;
} work_split;

typedef double task_estimate(const void *state, int64_t rows, int64_t panels);

/* Takes the cut that the threads would end soonest, and returns the number of tasks. */
static inline int64_t choose_split(work_split *split, const besra_cpu_layer *layer,
                                   task_estimate *cycles_of) {
    int64_t threads = besra_threads_count(layer->program->threads);
    int64_t fewest = besra_ceil_div(split->rows, split->band_rows);
    double least = INFINITY;
    for (int64_t bands = fewest; bands < fewest + threads && bands <= split->rows; bands++) {
        for (int64_t shares = 1; shares <= BESRA_MIN(split->panels, threads); shares++) {
            double each = TASK_CYCLES + cycles_of(layer->state, besra_ceil_div(split->rows, bands),
                                                  besra_ceil_div(split->panels, shares));
            double cycles = each * (double)besra_ceil_div(split->images * bands * shares, threads);
            if (cycles >= least) continue;
            least = cycles;
            split->bands = bands;
            split->shares = shares;
        }
    }
    return split->images * split->bands * split->shares;
}

typedef struct {
    int64_t image, first_row, end_row, first_panel, end_panel;
} task_work;

static inline task_work work_of(const work_split *split, int64_t task) {
    int64_t share = task % split->shares;
    int64_t band = task / split->shares % split->bands;
    return (task_work){.image = task / split->shares / split->bands,
                       .first_row = split->rows * band / split->bands,
                       .end_row = split->rows * (band + 1) / split->bands,
                       .first_panel = split->panels * share / split->shares,
                       .end_panel = split->panels * (share + 1) / split->shares};
}

#endif
