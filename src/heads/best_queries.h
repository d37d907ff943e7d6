/* A transformer's head as DeepStream-Yolo exports it: for each query a box in pixels, its best
 * score and that score's class. */
#ifndef BESRA_HEADS_BEST_QUERIES_H
#define BESRA_HEADS_BEST_QUERIES_H

#include "heads/family.h"

typedef struct {
    besra_columns box; /* Empty if the outputs are not of that form. */
    bool has_corners;
    besra_value *classes; /* [B, queries, classes], of which the best is given. */
} besra_best_queries;

besra_best_queries besra_find_best_queries(const besra_reading *r);

#endif
