/* A tensor's numbers, and the quantisation that suits them. */
#ifndef BESRA_INT8_HISTOGRAM_H
#define BESRA_INT8_HISTOGRAM_H

#include "graph/quantise.h"

/* A bin is a float's exponent and first few bits, so no range need be known beforehand. */
enum { BESRA_BIN_BITS = 6, BESRA_BIN_COUNT = 256 << BESRA_BIN_BITS };

typedef struct {
    double counts[2][BESRA_BIN_COUNT]; /* Positive numbers, then negative ones. */
} besra_histogram;

void besra_histogram_add(besra_histogram *histogram, const float *numbers, size_t count);
/* So that each part's error counts in relation to its own size. */
void besra_histogram_merge(besra_histogram *total, const besra_histogram *part);
/* These give the one whose rounding and clipping have the least squared error. */
besra_quantisation besra_histogram_best_symmetric(const besra_histogram *histogram);
besra_quantisation besra_histogram_best_range(const besra_histogram *histogram);

#endif
