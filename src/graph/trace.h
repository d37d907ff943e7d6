/* Following one element back through a graph, without computing whole tensors. */
#ifndef BESRA_GRAPH_TRACE_H
#define BESRA_GRAPH_TRACE_H

#include "graph/build.h"

typedef struct {
    besra_value *value;
    int64_t at[BESRA_MAX_RANK];
    bool passed_sigmoid;
} besra_place;

/* Where the element was computed, back through moves and at most one sigmoid. */
besra_place besra_trace(besra_place place);
/* Steps to the same element in an input, if the value's op only moves it. */
bool besra_step_back(besra_place *place);
/* The element of one of the producer's inputs that is broadcast to this one. */
besra_place besra_place_in_input(besra_place place, int input);
int64_t besra_place_index(besra_place place); /* In row-major order. */
bool besra_is_activation(const besra_value *value, int32_t kind);
bool besra_is_binary(const besra_value *value, int32_t kind);
/* Whether an activation of this kind lies between the last convolutions and the value. */
bool besra_follows_activation(const besra_value *value, int32_t kind);

/* Whether the value depends on any input but the first. */
bool besra_needs_other_inputs(besra_graph *graph, const besra_value *value);

#endif
