/* What a layer's weights tell of how it was trained. */
#ifndef BESRA_HEADS_FILTERS_H
#define BESRA_HEADS_FILTERS_H

#include "heads/columns.h"

/* Of one filter of constant FP32 weights. */
float besra_filter_length(const besra_value *weights, int64_t filter);

/* YOLOv7 neither trains the score of its only class nor reads it, and it stays near one half. */
bool besra_class_is_untrained(besra_columns objectness, besra_columns classes);

#endif
