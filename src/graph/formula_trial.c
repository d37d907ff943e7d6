/* A formula's number, for made-up results of the layers. */
#include "graph/formula.h"

float besra_arbitrary_number(int64_t channel, int64_t cell) {
    uint32_t hash = ((uint32_t)channel * 7919 + (uint32_t)cell + 1) * 0x9e3779b1u;
    hash = (hash ^ hash >> 15) * 0x85ebca6bu;
    return (float)(hash >> 16) * (3.0f / 65536) - 1.5f;
}

static float read_source(const besra_source *source, int64_t bin, besra_trial trial) {
    if (!trial.is_arbitrary) return source != trial.raised ? 0 : source->bins ? (float)bin : 1;
    if (!source->has_cell) return NAN;
    int64_t cell = source->y * source->layer->shape.dims[BESRA_AXIS_W] + source->x;
    return besra_arbitrary_number(source->channel + bin * source->bin_step, cell);
}

typedef struct {
    const besra_source *source;
    float sum;
} softmax_total;

/* A softmax's shares follow each other, so the total of the last one is kept. */
static float evaluate_share(const besra_term *term, besra_trial trial, softmax_total *total) {
    const besra_source *source = term->source;
    if (total->source != source) {
        *total = (softmax_total){.source = source};
        for (int64_t bin = 0; bin < BESRA_MIN(source->bins, BESRA_LONGEST_SUM); bin++)
            total->sum += expf(read_source(source, bin, trial));
    }
    return expf(read_source(source, term->bin, trial)) / total->sum;
}

static float evaluate_activation(const besra_term *term, besra_trial trial) {
    besra_activation f = term->activation;
    bool only_limits = f.kind == BESRA_ACT_CLAMP || f.kind == BESRA_ACT_LEAKY ||
                       (f.kind >= BESRA_ACT_FLOOR && f.kind <= BESRA_ACT_ROUND);
    float operand = term->operands[0]->number;
    if (trial.are_clamped && f.kind == BESRA_ACT_CLAMP &&
        term->operands[0]->kind == BESRA_TERM_SOURCE && term->source->clamped)
        return operand;
    return only_limits && !trial.is_arbitrary ? operand : besra_activate(f, operand);
}

static float evaluate_binary(const besra_term *term, besra_trial trial) {
    const besra_term *a = term->operands[0];
    const besra_term *b = term->operands[1];
    if (besra_is_limit(term->binary_kind) && !trial.is_arbitrary) {
        if (b->value_kind == BESRA_VALUE_CONSTANT) return a->number;
        if (a->value_kind == BESRA_VALUE_CONSTANT) return b->number;
    }
    return besra_combine_reals(term->binary_kind, a->number, b->number);
}

/* To first order. Anything but arithmetic and clamps is taken to have none, which is the stricter.
 */
static float slack_of_binary(const besra_term *term) {
    const besra_term *a = term->operands[0];
    const besra_term *b = term->operands[1];
    switch (term->binary_kind) {
    case BESRA_BINARY_ADD:
    case BESRA_BINARY_SUBTRACT: return a->slack + b->slack;
    case BESRA_BINARY_MULTIPLY: return a->slack * fabsf(b->number) + b->slack * fabsf(a->number);
    case BESRA_BINARY_DIVIDE: return (a->slack + b->slack * fabsf(term->number)) / fabsf(b->number);
    default: return 0;
    }
}

float besra_formula_evaluate(besra_formula *f, besra_trial trial) {
    softmax_total total = {0};
    for (besra_term *term = f->terms; term <= f->root; term++) {
        switch (term->kind) {
        case BESRA_TERM_CONSTANT: break;
        case BESRA_TERM_SOURCE: term->number = read_source(term->source, 0, trial); break;
        case BESRA_TERM_SHARE: term->number = evaluate_share(term, trial, &total); break;
        case BESRA_TERM_ACTIVATION:
            term->number = evaluate_activation(term, trial);
            term->slack = term->activation.kind == BESRA_ACT_CLAMP ? term->operands[0]->slack : 0;
            break;
        case BESRA_TERM_BINARY:
            term->number = evaluate_binary(term, trial);
            term->slack = slack_of_binary(term);
            break;
        case BESRA_TERM_LARGEST: term->number = term->operands[0]->number; break;
        case BESRA_TERM_LARGEST_POSITION: term->number = 0; break;
        }
    }
    return f->root->number;
}
