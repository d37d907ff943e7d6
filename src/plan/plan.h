/* The order of a network's steps, and where each value lies in one arena. */
#ifndef BESRA_PLAN_PLAN_H
#define BESRA_PLAN_PLAN_H

#include "graph/graph.h"

enum { BESRA_ARENA_ALIGNMENT = 256 };

typedef struct {
    const besra_graph *graph;
    const besra_node **steps;
    int step_count;
    int detect_step_count; /* Detecting needs only so many of the first. */
    size_t arena_size;
    size_t live_size; /* The most bytes of tensors alive at once: the least an arena could be. */
} besra_plan;

/* For a graph that has been through the passes. Sets each value's arena_offset. Inputs are alive
 * from before the first step, and outputs until after the last. The plan lives in the graph. */
besra_status besra_plan_create(besra_graph *graph, besra_plan *plan, besra_error *error);

#endif
