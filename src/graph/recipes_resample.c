/* Padding and resizing. Each axis gets a table of the taps that make each of its output cells. */
#include "graph/recipes.h"

enum { MAX_WINDOW_PADDING = 1 << 16 };

void besra_split_padding(besra_window_axis *axis, int64_t total, bool more_after) {
    int32_t half = (int32_t)(total >> 1);
    axis->pad_before = more_after ? half : (int32_t)total - half;
    axis->pad_after = (int32_t)total - axis->pad_before;
}

void besra_same_padding(besra_builder *b, besra_window_axis *axis, int64_t length,
                        bool more_after) {
    int64_t last_start = (besra_ceil_div(length, axis->stride) - 1) * axis->stride;
    int64_t missing = last_start + (int64_t)(axis->size - 1) * axis->dilation + 1 - length;
    BESRA_SUPPORT(b, missing <= MAX_WINDOW_PADDING, "its padding has %lld; expected 0 to %d",
                  (long long)missing, MAX_WINDOW_PADDING);
    besra_split_padding(axis, BESRA_MAX(missing, 0), more_after);
}

static besra_value *new_table(besra_builder *b, int64_t length, int64_t taps, besra_tap **entries) {
    return besra_build_blank(b, BESRA_I32, (besra_shape){3, {length, taps, 2}}, (void *)entries);
}

static besra_value *padding_table(besra_builder *b, int64_t length, besra_padding padding) {
    besra_tap *taps;
    besra_value *table = new_table(b, padding.before + length + padding.after, 1, &taps);
    for (int64_t i = 0; i < length; i++)
        taps[padding.before + i] = (besra_tap){.position = (int32_t)i, .weight = 1};
    return table;
}

static besra_value *margin(besra_builder *b, const besra_value *x, int axis, int64_t length,
                           besra_value *fill) {
    besra_shape shape = x->shape;
    shape.dims[axis] = length;
    return besra_build_fill(b, besra_build_cast(b, fill, x->type), shape);
}

static int64_t padded_index(besra_pad_mode mode, int64_t index, int64_t length) {
    if (mode == BESRA_PAD_EDGE) return BESRA_MIN(BESRA_MAX(index, 0), length - 1);
    int64_t period = mode == BESRA_PAD_WRAP ? length : BESRA_MAX(2 * length - 2, 1);
    int64_t wrapped = (index % period + period) % period;
    return wrapped < length ? wrapped : period - wrapped;
}

besra_value *besra_build_pad_axis(besra_builder *b, besra_value *x, int axis, besra_padding padding,
                                  besra_pad_mode mode, besra_value *fill) {
    if (!padding.before && !padding.after) return x;
    if (mode == BESRA_PAD_CONSTANT) {
        besra_value *before = margin(b, x, axis, padding.before, fill);
        besra_value *after = margin(b, x, axis, padding.after, fill);
        return besra_build_concat(b, (besra_value *[]){before, x, after}, 3, axis);
    }
    int64_t length = x->shape.dims[axis];
    int64_t padded = padding.before + length + padding.after;
    BESRA_EXPECT(b, length > 0, "cannot repeat the edge of an empty axis");
    int64_t *indices;
    besra_value *list =
        besra_build_blank(b, BESRA_I64, (besra_shape){1, {padded}}, (void *)&indices);
    for (int64_t i = 0; i < padded; i++)
        indices[i] = padded_index(mode, i - padding.before, length);
    return besra_build_take(b, x, axis, list);
}

