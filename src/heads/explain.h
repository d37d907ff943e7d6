/* Finding the role of each column of a decoded table. */
#ifndef BESRA_HEADS_EXPLAIN_H
#define BESRA_HEADS_EXPLAIN_H

#include "heads/decoded.h"

bool besra_has_coordinates(const besra_table *table);
/* Whether the table is one whole map, with a layer's channels in order. */
bool besra_may_be_prototypes(besra_builder *b, const besra_table *table);
/* Gives each column its role. `others` may hold a mask's prototypes. */
besra_decoded besra_explain_table(besra_formula *formula, const besra_hints *hints,
                                  besra_table *table, besra_tables others);

#endif
