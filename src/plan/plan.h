/* The order of a network's steps, and where each value lies in one arena. */
#ifndef BESRA_PLAN_PLAN_H
#define BESRA_PLAN_PLAN_H

#include "graph/target.h"
#include "plan/flags.h"

enum { BESRA_ARENA_ALIGNMENT = 256, BESRA_MOST_LANES = 8 };

/* The steps of a lane run in order, and lanes run side by side. Lane 0 has the longest way to the
 * boxes; the others have the branches that leave it for good. */
typedef struct {
    int lane;
    int after[BESRA_MOST_LANES]; /* The last step of each lane that it depends on, or -1. */
} besra_turn;

typedef struct {
    const besra_graph *graph;
    const besra_node **steps;
    int step_count;
    int detect_step_count;   /* Detecting needs only so many of the first. */
    const besra_turn *turns; /* For the steps of detecting; NULL if they are all in lane 0. */
    int lane_count;
    size_t arena_size;
    size_t live_size; /* The most bytes of tensors alive at once: the least an arena could be. */
    const besra_node **nodes;
    int node_count, detect_node_count;
} besra_plan;

/* For a graph that has been through the passes. Sets each value's arena_offset. Inputs are alive
 * from before the first step, and outputs until after the last. The plan lives in the graph. */
besra_status besra_plan_for(besra_graph *graph, const besra_target *target, besra_plan *plan,
                            besra_error *error);
besra_status besra_plan_create(besra_graph *graph, bool with_lanes, besra_plan *plan,
                               besra_error *error);

#endif
