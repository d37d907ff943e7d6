#include "graph/formula.h"

enum { DEEPEST = 96, BOX_FIELDS = 4, WORK_PER_TERM = 8 };

static const besra_term *follow(besra_formula *f, besra_place place);

besra_formula *besra_formula_create(besra_builder *b) {
    besra_formula *formula = BESRA_BUILD_NEW(b, besra_formula, 1);
    formula->b = b;
    return formula;
}

/* After a failure the last term is written over, so that callers need not check. */
static besra_term *add_term(besra_formula *f, besra_term term) {
    f->has_failed |= f->term_count == BESRA_MOST_TERMS;
    if (f->term_count < BESRA_MOST_TERMS) f->term_count++;
    for (int i = 0; i < 2; i++) {
        if (!term.operands[i]) continue;
        term.passed |= term.operands[i]->passed;
        if (!term.source) term.source = term.operands[i]->source;
        if (!term.factor) term.factor = term.operands[i]->factor;
    }
    f->terms[f->term_count - 1] = term;
    return &f->terms[f->term_count - 1];
}

static const besra_term *constant(besra_formula *f, float number) {
    return add_term(f, (besra_term){.kind = BESRA_TERM_CONSTANT,
                                    .value_kind = BESRA_VALUE_CONSTANT,
                                    .number = number});
}

static const besra_term *stored_constant(besra_formula *f, const besra_value *value,
                                         int64_t index) {
    return add_term(f, (besra_term){.kind = BESRA_TERM_CONSTANT,
                                    .value_kind = BESRA_VALUE_CONSTANT,
                                    .number = besra_get_real(value->constant, value->type, index),
                                    .slack = value->stated.scale / 2});
}

static const besra_term *fail(besra_formula *f) {
    f->has_failed = true;
    return constant(f, 0);
}

static const besra_source *add_source(besra_formula *f, besra_source source) {
    for (const besra_source *old = f->sources; old < f->sources + f->source_count; old++)
        if (besra_same_channel(old, &source) && besra_same_cell(old, &source) &&
            old->bins == source.bins)
            return old;
    f->has_failed |= f->source_count == BESRA_MOST_SOURCES;
    if (f->source_count < BESRA_MOST_SOURCES) f->source_count++;
    f->sources[f->source_count - 1] = source;
    return &f->sources[f->source_count - 1];
}

static const besra_term *layer_result(besra_formula *f, besra_place place) {
    besra_source source = {.layer = place.value, .image = place.at[0]};
    source.has_cell =
        besra_made_by(place.value, &besra_op_conv) ||
        (besra_made_by(place.value, &besra_op_batch_norm) && place.value->shape.rank == 4);
    if (source.has_cell) {
        source.channel = place.at[BESRA_AXIS_C];
        source.y = place.at[BESRA_AXIS_H];
        source.x = place.at[BESRA_AXIS_W];
    } else {
        place.at[0] = 0;
        source.channel = besra_place_index(place);
    }
    return add_term(f, (besra_term){.kind = BESRA_TERM_SOURCE,
                                    .value_kind = BESRA_VALUE_RAW,
                                    .source = add_source(f, source)});
}

static bool is_number(const besra_term *term, float number) {
    return term->value_kind == BESRA_VALUE_CONSTANT && term->number == number;
}

static bool is_unit(const besra_term *term) {
    return term->value_kind == BESRA_VALUE_PROBABILITY ||
           term->value_kind == BESRA_VALUE_COMPARISON;
}

static besra_value_kind activated_kind(besra_activation f, besra_value_kind operand) {
    switch (f.kind) {
    case BESRA_ACT_SIGMOID:
    case BESRA_ACT_HARD_SIGMOID:
        return operand == BESRA_VALUE_PROBABILITY ? BESRA_VALUE_COMPUTED : BESRA_VALUE_PROBABILITY;
    case BESRA_ACT_NONE:
    case BESRA_ACT_CLAMP: return operand;
    case BESRA_ACT_LEAKY: return f.a == 0 ? operand : BESRA_VALUE_COMPUTED;
    case BESRA_ACT_SQRT: return operand == BESRA_VALUE_PROBABILITY ? operand : BESRA_VALUE_COMPUTED;
    default: return BESRA_VALUE_COMPUTED;
    }
}

