#ifndef BESRA_IMPORT_INPUT_SIZE_H
#define BESRA_IMPORT_INPUT_SIZE_H

#include "graph/graph.h"

/* For a graph that failed where it joins maps. If its picture's sides are no multiples of its
 * coarsest stride so far, which leaves those maps unequal, the message starts with that. */
void besra_blame_input_size(const besra_graph *graph, besra_error *error);

#endif
