/* Runs a walk on the host. */
#include "graph/walk_items.h"

/* Items follow each other along the fastest axis, so only the first of a run is located. */
#define RUN(kind, operand_count)                                                                   \
    case BESRA_WALK_##kind:                                                                        \
        for (int64_t i = first; i < run_end; i++) {                                                \
            besra_item_##kind(&item);                                                              \
            for (int o = 0; o < (operand_count) && i + 1 < run_end; o++)                           \
                item.at[o] += walk->operands[o].strides[0];                                        \
        }                                                                                          \
        break;

void besra_walk_run(const besra_walk *walk, int64_t first, int64_t end) {
    int64_t line = walk->rank ? walk->dims[0].value : 1;
    while (first < end) {
        int64_t run_end = BESRA_MIN(besra_round_up(first + 1, line), end);
        besra_item item = besra_item_at(walk, BESRA_WALK_OPERANDS, (int32_t)first, 0, 1);
        switch (walk->kind) {
            BESRA_WALKS(RUN)
        default: break;
        }
        first = run_end;
    }
}