static unsigned passed_activation(besra_activation f) {
    switch (f.kind) {
    case BESRA_ACT_SIGMOID:
    case BESRA_ACT_HARD_SIGMOID: return BESRA_PASSED_SIGMOID;
    case BESRA_ACT_EXP: return BESRA_PASSED_EXP;
    case BESRA_ACT_LEAKY: return BESRA_PASSED_RELU;
    case BESRA_ACT_SIN:
    case BESRA_ACT_COS: return BESRA_PASSED_ROTATION;
    default: return 0;
    }
}

static const besra_term *activate(besra_formula *f, besra_activation activation,
                                  const besra_term *operand) {
    if (activation.kind == BESRA_ACT_NONE) return operand;
    if (operand->value_kind == BESRA_VALUE_CONSTANT)
        return constant(f, besra_activate(activation, operand->number));
    return add_term(f, (besra_term){.kind = BESRA_TERM_ACTIVATION,
                                    .value_kind = activated_kind(activation, operand->value_kind),
                                    .passed = passed_activation(activation),
                                    .operands = {operand},
                                    .activation = activation});
}

static besra_value_kind combined_kind(int32_t kind, const besra_term *a, const besra_term *b) {
    if (kind >= BESRA_BINARY_EQUAL) return BESRA_VALUE_COMPARISON;
    if (besra_is_limit(kind) && b->value_kind == BESRA_VALUE_CONSTANT) return a->value_kind;
    if (besra_is_limit(kind) && a->value_kind == BESRA_VALUE_CONSTANT) return b->value_kind;
    if (kind == BESRA_BINARY_MULTIPLY && is_unit(a) && is_unit(b))
        return a->value_kind == b->value_kind ? a->value_kind : BESRA_VALUE_PROBABILITY;
    if (kind == BESRA_BINARY_POWER && a->value_kind == BESRA_VALUE_PROBABILITY &&
        b->value_kind == BESRA_VALUE_CONSTANT && b->number > 0 && b->number < 1)
        return BESRA_VALUE_PROBABILITY;
    return BESRA_VALUE_COMPUTED;
}

/* An objectness has fewer channels than the classes, or lies before them in the same layer. */
static void order_factors(besra_term *product, const besra_source *a, const besra_source *b) {
    bool a_is_objectness = a->layer == b->layer ? a->channel < b->channel
                                                : besra_shape_count(&a->layer->shape) <
                                                      besra_shape_count(&b->layer->shape);
    product->source = a_is_objectness ? b : a;
    product->factor = a_is_objectness ? a : b;
    product->passed = BESRA_PASSED_PRODUCT;
}

static const besra_term *combine(besra_formula *f, int32_t kind, const besra_term *a,
                                 const besra_term *b) {
    if (a->value_kind == BESRA_VALUE_CONSTANT && b->value_kind == BESRA_VALUE_CONSTANT)
        return constant(f, besra_combine_reals(kind, a->number, b->number));
    if (kind == BESRA_BINARY_MULTIPLY && (is_number(a, 0) || is_number(b, 1))) return a;
    if (kind == BESRA_BINARY_MULTIPLY && (is_number(b, 0) || is_number(a, 1))) return b;
    if (kind == BESRA_BINARY_ADD && is_number(a, 0)) return b;
    if ((kind == BESRA_BINARY_ADD || kind == BESRA_BINARY_SUBTRACT) && is_number(b, 0)) return a;
    if ((kind == BESRA_BINARY_DIVIDE || kind == BESRA_BINARY_POWER) && is_number(b, 1)) return a;
    besra_term term = {.kind = BESRA_TERM_BINARY,
                       .value_kind = combined_kind(kind, a, b),
                       .operands = {a, b},
                       .binary_kind = kind};
    if (kind == BESRA_BINARY_MULTIPLY && a->value_kind == BESRA_VALUE_PROBABILITY &&
        b->value_kind == BESRA_VALUE_PROBABILITY) {
        /* YOLOv5's size is a sigmoid times itself. */
        if (a->source == b->source) term.value_kind = BESRA_VALUE_COMPUTED;
        if (a->source != b->source) order_factors(&term, a->source, b->source);
    } else if (a->value_kind == BESRA_VALUE_COMPARISON) {
        term.source = b->source;
    }
    return add_term(f, term);
}