besra_value *besra_build_pad_map(besra_builder *b, besra_value *x, besra_padding rows,
                                 besra_padding columns) {
    const int64_t amounts[] = {rows.before, rows.after, columns.before, columns.after};
    if (!(amounts[0] | amounts[1] | amounts[2] | amounts[3])) return x;
    besra_resample_attrs attrs = {.only_pads = true};
    for (int i = 0; i < 4; i++) {
        BESRA_SUPPORT(b, amounts[i] >= 0 && amounts[i] <= BESRA_MAX_PADDING,
                      "its padding has %lld; expected 0 to %d", (long long)amounts[i],
                      BESRA_MAX_PADDING);
        attrs.pads[i] = (int32_t)amounts[i];
    }
    besra_shape shape = x->shape;
    int64_t *sides = shape.dims + shape.rank - 2;
    besra_value *down = padding_table(b, sides[0], rows);
    besra_value *across = padding_table(b, sides[1], columns);
    sides[0] = down->shape.dims[0];
    sides[1] = across->shape.dims[0];
    return besra_build_reshape(
        b, BESRA_BUILD(b, resample, &attrs, besra_build_rank(b, x, 4), down, across), shape);
}

/* As the scalers in TensorFlow's image_resizer_state.h. */
static double source_in_fp32(const besra_resize_rule *rule, besra_resize_axis axis, float cell) {
    float scale = (float)axis.in / (float)axis.out;
    if (rule->coordinates == BESRA_HALF_PIXEL) return (cell + 0.5f) * scale - 0.5f;
    if (rule->coordinates == BESRA_TF_HALF_PIXEL) return (cell + 0.5f) * scale;
    if (rule->coordinates == BESRA_ALIGN_CORNERS && axis.out > 1)
        scale = (float)(axis.in - 1) / (float)(axis.out - 1);
    return cell * scale;
}

/* A stated scale such as 1/3 is inexact, and only a quotient in FP32 is whole where it should be.
 */
static double unscaled(const besra_resize_rule *rule, besra_resize_axis axis, double position) {
    double quotient = position * axis.denominator / axis.numerator;
    bool is_rounded = rule->mode == BESRA_INTERPOLATE_NEAREST && axis.denominator == 1;
    return is_rounded ? (float)quotient : quotient;
}

static double source_of(const besra_resize_rule *rule, besra_resize_axis axis, double cell) {
    if (rule->in_fp32) return source_in_fp32(rule, axis, (float)cell);
    double in = (double)axis.in;
    double exact_out = in * axis.numerator / axis.denominator;
    double centre = unscaled(rule, axis, cell + 0.5);
    switch (rule->coordinates) {
    case BESRA_HALF_PIXEL_SYMMETRIC:
        return in / 2 * (1 - (double)axis.out / exact_out) + centre - 0.5;
    case BESRA_PYTORCH_HALF_PIXEL: return axis.out > 1 ? centre - 0.5 : 0;
    case BESRA_ALIGN_CORNERS: return axis.out > 1 ? cell * (in - 1) / (double)(axis.out - 1) : 0;
    case BESRA_ASYMMETRIC: return unscaled(rule, axis, cell);
    case BESRA_TF_HALF_PIXEL: return centre;
    default: return centre - 0.5;
    }
}

