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
/* Whether an activation of this kind lies between the last convolutions and the value. */
bool besra_follows_activation(const besra_value *value, int32_t kind);

/* Whether the value depends on any input but the first. */
bool besra_needs_other_inputs(besra_graph *graph, const besra_value *value);

/* Computes elements as if the last convolutions had given besra_probe_input. */
typedef struct {
    besra_value *map;      /* The first such result that was read. */
    int64_t least_channel; /* Of that map, among those read. */
    bool reads_several;
    int steps, depth;
    bool has_failed; /* It met an op that it cannot follow. */
} besra_probe;
float besra_probe_input(int64_t channel, int64_t cell);
float besra_probe_at(besra_probe *probe, besra_place place);

#endif
