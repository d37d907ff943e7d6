/* The operators that pick elements by position. */
#include "import/onnx/ops.h"

static void append_axes(onnx_translator *t, besra_shape *shape, const besra_value *of, int first,
                        int end) {
    BESRA_SUPPORT(t->b, shape->rank + end - first <= BESRA_MAX_RANK,
                  "makes a tensor of more axes than the limit of %d", BESRA_MAX_RANK);
    for (int axis = first; axis < end; axis++) shape->dims[shape->rank++] = of->shape.dims[axis];
}

static void gather(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0), *positions = onnx_input(t, 1);
    int axis = besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", 0), x->shape.rank);
    besra_shape shape = {0};
    append_axes(t, &shape, x, 0, axis);
    append_axes(t, &shape, positions, 0, positions->shape.rank);
    append_axes(t, &shape, x, axis + 1, x->shape.rank);
    onnx_give(t, 0, besra_build_reshape(t->b, besra_build_take(t->b, x, axis, positions), shape));
}

static void gather_elements(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0), *positions = onnx_input(t, 1);
    int axis = besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", 0), x->shape.rank);
    for (int other = 0; other < positions->shape.rank; other++)
        if (other != axis) x = besra_build_slice(t->b, x, other, 0, positions->shape.dims[other]);
    onnx_give(t, 0, besra_build_gather_elements(t->b, x, axis, positions));
}

/* For GatherND and ScatterND: each tuple of indices as one position among x's leading axes. Sets
 * *depth to how many axes those are. */
static besra_value *linear_positions(onnx_translator *t, const besra_value *x, int64_t batch_axes,
                                     int *depth) {
    const besra_value *tuples = onnx_input(t, 1);
    int last = tuples->shape.rank - 1;
    BESRA_EXPECT(
        t->b,
        batch_axes >= 0 && batch_axes <= last &&
            tuples->shape.dims[last] <= x->shape.rank - batch_axes &&
            memcmp(tuples->shape.dims, x->shape.dims, (size_t)batch_axes * sizeof(int64_t)) == 0,
        "indices of %s do not fit data of %s", besra_shape_format(&tuples->shape).text,
        besra_shape_format(&x->shape).text);
    const int64_t *next = onnx_ints(t, 1, NULL).at;
    int64_t *positions, count = besra_span(tuples, 0, last),
                        each = besra_span(tuples, (int)batch_axes, last);
    besra_value *list = besra_build_blank(t->b, BESRA_I64, (besra_shape){1, {count}}, &positions);
    *depth = (int)(batch_axes + tuples->shape.dims[last]);
    for (int64_t i = 0; i < count; i++) {
        positions[i] = i / each;
        for (int axis = (int)batch_axes; axis < *depth; axis++)
            positions[i] = positions[i] * x->shape.dims[axis] +
                           besra_checked_index(t->b, *next++, x->shape.dims[axis]);
    }
    return list;
}

static void gather_tuples(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0), *tuples = onnx_input(t, 1);
    int depth;
    besra_value *positions =
        linear_positions(t, x, besra_attr_int(&t->attrs, "batch_dims", 0), &depth);
    besra_shape shape = {0};
    append_axes(t, &shape, tuples, 0, tuples->shape.rank - 1);
    append_axes(t, &shape, x, depth, x->shape.rank);
    x = besra_build_flatten(t->b, x, depth);
    onnx_give(t, 0, besra_build_reshape(t->b, besra_build_take(t->b, x, 0, positions), shape));
}

/* Each row of the result is taken from the data or from the updates, which lie after it. */
static void scatter(onnx_translator *t, besra_value *x, const besra_value *positions, int depth) {
    int64_t rows = besra_span(x, 0, depth), length = besra_span(x, depth, x->shape.rank),
            count = positions->shape.dims[0], *sources;
    besra_value *parts[] = {
        besra_build_reshape(t->b, x, (besra_shape){3, {1, rows, length}}),
        besra_build_reshape(t->b, onnx_input(t, 2), (besra_shape){3, {1, count, length}})};
    besra_value *choice = besra_build_blank(t->b, BESRA_I64, (besra_shape){1, {rows}}, &sources);
    for (int64_t row = 0; row < rows; row++) sources[row] = row;
    for (int64_t i = 0; i < count; i++)
        sources[((const int64_t *)positions->constant)[i]] = rows + i;
    onnx_give(t, 0,
              besra_build_reshape(
                  t->b, besra_build_take(t->b, besra_build_concat(t->b, parts, 2, 1), 1, choice),
                  x->shape));
}

static void scatter_tuples(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    int depth;
    besra_attr_choice(&t->attrs, "reduction", "none");
    const besra_value *positions = linear_positions(t, x, 0, &depth);
    scatter(t, x, positions, depth);
}

