/* A convolution as a product of 16-bit numbers, whatever the types of its maps.
 *
 * A task stages a band of the input, and takes each block of it through a group of panels, so that
 * the block stays in the first-level cache and the group in the second. Between a block's steps it
 * finishes the block before, and prefetches the next group. */
#include "cpu/kernels/half/finish.h"
#include "cpu/kernels/half/staging.h"

enum {
    LINE_BYTES = 64,
    BLOCK_SUMS = BLOCK_ROWS * PANEL,
    LEAST_FINISHED_ROWS = 8, /* At a time. */
    MOST_TASKS_PER_THREAD = 4,
    MOST_PADDING = 8 /* Staged pixels for each of the input's and output's. */
};

/* For a first-level cache of 48 KB, and a second of 1 or 2 MB. */
enum {
    UNSTREAMED_BYTES = 24 * 1024,
    GROUP_BYTES = 128 * 1024,
    CACHED_WEIGHT_BYTES = 512 * 1024,
    BAND_BYTES = 128 * 1024,
    LARGE_BAND_BYTES = 768 * 1024,
    LEAST_BAND_POSITIONS = 256,
    LEAST_HALOS = 4 /* In a band, since its neighbour stages each halo again. */
};

/* Estimates, for sharing out the work. */
#define FINISH_CYCLES 300.0 /* For a block. */
#define FAR_BYTES_PER_CYCLE 5.0
#define NEAR_BYTES_PER_CYCLE 16.0
#define LEAST_TASK_CYCLES 3000.0

typedef struct {
    besra_conv_shape conv; /* A pointwise one's pixels are all in one row. */
    besra_type input_type;
    staging staged;
    finisher finish;
    const depth_step *steps;
    const depth_step *steps_in_place; /* NULL if the input is always staged. */
    const float *biases;
    const element *weights;
    int64_t panel_size; /* In elements. */
    int panels, group_panels;
    int64_t band_positions;
    /* Tasks are numbered by [part of the pixels][share of the panels][piece of the part]. */
    int64_t parts, shares, pieces;
} gemm_state;

static bool gemm_supports(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    if (conv.groups > 1) return false;
    /* Such layers take in or give out coordinates, which 16 bits would blur. */
    if (conv.taps == 1 && conv.in.c <= BESRA_IMAGE_PITCH) return false;
    if (conv.out.c == 1 && conv.taps == 1 && conv.in.c <= 2 * STEP) return false;
#ifdef BESRA_ISA_FHM
    /* It multiplies no faster than FP32 does, where Winograd needs a quarter of the products. */
    bool is_3x3 = conv.window.x.size == 3 && conv.window.y.size == 3;
    if (is_3x3 && conv.window.x.stride == 1 && conv.in.c > 2 * STEP) return false;
#endif
    staging plan = plan_staging(&conv);
    double staged =
        (double)plan.phases * (double)(conv.out.h * plan.width + plan.halo) * conv.window.x.stride;
    double real = (double)conv.in.h * conv.in.w + (double)conv.out.h * conv.out.w + BLOCK_ROWS;
    return staged <= MOST_PADDING * real;
}

/* ---- Running --------------------------------------------------------------------------------- */

/* A place in a band. */
typedef struct {
    int64_t column; /* In its line. */
    int64_t pixel;  /* The next of the output's. */
} cursor;

/* What is done between a block's steps. */
typedef struct {
    const finisher *with;
    int64_t real_width, width; /* Of a line. */
    /* The rest of the block before. */
    finish_function *finish;
    pixel_run *run;
    int64_t column;
    int rows, rows_per_step;
    const char *next_weights, *end_weights;
    int64_t lines_per_step;
} side_jobs;

VEC_INLINE void finish_rows(side_jobs *jobs, int rows) {
    jobs->rows -= rows;
    while (rows > 0) {
        bool is_real = jobs->column < jobs->real_width;
        int count = (int)BESRA_MIN(rows, (is_real ? jobs->real_width : jobs->width) - jobs->column);
        if (is_real)
            jobs->finish(jobs->with, jobs->run, count);
        else
            jobs->run->sums += (int64_t)count * PANEL;
        jobs->column = jobs->column + count == jobs->width ? 0 : jobs->column + count;
        rows -= count;
    }
}

VEC_INLINE void work_between_steps(void *context) {
    side_jobs *jobs = context;
    for (int64_t line = 0; line < jobs->lines_per_step && jobs->next_weights < jobs->end_weights;
         line++, jobs->next_weights += LINE_BYTES)
        __builtin_prefetch(jobs->next_weights, 0, 2);
    finish_rows(jobs, BESRA_MIN(jobs->rows, jobs->rows_per_step));
}

