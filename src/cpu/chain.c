#include "cpu/chain.h"

#include "base/clock.h"

enum {
    CACHED_FLOATS = 80 * 1024,
    LEAST_TASK_FLOATS = 8 * 1024,
    LEAST_TASK_PIXELS = 64,
    LINE_FLOATS = 16,
    LINE_BYTES = 64
};

typedef struct {
    const besra_cpu_step *step;
    besra_window_axis down;
    besra_map in, out;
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
    const besra_cpu_step *last;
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

static int64_t row_floats(const besra_map *map) { return (int64_t)map->w * map->pitch; }

/* Returns the floats that the buffers take. */
static int64_t size_buffers(besra_cpu_chain *chain, int64_t rows) {
    int64_t floats = 0;
    for (stage *s = &chain->stages[chain->count - 1]; s > chain->stages; s--) {
        int64_t reach =
            (rows - 1) * s->down.stride + (int64_t)(s->down.size - 1) * s->down.dilation + 1;
        rows = s[-1].capacity = BESRA_MIN(reach, s->in.h);
        floats += rows * row_floats(&s->in);
    }
    return floats;
}

/* Whether the rows that two threads both compute are few beside a thread's share. */
static bool pays(besra_cpu_chain *chain, int threads) {
    const besra_map *out = &chain->stages[chain->count - 1].out, *first = &chain->stages[0].out;
    int64_t rows = (int64_t)out->n * out->h;
    size_buffers(chain, 1);
    int64_t repeated = chain->stages[0].capacity - first->h / out->h;
    return threads == 1 ||
           (rows >= 2 * (int64_t)threads && repeated * threads * 3 <= (int64_t)first->n * first->h);
}

static void divide_work(besra_cpu_chain *chain, besra_cpu_step *last) {
    const besra_map *out = &chain->stages[chain->count - 1].out;
    int64_t rows = (int64_t)out->n * out->h, threads = besra_threads_count(last->program->threads),
            floats = 0;
    for (int i = 0; i < chain->count; i++)
        floats += (int64_t)out->n * chain->stages[i].out.h * row_floats(&chain->stages[i].out);
    int64_t strip = 1;
    while (strip < out->h && size_buffers(chain, strip + 1) <= CACHED_FLOATS) strip++;
    size_buffers(chain, chain->strip_rows = strip);
    int64_t most_tasks = BESRA_MAX(rows * out->w / LEAST_TASK_PIXELS / threads, 1) * threads;
    chain->task_count = BESRA_MIN(besra_cpu_task_count(last, floats, LEAST_TASK_FLOATS),
                                  BESRA_MIN(most_tasks, rows));

    size_t size = (size_t)besra_round_up(chain->count * (int64_t)sizeof(held_rows), LINE_BYTES),
           most = 0;
    for (stage *s = chain->stages; s < chain->stages + chain->count; s++) {
        s->offset = size;
        size +=
            (size_t)besra_round_up(s->capacity * row_floats(&s->out) + LINE_FLOATS, LINE_FLOATS) *
            sizeof(float);
        most = BESRA_MAX(most, s->step->strip_scratch_size);
    }
    chain->kernel_offset = size;
    last->scratch_size = size + most;
}

besra_status besra_cpu_chain_create(besra_cpu_step *first, besra_cpu_step *last,
                                    besra_error *error) {
    besra_cpu_program *program = first->program;
    for (const besra_cpu_step *step = first; step <= last; step++)
        if (!step->kernel->strip) return BESRA_OK;
    int count = (int)(last - first) + 1;
    besra_cpu_chain *chain = BESRA_NEW(&program->region, besra_cpu_chain, 1);
    stage *stages = BESRA_NEW(&program->region, stage, (size_t)count);
    if (!chain || !stages) return BESRA_OUT_OF_MEMORY(error);
    *chain = (besra_cpu_chain){last, stages, count};
    for (int i = 0; i < count; i++) {
        const besra_node *node = first[i].node;
        stages[i] =
            (stage){&first[i], window_down(node),
                    i ? stages[i - 1].out : besra_value_map(node->inputs[0], program->arena),
                    besra_value_map(node->output, program->arena)};
        if (i + 1 < count && stages[i].out.c > LINE_FLOATS)
            stages[i].out.pitch = (int32_t)besra_round_up(stages[i].out.c, LINE_FLOATS / 2);
    }
    if (!pays(chain, besra_threads_count(program->threads))) return BESRA_OK;
    divide_work(chain, last);
    for (besra_cpu_step *step = first; step <= last; step++) {
        step->chain = chain;
        step->name = besra_region_format(&program->region, "%s_chained", step->name);
        if (!step->name) return BESRA_OUT_OF_MEMORY(error);
    }
    return BESRA_OK;
}

/* A map whose held rows fall in the stage's buffer. */
static besra_map buffered(const stage *s, char *scratch, held_rows held) {
    besra_map map = s->out;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): row 0 may lie outside any object.
    map.data = (void *)((uintptr_t)scratch + s->offset -
                        (uintptr_t)(held.first * row_floats(&map)) * sizeof(float));
    return map;
}

/* Makes room for the wanted rows, keeps those that are there, and returns the first that is not. */
static int64_t slide(const stage *s, char *scratch, held_rows *held, held_rows wanted) {
    if (wanted.first < held->first || wanted.first >= held->end) {
        *held = (held_rows){wanted.first, wanted.first};
    } else if (wanted.end - held->first > s->capacity) {
        float *buffer = (float *)(scratch + s->offset);
        memmove(buffer, buffer + (wanted.first - held->first) * row_floats(&s->out),
                (size_t)((held->end - wanted.first) * row_floats(&s->out)) * sizeof(float));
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
    besra_cpu_strip strip = {s->in, s->out, rows.first, rows.end, scratch + chain->kernel_offset};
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
        held_rows needed = {start + BESRA_MAX(top, 0), start + BESRA_MIN(bottom + 1, s->in.h)};
        if (needed.first < needed.end) compute(chain, index - 1, needed, worker);
        strip.in = buffered(s - 1, scratch, held[index - 1]);
    }
    bool is_timed = chain->is_timed && worker == 0;
    double began = is_timed ? besra_clock_ms() : 0;
    s->step->kernel->strip(s->step, strip);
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
        compute(chain, chain->count - 1, (held_rows){row, row + count}, worker);
    }
}

void besra_cpu_chain_run(besra_cpu_chain *chain) {
    besra_cpu_program *program = chain->last->program;
    program->steps_run++;
    besra_threads_run(program->threads, chain->task_count, chain_task, chain);
}

void besra_cpu_chain_profile(besra_cpu_chain *chain, double *last_time) {
    for (int i = 0; i < chain->count; i++) chain->stages[i].milliseconds = 1e-6;
    chain->is_timed = true;
    double began = besra_clock_ms(), total = 0;
    besra_cpu_chain_run(chain);
    double elapsed = besra_clock_ms() - began;
    chain->is_timed = false;
    for (int i = 0; i < chain->count; i++) total += chain->stages[i].milliseconds;
    for (int i = 0; i < chain->count; i++)
        last_time[i + 1 - chain->count] = elapsed * chain->stages[i].milliseconds / total;
}
