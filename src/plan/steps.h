/* A plan: the steps of a network, their order, and the size of their arena. */
#ifndef BESRA_PLAN_STEPS_H
#define BESRA_PLAN_STEPS_H

#include "graph/node_run.h"

enum { BESRA_MOST_LANES = 8, BESRA_MOST_STEP_NODES = 16 };

/* The nodes that one kernel runs. An output that only they read has no place in the arena. */
typedef struct {
    const besra_node **nodes; /* Within the plan's. */
    int node_count;
    uint32_t results; /* As besra_run_results gives them. The last node's count in any case. */
} besra_step;

/* The steps of a lane run in order, and lanes run side by side. Lane 0 has the longest way to the
 * results; the others have the branches that leave it for good. */
typedef struct {
    int lane;
    int after[BESRA_MOST_LANES]; /* The last step of each lane that it depends on, or -1. */
} besra_step_order;

typedef struct {
    const besra_graph *graph;
    const besra_node **nodes;
    const besra_step *steps;
    int node_count, step_count;
    int detect_node_count, detect_step_count; /* Detecting needs only so many of the first. */
    const besra_step_order *order; /* For the steps of detecting; NULL if they are all in lane 0. */
    int lane_count;
    int flag_count; /* For the besra_flags of a run. */
    size_t arena_size;
    size_t live_size; /* The most bytes of tensors alive at once: the least an arena could be. */
} besra_plan;

static inline const besra_node *besra_step_last(const besra_step *step) {
    return step->nodes[step->node_count - 1];
}

static inline besra_step besra_step_of(besra_node_run run) {
    return (besra_step){.nodes = &run.nodes[run.first],
                        .node_count = run.end - run.first,
                        .results = besra_run_results(run)};
}

/* Whether it writes that half of a node's output to the arena. */
static inline bool besra_step_stores(const besra_step *step, int node, int half) {
    return node + 1 == step->node_count || step->results >> (2 * node + half) & 1;
}

#endif
