/* The heads that a file describes in full: Darknet's, and an SSD's that has its priors. */
#ifndef BESRA_HEADS_STATED_H
#define BESRA_HEADS_STATED_H

#include "graph/build.h"
#include "model/model.h"

/* Returns false if the file states none. Fails if the settings name another. */
bool besra_read_stated_head(besra_builder *b, const besra_hints *hints,
                            const besra_settings *settings, besra_head *head);
/* Adds an SSD's planes of priors. All images share them, so this comes after the batch is set. */
void besra_add_stated_priors(besra_builder *b, const besra_hints *hints, besra_head_layout *layout);

#endif
