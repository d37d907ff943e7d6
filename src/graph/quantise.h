/* Symmetric INT8: a real number is an integer from -128 to 127, times a scale. */
#ifndef BESRA_GRAPH_QUANTISE_H
#define BESRA_GRAPH_QUANTISE_H

#include "base/portable.h"

/* Adding this leaves a small float's nearest integer in the last bits of the sum. */
#define BESRA_ROUNDER 0x1.8p23f

/* To the nearest, and ties to even. It saturates, so the caller must look for infinities and NaNs.
 */
BESRA_INLINE int8_t besra_quantise(float x, float inverse_scale) {
    float scaled = x * inverse_scale;
    scaled = scaled < INT8_MAX ? scaled : INT8_MAX;
    scaled = scaled > INT8_MIN ? scaled : INT8_MIN;
    return (int8_t)(int32_t)(scaled + BESRA_ROUNDER - BESRA_ROUNDER);
}

#endif
