/* INT8: a real number is scale * (level - zero point), for a level from -128 to 127. */
#ifndef BESRA_GRAPH_QUANTISE_H
#define BESRA_GRAPH_QUANTISE_H

#include "base/portable.h"

/* Adding this leaves a small float's nearest integer in the last bits of the sum. */
#define BESRA_ROUNDER 0x1.8p23f

/* A scale of 0 stands for real numbers. */
typedef struct {
    float scale;
    int32_t zero_point;
} besra_quantisation;

BESRA_INLINE bool besra_same_quantisation(besra_quantisation a, besra_quantisation b) {
    return a.scale == b.scale && a.zero_point == b.zero_point;
}

BESRA_INLINE float besra_dequantise(int32_t level, besra_quantisation q) {
    return (float)(level - q.zero_point) * q.scale;
}

/* For a range that holds 0 and some other number. */
BESRA_INLINE besra_quantisation besra_quantisation_for(float least, float most) {
    besra_quantisation q;
    q.scale = (most - least) / UINT8_MAX;
    q.zero_point = INT8_MIN + (int32_t)rintf(-least / q.scale);
    return q;
}

/* To the nearest, and ties to even. It saturates, so the caller must look for infinities and NaNs.
 */
BESRA_INLINE int8_t besra_quantise(float x, float inverse_scale, int32_t zero_point) {
    float least = (float)(INT8_MIN - zero_point);
    float most = (float)(INT8_MAX - zero_point);
    float scaled = x * inverse_scale;
    scaled = scaled < most ? scaled : most;
    scaled = scaled > least ? scaled : least;
    return (int8_t)((int32_t)(scaled + BESRA_ROUNDER - BESRA_ROUNDER) + zero_point);
}

#endif
