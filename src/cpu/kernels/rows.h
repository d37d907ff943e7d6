/* For kernels that are bound by memory, and share out the rows of their output map. */
#ifndef BESRA_CPU_KERNELS_ROWS_H
#define BESRA_CPU_KERNELS_ROWS_H

#include "cpu/kernels/vector.h"

enum { LEAST_TASK_FLOATS = 32768 };

typedef struct {
    int64_t first, end; /* Counted over the whole batch. */
} row_range;

static inline void divide_rows(besra_cpu_layer *layer, int reads_per_output) {
    besra_map out = besra_value_map(layer->node->output, NULL);
    int64_t rows = (int64_t)out.n * out.h;
    int64_t tasks =
        besra_cpu_task_count(layer, rows * out.w * out.c * reads_per_output, LEAST_TASK_FLOATS);
    int64_t threads = besra_threads_count(layer->program->threads);
    layer->task_count = BESRA_MIN(tasks, rows < threads ? rows : rows - rows % threads);
}

static inline besra_status prepare_rows(besra_cpu_layer *layer, besra_error *error) {
    (void)error;
    divide_rows(layer, 1);
    return BESRA_OK;
}

static inline row_range rows_of(const besra_cpu_layer *layer, const besra_map *out, int64_t task) {
    int64_t rows = (int64_t)out->n * out->h;
    return (row_range){.first = rows * task / layer->task_count,
                       .end = rows * (task + 1) / layer->task_count};
}

/* The task of a kernel that works by strips. */
static inline void strip_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    besra_map out = besra_value_map(layer->node->output, layer->program->arena);
    row_range rows = rows_of(layer, &out, task);
    layer->kernel->strip(layer, (besra_cpu_strip){.in = besra_value_map(layer->node->inputs[0],
                                                                        layer->program->arena),
                                                  .out = out,
                                                  .first = rows.first,
                                                  .end = rows.end,
                                                  .scratch = besra_cpu_scratch(layer, worker)});
}

/* The taps of a window that fall inside the map. */
typedef struct {
    int first, end;
    int64_t position; /* Of the first of them. */
} tap_range;

VEC_INLINE tap_range taps_inside(const besra_window_axis *axis, int64_t out, int length) {
    tap_range taps = {
        .first = 0, .end = axis->size, .position = besra_window_position(axis, out, 0)};
    for (; taps.position < 0; taps.first++) taps.position += axis->dilation;
    while (taps.end > taps.first && besra_window_position(axis, out, taps.end - 1) >= length)
        taps.end--;
    return taps;
}

#endif
