/* An export joins its keypoints or angles with its decoded boxes. Reading them there would make the
 * engine decode every row, so they are read where they come from. */
#ifndef BESRA_HEADS_EXTRAS_H
#define BESRA_HEADS_EXTRAS_H

#include "heads/decoded.h"

/* A [B, rows, 1] column as it was before it was joined with others; or else the column itself. */
besra_value *besra_before_joining(besra_builder *b, besra_value *column);
/* If the engine has the code by which the graph decodes these keypoints: sets it in the field, and
 * returns their raw numbers as [B, rows, fields]. Otherwise NULL. `unit` is the head's. */
besra_value *besra_undo_keypoint_decode(besra_formula *formula, const besra_decoded *decoded,
                                        const float *unit, besra_head_field *field);

#endif