static cursor cursor_at(const gemm_state *s, int64_t image, int64_t position) {
    const besra_map *out = &s->conv.out;
    uint32_t width = (uint32_t)s->staged.width;
    int64_t line = position / width, column = position % width;
    return (cursor){.column = column,
                    .pixel = (image * out->h + line) * out->w + BESRA_MIN(column, out->w)};
}

typedef struct {
    int first, end;
} panel_range;

/* `block` has the band's inputs and steps, and two blocks' memory for sums. */
static void multiply_band(const gemm_state *s, const besra_conv_shape *conv, block_product block,
                          band range, panel_range panels) {
    const element *inputs = block.inputs;
    float *other_sums = block.sums + BLOCK_SUMS;
    const int64_t blocks = besra_ceil_div(range.end - range.first, BLOCK_ROWS);
    /* The last rows are finished after the tiles are stored, which hides the wait for that. */
    int each = (int)besra_ceil_div(BLOCK_ROWS, block.step_count + 1);
    pixel_run run = {0};
    side_jobs jobs = {.with = &s->finish,
                      .real_width = conv->out.w,
                      .width = s->staged.width,
                      .run = &run,
                      .rows_per_step = BESRA_MAX(each, LEAST_FINISHED_ROWS)};
    for (int group = panels.first, end; group < panels.end; group = end) {
        end = BESRA_MIN(group + s->group_panels, panels.end);
        int64_t bytes = (end - group) * s->panel_size * (int64_t)sizeof(element);
        block.streams = bytes > UNSTREAMED_BYTES;
        jobs.next_weights = (const char *)(s->weights + end * s->panel_size);
        jobs.end_weights =
            (const char *)(s->weights +
                           BESRA_MIN(end + s->group_panels, panels.end) * s->panel_size);
        jobs.lines_per_step = besra_ceil_div(STEP_WEIGHTS * sizeof(element) / LINE_BYTES, blocks);
        for (int64_t position = range.first; position < range.end; position += BLOCK_ROWS) {
            cursor start = cursor_at(s, range.image, position);
            block.inputs = inputs + (position - range.first) * block.input_stride;
            block.rows = (int)BESRA_MIN(range.end - position, BLOCK_ROWS);
            for (int panel = group; panel < end; panel++) {
                block.panel = s->weights + panel * s->panel_size;
                block.bias = s->biases + (int64_t)panel * PANEL;
                block.columns = conv->out.c - panel * PANEL;
                multiply_block(&block, work_between_steps, &jobs);
                finish_rows(&jobs, jobs.rows);
                jobs.finish = s->finish.by_vectors[block.columns > LANES];
                jobs.column = start.column;
                jobs.rows = block.rows;
                run = run_from(&s->finish, conv, block.sums, start.pixel, panel * PANEL);
                float *filled = block.sums;
                block.sums = other_sums;
                other_sums = filled;
            }
        }
    }
    finish_rows(&jobs, jobs.rows);
}

static void run_positions(const gemm_state *s, const besra_conv_shape *conv, band all,
                          panel_range panels, float *scratch) {
    element *planes = (element *)(scratch + 2 * (int64_t)BLOCK_SUMS);
    block_product block = {
        .sums = scratch, .sum_stride = PANEL, .step_count = s->staged.step_count};
    for (band range = all; range.first < all.end; range.first = range.end) {
        int64_t left = all.end - range.first;
        int64_t even = besra_ceil_div(left, besra_ceil_div(left, s->band_positions));
        range.end = BESRA_MIN(range.first + besra_round_up(even, BLOCK_ROWS), all.end);
        if (s->steps_in_place && (range.end - range.first) % ROW_UNIT == 0) {
            block.inputs = (const element *)conv->in.data + range.first * conv->in.pitch;
            block.input_stride = conv->in.pitch;
            block.steps = s->steps_in_place;
        } else {
            stage_band(&s->staged, conv, s->input_type, range, planes);
            block.inputs = planes;
            block.input_stride = s->staged.depth * conv->window.x.stride;
            block.steps = s->steps;
        }
        multiply_band(s, conv, block, range, panels);
    }
}

/* Up to the last pixel of so many rows. */
static int64_t positions_of(const gemm_state *s, int64_t rows) {
    return (rows - 1) * s->staged.width + s->conv.out.w;
}

