/* What a graph's first nodes say about the pixels that it takes. */
#ifndef BESRA_MODEL_FIRST_NODES_H
#define BESRA_MODEL_FIRST_NODES_H

#include "graph/graph.h"
#include "model/preprocess.h"

/* If the graph normalises its picture itself, that states the range of its input, and with a
 * well-known mean the order of its channels. What was stated before stays. */
void besra_read_first_nodes(const besra_graph *graph, besra_stated_preprocess *stated);

#endif
