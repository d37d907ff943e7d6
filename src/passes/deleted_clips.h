/* Which ranges of a quantised file may stand for a ReLU or a Clip that its quantiser deleted. */
#ifndef BESRA_PASSES_DELETED_CLIPS_H
#define BESRA_PASSES_DELETED_CLIPS_H

#include "passes/bounds.h"

/* A quantiser is the clamp that an importer leaves where a file quantises an activation. */
bool besra_is_quantiser(const besra_node *node);
besra_bounds besra_range_of(besra_quantisation stated);
/* Whether an input within these bounds is never clamped by more than a level. */
bool besra_quantiser_is_needless(const besra_node *quantiser, besra_bounds input);

typedef struct {
    /* By the values' ids: numbers that the calibration must have seen. NaN if none is known. */
    besra_bounds *seen;
    int32_t *explained; /* By the deletions' shape: how many ranges look like an activation's. */
} besra_clip_evidence;

besra_clip_evidence besra_gather_clip_evidence(besra_builder *b);
/* For each node in order, once its inputs are final. */
void besra_trace_seen(besra_clip_evidence *evidence, const besra_node *node);

/* Where a quantiser stands. */
typedef enum {
    BESRA_AMONG_LAYERS,
    BESRA_IN_PATTERN, /* Within attention, or a swish or its like. */
    BESRA_IN_DECODE
} besra_quantiser_place;

bool besra_may_be_deleted_clip(const besra_clip_evidence *evidence, const besra_node *quantiser,
                               besra_bounds input, besra_quantiser_place place);

#endif