static int64_t units_per_image(const gemm_state *s) {
    return besra_ceil_div(positions_of(s, s->conv.out.h), ROW_UNIT);
}

static void gemm_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    const gemm_state *s = layer->state;
    int64_t share = task / s->pieces % s->shares, each = units_per_image(s);
    int64_t piece = task / s->pieces / s->shares * s->pieces + task % s->pieces;
    int64_t units = each * s->conv.out.n, end = units * (piece + 1) / (s->parts * s->pieces);
    panel_range panels = {.first = (int)(s->panels * share / s->shares),
                          .end = (int)(s->panels * (share + 1) / s->shares)};
    begin_blocks(s->steps->pairs);
    for (int64_t unit = units * piece / (s->parts * s->pieces), count; unit < end; unit += count) {
        count = BESRA_MIN(end - unit, each - unit % each);
        band range = {.image = unit / each, .first = unit % each * ROW_UNIT};
        range.end = BESRA_MIN(range.first + count * ROW_UNIT, positions_of(s, s->conv.out.h));
        run_positions(s, &s->conv, range, panels, besra_cpu_scratch(layer, worker));
    }
    end_blocks();
}

static void gemm_strip(const besra_cpu_layer *layer, besra_cpu_strip strip) {
    const gemm_state *s = layer->state;
    besra_conv_shape conv = s->conv;
    conv.in.data = strip.in.data;
    conv.in.pitch = strip.in.pitch;
    conv.out.data = strip.out.data;
    conv.out.pitch = strip.out.pitch;
    const panel_range panels = {.end = s->panels};
    begin_blocks(s->steps->pairs);
    if (besra_conv_is_pointwise(&conv)) {
        band range = {.first = strip.first * strip.out.w, .end = strip.end * strip.out.w};
        run_positions(s, &conv, range, panels, strip.scratch);
    } else {
        for (int64_t row = strip.first, count; row < strip.end; row += count) {
            int64_t y = row % conv.out.h;
            count = BESRA_MIN(strip.end - row, conv.out.h - y);
            band range = {.image = row / conv.out.h,
                          .first = y * s->staged.width,
                          .end = positions_of(s, y + count)};
            run_positions(s, &conv, range, panels, strip.scratch);
        }
    }
    end_blocks();
}

/* ---- Preparing ------------------------------------------------------------------------------- */

static int64_t position_bytes(const gemm_state *s) {
    const staging *plan = &s->staged;
    return plan->phases * plan->planes_per_phase * plan->depth * s->conv.window.x.stride *
           (int64_t)sizeof(element);
}

/* For the slowest thread. Its weights come from afar, and so do inputs that others wrote. */
static double thread_cycles(const gemm_state *s, int64_t parts, int64_t shares) {
    double units = (double)besra_ceil_div(units_per_image(s) * s->conv.out.n, parts);
    double panels = (double)besra_ceil_div(s->panels, shares);
    double block = fmax((double)s->staged.step_count * STEP_CYCLES, FINISH_CYCLES);
    double own = units * ROW_UNIT * (double)position_bytes(s);
    double halo = (double)s->staged.halo * (double)position_bytes(s);
    double far = panels * (double)s->panel_size * sizeof(element) + halo +
                 own * (double)(shares - 1) / (double)shares;
    return ceil(units / 2) * panels * block + far / FAR_BYTES_PER_CYCLE +
           own / NEAR_BYTES_PER_CYCLE;
}

static void divide_work(besra_cpu_layer *layer, gemm_state *s) {
    int64_t threads = besra_threads_count(layer->program->threads);
    if (thread_cycles(s, 1, 1) < LEAST_TASK_CYCLES) threads = 1;
    s->shares = 1;
    for (int64_t shares = 2; shares <= BESRA_MIN(threads, s->panels); shares++)
        if (threads % shares == 0 && thread_cycles(s, threads / shares, shares) <
                                         thread_cycles(s, threads / s->shares, s->shares))
            s->shares = shares;
    s->parts = threads / s->shares;

    int64_t panel_bytes = s->panel_size * (int64_t)sizeof(element);
    int64_t weight_bytes = besra_ceil_div(s->panels, s->shares) * panel_bytes;
    s->group_panels = (int)BESRA_MAX(GROUP_BYTES / panel_bytes, 1);
    /* Weights that the second-level cache cannot keep are read again for each band. */
    int64_t band_bytes = weight_bytes > CACHED_WEIGHT_BYTES ? LARGE_BAND_BYTES : BAND_BYTES;
    int64_t least = BESRA_MAX(LEAST_HALOS * s->staged.halo, LEAST_BAND_POSITIONS);
    int64_t positions = BESRA_MAX(band_bytes / position_bytes(s) - s->staged.halo, least);
    s->band_positions =
        besra_round_up(BESRA_MIN(positions, positions_of(s, s->conv.out.h)), BLOCK_ROWS);

    int64_t pieces = units_per_image(s) * s->conv.out.n * ROW_UNIT / (s->parts * least);
    if (threads == 1 || weight_bytes > CACHED_WEIGHT_BYTES) pieces = 1;
    s->pieces = BESRA_MAX(BESRA_MIN(pieces, MOST_TASKS_PER_THREAD), 1);
    layer->task_count = threads * s->pieces;
}

