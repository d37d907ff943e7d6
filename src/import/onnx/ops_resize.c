/* Resizing and padding. Each axis gets a table that says what every output cell is made of. */
#include "import/onnx/translate.h"

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, TF_HALF_PIXEL };
enum { ROUND_DOWN_AT_HALF, ROUND_UP_AT_HALF, FLOOR, CEIL };

typedef struct {
    int mode, coordinates, rounding;
    bool antialiases, excludes_outside;
    double cubic;
} resize_rule;

/* The scale is the quotient, kept apart so that whole positions come out exact. */
typedef struct {
    int64_t in, out;
    double numerator, denominator;
} resize_axis;

static besra_value *new_table(onnx_translator *t, int64_t length, int64_t taps,
                              besra_tap **entries) {
    return besra_build_blank(t->b, BESRA_I32, (besra_shape){3, {length, taps, 2}}, entries);
}

/* Cell i is the input's cell i - before, or zero. */
static besra_value *shifted_table(onnx_translator *t, int64_t in, int64_t before, int64_t after) {
    besra_tap *taps;
    besra_value *table = new_table(t, before + in + after, 1, &taps);
    for (int64_t i = 0; i < in; i++) taps[before + i] = (besra_tap){(int32_t)i, 1};
    return table;
}

static double source_of(const resize_rule *rule, resize_axis axis, double cell) {
    double in = (double)axis.in, exact_out = in * axis.numerator / axis.denominator;
    double centre = (cell + 0.5) * axis.denominator / axis.numerator;
    switch (rule->coordinates) {
    case SYMMETRIC: return in / 2 * (1 - (double)axis.out / exact_out) + centre - 0.5;
    case PYTORCH_HALF_PIXEL: return axis.out > 1 ? centre - 0.5 : 0;
    case ALIGN_CORNERS: return axis.out > 1 ? cell * (in - 1) / (double)(axis.out - 1) : 0;
    case ASYMMETRIC: return cell * axis.denominator / axis.numerator;
    case TF_HALF_PIXEL: return centre;
    default: return centre - 0.5;
    }
}

static double weight_at(const resize_rule *rule, double distance) {
    double x = fabs(distance), a = rule->cubic;
    if (rule->mode == LINEAR) return fmax(1 - x, 0);
    return x <= 1  ? ((a + 2) * x - (a + 3)) * x * x + 1
           : x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
                   : 0;
}

