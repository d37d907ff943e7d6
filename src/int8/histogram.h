/* The sizes of a tensor's numbers, and the scale that suits them. */
#ifndef BESRA_INT8_HISTOGRAM_H
#define BESRA_INT8_HISTOGRAM_H

#include "base/portable.h"

/* A bin is a float's exponent and first few bits, so no range need be known beforehand. */
enum { BESRA_BIN_BITS = 6, BESRA_BIN_COUNT = 256 << BESRA_BIN_BITS };

typedef struct {
    double counts[BESRA_BIN_COUNT];
} besra_histogram;

void besra_histogram_add(besra_histogram *histogram, const float *numbers, size_t count);
/* So that each part's error counts in relation to its own size. */
void besra_histogram_merge(besra_histogram *total, const besra_histogram *part);
/* The one whose rounding and clipping give the least squared error. */
float besra_histogram_best_scale(const besra_histogram *histogram);

#endif
