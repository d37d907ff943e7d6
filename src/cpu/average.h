/* Resizing with a filter that averages, in two passes. It gives the bits of besra_frame_input. */
#ifndef BESRA_CPU_AVERAGE_H
#define BESRA_CPU_AVERAGE_H

#include "post/frame.h"

typedef struct {
    int first, end;
} besra_span;

enum { BESRA_MOST_AVERAGED_ROWS = 16 };

/* Whether no pixel's footprint is too wide for besra_cpu_average. */
bool besra_cpu_can_average(const besra_frame_job *frame);
/* Fills a block of the network's input, which the source covers. A pixel has four floats. */
void besra_cpu_average(const besra_frame_job *frame, const besra_normaliser *normaliser,
                       besra_span columns, besra_span rows, float *image, int64_t row_floats);

#endif
