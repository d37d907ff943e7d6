/* A table that is not decoded, as blocks: runs of one layer's channels that are treated alike. A
 * family reads it only if it has a use for every block. */
#ifndef BESRA_HEADS_BLOCKS_H
#define BESRA_HEADS_BLOCKS_H

#include "heads/columns.h"

enum { BESRA_MOST_BLOCKS = 10 };

typedef struct {
    besra_columns at[BESRA_MOST_BLOCKS]; /* Each in its layer's order. */
    int count;                           /* 0 if there are too many. */
} besra_blocks;

besra_blocks besra_blocks_of(besra_builder *b, const besra_table *table);
/* Removes the block of this role and count that comes first in the outputs. A count of 0 is any.
 * The result is empty if there is none. */
besra_columns besra_take_block(besra_blocks *blocks, besra_role role, int64_t count);
/* Likewise for probabilities, or failing those for logits. */
besra_columns besra_take_scores(besra_blocks *blocks, int64_t count);
/* Removes a block's first columns, if it has more than so many. */
besra_columns besra_split_block(besra_columns *block, int64_t count);

static inline void besra_swap_blocks(besra_columns *a, besra_columns *b) {
    besra_columns first = *a;
    *a = *b;
    *b = first;
}
static inline bool besra_are_logits(besra_columns scores) {
    return scores.count && !(scores.at[0]->passed & (BESRA_PASSED_SIGMOID | BESRA_PASSED_SOFTMAX));
}
static inline bool besra_passed(besra_columns block, unsigned steps) {
    return block.count && (block.at[0]->passed & steps);
}

#endif
