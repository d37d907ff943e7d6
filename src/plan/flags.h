/* INT8 has no infinity and no NaN, so a kernel that quantises one sets a flag for its image. */
#ifndef BESRA_PLAN_FLAGS_H
#define BESRA_PLAN_FLAGS_H

#include "base/portable.h"

typedef struct {
    int32_t *of_image;
    int count; /* 0 if the network quantises nothing. */
} besra_flags;

/* Before each run. */
static inline void besra_flags_clear(const besra_flags *flags) {
    for (int image = 0; image < flags->count; image++) flags->of_image[image] = 0;
}

static inline bool besra_flags_has(const besra_flags *flags, int image) {
    return image < flags->count && flags->of_image[image];
}

/* Among the first `images`. */
static inline bool besra_flags_any(const besra_flags *flags, int images) {
    for (int image = 0; image < BESRA_MIN(images, flags->count); image++)
        if (flags->of_image[image]) return true;
    return false;
}

/* A map's pixels, counted over the whole batch, belong to the flags in runs of this length. */
static inline int64_t besra_flags_pixels(const besra_flags *flags, int64_t pixels) {
    return besra_ceil_div(pixels, BESRA_MAX(flags->count, 1));
}

#endif
