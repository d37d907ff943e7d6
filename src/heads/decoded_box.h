/* The coordinates among a table's columns: which are the box, and which are keypoints. */
#ifndef BESRA_HEADS_DECODED_BOX_H
#define BESRA_HEADS_DECODED_BOX_H

#include "heads/decoded.h"

/* These return what is wrong, or NULL. */
const char *besra_explain_box(besra_formula *formula, const besra_hints *hints,
                              besra_decoded *decoded);
const char *besra_explain_keypoints(besra_builder *b, besra_decoded *decoded);

#endif
