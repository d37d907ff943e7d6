/* A convolution's input, copied to scratch memory in the form that blocks read: in 16 bits, with
 * its padding, and with the same distance from each output's window to the next one's.
 *
 * Outputs are numbered as *positions*, in lines that are a little longer than the output's rows.
 * The extra positions straddle the padding; they are computed and dropped. In return a block may
 * run over the end of a row, and each tap is a constant offset.
 *
 * The copy is a set of *planes*. A vertical stride splits the input's rows into phases. Each phase
 * has a plane for each step of channels, so that a tile is one aligned piece of memory. With few
 * channels there is one plane a phase instead, and a step takes in several taps of a row. */
#ifndef BESRA_CPU_KERNELS_HALF_STAGING_H
#define BESRA_CPU_KERNELS_HALF_STAGING_H

#include "cpu/kernels/half/block.h"

typedef struct {
    int64_t width; /* Positions in a line. */
    int64_t depth; /* Of a pixel in a plane. */
    int64_t phases, planes_per_phase;
    int64_t step_count;
    int64_t halo;       /* How many positions a window reaches past its own. */
    int64_t plane_size; /* In elements; see size_planes. */
    bool joins_taps;
} staging;

/* Positions of one image. */
typedef struct {
    int64_t image, first, end;
} band;

#define plan_staging ISA_SYMBOL(plan_staging)
#define size_planes ISA_SYMBOL(size_planes)
#define list_staged_steps ISA_SYMBOL(list_staged_steps)
#define stage_band ISA_SYMBOL(stage_band)

staging plan_staging(const besra_conv_shape *conv);
/* For bands of up to so many positions. Returns the bytes of all the planes. */
size_t size_planes(staging *plan, const besra_conv_shape *conv, int64_t positions);
void list_staged_steps(const staging *plan, const besra_conv_shape *conv, depth_step *steps);
/* It reads only the input rows that the band's outputs need. */
void stage_band(const staging *plan, const besra_conv_shape *conv, besra_type type, band range,
                element *planes);

/* Where a tap's first channel is in the depth that the steps go through. */
static inline int64_t depth_of_tap(const staging *plan, const besra_window *window, int64_t tap) {
    int64_t row = tap / window->x.size, column = tap % window->x.size;
    int64_t each_row = plan->step_count / window->y.size * STEP;
    return row * each_row + column * plan->depth * plan->planes_per_phase;
}

#endif
