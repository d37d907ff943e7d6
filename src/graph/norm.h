/* The attributes of a layer norm. */
#ifndef BESRA_GRAPH_NORM_H
#define BESRA_GRAPH_NORM_H

#include "graph/ops.h"

typedef struct {
    float epsilon;
    /* Only besra_pass_activate_norms sets it. The output's rows may then lie apart. */
    besra_activation activation;
} besra_norm_attrs;

#endif
