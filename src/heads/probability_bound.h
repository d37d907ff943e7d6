/* Finds probabilities behind the arithmetic of ensembles, and in a softmax that is spelled out. */
#ifndef BESRA_HEADS_PROBABILITY_BOUND_H
#define BESRA_HEADS_PROBABILITY_BOUND_H

#include "graph/build.h"

/* The most that an element can be, if the value is made only of probabilities and of constants
 * that are not negative. Otherwise NaN. */
float besra_probability_bound(const besra_value *value);

#endif