static besra_place moved_to(besra_place place, int axis, int64_t position) {
    place.at[axis] = position;
    return place;
}

/* The source of an element, without the terms and sources that were added on the way to it. */
static besra_source peek_source(besra_formula *f, besra_place place, bool *is_bare) {
    int term_count = f->term_count;
    int source_count = f->source_count;
    const besra_term *term = follow(f, place);
    f->has_failed |= !term->source;
    *is_bare &= term->value_kind == BESRA_VALUE_RAW && !term->passed;
    besra_source source = term->source ? *term->source : (besra_source){.layer = place.value};
    f->term_count = term_count;
    f->source_count = source_count;
    return source;
}

/* Its operands are taken to be evenly spaced channels. Where they are more than that, bin_step is
 * 0, and no decoder of the engine's agrees with the formula. */
static besra_source source_of_softmax(besra_formula *f, besra_place first_bin, int axis) {
    int64_t bins = first_bin.value->shape.dims[axis];
    first_bin.value = first_bin.value->producer->inputs[0];
    bool is_bare = true;
    besra_source source = peek_source(f, first_bin, &is_bare);
    besra_source last = peek_source(f, moved_to(first_bin, axis, bins - 1), &is_bare);
    source.bins = bins;
    if (is_bare && bins > 1 && last.layer == source.layer && besra_same_cell(&last, &source))
        source.bin_step = (last.channel - source.channel) / (bins - 1);
    return source;
}

static const besra_term *share(besra_formula *f, const besra_node *node, besra_place place) {
    const besra_along_attrs *along = node->attrs;
    if (along->kind != 0) return fail(f);
    int64_t bin = place.at[along->axis];
    place.at[along->axis] = 0;
    if (f->softmax.value != place.value || memcmp(f->softmax.at, place.at, sizeof place.at) != 0) {
        f->softmax_source = source_of_softmax(f, place, along->axis);
        f->softmax = f->has_failed ? (besra_place){0} : place;
    }
    return add_term(f, (besra_term){.kind = BESRA_TERM_SHARE,
                                    .value_kind = BESRA_VALUE_PROBABILITY,
                                    .passed = BESRA_PASSED_SOFTMAX,
                                    .source = add_source(f, f->softmax_source),
                                    .bin = bin});
}

static const besra_term *sum_along(besra_formula *f, besra_place place, int axis) {
    const besra_term *sum = follow(f, moved_to(place, axis, 0));
    int64_t length = place.value->shape.dims[axis];
    if (sum->value_kind == BESRA_VALUE_PROBABILITY)
        return add_term(f, (besra_term){.kind = BESRA_TERM_ACTIVATION,
                                        .value_kind = BESRA_VALUE_SUM,
                                        .operands = {sum}});
    if (length > BESRA_LONGEST_SUM) return fail(f);
    for (int64_t i = 1; i < length; i++)
        sum = combine(f, BESRA_BINARY_ADD, sum, follow(f, moved_to(place, axis, i)));
    return sum;
}

static const besra_term *reduce(besra_formula *f, const besra_node *node, besra_place place) {
    const besra_along_attrs *along = node->attrs;
    besra_place operand = place;
    operand.value = node->inputs[0];
    if (along->kind == BESRA_BINARY_ADD) return sum_along(f, operand, along->axis);
    if (along->kind != BESRA_BINARY_MAXIMUM && along->kind != BESRA_REDUCE_FIRST_LARGEST)
        return layer_result(f, place);
    const besra_term *first = follow(f, operand);
    bool is_position = along->kind == BESRA_REDUCE_FIRST_LARGEST;
    return add_term(
        f, (besra_term){.kind = is_position ? BESRA_TERM_LARGEST_POSITION : BESRA_TERM_LARGEST,
                        .value_kind = is_position ? BESRA_VALUE_POSITION : first->value_kind,
                        .passed = is_position ? BESRA_PASSED_POSITION : BESRA_PASSED_LARGEST,
                        .operands = {first},
                        .bin = operand.value->shape.dims[along->axis]});
}

