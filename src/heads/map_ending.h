/* What the last nodes before a dense map, or before a list of class scores, make of its numbers. */
#ifndef BESRA_HEADS_MAP_ENDING_H
#define BESRA_HEADS_MAP_ENDING_H

#include "graph/formula.h"

typedef enum {
    BESRA_ENDS_OTHERWISE,
    BESRA_ENDS_LINEAR, /* A layer's own results, or the logarithm of their softmax. */
    BESRA_ENDS_IN_SOFTMAX,
    BESRA_ENDS_IN_FRACTION,  /* A sigmoid, a clamp to 0..1, or a mean of probabilities. */
    BESRA_ENDS_SCALED,       /* A multiple of probabilities, such as per cent. */
    BESRA_ENDS_NON_NEGATIVE, /* With no upper bound: ReLU, softplus or exp. */
    BESRA_ENDS_IN_IDS        /* An ArgMax or a comparison. */
} besra_ending_kind;

typedef struct {
    besra_ending_kind kind;
    int64_t choices;          /* How many ids there are, or how many numbers share the softmax. */
    const besra_value *layer; /* Whose result those nodes, and any resizing, begin from. */
} besra_map_ending;

/* It looks through resizing and averaging, which keep what the numbers are. */
besra_map_ending besra_trace_ending(besra_formula *formula, besra_value *map);

#endif
