/* One element of a tensor, as a formula of what the network's last layers give. It is built by
 * following the element back through the graph, so no tensor is computed. */
#ifndef BESRA_GRAPH_FORMULA_H
#define BESRA_GRAPH_FORMULA_H

#include "graph/trace.h"

enum { BESRA_MOST_TERMS = 1024, BESRA_MOST_SOURCES = 80, BESRA_LONGEST_SUM = 64 };

/* An element of a layer's result. A softmax's operands are one source, of several bins. */
typedef struct {
    besra_value *layer;   /* NULL for none. */
    besra_value *clamped; /* The layer's result after the clamp that a quantiser left; or NULL. */
    int64_t image, channel, x, y;
    bool has_cell; /* The layer is a map. Otherwise `channel` counts all of an image's elements. */
    int64_t bins, bin_step; /* From `channel` on. No bins, no softmax. */
} besra_source;

typedef enum {
    BESRA_TERM_CONSTANT,
    BESRA_TERM_SOURCE,
    BESRA_TERM_SHARE, /* One result of a softmax. */
    BESRA_TERM_ACTIVATION,
    BESRA_TERM_BINARY,
    BESRA_TERM_LARGEST,         /* Along an axis. Its operand is the first along it. */
    BESRA_TERM_LARGEST_POSITION /* Likewise. */
} besra_term_kind;

/* What a term is, whatever the layers give. */
typedef enum {
    BESRA_VALUE_COMPUTED,
    BESRA_VALUE_CONSTANT,
    BESRA_VALUE_RAW,         /* A layer's own number, at most clamped. */
    BESRA_VALUE_PROBABILITY, /* A sigmoid or a softmax; or a product or a root of those. */
    BESRA_VALUE_COMPARISON,
    BESRA_VALUE_SUM, /* Of a row's probabilities. */
    BESRA_VALUE_POSITION
} besra_value_kind;

/* What lies between the layers and a term. */
enum {
    BESRA_PASSED_SIGMOID = 1,
    BESRA_PASSED_SOFTMAX = 2,
    BESRA_PASSED_EXP = 4,
    BESRA_PASSED_RELU = 8,
    BESRA_PASSED_ROTATION = 16, /* A sine or a cosine. */
    BESRA_PASSED_LARGEST = 32,
    BESRA_PASSED_POSITION = 64,
    BESRA_PASSED_PRODUCT = 128 /* Of two probabilities. */
};

typedef struct besra_term besra_term;
struct besra_term {
    besra_term_kind kind;
    besra_value_kind value_kind;
    unsigned passed;
    besra_place place; /* Where it was asked for, before any move was followed. */
    const besra_term *operands[2];
    const besra_source *source; /* Of two factors, the one that tells classes apart. */
    const besra_source *factor; /* The other, or NULL. */
    besra_activation activation;
    int32_t binary_kind;
    int64_t bin;  /* Of a share; for the largest, how many there are to choose from. */
    float number; /* A constant's; otherwise as last evaluated. */
    float slack;  /* How far a quantised file's rounding of constants may have moved that number. */
};

/* Operands come before the terms that read them. One formula is used again for each element. */
typedef struct {
    besra_builder *b;
    besra_term terms[BESRA_MOST_TERMS];
    besra_source sources[BESRA_MOST_SOURCES];
    int term_count, source_count, depth;
    bool has_failed;
    /* Set by the caller: only arithmetic with constants is followed, and all else is a source. */
    bool only_affine;
    const besra_term *root;
    /* The softmax that was followed last, at its first bin. Its other bins are asked for next. */
    besra_place softmax;
    besra_source softmax_source;
} besra_formula;

besra_formula *besra_formula_create(besra_builder *b);
/* The element's term, which lasts until the next call. NULL if it is too long to follow. Inputs of
 * the graph besides the picture count as 1. */
const besra_term *besra_formula_of(besra_formula *formula, besra_place place);

/* Made-up results of the layers, for which a formula is evaluated. */
typedef struct {
    /* Arbitrary numbers that differ by channel and cell, and all arithmetic as the graph has it.
     * Otherwise zeros, and clamps and rounding are left out. */
    bool is_arbitrary;
    bool are_clamped; /* The numbers stand for sources' `clamped`, where they have that. */
    const besra_source *raised; /* Is 1 and not 0. For a softmax, each bin is 1 above the last. */
} besra_trial;

float besra_arbitrary_number(int64_t channel, int64_t cell);
float besra_formula_evaluate(besra_formula *formula, besra_trial trial);

static inline bool besra_is_limit(int32_t binary_kind) {
    return binary_kind == BESRA_BINARY_MINIMUM || binary_kind == BESRA_BINARY_MAXIMUM;
}
static inline bool besra_same_cell(const besra_source *a, const besra_source *b) {
    return a->x == b->x && a->y == b->y;
}
static inline bool besra_same_channel(const besra_source *a, const besra_source *b) {
    return a->layer == b->layer && a->channel == b->channel;
}
/* Whether one comes from an earlier layer than the other, or from an earlier channel of it. */
static inline bool besra_source_precedes(const besra_source *a, const besra_source *b) {
    return a->layer == b->layer ? a->channel < b->channel : a->layer->id < b->layer->id;
}

#endif