static void pack_weights(const gemm_state *s, float *biases, element *weights) {
    const besra_conv_shape *conv = &s->conv;
    for (int filter = 0; filter < conv->out.c; filter++) {
        element *panel = weights + filter / PANEL * s->panel_size;
        biases[filter] = conv->bias ? conv->bias[filter] : 0;
        for (int64_t tap = 0; tap < conv->taps; tap++) {
            int64_t depth = depth_of_tap(&s->staged, &conv->window, tap);
            for (int64_t c = 0; c < conv->in.c; c++)
                besra_store_element(panel, HALF_TYPE, weight_place(depth + c, filter % PANEL),
                                    besra_conv_weight(conv, filter, c, tap));
        }
    }
}

static besra_status take_weights(besra_cpu_layer *layer, gemm_state *s, besra_error *error) {
    int64_t bias_count = besra_round_up((int64_t)s->panels * PANEL, LINE_BYTES / sizeof(float));
    bool has_packed;
    float *biases =
        besra_cpu_weights(layer, bias_count + s->panels * s->panel_size / 2, &has_packed);
    if (!biases) return BESRA_OUT_OF_MEMORY(error);
    element *weights = (element *)(biases + bias_count);
    if (!has_packed) pack_weights(s, biases, weights);
    s->biases = biases;
    s->weights = weights;
    return BESRA_OK;
}

/* No step may read past a pixel's own channels, since what is there need not be finite. */
static bool can_read_in_place(const gemm_state *s) {
    return besra_conv_is_pointwise(&s->conv) && s->input_type == HALF_TYPE &&
           (s->conv.in.c % STEP == 0 || (s->conv.in.c < STEP && s->conv.in.c % 2 == 0));
}

static void join_rows(besra_map *map) {
    map->w *= map->n * map->h;
    map->n = map->h = 1;
}

static besra_status gemm_prepare(besra_cpu_layer *layer, besra_error *error) {
    besra_region *region = &layer->program->region;
    gemm_state *s = BESRA_NEW(region, gemm_state, 1);
    if (!s) return BESRA_OUT_OF_MEMORY(error);
    s->conv = besra_conv_shape_of(layer->node, layer->program->arena);
    s->input_type = layer->node->inputs[BESRA_CONV_INPUT]->type;
    if (besra_conv_is_pointwise(&s->conv)) {
        join_rows(&s->conv.in);
        join_rows(&s->conv.out);
    }
    s->staged = plan_staging(&s->conv);
    s->panels = (int)besra_ceil_div(s->conv.out.c, PANEL);
    s->panel_size = s->staged.step_count * STEP_WEIGHTS;
    plan_finish(&s->finish, layer->node);
    divide_work(layer, s);
    layer->state = s;
    layer->scratch_size = layer->strip_scratch_size =
        2 * sizeof(float[BLOCK_SUMS]) + size_planes(&s->staged, &s->conv, s->band_positions);

    depth_step *steps = BESRA_NEW(region, depth_step, 2 * (size_t)s->staged.step_count);
    if (!steps) return BESRA_OUT_OF_MEMORY(error);
    list_staged_steps(&s->staged, &s->conv, steps);
    s->steps = steps;
    if (can_read_in_place(s)) {
        s->steps_in_place = steps + s->staged.step_count;
        list_steps(steps + s->staged.step_count, 0, s->conv.in.c, STEP);
    }
    return take_weights(layer, s, error);
}

const besra_cpu_kernel ISA_SYMBOL(gemm) = {.name = SET_PREFIX "gemm",
                                           .op = &besra_op_conv,
                                           .type = HALF_TYPE,
                                           .mixes_types = true,
                                           .supports = gemm_supports,
                                           .prepare = gemm_prepare,
                                           .task = gemm_task,
                                           .strip = gemm_strip};
