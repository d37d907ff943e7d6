/* Depth-first execution: each stage makes only the rows that the next one is about to read, into a
 * line buffer in the thread's scratch memory. */
#include "cpu/chain.h"

#include "base/clock.h"

enum {
    CACHED_BYTES = 320 * 1024,
    LEAST_TASK_ELEMENTS = 8 * 1024,
    LEAST_TASK_PIXELS = 64,
    LINE_BYTES = 64,
    PITCH_BYTES = 32 /* A buffer's wide pixels start on a multiple of this. */
};

#define LEAST_MS 1e-6 /* For a stage in which the first thread had no work. */

typedef struct {
    const besra_cpu_layer *layer;
    besra_window_axis down;
    besra_map in, out;
    int64_t row_bytes; /* Of `out`. */
    /* But for the last stage, `out` is a buffer of so many rows, at this place in the scratch. */
    int64_t capacity;
    size_t offset;
    double milliseconds; /* That the first thread spent in it. */
} stage;

/* The rows of a stage's output that are in its buffer. These begin the scratch memory. */
typedef struct {
    int64_t first, end;
} held_rows;

struct besra_cpu_chain {
    const besra_cpu_layer *last;
    stage *stages;
    int count;
    int64_t strip_rows, task_count;
    size_t kernel_offset;
    bool is_timed;
};

static besra_window_axis window_down(const besra_node *node) {
    return node->op == &besra_op_conv ? ((const besra_conv_attrs *)node->attrs)->window.y
                                      : ((const besra_pool_attrs *)node->attrs)->window.y;
}

/* The input rows that so many output rows read. */
static int64_t rows_read(const besra_window_axis *down, int64_t rows, int64_t height) {
    int64_t reach = (rows - 1) * down->stride + (int64_t)(down->size - 1) * down->dilation + 1;
    return BESRA_MIN(reach, height);
}

/* Returns the bytes that the buffers take. */
static int64_t size_buffers(besra_cpu_chain *chain, int64_t rows) {
    int64_t bytes = 0;
    for (stage *s = &chain->stages[chain->count - 1]; s > chain->stages; s--) {
        rows = rows_read(&s->down, rows, s->in.h);
        s[-1].capacity = rows;
        bytes += rows * s[-1].row_bytes;
    }
    return bytes;
}

bool besra_cpu_chain_pays(const besra_node *first, int count, int threads) {
    enum { LEAST_ROWS_PER_THREAD = 2, LEAST_ROWS_PER_REPEAT = 3 };
    const besra_node *last = first;
    for (int i = 1; i < count; i++) last = last->next;
    int64_t reach = 1;
    for (const besra_node *node = last; node != first; node = node->previous) {
        besra_window_axis down = window_down(node);
        reach = rows_read(&down, reach, node->inputs[0]->shape.dims[BESRA_AXIS_H]);
    }
    besra_map top = besra_value_map(first->output, NULL), out = besra_value_map(last->output, NULL);
    int64_t repeated = reach - top.h / out.h;
    if (threads == 1) return true;
    return (int64_t)out.n * out.h >= (int64_t)LEAST_ROWS_PER_THREAD * threads &&
           repeated * threads * LEAST_ROWS_PER_REPEAT <= (int64_t)top.n * top.h;
}

static void divide_work(besra_cpu_chain *chain, besra_cpu_layer *last) {
    const besra_map *out = &chain->stages[chain->count - 1].out;
    int64_t rows = (int64_t)out->n * out->h;
    int64_t threads = besra_threads_count(last->program->threads);
    int64_t elements = 0;
    for (const stage *s = chain->stages; s < chain->stages + chain->count; s++)
        elements += (int64_t)out->n * s->out.h * s->out.w * s->out.pitch;
    int64_t strip = 1;
    while (strip < out->h && size_buffers(chain, strip + 1) <= CACHED_BYTES) strip++;
    chain->strip_rows = strip;
    size_buffers(chain, strip);
    int64_t most_tasks = BESRA_MAX(rows * out->w / LEAST_TASK_PIXELS / threads, 1) * threads;
    chain->task_count = BESRA_MIN(besra_cpu_task_count(last, elements, LEAST_TASK_ELEMENTS),
                                  BESRA_MIN(most_tasks, rows));

    size_t size = (size_t)besra_round_up(chain->count * (int64_t)sizeof(held_rows), LINE_BYTES);
    size_t most = 0;
    for (stage *s = chain->stages; s < chain->stages + chain->count; s++) {
        s->offset = size;
        size += (size_t)besra_round_up(s->capacity * s->row_bytes + LINE_BYTES, LINE_BYTES);
        most = BESRA_MAX(most, s->layer->strip_scratch_size);
    }
    chain->kernel_offset = size;
    last->scratch_size = size + most;
}

