/* Instance masks, shared by the CPU and the GPU. */
#ifndef BESRA_POST_MASK_H
#define BESRA_POST_MASK_H

#include "post/frame.h"

/* A row of BESRA_FIELD_MASK_WINDOWS. */
typedef struct {
    int64_t x, y, width, height, offset;
} besra_mask_window;

enum { BESRA_MASK_WORD_BITS = 32 };

/* The bytes of one row of a window. */
BESRA_INLINE int64_t besra_mask_stride(int64_t width) {
    return (width + BESRA_MASK_WORD_BITS - 1) / BESRA_MASK_WORD_BITS * (int64_t)sizeof(uint32_t);
}

#endif
