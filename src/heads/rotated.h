/* Ultralytics' oriented head, exported without its decode. */
#ifndef BESRA_HEADS_ROTATED_H
#define BESRA_HEADS_ROTATED_H

#include "heads/family.h"

/* Adds the levels of all tables. Each row has distances as `form` says, and an angle. */
void besra_read_rotated_levels(const besra_reading *r, const besra_parts *all,
                               besra_level_form form);

#endif
