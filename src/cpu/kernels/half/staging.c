#include "cpu/kernels/half/staging.h"

static int64_t span_of(const besra_window_axis *axis) {
    return (int64_t)(axis->size - 1) * axis->dilation + 1;
}

/* One line's right padding is also the next one's left. */
static int64_t line_width(const besra_conv_shape *conv) {
    const besra_window_axis *across = &conv->window.x;
    int64_t read = (int64_t)(conv->out.w - 1) * across->stride + span_of(across);
    int64_t columns = BESRA_MAX(read - BESRA_MAX(across->pad_before, 0),
                                BESRA_MIN(read, (int64_t)across->pad_before + conv->in.w));
    return BESRA_MAX(besra_ceil_div(columns, across->stride), conv->out.w);
}

/* Rows of the window are in the same phase if they are a multiple of this apart. */
static int64_t phase_count(const besra_window_axis *down) {
    int64_t count = 1;
    while (count < down->size && count * down->dilation % down->stride != 0) count++;
    return count;
}

/* How many lines below the first of its phase a row of the window is. */
static int64_t line_of_row(const staging *plan, const besra_window_axis *down, int64_t row) {
    return (row - row % plan->phases) * down->dilation / down->stride;
}

static int64_t last_line(const staging *plan, const besra_window_axis *down, int64_t phase) {
    return line_of_row(plan, down, down->size - 1 - phase);
}

staging plan_staging(const besra_conv_shape *conv) {
    const besra_window *window = &conv->window;
    int64_t chunks = besra_ceil_div(conv->in.c, STEP);
    int64_t tight = besra_round_up(conv->in.c, BESRA_IMAGE_PITCH);
    int64_t apart = window->x.size * chunks, joined = besra_ceil_div(window->x.size * tight, STEP);
    staging plan = {.width = line_width(conv), .phases = phase_count(&window->y)};
    /* Joined taps are not aligned, so they must save a quarter of the steps. */
    plan.joins_taps = window->x.dilation == 1 && 4 * joined <= 3 * apart;
    plan.depth = plan.joins_taps ? tight : STEP;
    plan.planes_per_phase = plan.joins_taps ? 1 : chunks;
    plan.step_count = window->y.size * (plan.joins_taps ? joined : apart);
    plan.halo = last_line(&plan, &window->y, 0) * plan.width +
                besra_ceil_div(span_of(&window->x), window->x.stride);
    return plan;
}

size_t size_planes(staging *plan, const besra_conv_shape *conv, int64_t positions) {
    int64_t read = (besra_round_up(positions, ROW_UNIT) + plan->halo) * conv->window.x.stride;
    /* A block's rows in one plane then fall in other sets of the cache than those in the next. */
    int64_t block = (int64_t)BLOCK_ROWS * STEP;
    plan->plane_size = besra_round_up(read * plan->depth, 2 * block) + block + STEP;
    return (size_t)(plan->plane_size * plan->phases * plan->planes_per_phase) * sizeof(element);
}

void list_staged_steps(const staging *plan, const besra_conv_shape *conv, depth_step *steps) {
    const besra_window *window = &conv->window;
    for (int64_t row = 0; row < window->y.size; row++) {
        int64_t column = line_of_row(plan, &window->y, row) * plan->width * window->x.stride;
        int64_t start =
            row % plan->phases * plan->planes_per_phase * plan->plane_size + column * plan->depth;
        if (plan->joins_taps) steps = list_steps(steps, start, window->x.size * plan->depth, STEP);
        for (int64_t x = 0; !plan->joins_taps && x < window->x.size; x++)
            steps = list_steps(steps, start + x * window->x.dilation * STEP, conv->in.c,
                               plan->plane_size);
    }
}

/* Planes are written in whole vectors, from front to back, so each write covers the excess of the
 * one before. */
VEC_INLINE void put(element *to, hvec value) { memcpy(to, &value, sizeof value); }