besra_status besra_cpu_chain_create(besra_cpu_layer *layers, int count, besra_cpu_chain **out,
                                    besra_error *error) {
    besra_cpu_program *program = layers->program;
    besra_cpu_chain *chain = BESRA_NEW(&program->region, besra_cpu_chain, 1);
    stage *stages = BESRA_NEW(&program->region, stage, (size_t)count);
    if (!chain || !stages) return BESRA_OUT_OF_MEMORY(error);
    *chain = (besra_cpu_chain){.last = &layers[count - 1], .stages = stages, .count = count};
    for (int i = 0; i < count; i++) {
        const besra_node *node = layers[i].node;
        stages[i] =
            (stage){.layer = &layers[i],
                    .down = window_down(node),
                    .in = i ? stages[i - 1].out : besra_value_map(node->inputs[0], program->arena),
                    .out = besra_value_map(node->output, program->arena)};
        besra_map *map = &stages[i].out;
        int64_t element = (int64_t)besra_type_size(node->output->type);
        if (i + 1 < count && map->c * element > LINE_BYTES)
            map->pitch = (int32_t)besra_round_up(map->c, PITCH_BYTES / element);
        stages[i].row_bytes = element * map->w * map->pitch;
        layers[i].name = besra_region_format(&program->region, "%s_chained", layers[i].name);
        if (!layers[i].name) return BESRA_OUT_OF_MEMORY(error);
    }
    divide_work(chain, &layers[count - 1]);
    *out = chain;
    return BESRA_OK;
}

/* A map whose held rows fall in the stage's buffer. */
static besra_map buffered(const stage *s, char *scratch, held_rows held) {
    besra_map map = s->out;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): row 0 may lie outside any object.
    map.data = (void *)((uintptr_t)scratch + s->offset - (uintptr_t)(held.first * s->row_bytes));
    return map;
}

/* Slides the buffer over the wanted rows. Returns the first of them that it did not hold. */
static int64_t slide(const stage *s, char *scratch, held_rows *held, held_rows wanted) {
    if (wanted.first < held->first || wanted.first >= held->end) {
        *held = (held_rows){.first = wanted.first, .end = wanted.first};
    } else if (wanted.end - held->first > s->capacity) {
        char *buffer = scratch + s->offset;
        memmove(buffer, buffer + (wanted.first - held->first) * s->row_bytes,
                (size_t)((held->end - wanted.first) * s->row_bytes));
        held->first = wanted.first;
    }
    int64_t missing = held->end;
    held->end = BESRA_MAX(held->end, wanted.end);
    return missing;
}

/* Computes rows of one image for a stage, after those that it needs of the stage before. */
// NOLINTNEXTLINE(misc-no-recursion)
static void compute(const besra_cpu_chain *chain, int index, held_rows rows, int worker) {
    stage *s = &chain->stages[index];
    char *scratch = besra_cpu_scratch(chain->last, worker);
    held_rows *held = (held_rows *)scratch;
    besra_cpu_strip strip = {.in = s->in,
                             .out = s->out,
                             .first = rows.first,
                             .end = rows.end,
                             .scratch = scratch + chain->kernel_offset};
    if (index + 1 < chain->count) {
        strip.first = slide(s, scratch, &held[index], rows);
        strip.out = buffered(s, scratch, held[index]);
    }
    if (strip.first >= strip.end) return;
    if (index > 0) {
        int64_t start = strip.first / s->out.h * s->in.h;
        int64_t top = besra_window_position(&s->down, strip.first % s->out.h, 0);
        int64_t bottom =
            besra_window_position(&s->down, (strip.end - 1) % s->out.h, s->down.size - 1);
        held_rows needed = {.first = start + BESRA_MAX(top, 0),
                            .end = start + BESRA_MIN(bottom + 1, s->in.h)};
        if (needed.first < needed.end) compute(chain, index - 1, needed, worker);
        strip.in = buffered(s - 1, scratch, held[index - 1]);
    }
    bool is_timed = chain->is_timed && worker == 0;
    double began = is_timed ? besra_clock_ms() : 0;
    s->layer->kernel->strip(s->layer, strip);
    if (is_timed) s->milliseconds += besra_clock_ms() - began;
}

static void chain_task(const void *context, int64_t task, int worker) {
    const besra_cpu_chain *chain = context;
    const besra_map *out = &chain->stages[chain->count - 1].out;
    if (!besra_cpu_scratch_holds(chain->last, worker, 0))
        memset(besra_cpu_scratch(chain->last, worker), 0, (size_t)chain->count * sizeof(held_rows));
    int64_t rows = (int64_t)out->n * out->h, end = rows * (task + 1) / chain->task_count;
    for (int64_t row = rows * task / chain->task_count, count; row < end; row += count) {
        int64_t left = BESRA_MIN(end - row, out->h - row % out->h);
        count = besra_ceil_div(left, besra_ceil_div(left, chain->strip_rows));
        compute(chain, chain->count - 1, (held_rows){.first = row, .end = row + count}, worker);
    }
}

void besra_cpu_chain_run(besra_cpu_chain *chain) {
    besra_cpu_run_tasks(chain->last->program, chain->task_count, chain_task, chain);
}

void besra_cpu_chain_profile(besra_cpu_chain *chain, double *layer_ms) {
    for (int i = 0; i < chain->count; i++) chain->stages[i].milliseconds = LEAST_MS;
    chain->is_timed = true;
    double began = besra_clock_ms(), total = 0;
    besra_cpu_chain_run(chain);
    double elapsed = besra_clock_ms() - began;
    chain->is_timed = false;
    for (int i = 0; i < chain->count; i++) total += chain->stages[i].milliseconds;
    for (int i = 0; i < chain->count; i++)
        layer_ms[i] = elapsed * chain->stages[i].milliseconds / total;
}
