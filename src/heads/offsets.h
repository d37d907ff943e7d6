/* What the heads with priors share: a block of offsets, a block of scores, and the user's priors.
 */
#ifndef BESRA_HEADS_OFFSETS_H
#define BESRA_HEADS_OFFSETS_H

#include "heads/family.h"

void besra_match_offsets(const besra_reading *r, besra_blocks *blocks, besra_parts *parts);
/* All tables as one list of rows, with a row for each anchor. Its boxes are still offsets. */
besra_rows besra_join_offsets(const besra_reading *r, const besra_parts *all);
/* As corners in 0..1, which becomes the head's unit. Fails with a request for them. */
besra_value *besra_given_priors(const besra_reading *r, int64_t count);
/* Corners from offsets, with the user's variances or else the usual ones. */
besra_value *besra_apply_priors(const besra_reading *r, besra_ssd_code code, besra_value *offsets,
                                besra_value *priors, const float *usual_variances);

#endif
