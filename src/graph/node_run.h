/* Nodes that may become one step, and which of their outputs are read after it. */
#ifndef BESRA_GRAPH_NODE_RUN_H
#define BESRA_GRAPH_NODE_RUN_H

#include "graph/graph.h"

/* The position of the last node that reads each half of a node's output. They differ only for a
 * node that was merged from two. */
typedef struct {
    int of_half[2];
} besra_last_readers;

/* Nodes that run one after another: those at the positions from `first` to before `end`. */
typedef struct {
    const besra_node **nodes;
    const besra_last_readers *last_readers;
    int first, end;
} besra_node_run;

/* Has bit 2 * i + half for each half of the output of the run's node i that is read after the run.
 * For a run of up to 16 nodes. */
static inline uint32_t besra_run_results(besra_node_run run) {
    uint32_t bits = 0;
    for (int bit = 0; bit < 2 * (run.end - run.first); bit++)
        if (run.last_readers[run.first + bit / 2].of_half[bit % 2] >= run.end) bits |= 1u << bit;
    return bits;
}

#endif
