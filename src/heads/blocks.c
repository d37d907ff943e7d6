#include "heads/blocks.h"

#include <stdlib.h>

static int by_source(const void *left, const void *right) {
    const besra_traced_column *a = *(besra_traced_column *const *)left;
    const besra_traced_column *b = *(besra_traced_column *const *)right;
    if (besra_same_channel(&a->source, &b->source)) return (a > b) - (a < b);
    return besra_source_precedes(&a->source, &b->source) ? -1 : 1;
}

static bool is_alike(const besra_traced_column *a, const besra_traced_column *b, int64_t apart) {
    return a->role == b->role && a->passed == b->passed && a->source.layer == b->source.layer &&
           a->source.channel + apart == b->source.channel;
}

besra_blocks besra_blocks_of(besra_builder *b, const besra_table *table) {
    besra_traced_column **sorted = BESRA_BUILD_NEW(b, besra_traced_column *, table->column_count);
    int64_t count = 0;
    BESRA_EACH_COLUMN (column, table) {
        if (column->role == BESRA_ROLE_SUM) continue;
        if (!column->source.has_cell) return (besra_blocks){0};
        sorted[count++] = column;
    }
    qsort(sorted, (size_t)count, sizeof(besra_traced_column *), by_source);
    besra_blocks blocks = {0};
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        if (kept && is_alike(sorted[kept - 1], sorted[i], 0)) {
            sorted[i]->role = BESRA_ROLE_COPY;
            continue;
        }
        if (!kept || !is_alike(sorted[kept - 1], sorted[i], 1)) {
            if (blocks.count == BESRA_MOST_BLOCKS) return (besra_blocks){0};
            blocks.at[blocks.count++].at = &sorted[kept];
        }
        sorted[kept++] = sorted[i];
        blocks.at[blocks.count - 1].count++;
    }
    return blocks;
}

besra_columns besra_take_block(besra_blocks *blocks, besra_role role, int64_t count) {
    besra_columns *first = NULL;
    for (besra_columns *block = blocks->at; block < blocks->at + blocks->count; block++)
        if (block->at[0]->role == role && (count == 0 || block->count == count) &&
            (!first || block->at[0] < first->at[0]))
            first = block;
    if (!first) return (besra_columns){0};
    besra_columns taken = *first;
    *first = blocks->at[--blocks->count];
    return taken;
}

besra_columns besra_take_scores(besra_blocks *blocks, int64_t count) {
    besra_columns scores = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, count);
    return scores.count ? scores : besra_take_block(blocks, BESRA_ROLE_RAW, count);
}

besra_columns besra_split_block(besra_columns *block, int64_t count) {
    if (block->count <= count) return (besra_columns){0};
    besra_columns front = {.at = block->at, .count = count};
    block->at += count;
    block->count -= count;
    return front;
}
