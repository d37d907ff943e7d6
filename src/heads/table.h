/* Outputs of any shape and order as tables, which have a row for each candidate box. */
#ifndef BESRA_HEADS_TABLE_H
#define BESRA_HEADS_TABLE_H

#include "heads/columns.h"

enum { BESRA_MOST_OUTPUTS = 64 };

typedef struct {
    besra_table *at; /* From the most cells to the fewest. */
    int count;
} besra_tables;

/* Any shape as [B, rows, fields]. The rows' axes are those along which the cell changes; failing
 * that, one of `usual_rows` entries. */
besra_value *besra_as_rows(besra_formula *formula, besra_value *value, int64_t usual_rows);
besra_tables besra_trace_tables(besra_formula *formula, const besra_hints *hints,
                                besra_value *const *outputs, int output_count);
/* Traces a further [B, rows, fields] tensor. Pointers to the table's columns go stale. */
void besra_extend_table(besra_formula *formula, besra_table *table, besra_value *tensor,
                        int output);

#endif