static void scatter_elements(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0), *positions = onnx_input(t, 1), *updates = onnx_input(t, 2);
    int axis = besra_checked_axis(t->b, besra_attr_int(&t->attrs, "axis", 0), x->shape.rank);
    besra_attr_choice(&t->attrs, "reduction", "none");
    bool fits = besra_shape_equal(&positions->shape, &updates->shape) &&
                positions->shape.rank == x->shape.rank;
    for (int i = 0; fits && i < x->shape.rank; i++)
        fits = i == axis || positions->shape.dims[i] <= x->shape.dims[i];
    BESRA_EXPECT(t->b, fits, "indices of %s and updates of %s do not fit data of %s",
                 besra_shape_format(&positions->shape).text,
                 besra_shape_format(&updates->shape).text, besra_shape_format(&x->shape).text);
    int64_t count = besra_shape_count(&updates->shape), at[BESRA_MAX_RANK] = {0}, *targets;
    const int64_t *given = onnx_ints(t, 1, NULL).at;
    const besra_value *list =
        besra_build_blank(t->b, BESRA_I64, (besra_shape){1, {count}}, &targets);
    for (int64_t i = 0; i < count; i++, besra_index_next(&updates->shape, at))
        for (int j = 0; j < x->shape.rank; j++)
            targets[i] =
                targets[i] * x->shape.dims[j] +
                (j == axis ? besra_checked_index(t->b, given[i], x->shape.dims[j]) : at[j]);
    scatter(t, x, list, x->shape.rank);
}

/* Towards the end of the axis, or back, with zeros coming in. */
static besra_value *shifted(onnx_translator *t, besra_value *x, int axis, int64_t shift,
                            bool back) {
    besra_shape margin = x->shape;
    besra_value *parts[2];
    void *zeros;
    margin.dims[axis] = shift = BESRA_MIN(shift, x->shape.dims[axis]);
    parts[back] = besra_build_blank(t->b, x->type, margin, &zeros);
    parts[!back] = besra_build_slice(t->b, x, axis, back ? shift : 0, x->shape.dims[axis] - shift);
    return besra_build_concat(t->b, parts, 2, axis);
}

/* Each step adds the sums so far, shifted by twice as much as the last. */
static void cumulative_sum(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    int axis =
        besra_checked_axis(t->b, besra_real_to_integer((float)onnx_number(t, 1, 0)), x->shape.rank);
    bool reverses = besra_attr_int(&t->attrs, "reverse", 0);
    if (besra_attr_int(&t->attrs, "exclusive", 0)) x = shifted(t, x, axis, 1, reverses);
    for (int64_t shift = 1; shift < x->shape.dims[axis]; shift *= 2)
        x = besra_build_binary(t->b, BESRA_BINARY_ADD, x, shifted(t, x, axis, shift, reverses));
    onnx_give(t, 0, x);
}

/* Keeps what lies on and above a diagonal, or on and below it. */
static void triangle(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    BESRA_EXPECT(t->b, x->shape.rank >= 2, "its input is %s; expected at least 2 axes",
                 besra_shape_format(&x->shape).text);
    const int64_t *sides = x->shape.dims + x->shape.rank - 2;
    double diagonal = besra_clamp((float)onnx_number(t, 1, 0), -(float)sides[0], (float)sides[1]);
    besra_value *columns = besra_build_range(t->b, BESRA_I64, 0, (double)sides[1], 1);
    besra_value *on_diagonal =
        besra_build_range(t->b, BESRA_I64, diagonal, diagonal + (double)sides[0], 1);
    on_diagonal = besra_build_reshape(t->b, on_diagonal, (besra_shape){2, {sides[0], 1}});
    besra_value *is_kept =
        besra_attr_int(&t->attrs, "upper", 1)
            ? besra_build_binary(t->b, BESRA_BINARY_AT_MOST, on_diagonal, columns)
            : besra_build_binary(t->b, BESRA_BINARY_AT_MOST, columns, on_diagonal);
    onnx_give(t, 0, besra_build_select(t->b, is_kept, x, besra_build_scalar(t->b, x->type, 0)));
}

static void grid_sample(onnx_translator *t) {
    int32_t flags =
        (besra_attr_choice(&t->attrs, "mode", "linear|bilinear|nearest") == 2 ? BESRA_SAMPLE_NEAREST
                                                                              : 0) |
        besra_attr_choice(&t->attrs, "padding_mode", "zeros|border|reflection") *
            BESRA_SAMPLE_BORDER |
        (besra_attr_int(&t->attrs, "align_corners", 0) ? BESRA_SAMPLE_FROM_CENTRES : 0);
    onnx_give(
        t, 0,
        BESRA_BUILD(t->b, sample, &flags, onnx_real_input(t, 0, 0), onnx_real_input(t, 1, 0)));
}

static void tile(onnx_translator *t) {
    besra_value *x = onnx_input(t, 0);
    besra_ints repeats = onnx_ints(t, 1, NULL);
    BESRA_EXPECT(t->b, repeats.count == x->shape.rank,
                 "has %lld repeats; expected one for each of %d axes", (long long)repeats.count,
                 x->shape.rank);
    for (int axis = 0; axis < repeats.count; axis++)
        x = besra_build_tile(t->b, x, axis, repeats.at[axis]);
    onnx_give(t, 0, x);
}

const onnx_operator onnx_index_operators[] = {
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_tuples, .constant_inputs = ONNX_INPUT(1)},
    {"ScatterND", scatter_tuples, .constant_inputs = ONNX_INPUT(1), .limits = "No `reduction`"},
    {"ScatterElements", scatter_elements, .constant_inputs = ONNX_INPUT(1),
     .limits = "No `reduction`"},
    {"Tile", tile, .shape_inputs = ONNX_INPUT(1)},
    {"CumSum", cumulative_sum, .constant_inputs = ONNX_INPUT(1)},
    {"Trilu", triangle, .constant_inputs = ONNX_INPUT(1)},
    {"GridSample", grid_sample, .limits = "Two spatial axes; not cubic"},
    {0},
};