static bool comes_from_softmax(besra_place place) {
    place = besra_trace(place);
    while (besra_is_activation(place.value, BESRA_ACT_CLAMP))
        place = besra_trace(besra_place_in_input(place, 0));
    return besra_made_by(place.value, &besra_op_softmax);
}

/* Two kinds of 1x1 convolution are part of a decode, and no layer: the mean of a softmax's bins,
 * and the 4x4 matrix with which YOLOv7 makes corners. */
static bool is_decoding(besra_formula *f, const besra_node *node, besra_place place) {
    const besra_shape *weights = &node->inputs[BESRA_CONV_WEIGHTS]->shape;
    const besra_shape *in = &node->inputs[0]->shape;
    if (besra_shape_count(weights) != weights->dims[0] * in->dims[BESRA_AXIS_C] ||
        in->dims[BESRA_AXIS_H] != place.value->shape.dims[BESRA_AXIS_H] ||
        in->dims[BESRA_AXIS_W] != place.value->shape.dims[BESRA_AXIS_W])
        return false;
    if (weights->dims[0] == BOX_FIELDS)
        return weights->dims[1] == BOX_FIELDS && in->dims[BESRA_AXIS_H] == 1;
    if (weights->dims[0] != 1 || weights->dims[1] > BESRA_LONGEST_SUM || f->has_failed)
        return false;
    place.value = node->inputs[0];
    return comes_from_softmax(place);
}

static const besra_term *with_filter_term(besra_formula *f, int32_t kind, const besra_term *sum,
                                          const besra_value *terms, int64_t filter) {
    return terms ? combine(f, kind, sum, stored_constant(f, terms, filter)) : sum;
}

static const besra_term *convolve(besra_formula *f, const besra_node *node, besra_place place) {
    int64_t filter = place.at[BESRA_AXIS_C];
    place.value = node->inputs[0];
    int64_t depth = place.value->shape.dims[BESRA_AXIS_C];
    const float *weights = (const float *)node->inputs[BESRA_CONV_WEIGHTS]->constant;
    const besra_term *sum = constant(f, 0);
    for (int64_t i = 0; i < depth; i++) {
        if (weights[filter * depth + i] == 0) continue;
        const besra_term *operand = follow(f, moved_to(place, BESRA_AXIS_C, i));
        operand = with_filter_term(f, BESRA_BINARY_MULTIPLY, operand,
                                   node->inputs[BESRA_CONV_WEIGHTS], filter * depth + i);
        sum = combine(f, BESRA_BINARY_ADD, sum, operand);
    }
    sum = with_filter_term(f, BESRA_BINARY_MULTIPLY, sum, node->inputs[BESRA_CONV_SCALE], filter);
    return with_filter_term(f, BESRA_BINARY_ADD, sum, node->inputs[BESRA_CONV_BIAS], filter);
}

/* The same two, as a product of matrices. Any other product is a layer. */
static const besra_term *multiply(besra_formula *f, const besra_node *node, besra_place place) {
    int last = place.value->shape.rank - 1;
    besra_place left = moved_to(besra_place_in_input(place, 0), last, 0);
    besra_place right = moved_to(besra_place_in_input(place, 1), last - 1, 0);
    int64_t depth = left.value->shape.dims[last];
    bool has_constant = node->inputs[0]->constant || node->inputs[1]->constant;
    if (!has_constant || depth > BESRA_LONGEST_SUM ||
        (depth != BOX_FIELDS && !comes_from_softmax(left.value->constant ? right : left)))
        return layer_result(f, place);
    const besra_term *sum = constant(f, 0);
    for (int64_t i = 0; i < depth; i++) {
        const besra_term *a = follow(f, moved_to(left, last, i));
        const besra_term *b = follow(f, moved_to(right, last - 1, i));
        sum = combine(f, BESRA_BINARY_ADD, sum, combine(f, BESRA_BINARY_MULTIPLY, a, b));
    }
    return sum;
}

