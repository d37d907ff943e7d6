#include "heads/map_ending.h"

#include "heads/probability_bound.h"

static bool only_blends(const besra_value *value) {
    return besra_made_by(value, &besra_op_resample) || besra_made_by(value, &besra_op_upsample) ||
           besra_made_by(value, &besra_op_pool);
}

static const besra_value *before_blending(const besra_value *value) {
    while (only_blends(value)) value = value->producer->inputs[0];
    return value;
}

static bool is_linear_term(const besra_term *term) {
    if (term->kind == BESRA_TERM_LARGEST_POSITION) return false;
    /* Quantised files clamp each result to its range. */
    if (term->kind == BESRA_TERM_ACTIVATION)
        return term->activation.kind == BESRA_ACT_CLAMP && term->activation.a < 0;
    if (term->kind != BESRA_TERM_SOURCE) return true;
    const besra_value *layer = term->source->layer;
    return besra_made_by(layer, &besra_op_conv) || besra_made_by(layer, &besra_op_matmul) ||
           besra_made_by(layer, &besra_op_batch_norm) || only_blends(layer);
}

static bool is_linear(const besra_formula *formula) {
    for (const besra_term *term = formula->terms; term <= formula->root; term++)
        if (!is_linear_term(term)) return false;
    return true;
}

static besra_ending_kind kind_of(const besra_formula *formula) {
    const besra_term *term = formula->root;
    if (term->value_kind == BESRA_VALUE_POSITION || term->value_kind == BESRA_VALUE_COMPARISON)
        return BESRA_ENDS_IN_IDS;
    if (term->value_kind == BESRA_VALUE_PROBABILITY)
        return term->passed & BESRA_PASSED_SOFTMAX && term->source->bins ? BESRA_ENDS_IN_SOFTMAX
                                                                         : BESRA_ENDS_IN_FRACTION;
    if (is_linear(formula)) return BESRA_ENDS_LINEAR;
    besra_activation f = term->activation;
    if (f.kind == BESRA_ACT_CLAMP && f.a == 0 && f.b == 1) return BESRA_ENDS_IN_FRACTION;
    if ((f.kind == BESRA_ACT_LEAKY && f.a == 0) || f.kind == BESRA_ACT_SOFTPLUS ||
        f.kind == BESRA_ACT_EXP)
        return BESRA_ENDS_NON_NEGATIVE;
    return BESRA_ENDS_OTHERWISE;
}

static besra_map_ending ending_by_formula(besra_formula *formula, besra_value *map) {
    const besra_term *term = besra_formula_of(formula, (besra_place){.value = map});
    while (term && term->kind == BESRA_TERM_SOURCE && only_blends(term->source->layer)) {
        map = term->source->layer->producer->inputs[0];
        term = besra_formula_of(formula, (besra_place){.value = map});
    }
    if (!term || !term->source) {
        /* A formula has no term for a LogSoftmax. */
        const besra_value *last = besra_trace((besra_place){.value = map}).value;
        besra_map_ending ending = {.layer = last};
        if (!besra_made_by(last, &besra_op_softmax)) return ending;
        const besra_along_attrs *along = last->producer->attrs;
        ending.kind = along->kind ? BESRA_ENDS_LINEAR : BESRA_ENDS_IN_SOFTMAX;
        ending.choices = last->shape.dims[along->axis];
        return ending;
    }
    besra_map_ending ending = {.kind = kind_of(formula),
                               .choices = term->source->bins,
                               .layer = before_blending(term->source->layer)};
    if (term->value_kind == BESRA_VALUE_COMPARISON) ending.choices = 2;
    for (const besra_term *part = formula->terms; part <= term; part++)
        if (part->kind == BESRA_TERM_LARGEST_POSITION) ending.choices = part->bin;
    return ending;
}

/* What is made of probabilities is no logits, however linear its last nodes are. */
besra_map_ending besra_trace_ending(besra_formula *formula, besra_value *map) {
    const float largest_fraction = 1.01f;
    besra_map_ending ending = ending_by_formula(formula, map);
    if (ending.kind == BESRA_ENDS_IN_IDS || ending.kind == BESRA_ENDS_IN_SOFTMAX ||
        ending.kind == BESRA_ENDS_IN_FRACTION)
        return ending;
    float bound = besra_probability_bound(map);
    if (bound <= largest_fraction) ending.kind = BESRA_ENDS_IN_FRACTION;
    if (bound > largest_fraction) ending.kind = BESRA_ENDS_SCALED;
    return ending;
}