/* The triangle, or Keys' cubic convolution kernel. */
static double weight_at(const besra_resize_rule *rule, double distance) {
    double x = fabs(distance);
    double a = rule->cubic_coefficient;
    if (rule->mode == BESRA_INTERPOLATE_LINEAR) return fmax(1 - x, 0);
    if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

static double nearest_cell(const besra_resize_rule *rule, double source) {
    switch (rule->rounding) {
    case BESRA_ROUND_HALF_DOWN: return ceil(source - 0.5);
    case BESRA_ROUND_HALF_UP: return floor(source + 0.5);
    case BESRA_ROUND_DOWN: return floor(source);
    default: return ceil(source);
    }
}

besra_value *besra_build_resize_table(besra_builder *b, const besra_resize_rule *rule,
                                      besra_resize_axis axis) {
    if (axis.numerator == axis.denominator && axis.in == axis.out &&
        rule->coordinates != BESRA_TF_HALF_PIXEL)
        return padding_table(b, axis.in, (besra_padding){0});
    double shrink = rule->antialiases ? fmin(axis.numerator / axis.denominator, 1) : 1;
    double last = (double)axis.in - 1;
    /* A mode's number is its kernel's radius. */
    int64_t radius = (int64_t)fmin(ceil(rule->mode / shrink), INT32_MAX);
    int64_t count = BESRA_MAX(2 * radius, 1);
    besra_tap *taps;
    besra_value *table = new_table(b, axis.out, count, &taps);
    for (int64_t cell = 0; cell < axis.out; cell++, taps += count) {
        double source = source_of(rule, axis, (double)cell);
        double total = 0;
        for (int64_t i = 0; i < count; i++) {
            double position =
                radius ? floor(source) + (double)(i + 1 - radius) : nearest_cell(rule, source);
            double weight = radius ? weight_at(rule, (position - source) * shrink) : 1;
            if (radius && rule->excludes_outside && (position < 0 || position > last)) weight = 0;
            taps[i] = (besra_tap){.position = (int32_t)fmin(fmax(position, 0), last),
                                  .weight = (float)weight};
            total += weight;
        }
        for (int64_t i = 0; i < count && total != 0; i++)
            taps[i].weight = (float)(taps[i].weight / total);
    }
    return table;
}

/* How many times the table repeats each of `in` cells, if that is all that it does; otherwise 0. */
static int32_t repeats_in(const besra_value *table, int64_t in) {
    const besra_tap *taps = table->constant;
    int64_t out = table->shape.dims[0];
    if (table->shape.dims[1] != 1 || out % in != 0) return 0;
    int64_t factor = out / in;
    for (int64_t i = 0; i < out; i++)
        if (taps[i].position != i / factor) return 0;
    return (int32_t)factor;
}

besra_value *besra_build_upsample(besra_builder *b, besra_value *map,
                                  besra_upsample_attrs factors) {
    if (factors.y == 1 && factors.x == 1) return map;
    if (besra_made_by(map, &besra_op_upsample)) {
        const besra_upsample_attrs *earlier = map->producer->attrs;
        factors.y *= earlier->y;
        factors.x *= earlier->x;
        map = map->producer->inputs[0];
    }
    return BESRA_BUILD(b, upsample, &factors, map);
}

besra_value *besra_build_resize_map(besra_builder *b, besra_value *map, besra_value *rows,
                                    besra_value *columns) {
    besra_upsample_attrs factors = {.y = repeats_in(rows, map->shape.dims[BESRA_AXIS_H]),
                                    .x = repeats_in(columns, map->shape.dims[BESRA_AXIS_W])};
    if (factors.y == 1 && factors.x == 1) return map;
    if (factors.y && factors.x && map->type == BESRA_F32)
        return besra_build_upsample(b, map, factors);
    return BESRA_BUILD(b, resample, &(besra_resample_attrs){0}, map, rows, columns);
}

besra_value *besra_build_resize(besra_builder *b, besra_value *x, besra_value *const *tables) {
    besra_shape shape = x->shape;
    bool keeps[BESRA_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        keeps[axis] = repeats_in(tables[axis], shape.dims[axis]) == 1;
    if (shape.rank == 4 && keeps[0] && keeps[1])
        return besra_build_resize_map(b, x, tables[2], tables[3]);
    if (shape.rank == 4 && keeps[0] && keeps[3]) {
        besra_value *map = besra_build_move_axis(b, x, 3, BESRA_AXIS_C);
        map = besra_build_resize_map(b, map, tables[1], tables[2]);
        return besra_build_move_axis(b, map, BESRA_AXIS_C, 3);
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        if (keeps[axis]) continue;
        int64_t inner = besra_span(x, axis + 1, shape.rank);
        x = besra_build_reshape(
            b, x, (besra_shape){4, {1, besra_span(x, 0, axis), shape.dims[axis], inner}});
        x = besra_build_resize_map(b, x, tables[axis], padding_table(b, inner, (besra_padding){0}));
        shape.dims[axis] = tables[axis]->shape.dims[0];
        x = besra_build_reshape(b, x, shape);
    }
    return x;
}