static const besra_term *binary(besra_formula *f, const besra_node *node, besra_place place) {
    const besra_binary_attrs *attrs = node->attrs;
    const besra_term *a = follow(f, besra_place_in_input(place, 0));
    const besra_term *b = follow(f, besra_place_in_input(place, 1));
    return activate(f, attrs->activation, combine(f, attrs->kind, a, b));
}

/* The only choice by data that is followed keeps a value or gives 0. */
static const besra_term *select_term(besra_formula *f, besra_place place) {
    const besra_term *condition = follow(f, besra_place_in_input(place, 0));
    if (condition->value_kind == BESRA_VALUE_CONSTANT)
        return follow(f, besra_place_in_input(place, condition->number != 0 ? 1 : 2));
    if (!is_number(follow(f, besra_place_in_input(place, 2)), 0)) return fail(f);
    return combine(f, BESRA_BINARY_MULTIPLY, follow(f, besra_place_in_input(place, 1)), condition);
}

static const besra_term *activation(besra_formula *f, const besra_node *node, besra_place place) {
    const besra_activation *function = node->attrs;
    const besra_term *operand = follow(f, besra_place_in_input(place, 0));
    if (function->kind == BESRA_ACT_CLAMP && place.value->stated.scale &&
        operand->kind == BESRA_TERM_SOURCE && operand->source->layer == node->inputs[0])
        f->sources[operand->source - f->sources].clamped = place.value;
    return activate(f, *function, operand);
}

static bool is_affine(const besra_node *node) {
    if (node->op == &besra_op_binary)
        return (node->inputs[0]->constant || node->inputs[1]->constant) &&
               ((const besra_binary_attrs *)node->attrs)->kind <= BESRA_BINARY_DIVIDE;
    return node->op == &besra_op_convert || node->op == &besra_op_matmul ||
           node->op == &besra_op_conv;
}

static const besra_term *compute(besra_formula *f, besra_place place) {
    const besra_node *node = place.value->producer;
    if (place.value->constant) return stored_constant(f, place.value, besra_place_index(place));
    if (!node) return place.value == f->b->graph->inputs[0].value ? fail(f) : constant(f, 1);
    if (f->only_affine && !is_affine(node)) return layer_result(f, place);
    if (node->op == &besra_op_activation) return activation(f, node, place);
    if (node->op == &besra_op_convert) return follow(f, besra_place_in_input(place, 0));
    if (node->op == &besra_op_binary) return binary(f, node, place);
    if (node->op == &besra_op_select) return select_term(f, place);
    if (node->op == &besra_op_softmax) return share(f, node, place);
    if (node->op == &besra_op_matmul) return multiply(f, node, place);
    if (node->op == &besra_op_reduce) return reduce(f, node, place);
    if (node->op == &besra_op_conv && is_decoding(f, node, place)) return convolve(f, node, place);
    return layer_result(f, place);
}

static const besra_term *follow(besra_formula *f, besra_place place) {
    if (f->has_failed || f->depth == DEEPEST) return fail(f);
    besra_place asked = place;
    while (besra_step_back(&place)) continue;
    f->depth++;
    const besra_term *term = compute(f, place);
    f->depth--;
    besra_term *own = &f->terms[term - f->terms];
    if (!own->place.value) own->place = asked;
    return term;
}

const besra_term *besra_formula_of(besra_formula *f, besra_place place) {
    f->term_count = f->source_count = 0;
    f->has_failed = false;
    f->root = follow(f, place);
    besra_build_spend(f->b, (int64_t)WORK_PER_TERM * f->term_count);
    return f->has_failed ? NULL : f->root;
}