static besra_value *resize_table(onnx_translator *t, const resize_rule *rule, resize_axis axis) {
    if (axis.numerator == axis.denominator && axis.in == axis.out &&
        rule->coordinates != TF_HALF_PIXEL)
        return shifted_table(t, axis.in, 0, 0);
    double shrink = rule->antialiases ? fmin(axis.numerator / axis.denominator, 1) : 1,
           last = (double)axis.in - 1;
    int64_t reach = (int64_t)fmin(ceil(rule->mode / shrink), INT32_MAX),
            count = BESRA_MAX(2 * reach, 1);
    besra_tap *taps;
    besra_value *table = new_table(t, axis.out, count, &taps);
    for (int64_t cell = 0; cell < axis.out; cell++, taps += count) {
        double source = source_of(rule, axis, (double)cell), total = 0;
        const double nearest[] = {ceil(source - 0.5), floor(source + 0.5), floor(source),
                                  ceil(source)};
        for (int64_t i = 0; i < count; i++) {
            double position =
                reach ? floor(source) + (double)(i + 1 - reach) : nearest[rule->rounding];
            double weight = reach ? weight_at(rule, (position - source) * shrink) : 1;
            if (reach && rule->excludes_outside && (position < 0 || position > last)) weight = 0;
            taps[i] = (besra_tap){(int32_t)fmin(fmax(position, 0), last), (float)weight};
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
    int64_t out = table->shape.dims[0], factor = out / in;
    if (table->shape.dims[1] != 1 || out % in != 0) return 0;
    for (int64_t i = 0; i < out; i++)
        if (taps[i].position != i / factor) return 0;
    return (int32_t)factor;
}

static besra_value *resample_map(onnx_translator *t, besra_value *map, besra_value *down,
                                 besra_value *across) {
    besra_upsample_attrs factors = {repeats_in(down, map->shape.dims[2]),
                                    repeats_in(across, map->shape.dims[3])};
    if (factors.y == 1 && factors.x == 1) return map;
    if (factors.y && factors.x && map->type == BESRA_F32)
        return BESRA_BUILD(t->b, upsample, &factors, map);
    return BESRA_BUILD(t->b, resample, &(besra_resample_attrs){0}, map, down, across);
}

static besra_value *resample(onnx_translator *t, besra_value *x, besra_value *const *tables) {
    besra_shape shape = x->shape;
    bool keeps[BESRA_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        keeps[axis] = repeats_in(tables[axis], shape.dims[axis]) == 1;
    if (shape.rank == 4 && keeps[0] && keeps[1]) return resample_map(t, x, tables[2], tables[3]);
    if (shape.rank == 4 && keeps[0] && keeps[3])
        return besra_build_move_axis(
            t->b, resample_map(t, besra_build_move_axis(t->b, x, 3, 1), tables[1], tables[2]), 1,
            3);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (keeps[axis]) continue;
        int64_t inner = onnx_span(x, axis + 1, shape.rank);
        x = besra_build_reshape(
            t->b, x, (besra_shape){4, {1, onnx_span(x, 0, axis), shape.dims[axis], inner}});
        shape.dims[axis] = tables[axis]->shape.dims[0];
        x = besra_build_reshape(
            t->b, resample_map(t, x, tables[axis], shifted_table(t, inner, 0, 0)), shape);
    }
    return x;
}

static resize_rule read_rule(onnx_translator *t, bool is_old) {
    resize_rule rule = {.mode = onnx_choice(t, "mode", "nearest|linear|cubic"),
                        .coordinates = ASYMMETRIC,
                        .rounding = FLOOR};
    if (is_old) return rule;
    rule.coordinates = onnx_choice(t, "coordinate_transformation_mode",
                                   "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_"
                                   "corners|asymmetric|tf_half_pixel_for_nn");
    rule.rounding =
        onnx_choice(t, "nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil");
    rule.antialiases = onnx_whole(t, "antialias", 0);
    rule.excludes_outside = onnx_whole(t, "exclude_outside", 0);
    rule.cubic = onnx_real(t, "cubic_coeff_a", -0.75f);
    onnx_attribute_of(t, "extrapolation_value"); /* It concerns only tf_crop_and_resize. */
    return rule;
}

static void read_sizes(onnx_translator *t, bool is_old, resize_axis *plans) {
    const besra_value *x = onnx_input(t, 0);
    const onnx_attribute *old_scales = onnx_attribute_of(t, "scales");
    besra_value *scales = old_scales ? besra_build_reals(t->b, old_scales->reals, old_scales->count)
                                     : onnx_optional(t, is_old ? 1 : 2);
    onnx_list sizes = onnx_list_of(t, 3, NULL), axes = onnx_list_of(t, -1, "axes");
    int policy = onnx_choice(t, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    int64_t count = sizes.count ? sizes.count : scales ? besra_shape_count(&scales->shape) : 0;
    ONNX_REQUIRE(t,
                 count == (axes.at ? axes.count : x->shape.rank) && count <= x->shape.rank &&
                     besra_shape_count(&x->shape) > 0,
                 "has %lld scales or sizes for %s; expected one for each axis", (long long)count,
                 besra_shape_format(&x->shape).text);
    for (int axis = 0; axis < x->shape.rank; axis++)
        plans[axis] = (resize_axis){x->shape.dims[axis], x->shape.dims[axis], 1, 1};
    resize_axis *chosen[BESRA_MAX_RANK];
    double common = policy == 1 ? INFINITY : 0;
    for (int64_t i = 0; i < count; i++) {
        resize_axis *plan = chosen[i] =
            &plans[axes.at ? onnx_axis(t, axes.at[i], x->shape.rank) : i];
        plan->numerator =
            sizes.count ? (double)sizes.at[i] : besra_get_real(scales->constant, scales->type, i);
        plan->denominator = sizes.count ? (double)plan->in : 1;
        plan->out = sizes.count ? sizes.at[i]
                                : besra_real_to_whole((float)plan->numerator * (float)plan->in);
        ONNX_REQUIRE(t, plan->out >= 1 && plan->out <= INT32_MAX,
                     "gives an axis of %lld; expected 1 to %d", (long long)plan->out, INT32_MAX);
        common = (policy == 1 ? fmin : fmax)(common, plan->numerator / plan->denominator);
    }
    for (int64_t i = 0; i < count && policy && sizes.count; i++)
        *chosen[i] = (resize_axis){
            chosen[i]->in, (int64_t)fmax(common * (double)chosen[i]->in + 0.5, 1), common, 1};
}

static void resize(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0), *tables[BESRA_MAX_RANK];
    bool is_old = t->op->variant || t->file->opset < 11;
    resize_rule rule = read_rule(t, is_old);
    resize_axis plans[BESRA_MAX_RANK] = {{0}};
    read_sizes(t, is_old, plans);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (is_old) rule.rounding = plans[axis].out < plans[axis].in ? CEIL : FLOOR;
        tables[axis] = resize_table(t, &rule, plans[axis]);
    }
    onnx_give(t, 0, resample(t, x, tables));
}

enum { CONSTANT, REFLECT, EDGE, WRAP };

static besra_value *pad_axis(onnx_translator *t, besra_value *x, int axis, const int64_t *amounts,
                             int mode, besra_value *fill) {
    int64_t length = x->shape.dims[axis], *positions;
    if (mode == CONSTANT) {
        besra_value *parts[3] = {NULL, x};
        for (int side = 0; side < 2; side++) {
            besra_convert_attrs margin = {x->type, x->shape};
            margin.shape.dims[axis] = amounts[side];
            parts[side ? 2 : 0] =
                BESRA_BUILD(t->b, convert, &margin, besra_build_rank(t->b, fill, x->shape.rank));
        }
        return besra_build_concat(t->b, parts, 3, axis);
    }
    ONNX_REQUIRE(t, length > 0, "cannot repeat the edge of an empty axis");
    besra_value *list = besra_build_blank(
        t->b, BESRA_I64, (besra_shape){1, {amounts[0] + length + amounts[1]}}, &positions);
    int64_t period = mode == WRAP ? length : BESRA_MAX(2 * length - 2, 1);
    for (int64_t i = 0; i < list->shape.dims[0]; i++) {
        int64_t at = i - amounts[0], turned = (at % period + period) % period;
        positions[i] = mode == EDGE      ? BESRA_MIN(BESRA_MAX(at, 0), length - 1)
                       : turned < length ? turned
                                         : period - turned;
    }
    return onnx_take(t, x, axis, list);
}

/* Zeros around a map's rows and columns are a resampling, which a convolution after it absorbs. */
static besra_value *pad_map(onnx_translator *t, besra_value *x, int64_t (*amounts)[2]) {
    int first = x->shape.rank - 2;
    besra_shape shape = x->shape;
    besra_resample_attrs attrs = {.only_pads = true};
    besra_value *tables[2];
    for (int i = 0; i < 4; i++) attrs.pads[i] = (int32_t)amounts[first + i / 2][i % 2];
    for (int i = 0; i < 2; i++) {
        tables[i] =
            shifted_table(t, shape.dims[first + i], amounts[first + i][0], amounts[first + i][1]);
        shape.dims[first + i] = tables[i]->shape.dims[0];
    }
    return besra_build_reshape(
        t->b,
        BESRA_BUILD(t->b, resample, &attrs, besra_build_rank(t->b, x, 4), tables[0], tables[1]),
        shape);
}

static besra_value *cut(onnx_translator *t, besra_value *x, int64_t (*cuts)[2]) {
    for (int axis = 0; axis < x->shape.rank; axis++)
        x = besra_build_slice(t->b, x, axis, cuts[axis][0],
                              x->shape.dims[axis] - cuts[axis][0] - cuts[axis][1]);
    return x;
}

static void pad(onnx_translator *t) {
    enum { MOST_PADDING = 1 << 24 };
    besra_value *x = onnx_input(t, 0), *fill = onnx_optional(t, 2);
    int rank = x->shape.rank, mode = onnx_choice(t, "mode", "constant|reflect|edge|wrap");
    onnx_list given = onnx_list_of(t, 1, "pads"), axes = onnx_list_of(t, 3, NULL);
    fill = fill ? besra_build_reshape(t->b, fill, (besra_shape){0})
                : besra_build_scalar(t->b, x->type, onnx_real(t, "value", 0));
    ONNX_REQUIRE(t, given.count == 2 * (axes.at ? axes.count : rank),
                 "has %lld pads; expected two for each axis", (long long)given.count);
    int64_t amounts[BESRA_MAX_RANK][2] = {{0}}, cuts[BESRA_MAX_RANK][2] = {{0}};
    unsigned grown = 0;
    for (int64_t i = 0, half = given.count / 2; i < given.count; i++) {
        int axis = axes.at ? onnx_axis(t, axes.at[i % half], rank) : (int)(i % half);
        int64_t amount = given.at[i];
        ONNX_SUPPORT(t, amount >= -MOST_PADDING && amount <= MOST_PADDING,
                     "has a pad of %lld, over the limit of %d", (long long)amount, MOST_PADDING);
        (amount < 0 ? cuts : amounts)[axis][i / half] = amount < 0 ? -amount : amount;
        if (amount > 0) grown |= 1u << axis;
    }
    /* A constant's cut may reach into the padding of the other side. */
    if (mode != CONSTANT) x = cut(t, x, cuts);
    bool adds_zeros = mode == CONSTANT && x->type == BESRA_F32 && fill->constant &&
                      besra_get_real(fill->constant, fill->type, 0) == 0;
    if (grown && adds_zeros && (rank == 3 || rank == 4) && grown % (1u << (rank - 2)) == 0 &&
        !x->constant) {
        x = pad_map(t, x, amounts);
    } else if (grown && adds_zeros && rank == 4 && !(grown & 9) && !x->constant) {
        int64_t of_map[4][2] = {
            {0}, {0}, {amounts[1][0], amounts[1][1]}, {amounts[2][0], amounts[2][1]}};
        x = besra_build_move_axis(t->b, pad_map(t, besra_build_move_axis(t->b, x, 3, 1), of_map), 1,
                                  3);
    } else {
        for (int axis = 0; axis < rank; axis++)
            if (grown >> axis & 1) x = pad_axis(t, x, axis, amounts[axis], mode, fill);
    }
    onnx_give(t, 0, mode == CONSTANT ? cut(t, x, cuts) : x);
}

const onnx_operator onnx_resize_operators[] = {
    {"Resize", resize, 0, 14, 0, "Not `tf_crop_and_resize`"},
    {"Upsample", resize, 1, 2},
    {"Pad", pad, 0, 1 << 1 | 1 << 3},
    {0},
};
