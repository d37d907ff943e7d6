/* Einsum, as transposes around a matrix product. */
#include "import/onnx/ops.h"

/* A tensor and a letter for each of its axes. Those of an ellipsis are digits, counted from its
 * end. */
typedef struct {
    besra_value *value;
    char letters[BESRA_MAX_RANK + 1];
} term;

static bool has(const char *letters, char letter) { return strchr(letters, letter) != NULL; }

static void append(onnx_translator *t, char *letters, char letter) {
    size_t length = strlen(letters);
    BESRA_SUPPORT(t->b, length < BESRA_MAX_RANK, "needs more axes than the limit of %d",
                  BESRA_MAX_RANK);
    BESRA_SUPPORT(t->b, !has(letters, letter), "repeats `%c` in one term; Besra takes no diagonals",
                  letter);
    letters[length] = letter, letters[length + 1] = '\0';
}

/* Reads up to a comma or an arrow, and returns where it stopped. */
static const char *read_term(onnx_translator *t, const char *text, int ellipsis, char *letters) {
    for (; *text && *text != ',' && *text != '-'; text++) {
        if (strncmp(text, "...", 3) == 0) {
            while (ellipsis > 0) append(t, letters, (char)('0' + --ellipsis));
            text += 2;
        } else if (*text != ' ') {
            BESRA_EXPECT(t->b, (*text | 32) >= 'a' && (*text | 32) <= 'z',
                         "its equation has `%c`; expected letters", *text);
            append(t, letters, *text);
        }
    }
    return text;
}

/* With its axes in this order, and 1 long where it lacks one. Others are summed away. */
static besra_value *arranged(onnx_translator *t, term x, const char *order) {
    besra_transpose_attrs moves = {{0}};
    besra_shape shape = {0};
    int placed = 0;
    for (; *order; order++) {
        const char *found = strchr(x.letters, *order);
        if (found) moves.from_axis[placed++] = (int32_t)(found - x.letters);
        shape.dims[shape.rank++] = found ? x.value->shape.dims[found - x.letters] : 1;
    }
    for (int axis = 0; x.letters[axis]; axis++) {
        if (has(order - shape.rank, x.letters[axis])) continue;
        x.value = besra_build_reduce(t->b, x.value, BESRA_BINARY_ADD, axis);
        moves.from_axis[placed++] = axis;
    }
    return besra_build_reshape(t->b, besra_build_transpose(t->b, x.value, moves), shape);
}

/* `wanted` has the letters that the result or later terms need. */
static term multiplied(onnx_translator *t, term x, term y, const char *wanted) {
    enum { BOTH, ROWS, COLUMNS, SUMMED, KINDS };
    char order[BESRA_MAX_RANK + 1] = "";
    int ends[KINDS];
    for (int kind = 0; kind < KINDS; kind++) {
        for (int letter = '0'; letter <= 'z'; letter++) {
            bool in_x = has(x.letters, (char)letter), in_y = has(y.letters, (char)letter);
            int its = !has(wanted, (char)letter) ? (in_x && in_y ? SUMMED : KINDS)
                      : in_x && in_y             ? BOTH
                      : in_x                     ? ROWS
                      : in_y                     ? COLUMNS
                                                 : KINDS;
            if (its == kind) append(t, order, (char)letter);
        }
        ends[kind] = (int)strlen(order);
    }
    besra_value *factors[] = {arranged(t, x, order), arranged(t, y, order)};
    besra_shape whole = factors[0]->shape;
    BESRA_BUILD_CHECK(t->b, besra_broadcast(&whole, &factors[1]->shape, t->b->error));
    for (int i = 0; i < 2; i++) {
        besra_shape own = factors[i]->shape;
        for (int axis = 0; axis < own.rank; axis++)
            if (axis < ends[BOTH] || axis >= ends[COLUMNS]) own.dims[axis] = whole.dims[axis];
        besra_value *full = besra_build_broadcast(t->b, factors[i], own);
        factors[i] =
            besra_build_reshape(t->b, full,
                                (besra_shape){3,
                                              {besra_span(full, 0, ends[BOTH]),
                                               besra_span(full, ends[BOTH], ends[COLUMNS]),
                                               besra_span(full, ends[COLUMNS], own.rank)}});
    }
    term product = {
        BESRA_BUILD(t->b, matmul, NULL, factors[0], besra_build_move_axis(t->b, factors[1], 2, 1))};
    whole.rank = ends[COLUMNS];
    product.value = besra_build_reshape(t->b, product.value, whole);
    memcpy(product.letters, order, (size_t)whole.rank);
    return product;
}

static void einsum(onnx_translator *t) {
    enum { MOST_TERMS = 8 };
    const besra_attribute *equation = besra_attr(&t->attrs, "equation");
    int count = t->node->input_count, uses[128] = {0}, widest = 0;
    BESRA_EXPECT(t->b, equation && count >= 1, "lacks its equation or its inputs");
    BESRA_SUPPORT(t->b, count <= MOST_TERMS, "has %d inputs; expected at most %d", count,
                  MOST_TERMS);
    term terms[MOST_TERMS] = {0};
    const char *text = equation->text;
    for (int i = 0; i < count; i++, text += *text == ',') {
        char named[BESRA_MAX_RANK + 1] = "";
        read_term(t, text, 0, named);
        terms[i].value = onnx_real_input(t, i, 0);
        int unnamed = terms[i].value->shape.rank - (int)strlen(named);
        text = read_term(t, text, unnamed, terms[i].letters);
        BESRA_EXPECT(t->b, (int)strlen(terms[i].letters) == terms[i].value->shape.rank,
                     "its equation `%.60s` does not fit its input %d, of %s", equation->text, i,
                     besra_shape_format(&terms[i].value->shape).text);
        widest = BESRA_MAX(widest, unnamed);
        for (const char *letter = terms[i].letters; *letter; letter++) uses[(int)*letter]++;
    }
    char result[BESRA_MAX_RANK + 1] = "";
    bool is_implied = strncmp(text, "->", 2) != 0;
    BESRA_EXPECT(t->b, !(is_implied ? *text : *read_term(t, text + 2, widest, result)),
                 "its equation `%.60s` has more terms than its %d inputs", equation->text, count);
    if (is_implied) read_term(t, "...", widest, result);
    for (int letter = 'A'; is_implied && letter <= 'z'; letter++)
        if (uses[letter] == 1) append(t, result, (char)letter);
    for (const char *letter = result; *letter; letter++)
        BESRA_EXPECT(t->b, uses[(int)*letter], "its result has `%c`, which no input has", *letter);
    for (int i = 1; i < count; i++) {
        char wanted[(MOST_TERMS + 1) * BESRA_MAX_RANK + 1], *end = stpcpy(wanted, result);
        for (int later = i + 1; later < count; later++) end = stpcpy(end, terms[later].letters);
        terms[0] = multiplied(t, terms[0], terms[i], wanted);
    }
    onnx_give(t, 0, arranged(t, terms[0], result));
}

const onnx_operator onnx_einsum_operators[] = {
    {"Einsum", einsum, .limits = "Real numbers; no diagonals"},
    {0},
};
