/* From a graph and its hints to a head, for every format alike. */
#ifndef BESRA_HEADS_RECOGNISE_H
#define BESRA_HEADS_RECOGNISE_H

#include "graph/build.h"
#include "model/model.h"

/* Fills in the head, and adds its planes to the graph's outputs. Without one clear answer it sets
 * head->problem; or it fails, if the settings name a kind. It runs once for a model. */
void besra_recognise_head(besra_builder *b, const besra_hints *hints,
                          const besra_settings *settings, besra_head *head);
/* Finds the model's known head in a graph of any size, and adds its planes to the outputs. */
void besra_lay_out_head(besra_builder *b, const besra_hints *hints, const besra_model *model,
                        besra_head_layout *layout);

#endif