VEC_INLINE hvec get(bool is_fp32, const void *data, int64_t at, int count) {
    return is_fp32 ? hvec_narrow_first((const float *)data + at, count)
                   : hvec_load_first((const element *)data + at, count);
}

VEC_INLINE void put_zeros(const staging *plan, element *to, int64_t count) {
    for (int64_t plane = 0; plane < plan->planes_per_phase; plane++, to += plan->plane_size)
        for (int64_t i = 0; i < count; i += STEP) put(to + i, (hvec){0});
}

/* For pixels that lie as they will in the plane, several to a vector. */
VEC_INLINE void copy_packed(bool is_fp32, const besra_map *in, int64_t from, int64_t count,
                            element *to) {
    const void *data = in->data;
    hvec places, channels;
    for (int i = 0; i < STEP; i++) places[i] = (uint16_t)i;
    channels = (hvec)((places & (uint16_t)(in->pitch - 1)) < (uint16_t)in->c);
    int64_t at = 0, end = (count - 1) * in->pitch + in->c;
    for (; at + STEP <= end; at += STEP)
        put(to + at, get(is_fp32, data, from + at, STEP) & channels);
    put(to + at, get(is_fp32, data, from + at, (int)(end - at)) & channels);
}

VEC_INLINE void copy_pixels(bool is_fp32, const staging *plan, const besra_map *in, int64_t pixel,
                            int64_t count, element *to) {
    const int64_t pitch = in->pitch, depth = plan->depth, whole = in->c / STEP * (int64_t)STEP;
    const int64_t spacing = plan->joins_taps ? STEP : plan->plane_size;
    const int rest = in->c % STEP;
    const void *data = in->data;
    int64_t from = pixel * pitch;
    if (pitch == depth && STEP % depth == 0) {
        copy_packed(is_fp32, in, from, count, to);
        return;
    }
    for (; count > 0; count--, from += pitch, to += depth) {
        element *chunk = to;
        for (int64_t c = 0; c < whole; c += STEP, chunk += spacing)
            put(chunk, get(is_fp32, data, from + c, STEP));
        if (rest) put(chunk, get(is_fp32, data, from + whole, rest));
    }
}

VEC_INLINE void stage_phase(bool is_fp32, const staging *plan, const besra_conv_shape *conv,
                            band range, int phase, element *to) {
    const besra_window *window = &conv->window;
    const int64_t columns = plan->width * window->x.stride, pad = window->x.pad_before;
    const int64_t last = range.end - 1 + last_line(plan, &window->y, phase) * plan->width;
    int64_t left = (last - range.first) * window->x.stride + span_of(&window->x);
    int64_t column = range.first % plan->width * window->x.stride;
    for (int64_t line = range.first / plan->width; left > 0; line++, column = 0) {
        int64_t y = besra_window_position(&window->y, line, phase);
        int64_t end = BESRA_MIN(column + left, columns);
        int64_t first_real = BESRA_MAX(column, pad), end_real = BESRA_MIN(end, pad + conv->in.w);
        if (y < 0 || y >= conv->in.h || end_real <= first_real) first_real = end_real = end;
        put_zeros(plan, to, (first_real - column) * plan->depth);
        if (first_real < end_real)
            copy_pixels(is_fp32, plan, &conv->in,
                        (range.image * conv->in.h + y) * conv->in.w + first_real - pad,
                        end_real - first_real, to + (first_real - column) * plan->depth);
        put_zeros(plan, to + (end_real - column) * plan->depth, (end - end_real) * plan->depth);
        to += (end - column) * plan->depth;
        left -= end - column;
    }
    /* The last window's last step may read on. */
    if (plan->joins_taps) put_zeros(plan, to, STEP);
}

void stage_band(const staging *plan, const besra_conv_shape *conv, besra_type type, band range,
                element *planes) {
    for (int phase = 0; phase < plan->phases; phase++) {
        element *to = planes + phase * plan->planes_per_phase * plan->plane_size;
        if (type == BESRA_F32)
            stage_phase(true, plan, conv, range, phase, to);
        else
            stage_phase(false, plan, conv, range, phase, to);
    }
}
