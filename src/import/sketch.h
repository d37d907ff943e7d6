/* The rows that a choice keeps in the sketch of a tail. */
#ifndef BESRA_IMPORT_SKETCH_H
#define BESRA_IMPORT_SKETCH_H

#include "model/tail.h"

/* Steps of this length visit every position once, and the first few are spread over all. */
int64_t besra_spreading_step(int64_t length);
/* Notes the choice, and gives its k positions along the axis, shaped to be broadcast. */
besra_value *besra_sketch_top_k(besra_builder *b, besra_sketch *sketch, besra_value *x, int axis,
                                int64_t k);

#endif
