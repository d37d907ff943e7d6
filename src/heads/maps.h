/* The heads without boxes: a classifier's scores, and maps of classes, depth or alpha. */
#ifndef BESRA_HEADS_MAPS_H
#define BESRA_HEADS_MAPS_H

#include "graph/build.h"
#include "model/model.h"

/* Reads the outputs for `task`, or if that is none for the task that they show. Returns false, and
 * leaves the head alone, if they are no map that suits it. */
bool besra_read_map_head(besra_builder *b, const besra_hints *hints, const besra_settings *settings,
                         besra_task task, besra_head *head);
/* Which tasks may be named for the outputs, in words; NULL if they are no map. */
const char *besra_advise_map_tasks(besra_builder *b, const besra_hints *hints);

#endif
